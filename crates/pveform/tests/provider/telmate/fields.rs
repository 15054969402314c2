//! Every field of every guest. An import shows one syntax, so the others are tried without it.

use pveform::plugin::registration;
use pveform::table::Table;

use super::*;

/// A run over the fields under `paths`, less those in `apart`, which other tests of this module cover.
fn only(name: &'static str, base: Json, paths: &[&str], apart: &[&'static str]) -> EveryField {
    fn others(table: &Table, prefix: &str, paths: &[&str]) -> Vec<&'static str> {
        let each = table.fields().iter().flat_map(|field| {
            let path = format!("{prefix}{}", field.name);
            match field.shape.table() {
                _ if paths.contains(&path.as_str()) => Vec::new(),
                Some(inner) if paths.iter().any(|kept| kept.starts_with(&format!("{path}."))) => {
                    others(inner, &format!("{path}."), paths)
                }
                _ => vec![&*path.leak()],
            }
        });
        each.collect()
    }
    let table = &registration(tf_plugin::Kind::Resource, name).unwrap().definition().table;
    EveryField::new(name, base).tested_elsewhere(others(table, "", paths)).tested_elsewhere(apart.iter().copied())
}

fn leak(path: String) -> &'static str {
    path.leak()
}

/// `leaf` inside the blocks of a dotted path.
fn nest(path: &str, leaf: Json) -> Json {
    path.rsplit('.').fold(leaf, |inner, name| json!({name: [inner]}))
}

async fn prepared(sim: Sim) -> Driver {
    for name in ["a", "b"] {
        sim.put_file("pve", &format!("local:snippets/{name}"), "#!/bin/sh\n").unwrap();
        sim.call("POST", "/pools", json!({"poolid": name})).await.unwrap();
        for (kind, map) in [("pci", "id=8086:4680,path=0000:00:02.0"), ("usb", "id=1a86:7523")] {
            sim.call(
                "POST",
                &format!("/cluster/mapping/{kind}"),
                json!({"id": format!("map{name}"), "map": [format!("node=pve,{map}")]}),
            )
            .await
            .unwrap();
        }
    }
    sim.put_file("pve", "local:iso/other.iso", "other").unwrap();
    Driver::new(sim).as_root()
}

fn stopped() -> Json {
    vm(json!({"power_state": "stopped"}))
}

const VM_TYPE: &str = "proxmox_vm_qemu";
const DEVICES: [&str; 7] = ["network", "serial", "usb", "pci", "rng", "vga", "smbios"];
const OTHER_SYNTAX: [&str; 3] = ["usbs", "pcis", "hostpci"];
const DRIVES: [&str; 4] = ["disk", "disks", "efidisk", "tpm_state"];
const TIMEOUTS: [&str; 5] =
    ["timeouts.create", "timeouts.default", "timeouts.delete", "timeouts.read", "timeouts.update"];

fn guest(run: EveryField) -> EveryField {
    TIMEOUTS.into_iter().fold(run, |run, path| run.sample(path, "1h", "2h")).sample("pool", "a", "b")
}

