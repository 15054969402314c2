//! What can go wrong, or be warned of, when QEMU is started.

use super::{cloudinit, max_cpus, pending};
use crate::error::Result;
use crate::guests::Kind;
use crate::guests::config::Settings;
use crate::guests::op::Op;
use crate::guests::text::family;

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
            op.warn(
                "iothread is only valid with virtio disk or virtio-scsi-single controller, ignoring",
            );
        }
    }
    for (index, nic) in settings.nics(Kind::Vm) {
        op.check_bridge_exists(&nic)?;
        if nic.bridge().is_none() {
            op.warn(format!(
                "Interface 'tap{}i{index}' not attached to any bridge.",
                op.id
            ));
        }
        if let Some(mtu) = nic.options.get("mtu")
            && nic.options.get("model") != Some("virtio")
        {
            op.warn(format!(
                "netdev net{index}: ignoring MTU '{mtu}', not using VirtIO or no bridge configured."
            ));
        }
    }
    if settings
        .number("vcpus")
        .is_some_and(|count| count > max_cpus(settings))
    {
        op.log("kvm: Invalid CPU topology: maxcpus must be equal to or greater than smp");
        return Err(op.start_failure());
    }
    Ok(())
}
