//! Streams a file to a storage through the API.

use std::io;
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use http::Method;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout};
use tokio_util::io::ReaderStream;

use crate::client::{Call, SILENCE_LIMIT};
use crate::transport::Body;
use crate::{Client, Error, Finished, Kind, Params, Result, VolumeId, Waiter, lock, path};

pub(crate) const CHUNK: usize = 512 << 10;

/// What a file is to hold. It can be read more than once.
#[derive(Clone)]
pub enum Content {
    Bytes(Bytes),
    File(PathBuf),
}

impl Content {
    pub async fn length(&self) -> Result<u64> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.len() as u64),
            Self::File(path) => {
                let metadata = async { tokio::fs::File::open(path).await?.metadata().await };
                match metadata.await.map_err(|why| self.unreadable(why))? {
                    metadata if metadata.is_file() => Ok(metadata.len()),
                    _ => Err(self.unreadable(io::Error::other("it is not a regular file"))),
                }
            }
        }
    }

    /// The SHA-256 in lower-case hex.
    pub async fn sha256(&self) -> Result<String> {
        let mut digest = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
        let mut chunks = ReaderStream::with_capacity(self.open().await.map_err(|why| self.unreadable(why))?, CHUNK);
        while let Some(chunk) = chunks.try_next().await.map_err(|why| self.unreadable(why))? {
            digest.update(&chunk);
        }
        Ok(hex::encode(digest.finish()))
    }

    pub(crate) async fn open(&self) -> io::Result<Pin<Box<dyn AsyncRead + Send>>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::pin(io::Cursor::new(bytes.clone())),
            Self::File(path) => Box::pin(tokio::fs::File::open(path).await?),
        })
    }

    pub(crate) fn unreadable(&self, why: io::Error) -> Error {
        match self {
            Self::Bytes(_) => Error::invalid(why.to_string()),
            Self::File(path) => Error::invalid(format!("Cannot read {}: {why}.", path.display())),
        }
    }
}

/// The name under which Proxmox stores an upload or a download. Its reply does not say.
pub fn stored_name(file_name: &str) -> String {
    let base = file_name.rsplit(['/', '\\']).next().unwrap_or(file_name);
    base.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_")
}

impl Client {
    /// Uploads to a volume such as `local:iso/a.iso`, **over any file of that name**, in bounded
    /// memory. The volume's folder must be `iso`, `vztmpl` or `import`.
    pub async fn upload(&self, node: &str, volume: &VolumeId, content: &Content) -> Result<Finished> {
        self.upload_verified(node, volume, content, Params::new()).await
    }

    /// The same, with the parameters `checksum` and `checksum-algorithm` for the node to verify.
    pub async fn upload_verified(
        &self,
        node: &str,
        volume: &VolumeId,
        content: &Content,
        checksum: Params,
    ) -> Result<Finished> {
        let name =
            volume.name.split_once('/').filter(|(kind, name)| stored_name(kind) == *kind && stored_name(name) == *name);
        let (kind, name) = name.ok_or_else(|| {
            Error::invalid(format!(
                "Cannot upload {volume}: a file's name can hold only ASCII letters, digits, '.', '-' and '_'."
            ))
        })?;
        let path = path!("/nodes/{}/storage/{}/upload", node, volume.storage);
        let mut call = Call::new(Method::POST, path.clone(), checksum);
        call.form = Some(Form::new(kind, name, content.clone(), content.length().await?));
        let task = self.task_in(&self.call(call).await?["data"], &path)?;
        let task = task.ok_or_else(|| Error::new(Kind::OutcomeUnknown, "The upload started no task."))?;
        // The task copies straight to the final name, so the caller has to learn how it ended.
        self.uninterruptible().finish(&task).await
    }
}

/// A multipart body in the one shape that pve-http-server's `file_upload_multipart` parses: an
/// unquoted boundary, `content` first, and the file last, in a field named `filename`.
pub(crate) struct Form {
    boundary: String,
    head: Bytes,
    tail: Bytes,
    content: Content,
    length: u64,
    progress: Arc<Mutex<Progress>>,
}

#[derive(Clone, Copy)]
struct Progress {
    at: Instant,
    sent: u64,
}

impl Form {
    fn new(kind: &str, name: &str, content: Content, length: u64) -> Self {
        let boundary: String = std::iter::repeat_with(fastrand::alphanumeric).take(40).collect();
        let head = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"content\"\r\n\r\n{kind}\r\n\
             --{boundary}\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"{name}\"\r\n\
             Content-Type: application/octet-stream\r\n\r\n"
        );
        let tail = format!("\r\n--{boundary}--\r\n").into();
        let progress = Arc::new(Mutex::new(Progress { at: Instant::now(), sent: 0 }));
        Self { boundary, head: head.into(), tail, content, length, progress }
    }

    pub fn content_type(&self) -> String {
        format!("multipart/form-data; boundary={}", self.boundary)
    }

    pub fn length(&self) -> u64 {
        (self.head.len() + self.tail.len()) as u64 + self.length
    }

    pub fn body(&self) -> Body {
        *lock(&self.progress) = Progress { at: Instant::now(), sent: 0 };
        let (content, length, tail) = (self.content.clone(), self.length, self.tail.clone());
        let (counted, checked) = (self.progress.clone(), self.progress.clone());
        let file = stream::once(async move {
            io::Result::Ok(ReaderStream::with_capacity(content.open().await?.take(length), CHUNK))
        });
        let file = file.try_flatten().inspect_ok(move |chunk| {
            let mut progress = lock(&counted);
            *progress = Progress { at: Instant::now(), sent: progress.sent + chunk.len() as u64 };
        });
        let tail = stream::once(async move {
            let complete = lock(&checked).sent == length;
            complete.then_some(tail).ok_or_else(|| io::Error::other("the file shrank while it was being sent"))
        });
        Body::Streamed(stream::iter([Ok(self.head.clone())]).chain(file).chain(tail).boxed())
    }

    /// Awaits the exchange for as long as it makes progress, and gives `None` if it stalls.
    pub async fn supervise<T>(&self, waiter: &Waiter, exchange: impl Future<Output = T>) -> Result<Option<T>> {
        let mut exchange = pin!(exchange);
        loop {
            if let Ok(reply) = timeout(Duration::from_millis(100), &mut exchange).await {
                return Ok(Some(reply));
            }
            let progress = *lock(&self.progress);
            if progress.at.elapsed() > SILENCE_LIMIT {
                return Ok(None);
            }
            if progress.sent < self.length {
                waiter.guard("the upload", async {}).await?;
            }
        }
    }
}
