//! The VM's top-level attributes. Its blocks are in the modules beside this one.

use super::{agent, cloud_init, devices, drives, machine};
use crate::guest::fields::{description, dns_name, guest_id, node_name, startup, tag, timeout, trimmed, volume_id};
use crate::prelude::*;
use pve_guest::keys;

const EXAMPLE: &str = r#"resource "proxmox_virtual_environment_vm" "web" {
  node_name = "pve"
  name      = "web"

  agent {
    enabled = true
  }
  cpu {
    cores = 2
    type  = "host"
  }
  memory {
    dedicated = 2048
  }
  disk {
    interface = "scsi0"
    size      = 20
  }
  network_device {
    bridge = "vmbr0"
  }
}"#;

pub fn definition() -> Definition {
    let fields = [
        identity(),
        settings(),
        life_cycle(),
        timeouts(),
        machine::fields(),
        devices::fields(),
        drives::fields(),
        agent::fields(),
        vec![cloud_init::field(), crate::bpg::restore::field()],
    ];
    Definition::sdk(
        "A QEMU virtual machine, made from scratch, cloned or restored, or a template for such clones.",
        fields.into_iter().flatten(),
    )
    .example(EXAMPLE)
    .import_id("pve/100")
    .identity(crate::guest::identity())
}

fn identity() -> Vec<Field> {
    let clone = [
        guest_id("vm_id").required().replace().doc("Id of the template or VM to copy."),
        string("node_name")
            .local()
            .default("")
            .doc("Node on which to look for the source first. It is found on any node."),
        string("datastore_id")
            .local()
            .default("")
            .replace()
            .doc("Storage for a full clone's volumes. By default they stay on the source's."),
        flag("full")
            .local()
            .default(true)
            .replace()
            .doc("Copy the disks. A linked clone of a template is quicker, but depends on it."),
        int("retries")
            .local()
            .default(1)
            .range(0..)
            .doc("How often to try a clone whose task fails. Lock timeouts are always retried."),
        flag("inherit")
            .local()
            .doc("Keep everything of the source that is not written here, also within blocks that are."),
    ];
    vec![
        node_name().doc("Node that runs the VM. Changing it migrates the VM."),
        guest_id("vm_id")
            .api("vmid")
            .optional_computed()
            .doc("Id of the VM. By default the lowest free one. Changing it replaces the VM."),
        string("pool_id")
            .local()
            .api("pool")
            .default("")
            .same_if(|_, new| new.is_zero())
            .doc("Pool that the VM belongs to. Left out, its membership is not managed."),
        block("clone", clone).local().api("clone").doc(
            "Makes the VM as a copy. What is not written is inherited, and a block that is written takes its defaults.",
        ),
    ]
}

