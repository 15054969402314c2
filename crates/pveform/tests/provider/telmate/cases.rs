//! Telmate's recorded configurations and states, and its founding case, under the real CLI.

use super::*;

macro_rules! cases {
    ($($name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            switch_case(&format!("telmate/{}", stringify!($name).replace('_', "-"))).await;
        }
    )*};
}

cases!(
    lxc_guest,
    lxc_mountpoints,
    pool_and_cloud_init_disk,
    vm_clone_disk_list,
    vm_clone_disks,
    vm_cloud_init,
    vm_deprecated,
    vm_iso
);

const RETIRED: &str = r#"
resource "proxmox_vm_qemu" "bare" {
  name        = "bare"
  vmid        = 100
  target_node = "pve"
  clone       = "golden"
  cpu         = "host"
  cores       = 2
  memory      = "2048"
  storage     = "local-lvm"

  network {
    model  = "virtio"
    bridge = "vmbr0"
  }
}

resource "proxmox_vm_qemu" "other_bus" {
  name        = "other-bus"
  vmid        = 101
  target_node = "pve"
  clone       = "golden"
  cpu         = "host"
  agent       = 1
  skip_ipv6   = true

  disk {
    type    = "virtio"
    storage = "local-lvm"
    size    = "10G"
  }

  network {
    model  = "virtio"
    bridge = "vmbr0"
  }
}
"#;

#[tokio::test]
async fn s5_retired_syntax_is_rewritten_and_its_clones_boot() {
    let cli = Cli::new(sim!()).await;
    template(&cli.sim).await;
    cli.write("main.tf", RETIRED);
    cli.apply(&super::old_states::migrate(&cli)).await.assert_says("will not have every disk of VM 9000");

    let system = cli.sim.guest(9000).unwrap().data["scsi0"];
    for id in [100, 101] {
        let guest = cli.sim.guest(id).unwrap();
        let boots_from = cli.sim.guest_volumes().into_iter().find(|volume| volume.data == guest.data["scsi0"]).unwrap();
        assert!(guest.running && guest.config["boot"].starts_with("order=scsi0"));
        assert_eq!(boots_from.origin, Some(system));
    }
    assert!(cli.sim.guest(101).unwrap().config["virtio0"].contains("size=10G"));
    assert_eq!(cli.attributes("proxmox_vm_qemu.bare")["memory"], 2048);
    assert!(cli.attributes("proxmox_vm_qemu.other_bus")["ssh_host"].as_str().unwrap().starts_with("198.1"));
}

#[tokio::test(start_paused = true)]
async fn s5_no_reply_loses_a_clone_or_crashes_the_provider() {
    let replies = [r#"{"data":null}"#, r#"{"data":"text"}"#, r#"{"data":[{"key":7},{"value":[]}]}"#, "<html>"];
    for reply in replies {
        let driver = Driver::new(sim!());
        template(&driver.sim).await;
        driver.sim.inject(On::request("GET", "*/qemu/100/pending").always(), Fault::Raw(200, reply.into()));
        driver.try_apply(VM, &clone(json!({}))).await.unwrap_err();
        assert_eq!(driver.state(VM)["id"], "pve/qemu/100");

        driver.sim.clear_faults();
        driver.sim.set_numeric_memory(true);
        assert_eq!(driver.apply(VM, &clone(json!({"memory": 2048}))).await["memory"], 2048);
    }
}

#[tokio::test]
async fn one_configuration_holds_both_dialects() {
    let cli = Cli::new(sim!()).await;
    let hcl = r#"
        resource "proxmox_virtual_environment_vm" "base" {
          node_name = "pve"
          name      = "base"
          template  = true
          disk {
            interface = "scsi0"
            size      = 2
          }
        }
        resource "proxmox_virtual_environment_pool" "web" {
          pool_id = "web"
        }
        resource "proxmox_vm_qemu" "web" {
          count       = 2
          target_node = "pve"
          name        = "web-${count.index}"
          clone       = proxmox_virtual_environment_vm.base.name
          pool        = proxmox_virtual_environment_pool.web.id
        }"#;
    cli.apply(hcl).await;
    let guests = cli.sim.guests();
    assert_eq!(guests.iter().filter(|guest| guest.running && guest.data.contains_key("scsi0")).count(), 2);
    cli.destroy().await;
    assert!(cli.sim.guests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn new_guests_are_written_as_telmate_can_read_them() {
    let driver = Driver::new(sim!());
    let template = json!({"vmid": 9000, "name": "golden", "agent": "fstrim_cloned_disks=1,enabled=1"});
    driver.sim.call("POST", "/nodes/pve/qemu", template).await.unwrap();
    let state = driver.apply(VM, &clone(json!({"agent": 1, "vm_state": "stopped", "startup": "2"}))).await;
    assert_eq!(["agent", "startup"].map(|key| setting(&driver.sim, key)), ["1,fstrim_cloned_disks=1", "order=2"]);
    assert!(state["power_state"].is_null());
    driver.apply(LXC, &lxc(json!({"vmid": 101}))).await;
    assert_eq!(driver.sim.guest(101).unwrap().config["cmode"], "tty");
}
