//! The PCI devices of a node. Every node has the same ones.

use serde_json::{Value, json};

use crate::registry::Registry;
use crate::util::split_list;

/// Address, class, Intel's device id and name. Each has an IOMMU group of its own.
const DEVICES: [(&str, &str, &str, &str); 4] = [
    ("0000:00:02.0", "030000", "4680", "AlderLake-S GT1"),
    ("0000:00:00.0", "060000", "4660", "Host Bridge"),
    ("0000:00:14.0", "0c0330", "7ae0", "USB 3.2 xHCI Controller"),
    ("0000:01:00.0", "020000", "1521", "I350 Gigabit Network Connection"),
];

pub fn register(registry: &mut Registry) {
    registry.route("GET /nodes/{node}/hardware/pci", |_, call| {
        let hidden = split_list(call.get("pci-class-blacklist").unwrap_or("05;06;0b"));
        let mut rows = Vec::new();
        for (group, (id, class, device, name)) in DEVICES.into_iter().enumerate() {
            if !hidden.iter().any(|prefix| class.starts_with(prefix)) {
                rows.push(json!({
                    "id": id, "class": format!("0x{class}"), "iommugroup": group,
                    "vendor": "0x8086", "vendor_name": "Intel Corporation",
                    "device": format!("0x{device}"), "device_name": name,
                    "subsystem_vendor": "0x8086", "subsystem_vendor_name": "Intel Corporation", "subsystem_device": "0x2212",
                }));
            }
        }
        rows.sort_by_key(|row| row["id"].to_string());
        Ok(Value::from(rows))
    });
}
