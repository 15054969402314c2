//! `proxmox_download_file` and `proxmox_oci_image`: files that the node fetches itself.

use std::time::Duration;

use pve::{Client, Kind, Lenient, Params, Version, path};
use serde_json::Value as Json;

use super::place_fields;
use super::pull::Pull;
use super::source::base_name;
use super::stored::{Sighting, Stored};
use crate::prelude::*;

// Keys in `private`. The first two are sizes at the last download.
const STORED_SIZE: &str = "stored_size";
const UPSTREAM_SIZE: &str = "upstream_size";
const UPSTREAM_CHANGED: &str = "upstream_changed";
const NEW_ORIGIN: &str = "new_origin";

#[derive(Clone, Copy, PartialEq)]
pub enum Download {
    Url,
    Oci,
}

impl Handler for Download {
    fn definition(&self) -> Definition {
        let common = [
            string("id").computed().doc("Volume id of the file, such as `local:import/debian.qcow2`."),
            int("size").computed().doc("Size of the file on the storage, in bytes."),
            int("upload_timeout").local().default(600).range(1..).doc("Seconds that the download may take."),
            flag("overwrite").local().default(true).doc("Downloads again, under the same id, when the size changes on the storage or at a `url` that has no checksum."),
            flag("overwrite_unmanaged").local().default(false).doc("Deletes another file of that name first, instead of failing."),
        ];
        let name = string("file_name").optional_computed().replace();
        let with = |own: Vec<Field>| [place_fields().into(), own, common.into()].concat();
        match self {
            Self::Url => Definition::framework("A file that a node downloads from a URL.", with(url_fields(name)))
                .import_id("pve/local:import/debian-13.qcow2")
                .example(
                    r#"resource "proxmox_download_file" "debian" {
  node_name    = "pve"
  datastore_id = "local"
  content_type = "import"
  url          = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2"
}"#,
                ),
            Self::Oci => Definition::framework(
                "A container image that a node pulls from an OCI registry.",
                with(oci_fields(name)),
            )
            .import_id("pve/local:vztmpl/nginx_1.27.tar")
            .example(
                r#"resource "proxmox_oci_image" "nginx" {
  node_name    = "pve"
  datastore_id = "local"
  reference    = "docker.io/library/nginx:1.27"
}"#,
            ),
        }
    }

    fn validate(&self, _: &Call, config: &Value) -> Result<()> {
        if config["decompression_algorithm"].is_set()
            && config["content_type"].as_str().is_some_and(|kind| kind != "iso")
        {
            let detail = "Set content_type = \"iso\" with a file_name that ends in .img, or use an uncompressed image.";
            return Err(
                Diagnostic::error("Proxmox decompresses only iso content", detail).at("decompression_algorithm")
            );
        }
        config["file_name"].as_str().map_or(Ok(()), |name| self.target(config, name).map(drop))
    }
}

fn url_fields(name: Field) -> Vec<Field> {
    vec![
        string("url")
            .unreadable()
            .required()
            .replace()
            .normalize(|url| url.trim().into())
            .pattern("https?://.+", "an http or https URL")
            .doc("Where the node fetches the file."),
        string("content_type")
            .required()
            .replace()
            .one_of(["iso", "import", "vztmpl"])
            .doc("`iso` for installers, `import` for disk images, `vztmpl` for container templates."),
        name.doc("Name on the storage: by default the one that the server gives."),
        string("checksum")
            .unreadable()
            .replace()
            .normalize(|sum| sum.trim().to_ascii_lowercase())
            .requires("checksum_algorithm")
            .doc("Checksum that the download must have, before any decompression."),
        string("checksum_algorithm")
            .unreadable()
            .replace()
            .one_of(["md5", "sha1", "sha224", "sha256", "sha384", "sha512"])
            .requires("checksum")
            .doc("Algorithm of `checksum`."),
        string("decompression_algorithm")
            .unreadable()
            .replace()
            .one_of(["gz", "lzo", "zst", "bz2"])
            .doc("Decompresses an `iso` download with this algorithm."),
        flag("verify").local().default(true).doc("Whether the node checks the server's certificate."),
    ]
}

