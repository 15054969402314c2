//! The PCI devices of a node.

use pve::{Params, path};

use crate::prelude::*;

/// Each filter, with the attribute that it tests.
const FILTERS: [(&str, &str); 4] = [("id", "id"), ("class", "class"), ("vendor_id", "vendor"), ("device_id", "device")];

pub struct Devices;

impl Handler for Devices {
    fn definition(&self) -> Definition {
        let filters = [
            string("id").doc("Start of the address."),
            string("class").doc("Start of the class, such as `03` for graphics."),
            string("vendor_id").doc("Start of the vendor's id."),
            string("device_id").doc("Start of the device's id."),
        ];
        let text = |name| string(name).absent("");
        let device = [
            text("id").doc("PCI address, such as `0000:00:02.0`."),
            text("class").doc("Class, such as `0x030000`."),
            text("vendor").doc("Id of the vendor, such as `0x8086`."),
            text("vendor_name").doc("Name of the vendor."),
            text("device").doc("Id of the device."),
            text("device_name").doc("Name of the device."),
            text("subsystem_vendor").doc("Id of the subsystem's vendor."),
            text("subsystem_vendor_name").doc("Name of the subsystem's vendor."),
            text("subsystem_device").doc("Id of the subsystem."),
            text("subsystem_device_name").doc("Name of the subsystem."),
            int("iommu_group").api("iommugroup").doc("IOMMU group, or -1 for none."),
            flag("mdev").absent(false).doc("Whether it offers mediated devices."),
        ];
        let fields = [
            string("node_name").required().doc("Name of the node."),
            list(string("pci_class_blacklist")).doc(
                "Classes to leave out. By default memory controllers, bridges and processors: `05`, `06` and `0b`.",
            ),
            nested("filters", filters).doc("Conditions that must all hold. Letter case and `0x` do not matter."),
            list(nested("devices", device)).output().doc("The devices, in the order of their addresses."),
        ];
        Definition::framework("The PCI devices of a node.", fields).example(
            r#"data "proxmox_hardware_pci" "graphics" {
  node_name = "pve"
  filters   = { class = "03" }
}"#,
        )
    }
}

#[async_trait]
impl DataSource for Devices {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let hidden = &config["pci_class_blacklist"];
        let classes = hidden.is_set().then(|| hidden.items().iter().map(digits).collect::<Vec<_>>().join(";"));
        let params = Params::new().with_some("pci-class-blacklist", classes);
        let all = cx.client()?.get_list(path!("/nodes/{}/hardware/pci", config["node_name"]), params).await?;
        let is_wanted = |device: &Value| {
            FILTERS.iter().all(|(filter, key)| digits(&device[*key]).starts_with(&digits(&config["filters"][*filter])))
        };
        let devices: Value = all.iter().map(Value::from).filter(is_wanted).collect();
        Ok(cx.definition().table.read_api(&Value::empty().with("devices", devices), &Value::Null))
    }
}

fn digits(id: &Value) -> String {
    id.text().trim().to_lowercase().trim_start_matches("0x").into()
}
