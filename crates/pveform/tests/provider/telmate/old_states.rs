//! The state that Telmate 2.9.14 wrote for `fixtures/main.tf` on the simulator.

use std::path::{Path, PathBuf};

use super::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/provider/telmate/fixtures").join(name)
}

/// Runs `pveform migrate --write`, and gives the new `main.tf`.
pub fn migrate(cli: &Cli) -> String {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_pveform"))
        .args(["migrate", "--write"])
        .arg(cli.dir())
        .env("HOME", cli.home())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !report.contains("left for you"), "{output:?}");
    std::fs::read_to_string(cli.dir().join("main.tf")).unwrap()
}

#[tokio::test]
async fn s5_the_state_of_2_9_plans_empty_after_migrate() {
    let cli = Cli::new(sim!(pve: Release::V8)).await;
    cli.sim.load(&read_json(&fixture("cluster.json"))).unwrap();
    std::fs::copy(fixture("main.tf"), cli.dir().join("main.tf")).unwrap();
    std::fs::copy(fixture("state.json"), cli.dir().join("terraform.tfstate")).unwrap();
    let hcl = migrate(&cli);
    assert_eq!(migrate(&cli), hcl);
    cli.plan(&hcl).await.success();

    // The first real edit touches nothing else.
    cli.apply(&hcl.replace("\"6G\"", "\"7G\"")).await;
    assert_eq!(take_writes(&cli.sim), ["PUT /nodes/pve/qemu/101/resize"]);
    assert!(cli.sim.guest(101).unwrap().config["scsi0"].contains(".qcow2"));
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "rewrites the fixtures with the provider binary that TELMATE_2_9 names"]
async fn record_the_state_of_2_9() {
    let cli = Cli::new(sim!(pve: Release::V8)).await;
    let plugin = cli.dir().with_file_name("plugin").join("terraform-provider-proxmox");
    std::fs::remove_file(&plugin).unwrap();
    std::os::unix::fs::symlink(std::env::var_os("TELMATE_2_9").unwrap(), plugin).unwrap();
    let (id, secret) = pve_sim::ROOT_TOKEN.split_once('=').unwrap();
    let url = format!("{}/api2/json", cli.listener.url().trim_end_matches('/'));
    cli.provider_block(&format!(
        "pm_api_url = {url:?}\npm_tls_insecure = true\npm_api_token_id = {id:?}\npm_api_token_secret = {secret:?}"
    ));
    cli.sim.set_numeric_memory(true);
    let template = json!({"vmid": 9000, "name": "golden", "memory": 512, "scsi0": "other:4,format=qcow2", "ide2": "other:cloudinit", "serial0": "socket", "net0": "virtio,bridge=vmbr0", "boot": "order=scsi0"});
    cli.sim.call("POST", "/nodes/pve/qemu", template).await.unwrap();
    cli.sim.call("POST", "/nodes/pve/qemu/9000/template", Json::Null).await.unwrap();
    cli.sim.refresh_resources();

    // The harness refuses what the CLI merely tolerates of that release, unless the log is off.
    let mut cli = cli;
    cli.env.push(("TF_LOG".into(), "off".into()));
    cli.try_apply(&std::fs::read_to_string(fixture("main.tf")).unwrap()).await.success();
    let mut cluster = json!({});
    for guest in ["qemu/100", "qemu/101", "lxc/102"] {
        let path = |leaf| format!("/nodes/pve/{guest}/{leaf}");
        cluster[path("config")] = get(&cli.sim, &path("config")).await;
        cluster[path("status/current")] = json!({"status": get(&cli.sim, &path("status/current")).await["status"]});
    }
    std::fs::write(fixture("cluster.json"), format!("{cluster:#}\n")).unwrap();
    std::fs::write(fixture("state.json"), format!("{}\n", cli.state())).unwrap();
}
