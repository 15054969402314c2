//! The VM's table, and its plain attributes.

use std::sync::LazyLock;

use pve_guest::keys;

use super::super::{fields, guest};
use super::{addresses, cpu, devices, disks};
use crate::guest::fields::{MASK, decode_keys, description, dns_name, encode_keys, guest_id, trimmed};
use crate::prelude::*;

const EXAMPLE: &str = r#"resource "proxmox_vm_qemu" "web" {
  name        = "web"
  target_node = "pve"
  memory      = 2048
  scsihw      = "virtio-scsi-single"
  boot        = "order=scsi0;ide2"

  cpu {
    cores = 2
  }

  disk {
    slot    = "scsi0"
    storage = "local-lvm"
    size    = "16G"
  }

  disk {
    slot = "ide2"
    type = "cdrom"
    iso  = "local:iso/tiny.iso"
  }

  network {
    id     = 0
    model  = "virtio"
    bridge = "vmbr0"
  }
}
"#;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let groups = [
        guest::fields("vmid"),
        guest::ha_fields().into(),
        guest::reboot_fields().into(),
        origin(),
        machine(),
        cloud_init(),
        notes(),
        cpu::fields(),
        devices::fields(),
        disks::fields(),
        addresses::fields(),
    ];
    Definition::sdk("", groups.into_iter().flatten()).table
});

pub fn definition() -> Definition {
    let about = "A VM, as Telmate/proxmox describes one. A clone takes this resource's defaults in place of its template's values, and loses the devices that are not declared.";
    Definition { table: TABLE.clone(), ..Definition::sdk(about, []) }.example(EXAMPLE).import_id("pve/qemu/100")
}

fn origin() -> Vec<Field> {
    vec![
        guest::target_nodes(),
        string("clone").local().normalize(trimmed).replace().doc("Name of the VM or template to clone. Among several of that name, one on the same node comes first. Changing it replaces the VM."),
        guest_id("clone_id").replace().conflicts_with("clone").doc("Id of the VM or template to clone, in place of `clone`."),
        flag("full_clone").local().default(true).replace().doc("Copy the disks. Otherwise they are linked to the template's."),
        flag("pxe").local().conflicts_with("clone").conflicts_with("clone_id").doc("Check that `boot` names a network card, for a VM that installs itself from the network."),
        flag("force_create").local().default(false).doc("If a VM already has `vmid`, take it over and make it match, where that would be an error."),
        string("force_recreate_on_change_of").local().replace().doc("Any text. Changing it replaces the VM."),
    ]
}

fn machine() -> Vec<Field> {
    let controllers = ["lsi", "lsi53c810", "megasas", "pvscsi", "virtio-scsi-pci", "virtio-scsi-single"];
    let kept = |name| string(name).optional_computed().absent("").normalize(trimmed);
    vec![
        dns_name("name").optional_computed().doc("Name of the VM."),
        fields::description(),
        description().named("desc").local().conflicts_with("description").deprecated("Use description.").doc("The same as `description`."),
        fields::tags(),
        string("power_state").unsent().optional_computed().one_of(["", "running", "stopped"]).doc("Whether the VM runs. Left out, a new VM is started and is then left as it is found."),
        string("vm_state").local().one_of(["", "running", "started", "stopped"]).same_if(|_, new| *new == "started").conflicts_with("power_state").deprecated("Use power_state.").doc("The same as `power_state`. `started` is like leaving that out."),
        flag("start_at_node_boot").api("onboot").doc("Start the VM when its node starts."),
        flag("onboot").local().conflicts_with("start_at_node_boot").deprecated("Use start_at_node_boot.").doc("The same as `start_at_node_boot`."),
        fields::startup_shutdown(),
        fields::startup_text().local().conflicts_with("startup_shutdown").deprecated("Use startup_shutdown.").doc("The same as `startup_shutdown`, written like `order=2,up=30,down=60`."),
        flag("protection").default(false).doc("Refuse to destroy the VM or to remove its disks."),
        int("agent").part("enabled").default(0).range(0..=1).doc("1 gives the VM the channel for a QEMU guest agent, which is then asked for its addresses."),
        int("memory").part("current").default(512).range(16..).doc("Memory in MiB."),
        int("balloon").default(0).range(0..).doc("Least memory in MiB that ballooning leaves the guest. 0 removes the balloon device."),
        string("bios").default("seabios").one_of(["ovmf", "seabios"]).doc("Firmware. `ovmf` is UEFI, and goes with `efidisk`."),
        kept("boot").doc("Boot order, such as `order=scsi0;net0`. Left out, Proxmox or the template decides."),
        kept("bootdisk").doc("Disk to boot from, for a `boot` of the old kind such as `cdn`."),
        kept("machine").doc("Machine type, such as `q35`. Left out, it stays as it is."),
        kept("qemu_os").api("ostype").doc("Kind of operating system, such as `l26` or `win11`. Left out, it stays as it is."),
        string("scsihw").default("lsi").one_of(controllers).doc("SCSI controller."),
        string("hotplug")
            .default("network,disk,usb")
            .same_if(|prior, new| *prior == "" || *new == "" || keys::words(prior.text()) == keys::words(new.text()))
            .doc("What may be changed while the VM runs: any of `cloudinit`, `cpu`, `disk`, `memory`, `network` and `usb` with commas between, or `0`."),
        flag("kvm").default(true).doc("Use hardware virtualisation."),
        flag("tablet").default(true).doc("Give the console an absolute pointer."),
        string("args").normalize(trimmed).doc("Further arguments for QEMU. Setting them needs a root login."),
    ]
}

