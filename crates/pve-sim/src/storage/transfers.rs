//! Files that reach a storage by upload or by download. Nothing here opens a connection.

use std::fs::File;
use std::path::{Component, Path};

use serde_json::{Value, json};

use super::blob::FILE_MODE;
use super::names::file_format;
use super::{Blob, Download, Storages};
use crate::call::Call;
use crate::cluster::{Cluster, State};
use crate::error::{Error, Result};
use crate::nodes::ENTRY;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::timing::typical;
use crate::util::without_nulls;

const INVENTED_SIZE: u64 = 4 << 20;
const INVENTED_DISK_SIZE: u64 = 8 << 20;

pub fn register(registry: &mut Registry) {
    registry.route_async("POST /nodes/{node}/storage/{storage}/upload", upload);
    registry.route_async("POST /nodes/{node}/storage/{storage}/download-url", download);
    registry.route_async("POST /nodes/{node}/storage/{storage}/oci-registry-pull", pull_image).since_9();
    registry.route("GET /nodes/{node}/query-url-metadata", metadata);
    registry.route("GET /nodes/{node}/query-oci-repo-tags", |_, _| Ok(json!(["latest"]))).since_9();
}

impl Storages {
    /// A downloadable file of this length, to give a recorded file its content back.
    pub(super) fn known_file(&self, size: u64) -> Option<Blob> {
        self.downloads.values().find_map(|download| match download {
            Download::File(blob) if blob.size == size => Some(blob.clone()),
            _ => None,
        })
    }

    fn fetch(&self, url: &str) -> Download {
        let invented = || Download::File(Blob { disk_size: Some(INVENTED_DISK_SIZE), ..Blob::of_size(INVENTED_SIZE) });
        let known = self.downloads.get(url).cloned();
        known.or_else(|| self.mirrored(url)).unwrap_or_else(invented)
    }

    /// What the web root holds for a URL, if it has a folder for the host.
    fn mirrored(&self, url: &str) -> Option<Download> {
        let url: http::Uri = url.parse().ok()?;
        let host = url.authority()?.as_str();
        let root = self.web_root.as_ref()?;
        if !root.join(host).is_dir() {
            return None;
        }
        let path = Path::new(host).join(url.path().trim_start_matches('/'));
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Some(Download::Status(400));
        }
        let blob = File::open(root.join(path)).and_then(|mut file| Blob::read(&mut file, FILE_MODE));
        Some(blob.map_or(Download::Status(404), Download::File))
    }
}

/// Where a transfer ends.
struct Target {
    node: String,
    name: String,
    volid: String,
    path: String,
}

impl Target {
    fn new(storages: &Storages, call: &Call, content: &str, filename: &str) -> Result<Self> {
        let name = normalize(filename);
        if file_format(content, &name).is_none_or(|format| format == "ovf") {
            let problem =
                if content == "import" { "invalid filename or wrong extension" } else { "wrong file extension" };
            return Err(Error::param("filename", problem));
        }
        let volid = format!("{}:{content}/{name}", call.require("storage")?);
        Ok(Self { node: call.node().into(), path: storages.path(&volid)?, name, volid })
    }

    /// Stores a file, unless its name promises a kind of image that it is not.
    fn store(&self, cluster: &Cluster, blob: Blob) -> Result<()> {
        let needs_header =
            self.volid.contains(":import/") && (self.name.ends_with(".qcow2") || self.name.ends_with(".vmdk"));
        ensure(!needs_header || blob.disk_size.is_some() || blob.checksums.is_empty(), || {
            "failed to query file information with qemu-img".into()
        })?;
        cluster.state().storage.put_file(&self.node, &self.volid, blob)
    }
}

