//! `proxmox_virtual_environment_file`: content from this machine, uploaded to a storage.

use std::time::Duration;

use pve::ssh::Transfer;

use super::source::{RESIZE_LIMIT, Source, base_name, is_url, stamp_attributes};
use super::stored::{Sighting, Stored};
use super::upload::{Existing, Upload};
use super::{CONTENT_TYPES, place_fields};
use crate::prelude::*;

/// The key in `private` for [`Source::version`].
const VERSION: &str = "source_version";
const STAMP: [&str; 3] = ["file_modification_date", "file_size", "file_tag"];

pub struct File;

impl Handler for File {
    fn definition(&self) -> Definition {
        let source_file = [
            string("path").required().doc(
                "Local path or `http(s)` URL. This machine fetches a URL; `proxmox_download_file` has the node do it.",
            ),
            string("file_name").default("").doc("Name on the storage: by default the last part of `path`."),
            string("checksum")
                .default("")
                .normalize(|sum| sum.trim().to_ascii_lowercase())
                .pattern("[0-9a-f]{64}", "a SHA-256 checksum of 64 hex digits")
                .doc("SHA-256 that the content must have. While it is set, only a new checksum or path uploads again."),
            flag("changed").default(false).doc("Changing this value uploads the file again."),
            flag("insecure").local().default(false).doc("Accepts any certificate from the URL's server."),
            string("min_tls")
                .local()
                .default("")
                .one_of(["1.0", "1.1", "1.2", "1.3"])
                .doc("Oldest TLS version to accept from the URL's server: `1.3` by default."),
        ];
        let source_raw = [
            string("data").required().doc("Text of the file."),
            string("file_name").required().doc("Name on the storage."),
            int("resize").default(0).range(0..=RESIZE_LIMIT).doc("Pads the text with spaces to this many bytes."),
        ];
        let fields = [
            string("content_type").optional_computed().replace().one_of(CONTENT_TYPES)
                .doc("Kind of file: by default it follows from the extension. `snippets` and `backup` need SSH."),
            block("source_file", source_file).unreadable().doc("Takes the content from a local file or a URL."),
            block("source_raw", source_raw).unreadable().doc("Takes the content from the configuration."),
            string("file_mode").pattern("0?[0-7]{3,4}", "an octal mode such as 0755").doc("Permissions of a snippet or backup, in octal."),
            flag("overwrite").local().default(true).doc(
                "Written out as `true`, lets the first upload replace another file of that name. `false` also stops watching a URL for changes.",
            ),
            int("timeout_upload").local().default(1800).range(1..).doc("Seconds that fetching and uploading may take."),
            string("upload_mode").local().default("stream").one_of(["stream", "sftp"]).doc("How SSH carries the file: `stream` can use sudo, and `sftp` needs no shell."),
            string("file_name").computed().doc("Name on the storage."),
            string("file_modification_date").computed().doc("When `source_file` had last been modified at its upload."),
            int("file_size").computed().doc("Size of `source_file` in bytes at its upload."),
            string("file_tag").computed().doc("ETag of `source_file` at its upload, or for a local file its time and size."),
        ];
        Definition::sdk("A file that is uploaded to a storage.", place_fields().into_iter().chain(fields))
            .import_id("pve/local:snippets/user-data.yaml")
            .example(
                r##"resource "proxmox_virtual_environment_file" "user_data" {
  node_name    = "pve"
  datastore_id = "local"
  content_type = "snippets"

  source_raw {
    file_name = "user-data.yaml"
    data      = "#cloud-config\npackages: [qemu-guest-agent]\n"
  }
}"##,
            )
    }

    fn validate(&self, call: &Call, config: &Value) -> Result<()> {
        let sources = [&config["source_file"], &config["source_raw"]];
        if !sources.iter().any(|source| source.is_unknown())
            && sources.iter().filter(|source| !source.is_zero()).count() != 1
        {
            return Err(Diagnostic::error(
                "A file needs exactly one source",
                "Give either a source_file block or a source_raw block.",
            ));
        }
        let raw = &config["source_raw"][0];
        let length = raw["data"].text().len();
        if let Some(resize) = raw["resize"].as_int::<usize>().filter(|resize| (1..length).contains(resize)) {
            let detail =
                format!("The data has {length} bytes, and resize can only pad it. Raise resize, or leave it out.");
            return Err(
                Diagnostic::error(format!("The data does not fit in {resize} bytes"), detail).at("source_raw.0.resize")
            );
        }
        if let Some(file) =
            target(config)?.filter(|file| file.goes_by_api() && config["file_mode"].non_empty().is_some())
        {
            let detail = "Proxmox sets the mode of what is uploaded through its API. Remove file_mode.";
            call.report(
                Diagnostic::warning(format!("file_mode does not apply to {}", file.name()), detail).at("file_mode"),
            );
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for File {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        let planned = cx.definition().table.canonical(plan.planned.clone());
        let planned = planned.with(
            "content_type",
            plan.config["content_type"]
                .non_empty()
                .map(str::to_lowercase)
                .or(plan.prior["content_type"].non_empty().map(Into::into)),
        );
        let file = target(&planned).map(|file| file.filter(|_| !plan.config["content_type"].is_unknown()))?;
        if plan.prior.is_null() {
            if let Some(file) = file {
                plan.planned.set("file_name", file.name());
                if plan.planned["content_type"].is_unknown() {
                    plan.planned.set("content_type", file.content_type());
                }
                if planned["datastore_id"].is_set() {
                    plan.planned.set("id", file.volume.to_string());
                }
            }
            return Ok(());
        }
        let name = file.as_ref().map_or(Value::Unknown, |file| file.name().into());
        if name != plan.prior["file_name"] {
            plan.planned.set("file_name", name);
            plan.replace.push("file_name".into());
        }
        let prior = cx.definition().table.canonical(plan.prior.clone());
        let rewritten = plan.replace.is_empty() && content_changes(cx, &prior, &planned, &plan.private).await;
        // The source may still change before the apply, so no update can promise its stamp.
        if rewritten || plan.planned != plan.prior {
            let stamp = if planned["source_file"].is_zero() { Value::Null } else { Value::Unknown };
            STAMP.iter().for_each(|name| plan.planned.set(*name, &stamp));
        }
        if rewritten && prior["content_type"] == "snippets" && !is_imported(&prior) {
            cx.warn(
                format!("The snippet {} changes in place", prior["id"]),
                "Guests that use it for cloud-init are kept, and run cloud-init again at their next start. To rebuild \
                 one instead, give it:\n\n  lifecycle {\n    replace_triggered_by = [proxmox_virtual_environment_file.NAME]\n  }",
            );
        }
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let existing = match change.config["overwrite"].is_true() {
            true => Existing::Overwrite,
            false => Existing::Refuse("Write overwrite = true to replace it"),
        };
        upload(cx, change, Some(existing)).await
    }

    async fn read(&self, cx: &Context, state: &Value, private: &mut Private) -> Result<Option<Value>> {
        let file = Stored::from_id(&state["node_name"], &state["id"])?;
        if matches!(file.look(&cx.client()?).await?, Sighting::Absent) {
            return Ok(None);
        }
        // bpg records nothing of the content, so what is here now is taken for what it uploaded.
        if private.get(VERSION).is_null()
            && state["source_file"][0]["path"].non_empty().is_some_and(|path| !is_url(path))
        {
            private.set(VERSION, Source::of(state)?.version().await);
        }
        Ok(Some(state.clone().with("file_name", file.name()).with("content_type", file.content_type())))
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        if is_imported(&change.prior) {
            return upload(cx, change, Some(Existing::Overwrite)).await;
        }
        if content_changes(cx, &change.prior, &change.planned, &change.private).await {
            return upload(cx, change, None).await;
        }
        Ok(())
    }

    async fn delete(&self, cx: &Context, state: &Value, _: &Private) -> Result<()> {
        Ok(Stored::from_id(&state["node_name"], &state["id"])?.remove(&cx.client()?).await?)
    }

    async fn import(&self, _: &Context, id: &str, _: &mut Private) -> Result<Value> {
        Ok(Stored::from_import_id(id)?.attributes())
    }
}

/// `existing` is `None` where the file is already ours.
async fn upload(cx: &Context, change: &mut Change, existing: Option<Existing>) -> Result<()> {
    let planned = change.planned.clone().without_unknowns();
    let file = target(&planned)?
        .ok_or_else(|| Diagnostic::error("The file has no source", "Add a source_file or source_raw block."))?;
    let client = cx.client()?.with_timeout(Duration::from_secs(planned["timeout_upload"].as_int().unwrap_or(1800)));
    let source = Source::of(&planned)?;
    let version = source.version().await;
    let fetched =
        source.fetch(&client, &cx.settings()?.tmp_dir).await.map_err(|error| error.at("source_file.0.path"))?;
    if let Some(expected) = planned["source_file"][0]["checksum"].non_empty() {
        let actual = client.waiter().guard("the checksum", fetched.content.sha256()).await??;
        if actual != expected {
            let detail = format!("Its SHA-256 is {actual}, and checksum is {expected}. Nothing was uploaded.");
            return Err(Diagnostic::error(format!("The source of {} has another checksum", file.name()), detail)
                .at("source_file.0.checksum"));
        }
    }
    let upload = Upload {
        mode: u32::from_str_radix(planned["file_mode"].text(), 8).ok().filter(|_| !file.goes_by_api()),
        transfer: if planned["upload_mode"] == "sftp" { Transfer::Sftp } else { Transfer::Stream },
        ..Upload::new(&file, &fetched.content)
    };
    match existing {
        Some(existing) => upload.create(cx, &client, existing).await?,
        None => upload.write(cx, &client).await?,
    }
    change.private.set(VERSION, version);
    change.state = stamp_attributes(&fetched.stamp)
        .with("id", file.volume.to_string())
        .with("file_name", file.name())
        .with("content_type", file.content_type());
    Ok(())
}

/// Where the file goes, once its name and type are known.
fn target(file: &Value) -> Result<Option<Stored>> {
    let (raw, block) = (&file["source_raw"][0], &file["source_file"][0]);
    let (name, attribute) = match () {
        _ if raw.is_set() => (raw["file_name"].as_str().map(String::from), "source_raw.0.file_name"),
        _ if block["file_name"].is_zero() => (block["path"].as_str().map(base_name), "source_file.0.path"),
        _ => (block["file_name"].as_str().map(String::from), "source_file.0.file_name"),
    };
    let Some(name) = name.filter(|_| !file["content_type"].is_unknown()) else {
        return Ok(None);
    };
    let written = file["content_type"].non_empty();
    let guessed = guess_content_type(&base_name(block["path"].text())).or_else(|| guess_content_type(&name));
    let content_type = match written.or(guessed.filter(|_| !block["path"].is_unknown())) {
        Some(content_type) => content_type,
        None if block["path"].is_unknown() => return Ok(None),
        None => {
            let detail =
                format!("Its extension does not tell. Set content_type to one of {}.", CONTENT_TYPES.join(", "));
            return Err(
                Diagnostic::error(format!("The content type of {name:?} is not known"), detail).at("content_type")
            );
        }
    };
    let stored = Stored::new(file["node_name"].text(), file["datastore_id"].text(), content_type, &name);
    stored.map(Some).map_err(|error| error.at(attribute))
}

fn guess_content_type(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    match name.rsplit_once('.')? {
        (stem, "gz" | "xz" | "zst") if stem.ends_with(".tar") => Some("vztmpl"),
        (_, "qcow2" | "raw" | "vmdk" | "ova") => Some("import"),
        (_, "iso" | "img") => Some("iso"),
        (_, "yaml" | "yml") => Some("snippets"),
        _ => None,
    }
}

fn is_imported(state: &Value) -> bool {
    state["source_file"].is_zero() && state["source_raw"].is_zero()
}

async fn content_changes(cx: &Context, prior: &Value, planned: &Value, private: &Private) -> bool {
    let inputs = [
        "file_mode",
        "source_raw.0.data",
        "source_raw.0.resize",
        "source_file.0.path",
        "source_file.0.checksum",
        "source_file.0.changed",
    ];
    let edited = |input: &&str| {
        let [old, new] = [prior, planned].map(|file| file.at(&(*input).into()));
        old != new && !(old.is_zero() && new.is_zero())
    };
    if inputs.iter().any(edited) {
        return true;
    }
    let block = &planned["source_file"][0];
    let pinned = !block["checksum"].is_zero() || is_url(block["path"].text()) && planned["overwrite"] == false;
    if !block.is_set() || block.has_unknown() || pinned || !cx.is_configured() {
        return false;
    }
    let changed = async { Source::of(planned)?.has_changed(&cx.client()?, prior, &private.get(VERSION)).await };
    changed.await.unwrap_or_else(|error| {
        let detail = format!("{}\n\nThe file is kept. Set overwrite = false to stop checking.", error.summary);
        cx.warn(format!("Could not check the source of {} for changes", prior["id"]), detail);
        false
    })
}
