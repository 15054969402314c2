//! The attributes of `proxmox_vm`, of its data source and of `proxmox_cloned_vm`.

use super::slots::is_slot_of;
use crate::guest::fields::{
    description, dns_name, duration_field, guest_id, mac_address, node_name, tag, trimmed, volume_id,
};
use crate::guest::hardware::{decode_serial, encode_serial};
use crate::prelude::*;

const BLANK_EXAMPLE: &str = r#"resource "proxmox_vm" "rescue" {
  node_name = "pve"
  name      = "rescue"
  cpu       = { cores = 2, type = "host" }
  cdrom     = { ide2 = { file_id = "local:iso/tiny.iso" } }
}"#;

const CLONED_EXAMPLE: &str = r#"resource "proxmox_vm" "base" {
  node_name = "pve"
  template  = true
}

resource "proxmox_cloned_vm" "worker" {
  node_name = "pve"
  name      = "worker"
  clone     = { source_vm_id = proxmox_vm.base.id }
  memory    = { size = 2048 }
  network   = { net0 = { bridge = "vmbr0" } }
  disk      = { scsi0 = { datastore_id = "local-lvm", size_gb = 16 } }
}"#;

const LOOKUP_EXAMPLE: &str = r#"data "proxmox_vm" "web" {
  node_name = "pve"
  id        = 100
}"#;

pub fn blank() -> Definition {
    let own = vec![
        tags().optional_computed(),
        cdrom(medium().default("cdrom")),
        flag("template").unsent().doc("Turn the stopped VM into a template, which cannot be undone."),
    ];
    Definition::framework(
        "A VM with a processor, a display and CD-ROMs, which is neither started nor restarted. For disks and networks, \
         use `proxmox_virtual_environment_vm`.",
        [life_cycle(true), machine(), own].concat(),
    )
    .example(BLANK_EXAMPLE)
    .import_id("pve/100")
}

pub fn cloned() -> Definition {
    let slots = |name, doc| list(string(name).normalize(trimmed)).doc(doc);
    let deletions = [
        slots("disk", "Slots to empty, such as `scsi1`. The volume is kept as unused.").check(|slot| {
            is_slot_of("disk", slot.text()).then_some(()).ok_or("It must be a slot such as scsi1.".into())
        }),
        slots("network", "Cards to remove, such as `net1`.").pattern("net([12]?[0-9]|3[01])", "net0 to net31"),
    ];
    let own = vec![
        tags(),
        cdrom(medium()),
        flag("started").unsent().default(true).doc("Whether the VM runs."),
        nested("delete", deletions).local().doc("Inherited devices to remove."),
        source(),
        memory(),
        network(),
        disk(),
    ];
    Definition::framework(
        "A copy of a VM or template, of which only what is declared is managed. What is removed from the configuration \
         stays on the VM, and a change that needs a restart stays pending.",
        [life_cycle(false), machine(), own].concat(),
    )
    .example(CLONED_EXAMPLE)
    .import_id("pve/100")
}

pub fn lookup() -> Definition {
    let outputs = machine().into_iter().chain([
        tags(),
        cdrom(medium()),
        flag("template").unsent().doc("Whether it is a template."),
        string("status").local().doc("`running` or `stopped`."),
    ]);
    let inputs = [
        guest_id("id").required().doc("Id of the VM."),
        string("node_name").local().required().doc("Node to try first. The VM is found on any."),
        timeouts(&[READ]),
    ];
    let fields: Table = outputs.map(Field::output).chain(inputs).collect();
    Definition::framework("The state, processor, display and CD-ROMs of one VM.", fields).example(LOOKUP_EXAMPLE)
}

const READ: (&str, &str) = ("read", "Longest that reading the VM may take. By default `5m`.");

fn timeouts(operations: &[(&'static str, &'static str)]) -> Field {
    let limits: Table = operations.iter().map(|(name, doc)| duration_field(name).doc(doc)).collect();
    nested("timeouts", limits).local().doc("Time limits, such as `90s` or `1h`.")
}

