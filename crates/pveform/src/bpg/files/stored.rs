//! A file's place on a storage: finding it there, and removing it.

use std::sync::Arc;
use std::time::Duration;

use pve::{Client, Kind, Lenient, Method, Params, Path, VolumeId, path};
use serde_json::Value as Json;

use crate::prelude::*;

/// CephFS and NFS can take a moment to list a new file.
const LISTING_LAG: Duration = Duration::from_secs(10);

pub struct Stored {
    pub node: String,
    pub volume: VolumeId,
}

pub enum Sighting {
    /// With its size in bytes.
    Present(u64),
    Absent,
    /// The account may not see files of this kind.
    Hidden,
}

impl Stored {
    /// Refuses a name that Proxmox would alter, or that would leave the storage's folder.
    pub fn new(node: &str, storage: &str, content_type: &str, name: &str) -> Result<Self> {
        let file = Self { node: node.into(), volume: VolumeId::new(storage, format!("{content_type}/{name}")) };
        let advice = if matches!(name, "" | "." | "..")
            || name.trim() != name
            || name.contains(|c: char| c == '/' || c.is_control())
        {
            "A file's name cannot be empty, hold a slash or a control character, or have spaces around it.".into()
        } else if file.goes_by_api() && pve::stored_name(name) != name {
            let stored = pve::stored_name(name);
            format!(
                "Proxmox keeps only ASCII letters, digits, '.', '-' and '_' in such a name. Name the file {stored:?}."
            )
        } else {
            return Ok(file);
        };
        Err(Diagnostic::error(format!("Invalid file name {name:?}"), advice))
    }

    pub fn from_id(node: &Value, id: &Value) -> Result<Self> {
        Ok(Self { node: node.text().into(), volume: id.text().parse()? })
    }

    pub fn from_import_id(id: &str) -> Result<Self> {
        let parts = id.split_once('/').and_then(|(node, volume)| Some((node, volume.parse::<VolumeId>().ok()?)));
        match parts {
            Some((node, volume)) if volume.name.contains('/') => Ok(Self { node: node.into(), volume }),
            _ => Err(Diagnostic::error(
                format!("Invalid import id {id:?}"),
                "Write it as node/storage:type/name, such as pve/local:iso/debian.iso.",
            )),
        }
    }

    /// The attributes that name the file in bpg's resources.
    pub fn attributes(&self) -> Value {
        Value::empty()
            .with("id", self.volume.to_string())
            .with("node_name", &self.node)
            .with("datastore_id", &self.volume.storage)
            .with("file_name", self.name())
    }

    pub fn content_type(&self) -> &str {
        self.volume.name.split('/').next().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        name_in(&self.volume.name)
    }

    /// Whether the API can write it. Anything else needs SSH.
    pub fn goes_by_api(&self) -> bool {
        matches!(self.content_type(), "iso" | "vztmpl" | "import")
    }

    pub fn storage_path(&self) -> Path {
        path!("/nodes/{}/storage/{}", self.node, self.volume.storage)
    }

    /// The file's entry in the run's shared listing.
    pub async fn listed(&self, client: &Client) -> pve::Result<Option<Json>> {
        let listing = listing(client, &self.storage_path(), Some(self.content_type())).await?;
        let id = self.volume.to_string();
        Ok(listing.iter().find(|entry| entry["volid"] == id).cloned())
    }

    pub async fn look(&self, client: &Client) -> pve::Result<Sighting> {
        let size = async {
            match self.listed(client).await? {
                Some(entry) => Ok(entry["size"].uint()),
                // The listing silently leaves out what the account may not see, so it proves no absence.
                None => client
                    .get_object(self.volume_path(), Params::new())
                    .await
                    .map(|info| Json::from(info)["used"].uint()),
            }
        };
        match size.await {
            Ok(size) => Ok(Sighting::Present(size.unwrap_or(0))),
            Err(error) => match error.kind() {
                Kind::EmptyVolume => Ok(Sighting::Present(0)),
                Kind::Missing => Ok(Sighting::Absent),
                Kind::Forbidden => Ok(Sighting::Hidden),
                Kind::BadParameter if self.goes_by_api() => Err(error.advise(
                    "The name's extension must suit the content type: .iso or .img for iso; .qcow2, .raw, .vmdk or \
                     .ova for import; .tar.gz, .tar.xz or .tar.zst for vztmpl. A cloud image named .img is usually \
                     a .qcow2.",
                )),
                _ => Err(error),
            },
        }
    }

    /// Like [`Self::look`], for a decision that cannot rest on an earlier listing.
    pub async fn look_again(&self, client: &Client) -> pve::Result<Sighting> {
        client.forget_list(self.storage_path().sub("content"));
        self.look(client).await
    }

    /// The size of a file that has just been written, if it comes into sight and `fits`.
    pub async fn await_size(&self, client: &Client, fits: impl Fn(u64) -> bool + Sync) -> Option<u64> {
        let client = client.uninterruptible().with_timeout(LISTING_LAG);
        let look = || async {
            Ok(match self.look_again(&client).await? {
                Sighting::Present(size) if fits(size) => Some(Some(size)),
                Sighting::Hidden => Some(None),
                _ => None,
            })
        };
        client.waiter().until("the file to be listed", look).await.ok().flatten()
    }

    pub async fn remove(&self, client: &Client) -> pve::Result<()> {
        let removed = client.run(Method::DELETE, self.volume_path(), Params::new()).await;
        let Err(error) = removed else {
            client.forget_list(self.storage_path().sub("content"));
            return Ok(());
        };
        match self.look_again(client).await {
            Ok(Sighting::Absent) => Ok(()),
            _ => Err(error),
        }
    }

    /// `way_out` says how to allow overwriting.
    pub fn taken(&self, way_out: &str) -> Diagnostic {
        let Self { node, volume } = self;
        Diagnostic::error(
            format!("The file {volume} already exists on {node}"),
            format!(
                "This resource did not make it, and it may hold something else. {way_out}, choose another name, or import it with the id \"{node}/{volume}\"."
            ),
        )
    }

    fn volume_path(&self) -> Path {
        self.storage_path().sub("content").join(&self.volume)
    }
}

/// Listing everything on a large storage can outlast the API's 30 s, so name a type where possible.
pub async fn listing(client: &Client, storage: &Path, content_type: Option<&str>) -> pve::Result<Arc<Vec<Json>>> {
    client.shared_list(storage.sub("content"), Params::new().with_some("content", content_type)).await
}

/// What follows the folder in a volume's id or name.
pub fn name_in(volume: &str) -> &str {
    volume.split_once('/').map_or("", |(_, name)| name)
}
