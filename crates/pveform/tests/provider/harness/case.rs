//! Runs a case of `../shared/cases` both ways, under the real CLI.

use std::path::Path;

use super::{Cli, Release, Sim, read_json, shared, take_writes, usual_options};

const NEED_ROOT_OR_SSH: [&str; 4] = ["container-full", "vm-passthrough", "files", "vm-file-id-snippet"];

/// A peer's configuration, such as `bpg/storage`, builds what the peer built, and the peer's state plans empty.
pub async fn switch_case(name: &str) {
    let Some(case) = shared(&format!("cases/{name}")) else {
        return;
    };
    let password = format!("{:032x}", fastrand::u128(..));
    let [fresh, loaded] = [sim!(password: Some(password.clone())), sim!(password: Some(password.clone()))];
    builds_the_same(&case, &connect(fresh, name, &password).await).await;
    takes_over_the_state(&case, &connect(loaded, name, &password).await).await;
}

async fn builds_the_same(case: &Path, cli: &Cli) {
    cli.sim.remove_storage("shared");
    if case.join("setup.json").exists() {
        let calls = read_json(&case.join("setup.json"));
        cli.sim.call_each(&calls).await.unwrap();
    }
    for (config, recorded) in [("main.tf", "after.json"), ("update.tf", "after-update.json")] {
        let Ok(hcl) = std::fs::read_to_string(case.join(config)) else {
            continue;
        };
        let output = cli.apply(&hcl).await;
        assert!(!output.says("must be replaced"), "{config} replaced something:\n{}", output.text());
        let mut differences = cli.sim.differences(&read_json(&case.join(recorded))).await;
        // The recordings are of PVE 9, which alone notes the certificates that it enrols.
        differences.retain(|line| usual_options().pve == Release::V9 || !line.contains("ms-cert"));
        assert!(differences.is_empty(), "after {config}:\n{}", differences.join("\n"));
    }
}

async fn takes_over_the_state(case: &Path, cli: &Cli) {
    cli.sim.load(&read_json(&case.join("after.json"))).unwrap();
    let mut state = read_json(&case.join("terraform.tfstate"));
    for resource in state["resources"].as_array_mut().unwrap() {
        resource["provider"] = r#"provider["local/pveform/proxmox"]"#.into();
    }
    cli.write("terraform.tfstate", &state.to_string());
    cli.plan(&std::fs::read_to_string(case.join("main.tf")).unwrap()).await.success();
    assert_eq!(take_writes(&cli.sim), [""; 0]);
}

async fn connect(sim: Sim, name: &str, password: &str) -> Cli {
    let cli = Cli::new(sim).await;
    if name.starts_with("telmate/") {
        let (id, secret) = pve_sim::ROOT_TOKEN.split_once('=').unwrap();
        let url = format!("{}/api2/json", cli.listener.url().trim_end_matches('/'));
        cli.provider_block(&format!(
            "pm_api_url = {url:?}\npm_tls_insecure = true\npm_api_token_id = {id:?}\npm_api_token_secret = {secret:?}"
        ));
    } else if NEED_ROOT_OR_SSH.iter().any(|case| name.strip_prefix("bpg/") == Some(case)) {
        let port = cli.sim.listen_ssh(0).await.unwrap().port;
        let node = format!("node {{\nname = \"pve\"\naddress = \"127.0.0.1\"\nport = {port}\n}}");
        cli.provider(&format!("username = \"root@pam\"\npassword = {password:?}\nssh {{\n{node}\n}}"));
    }
    cli
}