fn oci_fields(name: Field) -> Vec<Field> {
    vec![
        string("reference")
            .unreadable()
            .required()
            .replace()
            .pattern(r"\S+:\w[\w.-]{0,127}", "an image with its tag, such as docker.io/library/nginx:1.27")
            .doc("Image to pull, with its tag."),
        name.pattern(r".+\.tar", "a name that ends in .tar")
            .doc("Name on the storage: by default the image's name and tag, as in `nginx_1.27.tar`."),
    ]
}

#[async_trait]
impl Resource for Download {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.prior.is_null() {
            // Another origin is another image, so what is built from it is planned anew, as bpg has it.
            if plan.private.get(NEW_ORIGIN).is_true() {
                return Ok(());
            }
            return self.foresee_id(cx, plan).await;
        }
        // Proxmox does not record where a file came from, so an imported one adopts what is written.
        if plan.prior[self.origin()].is_null() {
            let place = ["node_name", "datastore_id", "content_type", "file_name"];
            plan.replace.retain(|path| place.contains(&&*path.to_string()));
            return Ok(());
        }
        if cx.definition().differs(self.origin(), &plan.prior, &plan.planned) {
            plan.private.set(NEW_ORIGIN, true);
        }
        if let Some(reason) = staleness(&plan.prior, &plan.planned, &plan.private).filter(|_| plan.replace.is_empty()) {
            plan.planned.set("size", Value::Unknown);
            cx.warn(
                format!("{} will be downloaded again", plan.prior["id"]),
                format!("{reason} Guests that were built from it are not affected. Set overwrite = false to keep it as it is."),
            );
        }
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        self.download(cx, change).await
    }

    async fn read(&self, cx: &Context, state: &Value, private: &mut Private) -> Result<Option<Value>> {
        let client = cx.client()?;
        let file = Stored::from_id(&state["node_name"], &state["id"])?;
        let size = match file.look(&client).await? {
            Sighting::Absent => return Ok(None),
            Sighting::Hidden => return Ok(Some(state.clone())),
            Sighting::Present(size) => Value::from(size),
        };
        if private.get(STORED_SIZE).is_null() {
            private.set(STORED_SIZE, state["size"].or(&size));
        }
        // With a checksum, whatever else is upstream now would be refused, after the good file had gone.
        if state["overwrite"].is_true() && state["url"].is_set() && state["checksum"].is_null() {
            match metadata(&client, state).await {
                Ok(metadata) => note_upstream(private, state, metadata["size"].uint().into()),
                Err(error) => cx.warn(
                    format!("Could not check the URL of {} for changes", file.volume),
                    format!("{}\n\nThe file is kept. Set overwrite = false to stop checking.", error.message()),
                ),
            }
        }
        Ok(Some(state.clone().with("size", size)))
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        match change.planned["size"].is_unknown() {
            true => self.download(cx, change).await,
            false => Ok(()),
        }
    }

    async fn delete(&self, cx: &Context, state: &Value, _: &Private) -> Result<()> {
        Ok(Stored::from_id(&state["node_name"], &state["id"])?.remove(&cx.client()?).await?)
    }

    async fn import(&self, _: &Context, id: &str, _: &mut Private) -> Result<Value> {
        let file = Stored::from_import_id(id)?;
        Ok(file.attributes().with("content_type", (*self == Self::Url).then(|| file.content_type())))
    }
}

