//! `proxmox_cloud_init_disk`: a NoCloud seed ISO on a storage.

use pve::Content;
use pve_guest::Seed;

use crate::bpg::files::{Existing, Sighting, Stored, Upload};
use crate::guest::fields::trimmed;
use crate::prelude::*;

const EXAMPLE: &str = r##"resource "proxmox_cloud_init_disk" "web" {
  name      = "web"
  pve_node  = "pve"
  storage   = "local"
  meta_data = yamlencode({ instance-id = "web-1", local-hostname = "web" })
  user_data = "#cloud-config\n${yamlencode({ packages = ["nginx"] })}"
}
"##;

pub struct CloudInitDisk;

impl Handler for CloudInitDisk {
    fn definition(&self) -> Definition {
        let place = |name, doc| string(name).required().normalize(trimmed).replace().doc(doc);
        let fields = [
            place("name", "Makes the file's name, `tf-ci-<name>.iso`.")
                .pattern("[A-Za-z0-9._-]+", "ASCII letters, digits and the marks . _ -"),
            place("pve_node", "Node to put the file on."),
            place("storage", "Storage for the file, which must take ISO images."),
            string("meta_data").doc("Cloud-init's metadata. It runs again in a guest whose `instance-id` changes."),
            string("user_data").doc("User data, such as a `#cloud-config` document."),
            string("vendor_data").doc("Vendor data, which adds to the user data."),
            string("network_config").doc("Network configuration."),
            string("sha256").computed().volatile().doc("Checksum of the file."),
            string("size").computed().volatile().doc("Size of the file, such as `44K`."),
        ];
        let about = "An ISO from which cloud-init reads, for a VM to mount as a CD-ROM by this resource's `id`. New data replace the file in place, and reach a VM at its next start.";
        Definition::sdk(about, fields.map(Field::local)).example(EXAMPLE).import_id("pve/local:iso/tf-ci-web.iso")
    }
}

#[async_trait]
impl Resource for CloudInitDisk {
    async fn plan(&self, cx: &Context, plan: &mut Plan) -> Result<()> {
        if plan.prior.is_set() && plan.planned != plan.prior && plan.replace.is_empty() {
            cx.warn(
                format!("{} will be rewritten in place", plan.prior["id"]),
                "A VM that mounts it sees the new data at its next start, and runs cloud-init again if the instance-id has changed. \
                 To rebuild the VM instead, add to it: lifecycle { replace_triggered_by = [<this resource>] }",
            );
        }
        Ok(())
    }

    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        self.update(cx, change).await
    }

    async fn read(&self, cx: &Context, state: &Value, _private: &mut Private) -> Result<Option<Value>> {
        Ok(match Stored::from_id(&state["pve_node"], &state["id"])?.look(&cx.client()?).await? {
            Sighting::Present(bytes) => Some(state.clone().with("size", shown_size(bytes))),
            Sighting::Hidden => Some(state.clone()),
            Sighting::Absent => None,
        })
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let (client, text) = (cx.client()?, |name: &str| change.planned[name].text());
        let file = Stored::new(text("pve_node"), text("storage"), "iso", &format!("tf-ci-{}.iso", text("name")))?;
        let seed = Seed {
            meta_data: text("meta_data"),
            user_data: text("user_data"),
            vendor_data: text("vendor_data"),
            network_config: text("network_config"),
        };
        let content = Content::Bytes(seed.image()?.into());
        let upload = Upload::new(&file, &content);
        if change.prior.is_null() {
            upload.create(cx, &client, Existing::Refuse("Delete it")).await?;
        } else {
            upload.write(cx, &client).await?;
        }
        change.state = change
            .planned
            .clone()
            .with("id", file.volume.to_string())
            .with("sha256", content.sha256().await?)
            .with("size", shown_size(content.length().await?));
        Ok(())
    }

    async fn delete(&self, cx: &Context, state: &Value, _private: &Private) -> Result<()> {
        Ok(Stored::from_id(&state["pve_node"], &state["id"])?.remove(&cx.client()?).await?)
    }

    async fn import(&self, _cx: &Context, id: &str, _private: &mut Private) -> Result<Value> {
        let file = Stored::from_import_id(id)?;
        let name = file.name().strip_prefix("tf-ci-").and_then(|name| name.strip_suffix(".iso"));
        let name = name.ok_or_else(|| {
            Diagnostic::error(
                format!("{} is no cloud-init disk", file.volume),
                "Such a file is named tf-ci-<name>.iso.",
            )
        })?;
        Ok(Value::empty()
            .with("id", file.volume.to_string())
            .with("name", name)
            .with("pve_node", &file.node)
            .with("storage", &file.volume.storage))
    }
}

/// Rounded to a whole number of the largest unit, as Telmate shows it.
fn shown_size(bytes: u64) -> String {
    let (unit, letter) = if bytes >= 1 << 20 { (1 << 20, 'M') } else { (1 << 10, 'K') };
    format!("{:.0}{letter}", bytes as f64 / f64::from(unit))
}