#[tokio::test(start_paused = true)]
async fn the_plain_fields_of_a_vm() {
    let steering = [
        "vmid",
        "target_node",
        "target_nodes",
        "clone",
        "clone_id",
        "full_clone",
        "pxe",
        "hastate",
        "hagroup",
        "vm_state",
        "additional_wait",
        "ci_wait",
        "clone_wait",
    ];
    let run = guest(EveryField::new(VM_TYPE, stopped()))
        .tested_elsewhere(steering.into_iter().chain(DEVICES).chain(OTHER_SYNTAX).chain(DRIVES).chain(["unused_disk"]))
        .sample("agent", 1, 0)
        .sample("memory", 1024, 2048)
        .sample("boot", "cdn", "dc")
        .sample("bootdisk", "scsi0", "virtio0")
        .sample("machine", "q35", "pc")
        .sample("qemu_os", "l26", "l24")
        .sample("hotplug", "disk", "usb,network")
        .sample("startup", "order=1", "order=2,up=3")
        .sample("cpu.type", "kvm64", "x86-64-v2-AES")
        .sample("cpu_type", "kvm64", "x86-64-v2-AES")
        .sample("cpu.affinity", "0", "0-1")
        .sample("cpu.cores", 2, 3)
        .along_with("cpu.vcores", nest("cpu", json!({"cores": 4})))
        .along_with("vcpus", json!({"cores": 4}))
        .sample("sshkeys", KEY, KEY.replace("a@", "b@"))
        .sample("cicustom", "user=local:snippets/a", "vendor=local:snippets/b, user=local:snippets/a")
        .sample("nameserver", "198.18.0.2", "198.18.0.3,198.18.0.2")
        .tested_elsewhere(["ciupgrade"]);
    let run = (0..16).fold(run, |run, card| {
        run.sample(leak(format!("ipconfig{card}")), "ip=dhcp", "gw=198.18.0.1,ip=198.18.0.5/24")
    });
    run.run(&prepared(sim!()).await).await;
    let upgrading = only(VM_TYPE, stopped(), &["ciupgrade"], &[]);
    upgrading.run(&prepared(sim!()).await).await;
}

fn pci_samples(run: EveryField, path: &str) -> EveryField {
    let ids = ["vendor_id", "device_id", "sub_vendor_id", "sub_device_id"];
    ids.into_iter().fold(run, |run, name| run.sample(leak(format!("{path}.{name}")), "10DE", "0x8086"))
}

#[tokio::test(start_paused = true)]
async fn the_devices_of_a_vm() {
    let run = only(VM_TYPE, stopped(), &DEVICES, &["usb.host"])
        .along_with("network", json!({"network": card()}))
        .sample("network.model", "e1000", "rtl8139")
        .sample("network.bridge", "nat", "vmbr0")
        .sample("network.macaddr", "02:00:00:00:00:0a", "02-00-00-00-00-0B")
        .sample("network.mtu", 1, 1400)
        .along_with("serial", nest("serial", json!({"id": 1})))
        .sample("serial.type", "/dev/ttyS0", "socket")
        .along_with("usb", nest("usb", json!({"id": 1})))
        .sample("usb.mapping_id", "mapa", "mapb")
        .sample("usb.device_id", "1a86:7523", "046d:c52b")
        .sample("usb.port_id", "1-2", "1-3")
        .along_with("pci", nest("pci", json!({"id": 1, "mapping_id": "mapa"})))
        .along_with("pci.raw_id", nest("pci", json!({"mapping_id": null, "raw_id": "0000:00:01"})))
        .sample("pci.mapping_id", "mapb", "mapa")
        .sample("pci.raw_id", "0000:00:02.0", "0000:00:03.0")
        .sample("vga.type", "qxl", "virtio")
        .sample("vga.memory", 32, 64)
        .sample("smbios.uuid", "11111111-1111-4111-a111-111111111111", "22222222-1111-4111-a111-111111111111");
    pci_samples(run, "pci").run(&prepared(sim!()).await).await;
}

#[tokio::test(start_paused = true)]
async fn the_other_ways_to_write_a_vms_devices() {
    let paths = [
        "usb.host",
        "hostpci",
        "usbs.usb0.device",
        "usbs.usb1.mapping",
        "usbs.usb2.port",
        "usbs.usb4.spice",
        "pcis.pci0.mapping",
        "pcis.pci14.raw",
    ];
    let named = [
        ("hostpci", "host", ["0000:00:02.0", "0000:00:03.0"]),
        ("usbs.usb0.device", "device_id", ["1a86:7523", "046d:c52b"]),
        ("usbs.usb1.mapping", "mapping_id", ["mapa", "mapb"]),
        ("usbs.usb2.port", "port_id", ["1-2", "1-3"]),
        ("pcis.pci0.mapping", "mapping_id", ["mapa", "mapb"]),
        ("pcis.pci14.raw", "raw_id", ["0000:00:02.0", "0000:00:03.0"]),
    ];
    let run = only(VM_TYPE, stopped(), &paths, &[])
        .without_import()
        .along_with("usb", nest("usb", json!({"id": 1})))
        .sample("usb.host", "1a86:7523", "1-2")
        .sample("hostpci.pcie", 1, 0)
        .sample("hostpci.rombar", 1, 0);
    let run = named.into_iter().fold(run, |run, (path, name, [first, second])| {
        run.along_with(path, nest(path, json!({name: first}))).sample(leak(format!("{path}.{name}")), first, second)
    });
    pci_samples(pci_samples(run, "pcis.pci0.mapping"), "pcis.pci14.raw").run(&prepared(sim!()).await).await;
}