impl Download {
    fn origin(self) -> &'static str {
        match self {
            Self::Url => "url",
            Self::Oci => "reference",
        }
    }

    fn target(self, object: &Value, name: &str) -> Result<Stored> {
        let content_type = object["content_type"].as_str().unwrap_or("vztmpl");
        Stored::new(object["node_name"].text(), object["datastore_id"].text(), content_type, name)
            .map_err(|error| error.at("file_name"))
    }

    /// With its id known, a file that comes back after being deleted replaces no guest.
    async fn foresee_id(self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.config.has_unknown() || !cx.is_configured() {
            return Ok(());
        }
        let planned = cx.definition().table.canonical(plan.planned.clone());
        let name = match (planned["file_name"].as_str(), self) {
            (Some(name), _) => name.to_owned(),
            (None, Self::Url) => {
                self.usual_name(&planned, &metadata(&cx.client()?, &planned).await.unwrap_or_default())
            }
            (None, Self::Oci) => self.usual_name(&planned, &Json::Null),
        };
        plan.planned.set("id", self.target(&planned, &name)?.volume.to_string());
        plan.planned.set("file_name", name);
        Ok(())
    }

    async fn download(self, cx: &Context, change: &mut Change) -> Result<()> {
        let planned = &change.planned;
        let client = cx.client()?.with_timeout(Duration::from_secs(planned["upload_timeout"].as_int().unwrap_or(600)));
        // Some servers refuse the HEAD that this takes, so its failure counts only before a deletion.
        let upstream = match self {
            Self::Url => metadata(&client, planned).await,
            Self::Oci => cx.require(Version(9, 0, 17), "Pulling an OCI image").await.map(|()| Ok(Json::Null))?,
        };
        let known = upstream.clone().unwrap_or_default();
        let name = planned["file_name"].as_str().map_or_else(|| self.usual_name(planned, &known), Into::into);
        let file = self.target(planned, &name)?;
        let pull = self.pull(&file, planned);

        let is_there = matches!(file.look_again(&client).await?, Sighting::Present(_));
        let may_delete = change.prior.is_set() || planned["overwrite_unmanaged"].is_true();
        // Onto an existing file, a download succeeds only if its checksum shows the same content.
        let mut outcome = pull.run(cx, &client).await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.is(Kind::AlreadyExists) || is_there && error.is(Kind::ChecksumMismatch))
        {
            if !may_delete {
                return Err(file.taken("Set overwrite_unmanaged = true to replace it"));
            }
            upstream?;
            file.remove(&client).await?;
            outcome = pull.run(cx, &client).await;
        }
        outcome?;

        let size = file.await_size(&client, |_| true).await;
        change.private = Private::default();
        change.private.set(STORED_SIZE, size);
        change.private.set(UPSTREAM_SIZE, known["size"].uint());
        change.state = file.attributes().with("size", size);
        Ok(())
    }

    fn usual_name(self, planned: &Value, metadata: &Json) -> String {
        let name = match self {
            Self::Url => metadata["filename"].text().unwrap_or_else(|| base_name(planned["url"].text())),
            Self::Oci => format!("{}.tar", planned["reference"]),
        };
        let suffix = planned["decompression_algorithm"].as_str().map(|algorithm| format!(".{algorithm}"));
        pve::stored_name(suffix.and_then(|suffix| name.strip_suffix(&suffix)).unwrap_or(&name))
    }

    fn pull<'a>(self, file: &'a Stored, planned: &Value) -> Pull<'a> {
        match self {
            Self::Url => {
                let params = url_params(planned)
                    .with("content", file.content_type())
                    .with("filename", file.name())
                    .with_some("checksum", planned["checksum"].as_str())
                    .with_some("checksum-algorithm", planned["checksum_algorithm"].as_str())
                    .with_some("compression", planned["decompression_algorithm"].as_str());
                Pull { file, route: "download-url", task_kind: "download", params }
            }
            Self::Oci => {
                // Proxmox always appends `.tar`.
                let params = Params::new()
                    .with("reference", planned["reference"].text())
                    .with_some("filename", file.name().strip_suffix(".tar"));
                Pull { file, route: "oci-registry-pull", task_kind: "ociregistrypull", params }
            }
        }
    }
}

fn url_params(object: &Value) -> Params {
    Params::new().with("url", object["url"].text()).with("verify-certificates", object["verify"] != false)
}

/// The name and size that the node sees at the URL.
async fn metadata(client: &Client, object: &Value) -> pve::Result<Json> {
    client.get(path!("/nodes/{}/query-url-metadata", object["node_name"]), url_params(object)).await
}

fn note_upstream(private: &mut Private, state: &Value, now: Value) {
    if private.get(UPSTREAM_SIZE).is_null() {
        // A decompressed file's size says nothing of its download's.
        let compressed = state["decompression_algorithm"].is_set();
        private.set(UPSTREAM_SIZE, if compressed { now.clone() } else { private.get(STORED_SIZE) });
    }
    private.set(UPSTREAM_CHANGED, now.is_set() && now != private.get(UPSTREAM_SIZE));
}

/// Why the file has to be downloaded again, if it does.
fn staleness(prior: &Value, planned: &Value, private: &Private) -> Option<String> {
    let downloaded = private.get(STORED_SIZE);
    if !planned["overwrite"].is_true() {
        None
    } else if downloaded.is_set() && downloaded != prior["size"] {
        Some(format!("It had {downloaded} bytes, and now has {} on the storage.", prior["size"]))
    } else {
        private.get(UPSTREAM_CHANGED).is_true().then(|| "The size of the file at its URL has changed.".into())
    }
}
