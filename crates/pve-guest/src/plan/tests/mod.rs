mod convergence;

use expect_test::{Expect, expect};
use pve::{Secret, Size, VmId};

use crate::{
    CloudInitDrive, Content, Extent, Kind, Observed, Place, Power, Restart, Setting, Spec, Step, Volume, Want, plan,
};

/// A guest from lines of `key: value`. The line `running` makes it run.
fn guest(kind: Kind, text: &str) -> Observed {
    let mut guest = Observed::new(Place { kind, id: VmId::new(100).unwrap(), node: "pve".into() });
    guest.config.insert("digest".into(), "0".into());
    for line in text.lines().map(str::trim) {
        guest.running |= line == "running";
        guest.config.extend(line.split_once(": ").map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    guest
}

fn vm(text: &str) -> Observed {
    guest(Kind::Vm, text)
}

fn properties(pairs: &[(&str, &str)]) -> crate::Properties {
    pairs
        .iter()
        .map(|(name, value)| (name.to_string(), Some(value.to_string()).filter(|value| !value.is_empty())))
        .collect()
}

fn disk(storage: &str, gib: u64) -> Volume {
    Volume { storage: Some(storage.into()), size: Some(Extent::Exactly(Size::gib(gib))), ..Volume::default() }
}

impl Spec {
    fn text(mut self, key: &str, text: &str) -> Self {
        self.set(key, text);
        self
    }

    fn keys(mut self, key: &str, pairs: &[(&str, &str)]) -> Self {
        self.settings.insert(key.into(), Want::Set(Setting::Properties(properties(pairs))));
        self
    }

    fn volume(mut self, slot: &str, volume: Volume) -> Self {
        self.volumes.insert(slot.into(), Want::Set(volume));
        self
    }
}

fn want() -> Spec {
    Spec::default()
}

fn check(guest: Observed, spec: Spec, expected: Expect) {
    let mut lines = Vec::new();
    match plan(&spec, &guest) {
        Err(problem) => lines.push(format!("refused: {}", problem.summary)),
        Ok(plan) => {
            lines.extend(plan.steps.iter().map(|step| match step {
                Step::Configure(edit) => {
                    let writes = edit
                        .iter()
                        .map(|(key, value)| value.map_or(format!("-{key}"), |value| format!("{key}={value}")));
                    format!("configure {}", writes.collect::<Vec<_>>().join("  "))
                }
                other => other.to_string(),
            }));
            lines.extend(plan.left_pending.iter().map(|key| format!("pending: {key}")));
            lines.extend(plan.detached.values().map(|volume| format!("detached: {volume}")));
            lines.extend(plan.needs_root.iter().map(|key| format!("root: {key}")));
        }
    }
    expected.assert_eq(&lines.join("\n"));
}

#[test]
fn defaults_spelled_out_are_no_change() {
    let spec = want().text("sockets", "1").text("tags", "b;a").keys("agent", &[("enabled", "0"), ("type", "virtio")]);
    let spec = spec
        .keys("cpu", &[("cputype", "host")])
        .keys("net0", &[("macaddr", "bc:24:11:00:00:01"), ("firewall", "0"), ("rate", "12.5")]);
    check(vm("running\ncpu: host\ntags: a;b\nnet0: virtio=BC:24:11:00:00:01,rate=12.500000"), spec, expect![""]);
}

#[test]
fn a_nic_keeps_its_mac_and_unknown_keys() {
    let spec = want().keys("net0", &[("tag", "20"), ("firewall", "0")]);
    check(
        vm("running\nnet0: virtio=BC:24:11:00:00:01,bridge=vmbr0,firewall=1,future=1"),
        spec,
        expect!["configure net0=model=virtio,macaddr=BC:24:11:00:00:01,bridge=vmbr0,future=1,tag=20"],
    );
}

#[test]
fn a_disk_moves_and_grows_before_the_one_restart() {
    let spec = want().volume("scsi0", disk("ceph", 20)).text("cores", "4").text("bios", "ovmf");
    check(
        vm("running\nscsi0: local-lvm:vm-100-disk-0,size=8G"),
        spec,
        expect![[r#"
        move scsi0 to ceph
        grow scsi0 to 20G
        stop
        configure bios=ovmf  cores=4
        start"#]],
    );
}

#[test]
fn a_shrink_is_refused() {
    check(
        vm("scsi0: local-lvm:vm-100-disk-0,size=10G"),
        want().volume("scsi0", disk("local-lvm", 8)),
        expect!["refused: scsi0 of VM 100 cannot shrink"],
    );
}

#[test]
fn a_size_that_was_rounded_down_is_no_shrink() {
    let ssd = Volume { options: properties(&[("ssd", "1")]), ..disk("local-lvm", 2) };
    let spec = want().volume("scsi0", ssd).since(&want().volume("scsi0", disk("local-lvm", 2)));
    check(
        vm("scsi0: local-lvm:vm-100-disk-0,size=2252M"),
        spec,
        expect!["configure scsi0=local-lvm:vm-100-disk-0,size=2252M,ssd=1"],
    );
}

#[test]
fn a_bus_change_keeps_the_volume_and_the_boot_order() {
    let spec = want().volume("virtio0", disk("local-lvm", 8)).since(&want().volume("scsi0", disk("local-lvm", 8)));
    check(
        vm("running\nboot: order=scsi0\nscsi0: local-lvm:vm-100-disk-0,size=8G"),
        spec,
        expect![[r#"
        stop
        configure boot=order=virtio0  -scsi0  virtio0=local-lvm:vm-100-disk-0
        start"#]],
    );
}

#[test]
fn equal_disks_change_bus_by_their_numbers() {
    let on = |bus: &str| want().volume(&format!("{bus}0"), disk("s", 8)).volume(&format!("{bus}1"), disk("s", 8));
    check(
        vm("scsi0: s:vm-100-disk-0,size=8G\nscsi1: s:vm-100-disk-1,size=8G"),
        on("virtio").since(&on("scsi")),
        expect!["configure -scsi0  -scsi1  virtio0=s:vm-100-disk-0  virtio1=s:vm-100-disk-1"],
    );
}

#[test]
fn a_removed_disk_is_detached_and_others_are_left() {
    let spec = want().since(&want().volume("scsi2", disk("s", 8)));
    check(
        vm("running\nscsi2: s:vm-100-disk-0,size=8G\nscsi10: s:vm-9999-pvc,size=1G"),
        spec,
        expect![[r#"
        configure -scsi2
        detached: s:vm-100-disk-0"#]],
    );
}

#[test]
fn somebody_elses_volume_is_never_passed_off_as_a_new_disk() {
    check(
        vm("scsi1: s:vm-9999-pvc,size=1G"),
        want().volume("scsi1", disk("s", 8)),
        expect!["refused: scsi1 of VM 100 already holds s:vm-9999-pvc"],
    );
}

#[test]
fn an_owned_list_never_trades_the_boot_disk_for_a_blank_one() {
    let spec = Spec { owned: crate::keys::BUSES.into(), ..want().volume("virtio0", disk("s", 32)) };
    let clone = "boot: order=scsi1\nscsi0: s:vm-100-disk-0,size=1G\nscsi1: s:vm-100-disk-1,size=4G\nscsi2: s:vm-9999-pvc,size=1G";
    check(
        vm(clone),
        spec,
        expect![[r#"
        configure -scsi0  virtio0=s:32
        detached: s:vm-100-disk-0"#]],
    );
}

#[test]
fn changes_wait_where_no_restart_is_allowed() {
    let spec = Spec {
        restart: Restart::Refused { because: "it is off".into() },
        ..want().text("cores", "2").text("tablet", "0")
    };
    check(
        vm("running"),
        spec,
        expect![[r#"
        configure cores=2  tablet=0
        pending: cores"#]],
    );
}

#[test]
fn cloud_init_moves_in_two_requests_and_a_password_restarts() {
    let drive = CloudInitDrive { slot: Some("scsi1".into()), ..CloudInitDrive::default() };
    let spec = Spec { cloud_init: Want::Set(drive), password: Want::Set(Secret::new("x")), ..want() };
    check(
        vm("running\nide2: s:vm-100-cloudinit,media=cdrom"),
        spec,
        expect![[r#"
        stop
        configure -ide2
        configure cipassword=(the password)  scsi1=s:cloudinit
        start"#]],
    );
}

#[test]
fn the_boot_order_follows_a_new_cdrom() {
    let iso = Volume { content: Content::Medium("local:iso/a.iso".into()), ..Volume::default() };
    check(
        vm("boot: order=net0\nnet0: virtio"),
        want().volume("ide3", iso).text("boot", "order=ide3;net0"),
        expect![[r#"
        configure ide3=local:iso/a.iso,media=cdrom
        configure boot=order=ide3;net0"#]],
    );
}

#[test]
fn protection_is_lifted_first_or_refuses() {
    let guest = vm("protection: 1\nscsi1: s:vm-100-disk-1,size=8G");
    let removal = |spec: Spec| spec.since(&want().volume("scsi1", disk("s", 8)));
    check(guest.clone(), removal(want()), expect!["refused: VM 100 is protected"]);
    check(
        guest,
        removal(want().text("protection", "0")),
        expect![[r#"
        configure protection=0
        configure -scsi1
        detached: s:vm-100-disk-1"#]],
    );
}

#[test]
fn a_migration_takes_volumes_to_their_new_storage() {
    let spec = Spec { node: Some("pve2".into()), ..want().volume("scsi0", disk("zfs", 8)) };
    check(
        vm("running\nscsi0: s:vm-100-disk-0,size=8G\nhostpci0: mapping=gpu"),
        spec.clone(),
        expect![[r#"
        stop
        migrate to pve2, s to zfs
        move scsi0 to zfs
        start"#]],
    );
    check(vm("usb0: host=1-2"), spec, expect!["refused: VM 100 cannot migrate to pve2"]);
}

#[test]
fn a_container_grows_live_and_moves_stopped() {
    let spec = want().volume("rootfs", disk("s", 8)).volume("mp0", disk("other", 1)).text("memory", "1024");
    let spec = Spec { power: Some(Power::Running), ..spec.keys("features", &[("keyctl", "1"), ("fuse", "0")]) };
    let text = "running\nunprivileged: 1\nrootfs: s:vm-100-disk-0,size=4G\nmp0: s:vm-100-disk-1,mp=/a,size=1G";
    check(
        guest(Kind::Container, text),
        spec,
        expect![[r#"
        grow rootfs to 8G
        stop
        move mp0 to other
        configure features=keyctl=1  memory=1024
        start
        root: features"#]],
    );
}

#[test]
fn text_cannot_add_a_property() {
    check(
        vm(""),
        want().keys("net0", &[("bridge", "vmbr0,tag=1")]),
        expect!["refused: Proxmox cannot store the bridge of net0"],
    );
}
