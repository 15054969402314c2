//! Where an upload's content comes from, and whether it has changed since.

use std::path::{Path, PathBuf};

use pve::{Client, Content, MinTls, Stamp, Tls, WebFile};
use tempfile::TempPath;

use crate::prelude::*;

/// Up to this size a local file is compared by content, so that a fresh checkout is no change.
const HASH_LIMIT: u64 = 64 << 20;
/// The most that `source_raw.resize` pads to. The data is held in memory.
pub const RESIZE_LIMIT: i64 = 1 << 30;

pub enum Source {
    Raw(Vec<u8>),
    Local(PathBuf),
    Web(WebFile),
}

/// Content that is ready to be sent.
pub struct Fetched {
    pub content: Content,
    pub stamp: Stamp,
    _download: Option<TempPath>,
}

impl Source {
    /// Reads `source_raw` or `source_file`.
    pub fn of(file: &Value) -> Result<Self> {
        let (raw, block) = (&file["source_raw"][0], &file["source_file"][0]);
        if raw.is_set() {
            let mut data = raw["data"].text().as_bytes().to_vec();
            data.resize(data.len().max(raw["resize"].as_int().unwrap_or(0)), b' ');
            return Ok(Self::Raw(data));
        }
        let path = block["path"].text();
        if !is_url(path) {
            return Ok(Self::Local(path.into()));
        }
        let min_version = block["min_tls"].non_empty().map_or(Ok(MinTls::V1_3), str::parse)?;
        let tls = Tls { insecure: block["insecure"].is_true(), min_version, ..Tls::default() };
        Ok(Self::Web(WebFile::new(path, &tls)?))
    }

    /// Proxmox wants the length first, so a file from a URL passes through `tmp_dir`.
    pub async fn fetch(self, client: &Client, tmp_dir: &Path) -> Result<Fetched> {
        let (content, stamp, download) = match self {
            Self::Raw(data) => (Content::Bytes(data.into()), Stamp::default(), None),
            Self::Local(path) => (Content::File(path.clone()), local_stamp(&path).unwrap_or_default(), None),
            Self::Web(file) => {
                let download = tempfile::Builder::new().prefix("pveform-").tempfile_in(tmp_dir).map_err(|why| {
                    let summary = format!("Cannot create a file in {}", tmp_dir.display());
                    Diagnostic::error(
                        summary,
                        format!("{why}. Set the provider's tmp_dir to a folder that can be written."),
                    )
                })?;
                let download = download.into_temp_path();
                let stamp = client.waiter().guard("the download", file.save(&download)).await??;
                (Content::File(download.to_path_buf()), stamp, Some(download))
            }
        };
        let stamp = match content.length().await? {
            size if download.is_some() => Stamp { size: Some(size), ..stamp },
            _ => stamp,
        };
        Ok(Fetched { content, stamp, _download: download })
    }

    /// Whether the source differs from what `state` and its `version` record. One that is not
    /// there, like an installer that was deleted after its upload, has not changed.
    pub async fn has_changed(&self, client: &Client, state: &Value, version: &Value) -> Result<bool> {
        let differs = |name: &str, now: &Value| {
            now[name].is_set() && !state[name].is_zero() && state[name] != -1 && now[name] != state[name]
        };
        Ok(match self {
            Self::Raw(_) => false,
            Self::Local(path) => {
                let resized = differs("file_size", &stamp_attributes(&local_stamp(path).unwrap_or_default()));
                resized || version.is_set() && local_version(path).await.is_some_and(|now| now != version.text())
            }
            Self::Web(file) => {
                let now = stamp_attributes(&client.waiter().guard("the source's server", file.stamp()).await??);
                // Mirrors of one file disagree on its tag.
                differs("file_size", &now) || differs("file_tag", &now) && differs("file_modification_date", &now)
            }
        })
    }

    /// Text that changes when a local file does.
    pub async fn version(&self) -> Option<String> {
        let Self::Local(path) = self else { return None };
        local_version(path).await
    }
}

pub fn is_url(path: &str) -> bool {
    let scheme = path.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// The last part of a path or URL.
pub fn base_name(path: &str) -> String {
    if !is_url(path) {
        return Path::new(path).file_name().unwrap_or_default().to_string_lossy().into();
    }
    let path = path.trim().split(['?', '#']).next().and_then(|url| url.splitn(4, '/').nth(3));
    let name = path.and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    percent_encoding::percent_decode_str(name).decode_utf8_lossy().into()
}

pub fn stamp_attributes(stamp: &Stamp) -> Value {
    Value::empty()
        .with("file_modification_date", stamp.modified.map(|at| format!("{at:.0}")))
        .with("file_size", stamp.size)
        .with("file_tag", stamp.tag.clone())
}

fn local_stamp(path: &Path) -> Option<Stamp> {
    let metadata = std::fs::metadata(path).ok()?;
    let modified = jiff::Timestamp::try_from(metadata.modified().ok()?).ok()?;
    let tag = format!("{:x}-{:x}", modified.as_second(), metadata.len());
    Some(Stamp { modified: Some(modified), size: Some(metadata.len()), tag: Some(tag) })
}

async fn local_version(path: &Path) -> Option<String> {
    match local_stamp(path)? {
        Stamp { size: Some(..=HASH_LIMIT), .. } => Content::File(path.into()).sha256().await.ok(),
        stamp => stamp.tag,
    }
}
