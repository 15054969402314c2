//! What can go wrong, or be warned of, when QEMU is started.

use super::{cloudinit, max_cpus, pending};
use crate::error::Result;
use crate::guests::Kind;
use crate::guests::config::Settings;
use crate::guests::migration::host_devices;
use crate::guests::op::Op;
use crate::guests::text::{Props, family};
use crate::nodes::CPUS;

pub fn prepare(op: &Op, settings: &Settings) -> Result<()> {
    cloudinit::rebuild(op)?;
    let disks = settings.disks();
    for (_, disk) in &disks {
        // A missing cloud-init volume is simply made again.
        if disk.storage().is_some() && !disk.is_cloudinit() {
            op.volume(&disk.volume)?;
        }
    }
    if settings.get("bios") == Some("ovmf") && !settings.has("efidisk0") {
        op.warn("no efidisk configured! Using temporary efivars disk.");
    }
    check_mappings(op, settings)?;
    if max_cpus(settings) > CPUS {
        fail!("MAX {CPUS} vcpus allowed per VM on this node");
    }
    if pending::hotplug_features(settings).contains("memory") {
        if !settings.flag("numa") {
            fail!("NUMA needs to be enabled for memory hotplug");
        }
        if settings.memory_mib() < 1024 {
            fail!("minimum memory must be 1024MB");
        }
    }
    for (key, disk) in &disks {
        let shares_controller = settings.get("scsihw") != Some("virtio-scsi-single");
        if family(key) == "scsi" && disk.options.flag("iothread") && shares_controller {
            op.warn("iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring");
        }
    }
    for (index, nic) in settings.nics(Kind::Vm) {
        op.check_bridge_exists(&nic)?;
        if nic.bridge().is_none() {
            op.warn(format!("Interface 'tap{}i{index}' not attached to any bridge.", op.id));
        }
        if let Some(mtu) = nic.options.get("mtu")
            && nic.options.get("model") != Some("virtio")
        {
            op.warn(format!("netdev net{index}: ignoring MTU '{mtu}', not using VirtIO or no bridge configured."));
        }
    }
    if settings.number("vcpus").is_some_and(|count| count > max_cpus(settings)) {
        op.log("kvm: Invalid CPU topology: maxcpus must be equal to or greater than smp");
        return Err(op.start_failure());
    }
    Ok(())
}

/// Each mapping must have an entry for the node. Whether that matches the node's hardware is not checked.
fn check_mappings(op: &Op, settings: &Settings) -> Result<()> {
    for (key, id) in host_devices(settings) {
        let Some(id) = id else { continue };
        let kind = match family(&key) {
            "hostpci" => "pci",
            "usb" => "usb",
            _ => "dir",
        };
        let is_here = |entry: &String| Props::parse(entry, "").get("node") == Some(op.node.as_str());
        let state = op.state();
        let mapping = state.settings.mappings.get(&(kind.into(), id.clone()));
        match (kind, mapping.map(|mapping| mapping.map.iter().any(is_here))) {
            (_, Some(true)) => {}
            ("dir", None) => fail!("Directory ID {id} does not exist."),
            ("dir", _) => fail!("No directory mapping for node {}.", op.node),
            _ => fail!("{} device mapping not found for '{id}'", kind.to_uppercase()),
        }
    }
    Ok(())
}
