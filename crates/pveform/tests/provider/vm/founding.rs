//! The founding cases, under the real CLI. Their waits of minutes are in `addresses`.

use super::errors::{AROUND_VMS, VM_PRIVILEGES, restricted};
use super::*;

fn resource(body: &str) -> String {
    format!("resource \"{TYPE}\" \"subject\" {{\nnode_name = \"pve\"\nvm_id = 100\n{body}\n}}\n")
}

fn installers(agent: &str) -> String {
    format!(
        r#"resource "{TYPE}" "subject" {{
  count     = 3
  node_name = "pve"
  name      = "noagent-${{count.index}}"
  bios      = "ovmf"
  machine   = "q35"
  timeout_shutdown_vm = 1
  agent {{
    enabled = true
    {agent}
  }}
  cdrom {{
    file_id   = "local:iso/tiny.iso"
    interface = "ide2"
  }}
  disk {{ interface = "scsi0" }}
  disk {{ interface = "scsi1" }}
  efi_disk {{ type = "4m" }}
  network_device {{ vlan_id = 10 }}
  serial_device {{}}
}}"#
    )
}

fn tainted(cli: &Cli) -> bool {
    cli.state().to_string().contains("\"tainted\"")
}

#[tokio::test]
async fn s1_with_no_further_setting_the_apply_ends_once_the_guests_are_idle() {
    let cli = Cli::new(sim!()).await;
    let output = cli.try_apply(&installers("")).await.success();
    output.assert_says("no agent is being installed");
    assert!(!tainted(&cli));

    cli.sim.take_requests();
    cli.assert_no_changes().await;
    assert!(cli.sim.requests().iter().filter(|request| request.path.contains("/agent/")).count() <= 2);
    cli.destroy().await;
    assert_eq!((node_of(&cli.sim, 100), cli.sim.guest_volumes().len()), (None, 0));
}

#[tokio::test]
async fn s1_a_disabled_wait_ends_when_the_vm_runs() {
    let cli = Cli::new(sim!()).await;
    cli.apply(&installers("wait_for_ip { disabled = true }")).await;
    assert!(is_running(&cli.sim) && !cli.sim.requests().iter().any(|request| request.path.contains("/agent/")));
}

#[tokio::test]
async fn s2_a_start_with_warnings_has_succeeded() {
    let cli = Cli::new(sim!()).await;
    let body = "bios = \"ovmf\"\nagent { enabled = true }\nnetwork_device {}\ndisk {\ninterface = \"scsi0\"\niothread = true\n}";
    let provisioned =
        format!("{body}\nprovisioner \"local-exec\" {{ command = \"echo reach ${{self.ipv4_addresses[1][0]}}\" }}");
    let output = cli.apply(&resource(&provisioned)).await;
    output.assert_says("no efidisk configured");
    output.assert_says("iothread is only valid");
    let state = cli.attributes(VM);
    output.assert_says(&format!("reach {}", state["primary_ipv4"].as_str().unwrap()));
    assert_eq!(
        (&state["ipv4_addresses"][0], &state["ipv4_addresses"][1]),
        (&json!(["127.0.0.1"]), &state["device_ipv4_addresses"]["net0"])
    );
}

#[tokio::test]
async fn s2_a_refusal_ends_the_wait_and_names_the_privilege() {
    for (pve, privilege) in [(Release::V8, "VM.Monitor"), (Release::V9, "VM.GuestAgent.Audit")] {
        let driver = restricted(sim!(pve: pve), &[("/vms", VM_PRIVILEGES), AROUND_VMS[0], AROUND_VMS[1]]).await;
        let cli = Cli::new(driver.sim.clone()).await;
        cli.provider(&format!("api_token = {}", driver.provider["api_token"]));
        let output = cli.try_apply(&resource("agent { enabled = true }\nnetwork_device {}")).await.success();
        output.assert_says(privilege);
        output.assert_says("on /vms/100");
        assert_eq!(cli.sim.requests().iter().filter(|request| request.path.contains("/agent/")).count(), 1);
    }
}

#[tokio::test]
async fn s2_named_nics_are_waited_for() {
    let cli = Cli::new(sim!()).await;
    cli.sim.behave(100, |guest| guest.late_nics = [(1, std::time::Duration::from_secs(1))].into());
    cli.apply(&resource("agent {\nenabled = true\nwait_for_ip { devices = [\"net0\", \"net1\"] }\n}\nnetwork_device {}\nnetwork_device {}")).await;
    assert!(cli.attributes(VM)["device_ipv4_addresses"]["net1"][0].is_string());
}