fn life_cycle(sweeps: bool) -> Vec<Field> {
    let switch = |name, default: bool, doc| flag(name).local().default(default).doc(doc);
    vec![
        guest_id("id").api("vmid").optional_computed().replace().doc("Id of the VM. By default the lowest free one."),
        node_name().doc("Node that has the VM. Changing it migrates the VM."),
        switch("stop_on_destroy", false, "Stop the VM at once when destroying it, in place of shutting it down."),
        switch("purge_on_destroy", true, "Also remove it from HA, replication and backup jobs.").api("purge"),
        switch(
            "delete_unreferenced_disks_on_destroy",
            sweeps,
            "Also delete stray volumes that bear its id, unless another guest uses one.",
        ),
        timeouts(&[
            ("create", "Longest that making the VM may take. By default `30m`."),
            READ,
            ("update", "Longest that each step of a change may take. By default `30m`."),
            ("delete", "Longest that shutting the VM down may take. By default `10m`."),
        ]),
    ]
}

fn tags() -> Field {
    set(tag()).doc("Tags. Case matters only if the cluster keeps it.")
}

fn machine() -> Vec<Field> {
    let count = |name, most: i64, doc| int(name).range(1..=most).doc(doc);
    let cpu = [
        string("type").api("cpu").part("cputype").normalize(trimmed).doc("Model, such as `host` or `x86-64-v2-AES`."),
        set(string("flags").pattern(r"[+-][\w.-]+", "a CPU flag after + or -, such as +aes"))
            .api("cpu")
            .part("flags")
            .requires("type")
            .doc("Flags to turn on (`+aes`) or off (`-pcid`)."),
        count("cores", 1024, "Cores in each socket."),
        count("sockets", 16, "Number of sockets."),
        count("vcpus", 1024, "How many of the cores are plugged in."),
        float("limit").api("cpulimit").range(0..=128).doc("Most CPU time, in cores. 0 for no limit."),
        int("units").api("cpuunits").range(0..).zero_means_unset().doc("Weight when the node's CPUs are contended."),
        flag("numa").doc("Show the guest a NUMA topology."),
        string("affinity")
            .pattern(r"\d+(-\d+)?(,\d+(-\d+)?)*", "host cores, such as 0,2-5")
            .doc("Host cores to run on. Needs a root login."),
        string("architecture")
            .api("arch")
            .one_of(["aarch64", "x86_64"])
            .doc("Architecture to emulate. Needs a root login."),
    ];
    let rng = [
        string("source")
            .api("rng0")
            .part("source")
            .one_of(["/dev/hwrng", "/dev/random", "/dev/urandom"])
            .doc("The node's source of entropy."),
        int("max_bytes").api("rng0").part("max_bytes").range(0..).doc("Most bytes in each period. 0 for no limit."),
        int("period").api("rng0").part("period").range(0..).doc("Length of a period in milliseconds."),
    ];
    let displays = "cirrus none qxl qxl2 qxl3 qxl4 serial0 serial1 serial2 serial3 std virtio virtio-gl vmware";
    let vga = [
        string("type").api("vga").part("type").one_of(displays.split(' ')).doc("Model of the display."),
        int("memory").api("vga").part("memory").range(4..=512).doc("Video memory in MiB."),
        string("clipboard").api("vga").part("clipboard").one_of(["vnc"]).doc("`vnc` shares the console's clipboard."),
    ];
    vec![
        dns_name("name").doc("Name of the VM."),
        description().doc("Notes shown in the web interface, in Markdown."),
        nested("cpu", cpu).flat().doc("Processors."),
        nested("rng", rng).flat().doc("A VirtIO random number generator."),
        nested("vga", vga).flat().doc("The display."),
    ]
}

fn medium() -> Field {
    string("file_id")
        .unsent()
        .normalize(trimmed)
        .pattern(r"none|cdrom|[a-zA-Z][\w.-]*:.+", "an ISO's id, none or cdrom")
        .doc("The ISO, `none` for an empty drive, or by default `cdrom` for the node's own drive.")
}

fn cdrom(medium: Field) -> Field {
    map(nested("cdrom", [medium])).unsent().doc("CD-ROM drives by slot, such as `ide2`.")
}

