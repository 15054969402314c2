//! Puts content on a storage, through the API where it can and by SSH where it must.

use pve::ssh::{Command, Transfer};
use pve::{Client, Content, Kind, Lenient, Method, Params, PropertyString};

use super::stored::{Sighting, Stored};
use crate::prelude::*;

pub struct Upload<'a> {
    pub file: &'a Stored,
    pub content: &'a Content,
    /// `checksum` and `checksum-algorithm`, for the node to verify.
    pub checksum: Params,
    pub mode: Option<u32>,
    pub transfer: Transfer,
}

/// What to do about a file of the same name that this resource did not write. One that has the
/// same content is always taken over.
#[derive(Clone, Copy)]
pub enum Existing {
    /// With the advice on how to get past it.
    Refuse(&'static str),
    Overwrite,
}

impl<'a> Upload<'a> {
    pub fn new(file: &'a Stored, content: &'a Content) -> Self {
        Self { file, content, checksum: Params::new(), mode: None, transfer: Transfer::default() }
    }

    /// Writes a file that is not ours yet.
    pub async fn create(&self, cx: &Context, client: &Client, existing: Existing) -> Result<()> {
        let sighting = self.file.look_again(client).await?;
        let length = self.content.length().await?;
        let digest = match sighting {
            Sighting::Present(size) if size != length => None,
            Sighting::Absent => None,
            Sighting::Present(_) | Sighting::Hidden => self.holds_content(client).await?,
        };
        let was_there = digest.is_some() || matches!(sighting, Sighting::Present(_));
        match existing {
            _ if digest == Some(true) && self.mode.is_none() && self.checksum.is_empty() => {
                return Ok(());
            }
            _ if digest == Some(true) || !was_there => {}
            Existing::Refuse(way_out) => return Err(self.file.taken(way_out)),
            Existing::Overwrite => cx.warn(
                format!("Overwriting {}", self.file.volume),
                "A file of that name was there, and this resource had not written it.",
            ),
        }
        match self.write(cx, client).await {
            Err(error) if matches!(sighting, Sighting::Absent) => self.recover(client, error, length).await,
            written => Ok(written?),
        }
    }

    /// Writes over whatever is there.
    pub async fn write(&self, cx: &Context, client: &Client) -> pve::Result<()> {
        let Self { file, content, .. } = *self;
        let written = if file.goes_by_api() {
            let uploaded = client.upload_verified(&file.node, &file.volume, content, self.checksum.clone()).await;
            uploaded.map(|finished| super::report(cx, file, finished))
        } else {
            let path = self.path_on_node(client).await?;
            client.ssh(&file.node).await?.write(&path, content, self.mode, self.transfer).await
        };
        client.forget_list(file.storage_path().sub("content"));
        written
    }

    /// After a failed first write, ends with either the whole file or none.
    async fn recover(&self, client: &Client, error: pve::Error, length: u64) -> Result<()> {
        if error.is(Kind::OutcomeUnknown) && self.file.await_size(client, |size| size == length).await.is_some() {
            return Ok(());
        }
        let client = client.uninterruptible();
        if error.is(Kind::Ssh) && matches!(self.file.look_again(&client).await, Ok(Sighting::Present(_))) {
            // The first error is the one to act on.
            _ = self.file.remove(&client).await;
        }
        Err(error.into())
    }

    /// Whether the stored file has our content, or `None` if there is none that can be read.
    async fn holds_content(&self, client: &Client) -> Result<Option<bool>> {
        let digest = self.content.sha256().await?;
        if !self.file.goes_by_api() {
            let command = Command::new("sha256sum").arg(self.path_on_node(client).await?);
            let printed = client.ssh(&self.file.node).await?.run(&command).await;
            return Ok(printed.ok().map(|line| line.trim_start_matches('\\').starts_with(&digest)));
        }
        // The API has no call for a checksum, but a download onto an existing file only verifies it.
        let params = Params::new()
            .with("content", self.file.content_type())
            .with("filename", self.file.name())
            .with("url", "http://unused.invalid/")
            .with("checksum-algorithm", "sha256")
            .with("checksum", digest);
        Ok(match client.run(Method::POST, self.file.storage_path().sub("download-url"), params).await {
            Ok(_) => Some(true),
            Err(error) => error.is(Kind::ChecksumMismatch).then_some(false),
        })
    }

    async fn path_on_node(&self, client: &Client) -> pve::Result<String> {
        let (id, content_type) = (&self.file.volume.storage, self.file.content_type());
        // The list needs fewer privileges than the one storage does. It may have changed in this run.
        let storages = client.get_list("/storage", Params::new()).await?;
        let storage = storages.iter().find(|storage| storage["storage"] == *id).ok_or_else(|| {
            pve::Error::invalid(format!("There is no storage {id}, or the account has no Datastore.Audit on it."))
        })?;
        let contents = storage["content"].text().unwrap_or_default();
        let root = storage["path"].as_str().filter(|_| contents.split(',').any(|allowed| allowed == content_type));
        let root = root.ok_or_else(|| {
            pve::Error::invalid(format!("The storage {id} does not take {content_type}.")).advise(format!(
                "Choose another datastore_id or, if it is a file storage, run this on a node:\n\n  \
                 pvesm set {id} --content {contents},{content_type}"
            ))
        })?;
        let folders = PropertyString::parse(storage["content-dirs"].as_str().unwrap_or_default());
        let usual = if content_type == "backup" { "dump" } else { content_type };
        let folder = folders.get(content_type).unwrap_or(usual).trim_matches('/');
        Ok(format!("{}/{folder}/{}", root.trim_end_matches('/'), self.file.name()))
    }
}