#[tokio::test]
async fn s3_the_pipeline_applies_in_one_run_with_the_addresses_of_the_second_boot() {
    let password = format!("{:x}", fastrand::u128(..));
    let cli = Cli::new(sim!(password: Some(password.clone()))).await;
    let ssh = cli.sim.listen_ssh(0).await.unwrap();
    let node = format!("node {{\nname = \"pve\"\naddress = \"127.0.0.1\"\nport = {}\n}}", ssh.port);
    cli.provider(&format!(
        "api_token = {:?}\nssh {{\nusername = \"ops\"\npassword = {password:?}\n{node}\n}}",
        pve_sim::ROOT_TOKEN
    ));
    cli.sim.behave(100, |guest| guest.new_lease_each_boot = true);
    let pipeline = format!(
        r##"resource "proxmox_download_file" "image" {{
  node_name    = "pve"
  datastore_id = "local"
  content_type = "iso"
  url          = "http://127.0.0.1:8080/tiny.img"
}}
resource "proxmox_virtual_environment_file" "agent" {{
  node_name    = "pve"
  datastore_id = "local"
  content_type = "snippets"
  source_raw {{
    file_name = "agent.yaml"
    data      = "#cloud-config\npackages: [qemu-guest-agent]\n"
  }}
}}
resource "{TYPE}" "template" {{
  node_name = "pve"
  vm_id     = 9000
  template  = true
  disk {{
    interface = "scsi0"
    file_id   = proxmox_download_file.image.id
  }}
  network_device {{}}
  initialization {{ user_data_file_id = proxmox_virtual_environment_file.agent.id }}
}}
"##
    );
    let clone = format!(
        "reboot = true\nclone {{ vm_id = {TYPE}.template.vm_id }}\nagent {{ enabled = true }}\ndisk {{\ninterface = \"scsi0\"\nsize = 32\n}}\n\
         initialization {{\nip_config {{\nipv4 {{ address = \"dhcp\" }}\n}}\n}}"
    );
    cli.try_apply(&(pipeline + &resource(&clone))).await.success();
    let reported = get(&cli.sim, "/nodes/pve/qemu/100/agent/network-get-interfaces").await;
    assert_eq!(cli.attributes(VM)["ipv4_addresses"][1][0], reported["result"][1]["ip-addresses"][0]["ip-address"]);
    assert_eq!(take_power_calls(&cli.sim), ["start", "shutdown", "start"]);

    cli.assert_no_changes().await;
    cli.destroy().await;
    assert!(cli.sim.guest_volumes().is_empty() && cli.sim.file("pve", "local:snippets/agent.yaml").is_none());
}

#[tokio::test]
async fn s4_disks_change_alone_and_generated_values_survive() {
    let cli = Cli::new(sim!()).await;
    let sim = &cli.sim;
    let with = |disks: &[(&str, &str, u32)]| {
        let blocks = disks.iter().map(|(slot, storage, gib)| {
            format!("disk {{\ninterface = {slot:?}\ndatastore_id = {storage:?}\nsize = {gib}\n}}\n")
        });
        resource(&format!("network_device {{}}\n{}", blocks.collect::<String>()))
    };
    cli.apply(&with(&[("scsi0", "local-lvm", 4)])).await;
    let (before, data) = (config(sim).await, data_in(sim, "scsi0"));
    for disks in [vec![("scsi1", "local-lvm", 1)], vec![("scsi1", "local-lvm", 2)], vec![("scsi1", "other", 2)], vec![]]
    {
        cli.apply(&with(&[disks, vec![("scsi0", "local-lvm", 4)]].concat())).await;
        let after = config(sim).await;
        assert!(["scsi0", "net0", "smbios1"].iter().all(|key| after[*key] == before[*key]));
    }
    cli.apply(&with(&[("virtio0", "local-lvm", 4)])).await;
    assert_eq!(data_in(sim, "virtio0"), data);
}

#[tokio::test]
async fn s4_an_import_is_adopted_and_only_another_source_replaces() {
    let cli = Cli::new(sim!()).await;
    template(&cli.sim).await;
    let clone = |source: u32| {
        resource(&format!(
            "tags = [\"web\"]\nclone {{ vm_id = {source} }}\ncpu {{ flags = [] }}\ndisk {{ interface = \"scsi0\" }}"
        ))
    };
    cli.apply(&clone(9000)).await;
    cli.plan(&clone(9001)).await.assert_says("must be replaced");

    cli.run(&["state", "rm", VM]).await.success();
    cli.write("main.tf", &clone(9000));
    cli.import(VM, "pve/100").await.success();
    take_writes(&cli.sim);
    let tagged = format!(
        "data \"{TYPE}s\" \"web\" {{ tags = [\"web\"] }}\noutput \"ids\" {{ value = data.{TYPE}s.web.vms[*].vm_id }}"
    );
    cli.apply(&(clone(9000) + &tagged)).await;
    assert_eq!((take_writes(&cli.sim), cli.output("ids")), (vec![], json!([100])));
}

#[cfg(unix)]
#[tokio::test]
async fn s4_a_timeout_or_an_interrupt_while_waiting_taints_nothing() {
    let waiting = |timeout: &str| {
        resource(&format!(
            "name = \"noagent\"\nnetwork_device {{}}\nagent {{\nenabled = true\ntimeout = {timeout:?}\n}}"
        ))
    };
    let cli = Cli::new(sim!()).await;
    cli.try_apply(&waiting("1s")).await.success().assert_says("limit of 1 s");
    assert!(!tainted(&cli));

    let cli = Cli::new(sim!()).await;
    let asked = async {
        while !cli.sim.requests().iter().any(|request| request.path.contains("/agent/")) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    };
    cli.interrupt_apply(&waiting("10m"), asked).await;
    assert!(!tainted(&cli) && cli.attributes(VM)["id"] == "100" && is_running(&cli.sim));
}
