//! Names that stand for a device or a directory on each node.

use pve::{Params, path};

use super::{comment, entry_name};
use crate::prelude::*;

pub fn pci() -> Generic {
    let entry = vec![
        device_id("id").required().doc("Vendor and device id, such as `8086:4680`."),
        node(),
        string("path")
            .required()
            .normalize(|path| path.trim().to_lowercase())
            .doc("PCI address, such as `0000:00:02.0`. Without the last number, all of the device's functions."),
        int("iommu_group")
            .api("iommugroup")
            .doc("IOMMU group, which Proxmox compares with the device's when a guest starts."),
        device_id("subsystem_id")
            .api("subsystem-id")
            .doc("Vendor and device id of the subsystem, which is compared too."),
        description(),
    ];
    let mediated = flag("mediated_devices")
        .api("mdev")
        .default(false)
        .zero_means_unset()
        .doc("Shares the device among guests as mediated devices.");
    let definition = Definition::framework(
        "A name for a PCI device on each node, through which guests can use it.",
        fields(entry, Some(mediated)),
    )
    .example(
        r#"resource "proxmox_hardware_mapping_pci" "gpu" {
  name = "gpu"
  map  = [{ node = "pve", id = "8086:4680", path = "0000:00:02.0", iommu_group = 0, subsystem_id = "8086:2212" }]
}"#,
    )
    .import_id("gpu");
    Generic::new("/cluster/mapping/pci/{name}", definition).listed("/cluster/mapping/pci")
}

pub fn usb() -> Generic {
    let entry = vec![
        device_id("id").required().doc("Vendor and product id, such as `10c4:ea60`."),
        node(),
        string("path").doc("Port, such as `1-2.3`. Without it, the device is found by its id."),
        description(),
    ];
    let definition = Definition::framework(
        "A name for a USB device on each node, through which guests can use it.",
        fields(entry, None),
    )
    .example(
        r#"resource "proxmox_hardware_mapping_usb" "radio" {
  name = "radio"
  map  = [{ node = "pve", id = "10c4:ea60" }]
}"#,
    )
    .import_id("radio");
    Generic::new("/cluster/mapping/usb/{name}", definition).listed("/cluster/mapping/usb")
}

pub fn directory() -> Generic {
    let entry = vec![node(), string("path").required().doc("Absolute path of a directory that exists on the node.")];
    let definition = Definition::framework(
        "A name for a directory on each node, which VMs can mount with virtiofs.",
        fields(entry, None),
    )
    .example(
        r#"resource "proxmox_hardware_mapping_dir" "share" {
  name = "share"
  map  = [{ node = "pve", path = "/srv" }]
}"#,
    )
    .import_id("share");
    Generic::new("/cluster/mapping/dir/{name}", definition).listed("/cluster/mapping/dir").since(8, 4)
}

fn fields(entry: Vec<Field>, extra: Option<Field>) -> Table {
    let common = [
        id(),
        entry_name("name").api("id").doc("Name that guests refer to."),
        description(),
        set(nested("map", entry)).required().always_sent().doc("What the name stands for on each node."),
    ];
    common.into_iter().chain(extra).collect()
}

fn node() -> Field {
    string("node").required().doc("Name of the node.")
}

fn description() -> Field {
    comment().api("description")
}

/// Proxmox compares these as text with the kernel's, which are in lower case.
fn device_id(name: &'static str) -> Field {
    string(name)
        .normalize(|id| id.trim().to_lowercase().replace("0x", ""))
        .pattern("[0-9a-f]{4}:[0-9a-f]{4}", "two groups of four hexadecimal digits, such as `8086:4680`")
}

pub struct Mappings;

impl Handler for Mappings {
    fn definition(&self) -> Definition {
        let check = [
            string("mapping_id").doc("Name of the mapping."),
            string("severity").doc("`warning` or `error`."),
            string("message").doc("What is wrong."),
        ];
        let fields = [
            id(),
            string("type").required().one_of(["pci", "usb", "dir"]).doc("Kind of mapping."),
            string("check_node").doc("Node on which each mapping is compared with the real hardware."),
            set(string("ids")).computed().doc("Names of the mappings."),
            list(nested("checks", check)).output().doc("Problems that were found on `check_node`."),
        ];
        Definition::framework("The names of all mappings of one kind.", fields).example(
            r#"data "proxmox_hardware_mappings" "pci" {
  type = "pci"
}"#,
        )
    }
}

#[async_trait]
impl DataSource for Mappings {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let params = Params::new().with_some("check-node", config["check_node"].non_empty());
        let reply = cx.client()?.get_list(path!("/cluster/mapping/{}", config["type"]), params).await?;
        let mut mappings: Vec<_> = reply.iter().map(Value::from).collect();
        mappings.sort_by_cached_key(|mapping| mapping["id"].to_string());
        let checks = mappings.iter().flat_map(|mapping| {
            // USB mappings have them under another key.
            let problems = mapping["checks"].or(&mapping["errors"]).items().iter();
            problems.map(|problem| {
                problem.clone().with("mapping_id", &mapping["id"]).with("message", problem["message"].text().trim_end())
            })
        });
        Ok(Value::empty()
            .with("id", "hardware_mappings")
            .with("ids", Value::from_iter(mappings.iter().map(|mapping| &mapping["id"])))
            .with("checks", Value::from_iter(checks)))
    }
}