fn normalize(filename: &str) -> String {
    let name = filename.rsplit(['/', '\\']).next().unwrap_or_default();
    name.chars().map(|c| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' }).collect()
}

fn verify(call: &Call, blob: &Blob) -> Result<()> {
    let actual = call.get("checksum-algorithm").and_then(|algorithm| blob.checksum(algorithm));
    match actual.zip(call.get("checksum")) {
        Some((actual, expected)) if !actual.eq_ignore_ascii_case(expected) => {
            fail!("checksum mismatch: got '{actual}' != expect '{expected}'")
        }
        _ => Ok(()),
    }
}

async fn upload(cluster: Cluster, call: Call) -> Result<Value> {
    let Some(blob) = call.upload.clone() else { fail!("missing temporary file name") };
    let target = cluster.with(|state| {
        let (storage, content) =
            (state.storage.enabled(call.node(), call.require("storage")?)?, call.require("content")?);
        ensure(state.node(call.node())?.online, || {
            "unable to activate storage on the target node: No route to host".into()
        })?;
        ensure(storage.path().is_some(), || format!("can't upload to storage type '{}'", storage.kind))?;
        let target = Target::new(&state.storage, &call, content, call.require("filename")?)?;
        ensure(storage.holds(content), || format!("storage '{}' does not support '{content}' content", storage.id))?;
        Ok(target)
    })?;
    let request = call.clone();
    let upid = cluster.spawn_task_on(ENTRY, &call, "imgcopy", "", |task| async move {
        task.log("starting file import");
        verify(&request, &blob)?;
        task.log(format!("target node: {}", target.node));
        task.log(format!("target file: {}", target.path));
        task.log(format!("file size is: {}", blob.size));
        task.work(typical::SMALL_TASK).await?;
        target.store(&task.cluster, blob)?;
        task.log("finished file import successfully");
        Ok(())
    });
    Ok(upid.into())
}

fn download_target(state: &State, call: &Call, content: &str, filename: &str) -> Result<Target> {
    let storage = state.storage.enabled(call.node(), call.require("storage")?)?;
    ensure(storage.path().is_some(), || {
        format!("can't upload to storage type '{}', not a file based storage!", storage.kind)
    })?;
    ensure(storage.holds(content), || {
        format!("storage '{}' is not configured for content-type '{content}'", storage.id)
    })?;
    Target::new(&state.storage, call, content, filename)
}

async fn download(cluster: Cluster, call: Call) -> Result<Value> {
    let target = download_target(&cluster.state(), &call, call.require("content")?, call.require("filename")?)?;
    let upid = cluster.spawn_task(&call.clone(), "download", target.name.clone(), |task| async move {
        let (url, content, path) = (call.require("url")?, call.require("content")?, &target.path);
        ensure(!call.has("compression") || content == "iso", || format!("decompression not supported for {content}"))?;
        task.log(format!("downloading {url} to {path}"));
        if let Some(existing) = task.cluster.with(|state| state.storage.find(&target.node, &target.volid)?.blob.clone())
        {
            ensure(call.has("checksum"), || format!("refusing to override existing file '{path}'"))?;
            verify(&call, &existing).map_err(|error| Error::new(format!("{error}, aborting")))?;
            task.log("calculating checksum of existing file...OK, got correct file already, no need to download");
            return Ok(());
        }
        task.work(typical::SMALL_TASK).await?;
        let (Download::File(mut blob) | Download::Unsized(mut blob)) =
            task.cluster.with(|state| state.storage.fetch(url))
        else {
            fail!("download failed: exit code 8");
        };
        verify(&call, &blob)?;
        if call.has("compression") {
            // What was checked and what the server measures is the compressed file, not this one.
            blob = Blob { disk_size: blob.disk_size, ..Blob::of_size(blob.size * 2) };
        }
        target.store(&task.cluster, blob)?;
        task.log(format!("download of '{url}' to '{path}' finished"));
        Ok(())
    });
    Ok(upid.into())
}

async fn pull_image(cluster: Cluster, call: Call) -> Result<Value> {
    let filename = format!("{}.tar", call.get("filename").map_or_else(|| call.require("reference"), Ok)?);
    let target = download_target(&cluster.state(), &call, "vztmpl", &filename)?;
    ensure(cluster.state().storage.find(&target.node, &target.volid).is_none(), || {
        format!("refusing to override existing file '{}'", target.name)
    })?;
    // Different images differ in size.
    let size = INVENTED_SIZE + 512 * call.require("reference")?.bytes().map(u64::from).sum::<u64>();
    let upid = cluster.spawn_task(&call, "ociregistrypull", target.name.clone(), |task| async move {
        task.work(typical::SMALL_TASK).await?;
        target.store(&task.cluster, Blob::of_size(size))
    });
    Ok(upid.into())
}

fn metadata(state: &mut State, call: &Call) -> Result<Value> {
    let url = call.require("url")?;
    let size = match state.storage.fetch(url) {
        Download::File(blob) => Some(blob.size),
        Download::Unsized(_) => None,
        Download::Status(code) => {
            let status = http::StatusCode::from_u16(code).unwrap_or(http::StatusCode::INTERNAL_SERVER_ERROR);
            fail!("invalid server response: '{status}'");
        }
    };
    let filename =
        url.split(['?', '#']).next().and_then(|path| path.rsplit('/').next()).filter(|name| !name.is_empty());
    Ok(without_nulls(json!({"filename": filename, "size": size, "mimetype": "application/octet-stream"})))
}
