//! Text in, snapshot out. Every case is also run twice, and with a BOM and CRLF.

use std::fs;
use std::path::Path;

use expect_test::{Expect, expect};
use tempfile::TempDir;

use super::{Args, migrate};

const REQUIRES_TELMATE: &str =
    "terraform {\n  required_providers {\n    proxmox = { source = \"Telmate/proxmox\" }\n  }\n}\n";

fn project(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

fn run(dir: &Path, write: bool) -> String {
    let mut out = Vec::new();
    let args = Args { dir: dir.into(), write, cli: Some("absent-tofu".into()) };
    let error = migrate(args, &mut out).err().map(|error| format!("error: {error:#}\n"));
    let text = String::from_utf8(out).unwrap() + &error.unwrap_or_default();
    text.replace(&dir.join("").display().to_string(), "")
}

fn read(dir: &TempDir, name: &str) -> String {
    fs::read_to_string(dir.path().join(name)).unwrap()
}

/// The snapshot is the file after migration, then the findings.
fn check_file(name: &str, text: &str, expected: Expect) {
    let dir = project(&[("versions.tf", REQUIRES_TELMATE), (name, text)]);
    let output = run(dir.path(), true);
    let result = read(&dir, name);
    let findings = output.split_inclusive('\n').filter(|line| line.starts_with(name) || line.starts_with("error"));
    expected.assert_eq(&(result.clone() + &findings.collect::<String>()));
    assert!(run(dir.path(), true).contains("No file to change."));
    assert_eq!(read(&dir, name), result);

    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let dir = project(&[("versions.tf", REQUIRES_TELMATE), (name, &windows(text))]);
    assert_eq!(run(dir.path(), true), output);
    assert_eq!(read(&dir, name), windows(&result));
}

fn check(text: &str, expected: Expect) {
    check_file("main.tf", text.trim_start(), expected);
}

#[test]
fn s5_retired_syntax_is_rewritten_with_its_comments() {
    check(
        r#"
resource "proxmox_vm_qemu" "web" { # the front end
  name        = "caf\u00e9"
  target_node = "pve"
  clone       = "debian"
  storage     = "local-lvm" # fast
  oncreate    = true

  # Sized for the peak.
  cores  = 2
  cpu    = "host" # no migration
  vcpus  = 1
  memory = 2048

  ipconfig0 = "ip=dhcp"
  sshkeys   = <<-EOT
    ssh-ed25519 AAAA
  EOT

  disk {
    type     = "virtio"
    storage  = "local-lvm"
    size     = "10GB"
    ssd      = 1
    iothread = 0
    discard  = "on"
    cache    = "none"
    mbps     = 0
    mbps_rd  = 50
  }

  network { model = "virtio" }
  network {
    model = "e1000"
    tag   = -1
  }
  usb {
    host = "spice"
  }
}
"#,
        expect![[r#"
    resource "proxmox_vm_qemu" "web" { # the front end
      name        = "caf\u00e9"
      target_node = "pve"
      clone       = "debian"
      # fast

      memory = 2048

      ipconfig0   = "ip=dhcp"
      sshkeys     = <<-EOT
        ssh-ed25519 AAAA
      EOT
      description = ""

      cpu {
        type = "host" # no migration
        # Sized for the peak.
        cores  = 2
        vcores = 1
      }

      disk {
        slot              = "virtio0"
        storage           = "local-lvm"
        size              = "10G"
        emulatessd        = true
        iothread          = false
        discard           = true
        mbps_r_concurrent = 50
        replicate         = true
      }

      disk {
        slot = "ide2"
        type = "ignore"
      }

      network {
        id    = 0
        model = "virtio"
      }
      network {
        id    = 1
        model = "e1000"
      }
      usb {
        id = 0
      }
    }
    main.tf:5: check: `storage` is dropped, as Telmate 2.9.14 ignored it. Its successor is disk.storage.
    main.tf:9: check: new clones keep the template's cloud-init drive only if it is on ide2. If it is elsewhere, change the slot of the `ignore` disk.
"#]],
    );
}

#[test]
fn disks_are_counted_across_buses_and_the_iso_follows_them() {
    check(
        r#"
resource "proxmox_vm_qemu" "a" {
	desc = "ragged"
	iso = "local:iso/tiny.iso"
	disk {
		type = "scsi"
		slot = 0
		backup = 0
	}
	disk {
		type = var.bus
		ssd = var.fast ? 1 : 0
		discard = var.thin ? "on" : "ignore"
	}
}
"#,
        expect![[r#"
    resource "proxmox_vm_qemu" "a" {
    	desc = "ragged"
    	disk {
    		slot = "scsi0"
    		backup = true
    		replicate = true
    	}
    	disk {
    		slot = "${var.bus}1"
    		emulatessd = tonumber(var.fast ? 1 : 0) == 1
    		discard = (var.thin ? "on" : "ignore") == "on"
    		replicate = true
    	}

    	disk {
    		slot = "ide2"
    		type = "cdrom"
    		iso  = "local:iso/tiny.iso"
    	}
    }
    main.tf:3: check: `backup = 0` never reached Proxmox, so it becomes `true`. Write `false` to turn it off.
"#]],
    );
}

#[test]
fn dynamic_blocks_number_lists_maps_and_what_follows_them() {
    check(
        r#"
variable "disks" {
  type = list(any)
}

resource "proxmox_vm_qemu" "a" {
  desc = "x"
  disk {
    type = "scsi"
  }
  dynamic "disk" {
    for_each = var.disks
    content {
      type = disk.value.type
    }
  }
  dynamic "network" {
    for_each = var.nics
    iterator = nic
    content {
      model = "virtio"
      tag   = nic.value.tag
    }
  }
  network {
    model = "virtio"
  }
}
"#,
        expect![[r#"
    variable "disks" {
      type = list(any)
    }

    resource "proxmox_vm_qemu" "a" {
      desc = "x"
      disk {
        slot      = "scsi0"
        replicate = true
      }
      dynamic "disk" {
        for_each = var.disks
        content {
          slot      = "${disk.value.type}${disk.key + 1}"
          replicate = true
        }
      }
      dynamic "network" {
        for_each = var.nics
        iterator = nic
        content {
          id    = index([for k, v in var.nics : k], nic.key)
          model = "virtio"
          tag   = max(0, coalesce(nic.value.tag, 0))
        }
      }
      network {
        id    = length(var.nics)
        model = "virtio"
      }
    }
"#]],
    );
}

#[test]
fn the_cloud_init_drive_keeps_the_slot_that_its_release_gave_it() {
    check(
        r#"
resource "proxmox_vm_qemu" "v2" {
  desc                    = "x"
  cloudinit_cdrom_storage = "local-lvm"
  disk {
    type = "scsi"
  }
}

resource "proxmox_vm_qemu" "rc1" {
  desc                    = "x"
  cloudinit_cdrom_storage = "local-lvm"
  iso                     = "local:iso/tiny.iso"
  disks {
    scsi {}
  }
}
"#,
        expect![[r#"
    resource "proxmox_vm_qemu" "v2" {
      desc = "x"
      disk {
        slot      = "scsi0"
        replicate = true
      }

      disk {
        slot    = "ide2"
        type    = "cloudinit"
        storage = "local-lvm"
      }
    }

    resource "proxmox_vm_qemu" "rc1" {
      desc = "x"
      disks {
        ide {
          ide2 {
            cdrom {
              iso = "local:iso/tiny.iso"
            }
          }

          ide3 {
            cloudinit {
              storage = "local-lvm"
            }
          }
        }

        scsi {}
      }
    }
"#]],
    );
}

#[test]
fn references_and_ignored_changes_follow() {
    check(
        r#"
resource "proxmox_vm_qemu" "a" {
  count = 2
  desc  = "proxmox_vm_qemu.a.cpu"
  cpu   = "kvm64"
  disk {
    type = "scsi"
  }
  lifecycle {
    ignore_changes = [vlan, cpu, "cores", disk[0].ssd, network, mac, disk_gb]
  }
  provisioner "local-exec" {
    command = <<-EOT
      echo ${self.cores} self.cores
    EOT
  }
}

output "all" {
  value = [
    proxmox_vm_qemu.a[0].cpu,
    proxmox_vm_qemu.a[*].disk[0].aio,
    [for vm in proxmox_vm_qemu.a : vm.sockets],
    proxmox_vm_qemu.a[0].disk[0].type,
    proxmox_lxc.a.cores,
  ]
}
"#,
        expect![[r#"
    resource "proxmox_vm_qemu" "a" {
      count = 2
      desc  = "proxmox_vm_qemu.a.cpu"

      cpu {
        type = "kvm64"
      }

      disk {
        slot      = "scsi0"
        replicate = true
      }
      lifecycle {
        ignore_changes = [cpu[0].type, "cpu[0].cores", disk[0].emulatessd, network]
      }
      provisioner "local-exec" {
        command = <<-EOT
          echo ${self.cpu[0].cores} self.cores
        EOT
      }
    }

    output "all" {
      value = [
        proxmox_vm_qemu.a[0].cpu[0].type,
        proxmox_vm_qemu.a[*].disk[0].asyncio,
        [for vm in proxmox_vm_qemu.a : vm.cpu[0].sockets],
        proxmox_vm_qemu.a[0].disk[0].type,
        proxmox_lxc.a.cores,
      ]
    }
    main.tf:28: left for you: this reads `disk.type`, whose value is spelled differently in today's `slot`.
"#]],
    );
}

#[test]
fn what_is_in_doubt_is_reported_and_left() {
    check(
        r#"
resource "proxmox_vm_qemu" "a" {
  oncreate = false
  disk {
    type = "scsi"
    slot = 3
  }
  disk {
    type = "scsi"
    mbps = 100
  }
  disk {
    type   = "scsi"
    volume = "/dev/sdb"
  }
  disk {
    type = "scsi"
    size = "1.5G"
  }
}

resource "proxmox_vm_qemu" "b" {
  clone                   = "debian"
  cloudinit_cdrom_storage = "local-lvm"
}
"#,
        expect![[r#"
    resource "proxmox_vm_qemu" "a" {
      oncreate = false
      disk {
        type = "scsi"
        slot = 3
      }
      disk {
        type = "scsi"
        mbps = 100
      }
      disk {
        type   = "scsi"
        volume = "/dev/sdb"
      }
      disk {
        type = "scsi"
        size = "1.5G"
      }
    }

    resource "proxmox_vm_qemu" "b" {
      clone                   = "debian"
      cloudinit_cdrom_storage = "local-lvm"
    }
    main.tf:2: left for you: `oncreate` is gone. `power_state = "stopped"` comes nearest, but it also stops a VM that was started since.
    main.tf:3: left for you: this disk says `slot = 3`, but Telmate 2.9 went by its position, 0. See where the VM has it, and write that `slot`, such as "scsi3".
    main.tf:7: left for you: this disk's `mbps` has no equivalent. Limit reading and writing separately.
    main.tf:11: left for you: this disk's `volume` has no equivalent. For a host device use `passthrough` and `disk_file`; otherwise drop it.
    main.tf:15: left for you: the size "1.5G" is not a whole number of K, M, G or T. Write the size that the disk has.
    main.tf:23: left for you: `cloudinit_cdrom_storage` is now a disk of type "cloudinit", but the cloud-init drive was on ide2 in Telmate 2.9 and on ide3 later, and a clone that declares it must declare its other disks.
"#]],
    );
}

#[test]
fn a_slot_written_by_hand_is_believed_and_ignored_notes_stay_ignored() {
    check(
        r#"
resource "proxmox_vm_qemu" "a" {
  disk {
    type = "scsi"
    slot = "scsi3"
    ssd  = 1.0
  }
  lifecycle {
    ignore_changes = [desc]
  }
}
"#,
        expect![[r#"
    resource "proxmox_vm_qemu" "a" {
      description = ""
      disk {
        slot       = "scsi3"
        emulatessd = true
        replicate  = true
      }
      lifecycle {
        ignore_changes = [description]
      }
    }
"#]],
    );
}

#[test]
fn a_cpu_string_alone_keeps_the_default_description() {
    check(
        "resource \"proxmox_vm_qemu\" \"a\" { cpu = var.cpu }\n",
        expect![[r#"
        resource "proxmox_vm_qemu" "a" {
          cpu {
            type = var.cpu
          }
        }
    "#]],
    );
}

#[test]
fn todays_syntax_is_untouched() {
    let text = "resource \"proxmox_vm_qemu\" \"a\" {\n  cores=2\n  disk {\n    slot = var.slot\n    type = var.type\n  }\n  network {\n    id = 1\n    tag = var.tag\n  }\n}";
    let dir = project(&[("versions.tf", REQUIRES_TELMATE), ("main.tf", text)]);
    assert!(run(dir.path(), true).starts_with("Changed 1 file."));
    assert_eq!(read(&dir, "main.tf"), text);
}

#[test]
fn json_gets_the_same_rewrites() {
    check_file(
        "main.tf.json",
        r#"{
  "resource": {"proxmox_vm_qemu": {"a": {
    "//": "made by a script",
    "desc": "${lookup(var.notes, \"a\")}",
    "cpu": "host",
    "cores": 2,
    "disk": [{"type": "scsi", "ssd": "${var.ssd}"}, {"type": "${var.bus}"}],
    "dynamic": {"network": {"for_each": "${var.nics}", "content": {"model": "virtio"}}},
    "lifecycle": {"ignore_changes": ["cores", "vlan"]}
  }}},
  "output": {"cpu": {"value": "a ${proxmox_vm_qemu.a.cpu}"}}
}
"#,
        expect![[r#"
    {
      "resource": {"proxmox_vm_qemu": {"a": {
        "//": "made by a script",
        "desc": "${lookup(var.notes, \"a\")}",
        "cpu": {
          "type": "host",
          "cores": 2
        },
        "disk": [
          {
            "slot": "scsi0",
            "emulatessd": "${tonumber(var.ssd) == 1}",
            "replicate": true
          },
          {
            "slot": "${var.bus}1",
            "replicate": true
          }
        ],
        "dynamic": {"network": {
          "for_each": "${var.nics}",
          "content": {
            "id": "${index([for k, v in var.nics : k], network.key)}",
            "model": "virtio"
          }
        }},
        "lifecycle": {"ignore_changes": ["cpu[0].cores"]}
      }}},
      "output": {"cpu": {"value": "a ${proxmox_vm_qemu.a.cpu[0].type}"}}
    }
"#]],
    );
}

#[test]
fn the_preview_covers_local_modules_and_changes_nothing() {
    let root = r#"terraform {
  required_providers {
    pve = {
      source  = "Registry.Terraform.io/BPG/Proxmox" # ours
      version = "~> 0.70"
    }
    other = { source = "bpg/other", version = "1.0" }
  }
}
provider "pve" { version = "0.70.0" }
module "near" { source = "./modules/vm" }
module "again" { source = "./modules/vm/" }
module "far" { source = "git::https://example.com/vm.git" }
"#;
    let module = r#"{"terraform": [{"required_providers": {"proxmox": {"version": ">= 0.1", "source": "bpg/proxmox"}}}]}
"#;
    let dir = project(&[("main.tofu", root), ("modules/vm/main.tofu.json", module), (".#main.tf", "{")]);
    expect![[r#"
        --- main.tofu
        +++ main.tofu
        @@ -1,13 +1,13 @@
         terraform {
           required_providers {
             pve = {
        -      source  = "Registry.Terraform.io/BPG/Proxmox" # ours
        -      version = "~> 0.70"
        +      source  = "local/pveform/proxmox" # ours
        +      version = "0.1.0"
             }
             other = { source = "bpg/other", version = "1.0" }
           }
         }
        -provider "pve" { version = "0.70.0" }
        +provider "pve" { version = "0.1.0" }
         module "near" { source = "./modules/vm" }
         module "again" { source = "./modules/vm/" }
         module "far" { source = "git::https://example.com/vm.git" }
        --- modules/vm/main.tofu.json
        +++ modules/vm/main.tofu.json
        @@ -1 +1 @@
        -{"terraform": [{"required_providers": {"proxmox": {"version": ">= 0.1", "source": "bpg/proxmox"}}}]}
        +{"terraform": [{"required_providers": {"proxmox": {"version": "0.1.0", "source": "local/pveform/proxmox"}}}]}
        main.tofu:13: check: module "far" has no local path, so it was not edited. If it uses Proxmox, migrate it at its source.
        Run again with --write to change 2 files.
    "#]].assert_eq(&run(dir.path(), false));
    assert_eq!(read(&dir, "main.tofu"), root);
}

#[test]
fn a_syntax_error_stops_every_write() {
    let dir = project(&[("a.tf", REQUIRES_TELMATE), ("b.tf", "locals {\n  a = = 1\n}\n")]);
    let output = run(dir.path(), true);
    assert!(output.starts_with("error: b.tf:2:7: ") && output.ends_with("No file was changed\n"), "{output}");
    assert_eq!(read(&dir, "a.tf"), REQUIRES_TELMATE);
}

#[test]
fn overridden_vms_and_twin_providers_are_left() {
    let both = REQUIRES_TELMATE.replace("    proxmox", "    bpg = { source = \"bpg/proxmox\" }\n    proxmox");
    let dir = project(&[
        ("versions.tf", &both),
        ("main.tf", "resource \"proxmox_vm_qemu\" \"a\" { cpu = \"host\" }\n"),
        ("my_override.tf", "resource \"proxmox_vm_qemu\" \"a\" { cores = 4 }\n"),
    ]);
    expect![[r#"
        main.tf:1: left for you: this VM has retired syntax and an override file. Merge the override into it, and run this again.
        versions.tf:3: left for you: this module has several Proxmox providers, and they would all be local/pveform/proxmox. Keep one name for it, and tell the `provider` blocks apart with `alias`.
        versions.tf:4: left for you: this module has several Proxmox providers, and they would all be local/pveform/proxmox. Keep one name for it, and tell the `provider` blocks apart with `alias`.
        No file to change.
    "#]].assert_eq(&run(dir.path(), true));
}

#[test]
fn the_state_step_names_the_address_that_each_workspace_has() {
    let state = |host: &str| format!(r#"{{"resources": [{{"provider": "provider[\"{host}/telmate/proxmox\"].b"}}]}}"#);
    let dir = project(&[
        ("main.tf", REQUIRES_TELMATE),
        ("terraform.tfstate", &state("registry.terraform.io")),
        ("terraform.tfstate.d/lab/terraform.tfstate", &state("registry.opentofu.org")),
    ]);
    expect![[r#"
        Changed 1 file.
        Move the state yourself, where the CLI is installed:
          absent-tofu state replace-provider registry.terraform.io/telmate/proxmox local/pveform/proxmox
          absent-tofu state replace-provider registry.opentofu.org/telmate/proxmox local/pveform/proxmox  # in workspace lab
        Next, run `absent-tofu init` and `absent-tofu plan`.
    "#]].assert_eq(&run(dir.path(), true));
}

#[test]
fn the_state_step_for_a_backend_is_printed_from_the_lock_file() {
    let dir = project(&[
        ("main.tf", REQUIRES_TELMATE),
        ("backend.tf", "terraform {\n  backend \"s3\" {}\n}\n"),
        (".terraform.lock.hcl", "provider \"registry.terraform.io/telmate/proxmox\" {}\n"),
    ]);
    expect![[r#"
        Changed 1 file.
        Move the state yourself, in each workspace, as it is in a backend or unreadable here (`providers` shows its addresses):
          absent-tofu state replace-provider registry.terraform.io/telmate/proxmox local/pveform/proxmox
        Next, run `absent-tofu init` and `absent-tofu plan`.
    "#]].assert_eq(&run(dir.path(), true));
}

#[cfg(unix)]
#[test]
fn links_and_permissions_survive() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let dir = project(&[("common/versions.tf", REQUIRES_TELMATE)]);
    let (link, target) = (dir.path().join("versions.tf"), dir.path().join("common/versions.tf"));
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&target, &link).unwrap();
    run(dir.path(), true);
    assert!(link.is_symlink() && read(&dir, "common/versions.tf").contains("local/pveform/proxmox"));
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