fn source() -> Field {
    let fields = [
        guest_id("source_vm_id").required().replace().doc("Id of the template or VM to copy."),
        string("source_node_name").doc("Node to try first for the source, which is found on any."),
        flag("full").default(true).replace().doc("Copy the disks. Otherwise the clone is linked to its template."),
        string("snapshot_name").replace().doc("Snapshot of the source to copy, in place of its present state."),
        string("target_datastore").replace().doc("Storage for a full clone's volumes."),
        string("target_format").replace().one_of(["qcow2", "raw", "vmdk"]).doc("Their format, on file storage."),
        string("pool_id").doc("Pool that the clone joins. Changing it moves the clone to that pool."),
        int("retries").default(3).range(1..=10).doc("How often to try a clone whose task fails."),
        int("bandwidth_limit").range(0..).doc("Most KiB copied each second."),
    ];
    nested("clone", fields).local().doc("What the VM is copied from. Only an imported VM does without.")
}

fn memory() -> Field {
    let fields = [
        int("size").api("memory").part("current").range(64..=268_435_456).doc("Memory in MiB."),
        int("balloon").range(0..=268_435_456).doc("Least memory in MiB that ballooning leaves. 0 turns it off."),
        int("shares").range(0..=50_000).doc("Weight of the VM when ballooning shares memory out."),
        string("hugepages").one_of(["2", "1024", "any"]).doc("Size of huge pages in MiB. Needs a root login."),
        flag("keep_hugepages").api("keephugepages").doc("Keep them reserved after it stops. Needs a root login."),
    ];
    nested("memory", fields).flat().doc("Memory.")
}

fn network() -> Field {
    let fields = [
        string("bridge").normalize(trimmed).doc("Bridge or VNet to attach to."),
        string("model").normalize(trimmed).doc("Model of the card. By default `virtio`."),
        mac_address("mac_address").api("macaddr").doc("MAC address. By default the card keeps the one that it has."),
        int("tag").range(1..=4094).doc("VLAN that its traffic is tagged with."),
        set(int("trunks").range(1..=4094)).joined(";").doc("VLANs to pass through."),
        flag("firewall").doc("Apply the VM's firewall rules to it."),
        flag("link_down").doc("Pull the cable."),
        int("mtu").range(1..=65520).doc("MTU of a `virtio` card."),
        int("queues").range(0..=64).doc("Number of packet queues."),
        float("rate_limit").api("rate").range(0..).doc("Most traffic in MB/s."),
    ];
    map(nested("network", fields))
        .unsent()
        .doc("Network cards by slot, such as `net0`. A declared card inherits only its MAC.")
}

fn disk() -> Field {
    let fields = [
        string("file").unsent().normalize(trimmed).doc("An existing volume or ISO to put in the slot."),
        string("datastore_id")
            .without_commas()
            .unsent()
            .normalize(trimmed)
            .doc("Storage for the disk. Changing it moves the disk."),
        int("size_gb").unsent().range(1..).doc("Size in GiB, which can only grow."),
        string("format").unsent().one_of(["qcow2", "raw", "vmdk"]).doc("Format on file storage."),
        volume_id("import_from").local().doc("Image that fills a new disk."),
        string("media").unsent().one_of(["cdrom", "disk"]).doc("`cdrom` makes the slot a CD-ROM that holds `file`."),
        string("aio").one_of(["io_uring", "native", "threads"]).doc("How QEMU submits I/O."),
        string("cache")
            .one_of(["directsync", "none", "unsafe", "writeback", "writethrough"])
            .doc("Use of the host's cache."),
        string("discard").one_of(["ignore", "on"]).doc("`on` gives trimmed space back to the storage."),
        flag("backup").doc("Include it in backups."),
        flag("replicate").doc("Include it in replication jobs."),
        flag("iothread").doc("Give it a thread of its own."),
        flag("ssd").doc("Present it as a solid-state disk."),
        string("serial").length(0..=20).convert(encode_serial, decode_serial).doc("Serial number that the guest sees."),
    ];
    map(nested("disk", fields))
        .unsent()
        .doc("Disks by slot, such as `scsi0`. A declared disk inherits its volume, and none of these options.")
}