fn cloud_init() -> Vec<Field> {
    let addresses = (0..16).map(|card| fields::property_text(format!("ipconfig{card}")).doc("Cloud-init's addresses for the network card with this number, such as `ip=dhcp` or `ip=10.0.0.5/24,gw=10.0.0.1,ip6=auto`."));
    // Telmate ends the last line too, and cloud-init would take any other text for a new guest's.
    let as_text = |keys: &Value| encode_keys(keys).non_empty().map(|text| format!("{text}%0A")).into();
    let as_lines = |keys: &Value| decode_keys(keys).strings().map(|key| format!("{key}\n")).collect::<String>().into();
    let settings = [
        string("ciuser").normalize(trimmed).doc("Account that cloud-init makes, in place of the image's default."),
        string("cipassword_wo").local().write_only().conflicts_with("cipassword").doc("Like `cipassword`, but never in a plan or the state."),
        int("cipassword_wo_version").local().requires("cipassword_wo").doc("Change it to have `cipassword_wo` written again."),
        string("cipassword").local().api("cipassword").sensitive().same_if(|prior, _| *prior == MASK).doc("That account's password, or its hash. A row of asterisks in the state, from an import, equals any password."),
        fields::public_keys("sshkeys").convert(as_text, as_lines).doc("Public SSH keys that may log in, one to a line."),
        flag("ciupgrade").default(false).doc("Have cloud-init upgrade the guest's packages on its first boot."),
        fields::property_text("cicustom").doc("Snippets in place of the generated data, such as `user=local:snippets/web.yaml`. Also `network`, `vendor` and `meta`."),
        fields::name_servers(),
        fields::search_domain(),
    ];
    settings.into_iter().chain(addresses).collect()
}

/// What Telmate itself only stores, or uses to sleep.
fn notes() -> Vec<Field> {
    let sleep = |name, seconds: u32| {
        int(name)
            .local()
            .default(seconds)
            .same_if(|_, _| true)
            .doc("Not needed: pveform waits for Proxmox to finish, and never for a fixed time.")
    };
    let note = |name, doc| string(name).local().doc(doc);
    vec![
        sleep("additional_wait", 5),
        sleep("ci_wait", 30),
        sleep("clone_wait", 10),
        note("os_type", "Only kept in the state. Cloud-init is used whenever the VM has its drive."),
        note("os_network_config", "Only kept in the state, for your provisioners.").normalize(trimmed),
        note("ssh_forward_ip", "Only kept in the state, for a `connection` block."),
        note("ssh_user", "Only kept in the state, for a `connection` block."),
        note("ssh_private_key", "Only kept in the state, for a `connection` block.").sensitive().normalize(trimmed),
    ]
}
