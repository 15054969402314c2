//! `proxmox_storage_iso`: an ISO that this machine fetches from a URL and uploads.

use pve::{Client, Params, Tls, WebFile};

use super::timeouts;
use crate::bpg::files::{Existing, Sighting, Source, Stored, Upload};
use crate::prelude::*;

/// Each algorithm, with the number of hex digits in its checksums.
const ALGORITHMS: [(&str, usize); 6] =
    [("md5", 32), ("sha1", 40), ("sha224", 56), ("sha256", 64), ("sha384", 96), ("sha512", 128)];

pub fn types() -> Vec<Registration> {
    vec![Registration::resource("proxmox_storage_iso", || StorageIso)]
}

struct StorageIso;

impl Handler for StorageIso {
    fn definition(&self) -> Definition {
        let fields = [
            string("pve_node").required().replace().doc("Node through which the storage is reached."),
            string("storage").required().replace().doc("Storage that holds the ISO."),
            string("filename").required().replace().doc("Name on the storage, ending in `.iso` or `.img`."),
            string("url").required().replace().doc("Where this machine fetches the ISO."),
            string("checksum")
                .replace()
                .normalize(|sum| sum.trim().to_ascii_lowercase())
                .doc("Checksum that the ISO must have. The node verifies it."),
            string("checksum_algorithm")
                .replace()
                .one_of(ALGORITHMS.map(|(name, _)| name))
                .doc("Algorithm of `checksum`: by default it follows from the length."),
            timeouts::field(),
        ];
        Definition::sdk("An ISO that is fetched from a URL and uploaded to a storage.", fields)
            .import_id("pve/local:iso/alpine.iso")
            .example(
                r#"resource "proxmox_storage_iso" "alpine" {
  pve_node = "pve"
  storage  = "local"
  filename = "alpine.iso"
  url      = "https://dl-cdn.alpinelinux.org/alpine/v3.22/releases/x86_64/alpine-virt-3.22.0-x86_64.iso"
}"#,
            )
    }

    fn validate(&self, _: &Call, config: &Value) -> Result<()> {
        config["filename"].as_str().map_or(Ok(()), |_| target(config).map(drop))
    }
}

#[async_trait]
impl Resource for StorageIso {
    async fn plan(&self, _: &Context, plan: &mut Plan) -> Result<()> {
        // Proxmox does not record where a file came from, so an imported one adopts what is written.
        if plan.prior["url"].is_zero() {
            plan.replace.retain(|path| matches!(&*path.to_string(), "pve_node" | "storage" | "filename"));
        }
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let planned = &change.planned;
        let (file, checksum, client) = (target(planned)?, checksum(planned)?, client(cx, planned, "create")?);
        let source =
            WebFile::new(planned["url"].text(), &Tls::default()).map_err(|why| Diagnostic::from(why).at("url"))?;
        let fetched = Source::Web(source).fetch(&client, &cx.settings()?.tmp_dir).await?;
        let upload = Upload { checksum, ..Upload::new(&file, &fetched.content) };
        upload.create(cx, &client, Existing::Refuse("Delete it")).await?;
        change.state = Value::empty().with("id", file.volume.to_string());
        Ok(())
    }

    async fn read(&self, cx: &Context, state: &Value, _: &mut Private) -> Result<Option<Value>> {
        let sighting = Stored::from_id(&state["pve_node"], &state["id"])?.look(&client(cx, state, "read")?).await?;
        Ok((!matches!(sighting, Sighting::Absent)).then(|| state.clone()))
    }

    /// Only the timeouts and an import's origin change in place, and they live in the state alone.
    async fn update(&self, _: &Context, _: &mut Change) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, cx: &Context, state: &Value, _: &Private) -> Result<()> {
        Ok(Stored::from_id(&state["pve_node"], &state["id"])?.remove(&client(cx, state, "delete")?).await?)
    }

    async fn import(&self, _: &Context, id: &str, _: &mut Private) -> Result<Value> {
        let file = Stored::from_import_id(id)?;
        Ok(Value::empty()
            .with("id", file.volume.to_string())
            .with("pve_node", &file.node)
            .with("storage", &file.volume.storage)
            .with("filename", file.name()))
    }
}

fn target(iso: &Value) -> Result<Stored> {
    Stored::new(iso["pve_node"].text(), iso["storage"].text(), "iso", iso["filename"].text())
        .map_err(|error| error.at("filename"))
}

fn checksum(iso: &Value) -> Result<Params> {
    let Some(sum) = iso["checksum"].non_empty() else {
        return Ok(Params::new());
    };
    let by_length = ALGORITHMS.iter().find(|(_, digits)| *digits == sum.len()).map(|(name, _)| *name);
    let algorithm = iso["checksum_algorithm"].non_empty().or(by_length).ok_or_else(|| {
        Diagnostic::error("Invalid checksum", "It must be the hex digits of an MD5, SHA-1 or SHA-2 checksum.")
            .at("checksum")
    })?;
    Ok(Params::new().with("checksum", sum).with("checksum-algorithm", algorithm))
}

fn client(cx: &Context, iso: &Value, operation: &str) -> Result<Client> {
    Ok(cx.client()?.with_timeout(timeouts::limit(cx, iso, operation)))
}