/// What any disk's options need. Proxmox refuses a burst without its limit, and a length without its burst.
fn disk_samples(mut run: EveryField, path: &'static str) -> EveryField {
    for way in ["r", "wr"] {
        let limits = json!({format!("iops_{way}_concurrent"): 1, format!("iops_{way}_burst"): 9, format!("mbps_{way}_concurrent"): 0.5});
        for name in [format!("iops_{way}_burst"), format!("iops_{way}_burst_length"), format!("mbps_{way}_burst")] {
            run = run.along_with(leak(format!("{path}.{name}")), nest(path, limits.clone()));
        }
    }
    run.sample(leak(format!("{path}.wwn")), "0x5000000000000001", "0x5000000000000002")
}

async fn the_drives_of(bus: &str) {
    let [own, passed, cdrom, cloud_init] =
        ["0.disk", "1.passthrough", "2.cdrom", "3.cloudinit"].map(|slot| leak(format!("disks.{bus}.{bus}{slot}")));
    let at = |path: &str, name: &str| leak(format!("{path}.{name}"));
    let mut run = only(VM_TYPE, stopped(), &[own, passed, cdrom, cloud_init], &[at(own, "size")])
        .along_with(own, nest(own, volume("1G")))
        .sample(at(own, "storage"), "other", "local-lvm")
        .along_with(at(own, "format"), nest(own, json!({"storage": "other"})))
        .sample(at(own, "format"), "qcow2", "vmdk")
        .along_with(passed, nest(passed, json!({"file": "/dev/sdb"})))
        .sample(at(passed, "file"), "/dev/sdc", "/dev/sdb")
        .tested_elsewhere([at(passed, "size")])
        .sample(at(cdrom, "iso"), "local:iso/tiny.iso", "local:iso/other.iso");
    run = match bus {
        "virtio" => run.tested_elsewhere([at(own, "wwn"), at(passed, "wwn"), cdrom]),
        _ => run.along_with(cloud_init, nest(cloud_init, json!({"storage": "local-lvm"}))).sample(
            at(cloud_init, "storage"),
            "other",
            "local-lvm",
        ),
    };
    disk_samples(disk_samples(run, own), passed).run(&prepared(sim!()).await).await;
}

