//! The data sources `proxmox_file` and `proxmox_files`.

use pve::{Lenient, path};
use regex::Regex;
use serde_json::Value as Json;

use super::stored::{listing, name_in};
use super::{CONTENT_TYPES, place_fields};
use crate::prelude::*;

pub struct OneFile;
pub struct Files;

fn content_type() -> Field {
    string("content_type")
        .one_of(CONTENT_TYPES.into_iter().chain(["images", "rootdir"]))
        .doc("Kind of file, such as `iso`.")
}

fn file_name() -> Field {
    string("file_name").doc("Name of the file.")
}

fn facts() -> Vec<Field> {
    vec![
        string("id").computed().doc("Volume id of the file."),
        string("file_format").computed().doc("Format that Proxmox lists, such as `iso` or `qcow2`."),
        int("file_size").computed().doc("Size in bytes."),
        int("vmid").computed().doc("Guest that the file belongs to, if any."),
    ]
}

fn describe(entry: &Json) -> Value {
    Value::empty()
        .with("id", entry["volid"].text())
        .with("content_type", entry["content"].text())
        .with("file_name", entry["volid"].as_str().map(name_in))
        .with("file_format", entry["format"].text())
        .with("file_size", entry["size"].uint())
        .with("vmid", entry["vmid"].uint())
}

async fn entries(cx: &Context, config: &Value) -> Result<Vec<Value>> {
    let storage = path!("/nodes/{}/storage/{}", config["node_name"], config["datastore_id"]);
    Ok(listing(&cx.client()?, &storage, config["content_type"].as_str()).await?.iter().map(describe).collect())
}

impl Handler for OneFile {
    fn definition(&self) -> Definition {
        let fields = [place_fields().into(), vec![content_type().required(), file_name().required()], facts()];
        Definition::framework("A file on a storage.", fields.concat()).example(
            r#"data "proxmox_file" "installer" {
  node_name    = "pve"
  datastore_id = "local"
  content_type = "iso"
  file_name    = "tiny.iso"
}"#,
        )
    }
}

#[async_trait]
impl DataSource for OneFile {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let found = entries(cx, config).await?.into_iter().find(|file| file["file_name"] == config["file_name"]);
        found.ok_or_else(|| {
            let [node, storage, kind, name] =
                ["node_name", "datastore_id", "content_type", "file_name"].map(|name| &config[name]);
            Diagnostic::error(
                format!("There is no file {storage}:{kind}/{name} on {node}"),
                format!(
                    "`pvesm list {storage}` shows what is there. An account sees snippets only with Datastore.Allocate."
                ),
            )
            .at("file_name")
        })
    }
}

impl Handler for Files {
    fn definition(&self) -> Definition {
        let file = [vec![content_type().computed(), file_name().computed()], facts()].concat();
        let fields = vec![
            content_type().doc("Lists only this kind of file, which is much faster on a large storage."),
            string("file_name_regex")
                .check(|pattern| Regex::new(pattern.text()).map(drop).map_err(|why| why.to_string()))
                .doc("Lists only files whose name has a match for this regular expression."),
            list(nested("files", file)).computed().doc("The files, ordered by id."),
        ];
        Definition::framework("The files on a storage.", [place_fields().into(), fields].concat()).example(
            r#"data "proxmox_files" "templates" {
  node_name    = "pve"
  datastore_id = "local"
  content_type = "vztmpl"
}"#,
        )
    }
}

#[async_trait]
impl DataSource for Files {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let pattern = Regex::new(config["file_name_regex"].text())?;
        let mut files = entries(cx, config).await?;
        files.retain(|file| pattern.is_match(file["file_name"].text()));
        Ok(Value::empty().with("files", files))
    }
}
