//! What neither peer has for guests.

mod actions;
mod disks;
mod readiness;
mod restore;
pub mod seed;
mod snapshots;

use crate::harness::*;

/// An example's HCL, less the block that the harness writes itself.
fn example(name: &str) -> String {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let hcl = std::fs::read_to_string(root.join("examples").join(name).join("main.tf")).unwrap();
    let block = regex::Regex::new(r"(?s)\nterraform \{.*?\n\}\n").unwrap();
    block.replace(&hcl, "").into_owned()
}

/// Makes the running container 200.
async fn container(sim: &Sim) {
    let params = json!({
        "vmid": 200, "ostemplate": "local:vztmpl/tiny.tar.gz", "hostname": "box", "memory": 768, "description": "A box",
        "rootfs": "local-lvm:2", "mp0": "local-lvm:1,mp=/srv,backup=1", "net0": "name=eth0,bridge=vmbr0,ip=dhcp",
    });
    sim.call("POST", "/nodes/pve/lxc", params).await.unwrap();
    let start = sim.call("POST", "/nodes/pve/lxc/200/status/start", Json::Null);
    start.await.unwrap();
}

/// Backs a guest up, and returns the archive.
async fn back_up(sim: &Sim, id: u32) -> String {
    let params = json!({"vmid": id, "storage": "local"});
    sim.call("POST", "/nodes/pve/vzdump", params).await.unwrap();
    backups(sim).await.pop().unwrap()
}

async fn backups(sim: &Sim) -> Vec<String> {
    files(sim, "pve", "local", ":backup/").await
}

/// The volumes on a storage whose ids hold `part`.
async fn files(sim: &Sim, node: &str, storage: &str, part: &str) -> Vec<String> {
    let listed = get(sim, &format!("/nodes/{node}/storage/{storage}/content")).await;
    let ids = listed.as_array().unwrap().iter();
    ids.map(|row| row["volid"].as_str().unwrap().to_owned()).filter(|id| id.contains(part)).collect()
}

async fn snapshot_names(sim: &Sim, guest: &str) -> Vec<String> {
    let listed = get(sim, &format!("/nodes/pve/{guest}/snapshot")).await;
    let names = listed.as_array().unwrap().iter();
    names.map(|row| row["name"].as_str().unwrap().to_owned()).filter(|name| name != "current").collect()
}