fn settings() -> Vec<Field> {
    let keyboards = "da de de-ch en-gb en-us es fi fr fr-be fr-ca fr-ch hu is it ja lt mk nl no pl pt pt-br sl sv tr";
    vec![
        dns_name("name").default("").doc("Name of the VM, which cloud-init also gives the guest as its host name."),
        description().default("").doc("Notes shown in the web interface, in Markdown."),
        list(tag()).doc("Tags. Their order means nothing, nor does their case unless the cluster keeps it."),
        flag("acpi").default(true).doc("Give the VM ACPI, without which it cannot be asked to shut down."),
        string("bios").default("seabios").one_of(["ovmf", "seabios"]).doc("Firmware. `ovmf` is UEFI, and wants an `efi_disk`."),
        list(string("boot_order").normalize(|device| device.trim().to_lowercase()))
            .without_commas()
            .optional_computed()
            .api("boot")
            .part("order")
            .doc("Devices to boot from, such as `scsi0`. A new VM tries its CD-ROM, the first disk of each bus, and `net0`."),
        volume_id("hook_script_file_id").api("hookscript").default("").always_sent().doc("Executable snippet that the node runs as the VM starts and stops. Needs a root login."),
        string("hotplug")
            .optional_computed()
            .normalize(|list| keys::words(&list.to_lowercase()).join(","))
            .pattern("[01]?|(cloudinit|cpu|disk|memory|network|usb)(,(cloudinit|cpu|disk|memory|network|usb))*", "0, 1, or a list of cloudinit, cpu, disk, memory, network and usb")
            .doc("What may be changed while the VM runs. `0` is nothing, and `1` is Proxmox's default of `disk,network,usb`."),
        string("keyboard_layout").api("keyboard").default("en-us").one_of(keyboards.split(' ')).doc("Keyboard layout of the VNC console."),
        string("kvm_arguments").api("args").default("").normalize(trimmed).doc("Further arguments for QEMU's command line. Needs a root login."),
        string("machine")
            .default("")
            .normalize(|machine| machine.trim().to_lowercase())
            .pattern(r"((pc|q35|virt)[\w.+-]*(,[\w-]+=[\w-]+)*)?", "a machine type, such as pc, q35 or pc-q35-9.2")
            .doc("Machine type: `pc`, `q35` or a version of either, optionally with `,viommu=intel` or `,viommu=virtio`."),
        flag("on_boot").api("onboot").default(true).absent(false).always_sent().doc("Start the VM when its node boots."),
        flag("protection").default(false).doc("Refuse to destroy the VM or to remove its drives."),
        string("scsi_hardware")
            .api("scsihw")
            .default("virtio-scsi-pci")
            .absent("lsi")
            .one_of(["lsi", "lsi53c810", "megasas", "pvscsi", "virtio-scsi-pci", "virtio-scsi-single"])
            .doc("SCSI controller. `iothread` on SCSI disks needs `virtio-scsi-single`."),
        flag("tablet_device").api("tablet").default(true).doc("Give the VM a USB tablet, so that the console's pointer is exact."),
        startup(),
    ]
}

fn life_cycle() -> Vec<Field> {
    let switch = |name, default: bool, doc| flag(name).local().default(default).doc(doc);
    vec![
        switch("started", true, "Whether the VM runs. Stopping it asks it to shut down, and then forces it off."),
        switch("template", false, "Turn the VM into a template, which cannot be undone.").api("template"),
        switch("migrate", false, "Left out or true, a new `node_name` migrates the VM. Written as false, it replaces the VM, and a move by others is accepted."),
        switch("reboot", false, "Restart a new VM once, when its agent answers or it has gone idle."),
        switch("reboot_after_update", true, "Restart the VM for changes that need it. Otherwise they stay pending, with a warning."),
        switch("stop_on_destroy", false, "Stop the VM at once when destroying it, unless one of its volumes outlives it."),
        switch("purge_on_destroy", true, "Also remove the VM from HA, replication and backup jobs.").api("purge"),
        switch("delete_unreferenced_disks_on_destroy", true, "Also delete volumes that bear the VM's id but are not in its configuration, unless another guest uses one.").api("sweep"),
    ]
}

fn timeouts() -> Vec<Field> {
    vec![
        timeout("timeout_clone", 1800).doc("Seconds that cloning may take."),
        timeout("timeout_create", 1800).doc("Seconds that creating the VM may take, its disk imports included."),
        timeout("timeout_migrate", 1800).doc("Seconds that a migration may take."),
        timeout("timeout_move_disk", 1800).deprecated("It may be removed: each step of an update has the longer of this and `timeout_create`.").doc("Seconds that moving a disk may take."),
        timeout("timeout_reboot", 1800).doc("Seconds that `reboot` waits for the first boot to end, up to 15 minutes."),
        timeout("timeout_shutdown_vm", 1800).doc("Seconds that the guest gets to shut down. Without an agent that answers it gets 60, or for a restart this value if it is not the default."),
        timeout("timeout_start_vm", 1800).doc("Seconds that starting the VM may take."),
        timeout("timeout_stop_vm", 300).doc("Seconds that forcing the VM off may take."),
    ]
}