#[tokio::test(start_paused = true)]
async fn the_drives_of_each_bus() {
    for bus in ["ide", "sata", "scsi", "virtio"] {
        the_drives_of(bus).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_listed_drives_and_the_firmwares() {
    let firmware = only(VM_TYPE, stopped(), &["efidisk", "tpm_state"], &[])
        .along_with("efidisk", nest("efidisk", json!({"storage": "other"})))
        .sample("efidisk.format", "qcow2", "raw")
        .sample("efidisk.efitype", "2m", "4m");
    let firmware = firmware
        .sample("efidisk.storage", "local-lvm", "other")
        .along_with("tpm_state", nest("tpm_state", json!({"storage": "other"})))
        .sample("tpm_state.storage", "local-lvm", "other");
    firmware.run(&prepared(sim!()).await).await;

    let run = only(VM_TYPE, merged(&stopped(), &json!({"disk": [disk("scsi0", "1G")]})), &["disk"], &["disk.size"])
        .without_import()
        .sample("disk.slot", "scsi1", "virtio2")
        .sample("disk.type", "cdrom", "cloudinit")
        .sample("disk.storage", "other", "local-lvm")
        .along_with("disk.format", nest("disk", json!({"storage": "other"})))
        .sample("disk.format", "qcow2", "raw")
        .along_with("disk.iso", nest("disk", json!({"type": "cdrom"})))
        .sample("disk.iso", "local:iso/tiny.iso", "local:iso/other.iso")
        .along_with("disk.passthrough", nest("disk", json!({"type": "cdrom"})))
        .along_with("disk.disk_file", nest("disk", json!({"passthrough": true, "disk_file": "/dev/sdb"})))
        .sample("disk.disk_file", "/dev/sdc", "/dev/sdb");
    disk_samples(run, "disk").run(&prepared(sim!()).await).await;
}

fn container(run: EveryField) -> EveryField {
    guest(run).sample("memory", 256, 1024).sample("ssh_public_keys", KEY, KEY.replace("a@", "b@"))
}

#[tokio::test(start_paused = true)]
async fn the_fields_of_proxmox_lxc() {
    let steering = [
        "vmid",
        "target_node",
        "hastate",
        "hagroup",
        "ostemplate",
        "clone",
        "restore",
        "unique",
        "unprivileged",
        "template",
        "lock",
    ];
    let volumes = [
        "rootfs.size",
        "rootfs.replicate",
        "mountpoint.size",
        "mountpoint.replicate",
        "mountpoint.volume",
        "mountpoint.file",
        "network.type",
    ];
    container(EveryField::new("proxmox_lxc", lxc(json!({"unprivileged": false}))))
        .tested_elsewhere(steering.into_iter().chain(volumes).chain(["password_wo"]))
        .sample("ostype", "ubuntu", "alpine")
        .sample("nameserver", "198.18.0.2", "198.18.0.3 198.18.0.2")
        .sample("startup", "order=1", "order=2,up=3")
        .sample("hookscript", "local:snippets/a", "local:snippets/b")
        .sample("features.mount", "nfs", "nfs;cifs")
        .sample("rootfs.storage", "other", "local-lvm")
        .along_with(
            "mountpoint",
            nest("mountpoint", merged(&volume("1G"), &json!({"key": "0", "slot": 0, "mp": "/srv"}))),
        )
        .sample("mountpoint.storage", "other", "local-lvm")
        .sample("mountpoint.mp", "/a", "/b")
        .along_with("network", nest("network", json!({"name": "eth0", "bridge": "vmbr0"})))
        .sample("network.name", "eth1", "eth2")
        .sample("network.hwaddr", "02:00:00:00:00:0a", "02:00:00:00:00:0B")
        .sample("network.mtu", 1400, 1300)
        .sample("network.ip", "dhcp", "198.18.0.5/24")
        .sample("network.gw", "198.18.0.1", "198.18.0.2")
        .sample("network.ip6", "auto", "2001:db8::5/64")
        .sample("network.gw6", "2001:db8::1", "2001:db8::2")
        .sample("network.tag", 10, 0)
        .sample("network.trunks", "10", "10;20")
        .run(&prepared(sim!()).await)
        .await;
}

fn card_samples(run: EveryField, path: &'static str, card: Json, separator: char) -> EveryField {
    let samples = [
        ("name".to_owned(), ["eth1", "eth2"]),
        ("mac".to_owned(), ["02:00:00:00:00:0a", "02:00:00:00:00:0B"]),
        (format!("ipv4{separator}address"), ["198.18.0.5/24", "198.18.0.6/24"]),
        (format!("ipv4{separator}gateway"), ["198.18.0.1", "198.18.0.2"]),
        (format!("ipv6{separator}address"), ["2001:db8::5/64", "2001:db8::6/64"]),
        (format!("ipv6{separator}gateway"), ["2001:db8::1", "2001:db8::2"]),
    ];
    let run = run.along_with(path, nest(path, merged(&json!({"name": "eth0", "bridge": "vmbr0"}), &card))).sample(
        leak(format!("{path}.mtu")),
        1400,
        1300,
    );
    samples
        .into_iter()
        .fold(run, |run, (name, [first, second])| run.sample(leak(format!("{path}.{name}")), first, second))
}

fn modern() -> Json {
    lxc_guest(json!({"power_state": "stopped", "unprivileged": null}))
}

#[tokio::test(start_paused = true)]
async fn the_fields_of_proxmox_lxc_guest() {
    let steering = ["guest_id", "target_node", "target_nodes", "template", "clone", "privileged", "unprivileged"];
    let run = container(EveryField::new("proxmox_lxc_guest", modern()))
        .tested_elsewhere(steering.into_iter().chain([
            "password_wo",
            "mounts",
            "networks",
            "features.unprivileged",
            "root_mount.size",
            "mount.size",
            "mount.type",
        ]))
        .sample("dns.nameserver", ["198.18.0.2"], ["198.18.0.3", "198.18.0.2"])
        .sample("root_mount.storage", "other", "local-lvm")
        .sample("root_mount.acl", "true", "false")
        .along_with("mount", nest("mount", merged(&volume("1G"), &json!({"slot": "mp0", "guest_path": "/srv"}))))
        .sample("mount.slot", "mp1", "mp2")
        .sample("mount.acl", "true", "false")
        .sample("mount.storage", "other", "local-lvm")
        .sample("mount.guest_path", "/a", "/b")
        .along_with(
            "mount.host_path",
            nest("mount", json!({"type": "bind", "host_path": "/srv", "storage": null, "size": null})),
        )
        .sample("mount.host_path", "/a", "/b")
        .sample("network.id", "net1", "2");
    card_samples(run, "network", json!({"id": "net0"}), '_').run(&prepared(sim!()).await).await;
}

#[tokio::test(start_paused = true)]
async fn the_trees_of_proxmox_lxc_guest() {
    let (data, bind) = ("mounts.mp0.data", "mounts.mp255.bind");
    let run = only(
        "proxmox_lxc_guest",
        merged(&modern(), &json!({"unprivileged": true})),
        &[data, bind, "networks.net3", "features.unprivileged"],
        &["mounts.mp0.data.size"],
    )
    .without_import()
    .along_with(data, nest(data, merged(&volume("1G"), &json!({"guest_path": "/srv"}))))
    .sample("mounts.mp0.data.acl", "true", "false")
    .sample("mounts.mp0.data.storage", "other", "local-lvm")
    .sample("mounts.mp0.data.guest_path", "/a", "/b")
    .along_with(bind, nest(bind, json!({"host_path": "/srv", "guest_path": "/mnt"})))
    .sample("mounts.mp255.bind.host_path", "/a", "/b")
    .sample("mounts.mp255.bind.guest_path", "/a", "/b");
    card_samples(run, "networks.net3", json!({}), '.').run(&prepared(sim!()).await).await;
}

#[tokio::test(start_paused = true)]
async fn the_fields_of_a_mount_point_and_of_a_seed() {
    let driver = prepared(sim!()).await;
    driver.apply(LXC, &lxc(json!({"unprivileged": false}))).await;
    let mount = EveryField::new(
        "proxmox_lxc_disk",
        merged(&volume("1G"), &json!({"container": "pve/lxc/100", "slot": 0, "mp": "/srv"})),
    )
    .import_id(|state| format!("pve/lxc/100/mp{}", state["slot"]))
    .tested_elsewhere(["container", "size", "volume", "replicate"])
    .sample("storage", "other", "local-lvm")
    .sample("mp", "/a", "/b")
    .sample("mountoptions.noexec", "true", "false");
    TIMEOUTS.into_iter().fold(mount, |run, path| run.sample(path, "1h", "2h")).run(&driver).await;

    let driver = Driver::new(sim!(nodes: 2));
    let seed =
        EveryField::new("proxmox_cloud_init_disk", json!({"name": "web", "pve_node": "pve", "storage": "local"}));
    seed.sample("pve_node", "pve2", "pve").sample("storage", "shared", "local").run(&driver).await;
    assert_eq!(
        driver
            .import("proxmox_cloud_init_disk.imported", "pve/local:iso/tiny.iso")
            .await
            .map_err(|failure| failure.to_string().contains("tf-ci-")),
        Err(true)
    );
}
