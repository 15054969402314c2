//! bpg's container. Most tests run on PVE 8 and on PVE 9.

mod cases;
mod clones;
mod cluster;
mod faults;
mod fields;
mod identity;
mod mounts;
mod settings;

use crate::harness::*;
use crate::vm::{KEY, assert_warned, data_in, node_of, pending, take_power_calls};

const TYPE: &str = "proxmox_virtual_environment_container";
pub const CT: &str = "proxmox_virtual_environment_container.subject";

/// A cluster of two nodes for each release, or none where `../shared` is missing.
pub fn clusters(password: Option<&str>) -> Vec<Sim> {
    let cluster = |pve| {
        Some(Sim::new(Options {
            api_schema: Some(shared("pve/api-schema.json")?),
            nodes: 2,
            pve,
            password: password.map(str::to_owned),
            ..Options::default()
        }))
    };
    [Release::V8, Release::V9].into_iter().filter_map(cluster).collect()
}

pub fn drivers() -> Vec<Driver> {
    clusters(None).into_iter().map(Driver::new).collect()
}

/// Container 100 on `pve`, with these further settings.
pub fn container(settings: Json) -> Json {
    let least = json!({
        "node_name": "pve", "vm_id": 100, "unprivileged": true, "disk": [{"datastore_id": "local-lvm"}],
        "operating_system": [{"template_file_id": "local:vztmpl/tiny.tar.gz"}],
    });
    merged(&least, &settings)
}

/// The same with an interface that takes a lease.
fn networked(settings: Json) -> Json {
    let network = json!({
        "network_interface": [{"name": "eth0"}], "initialization": [{"ip_config": [{"ipv4": [{"address": "dhcp"}]}]}],
    });
    merged(&container(network), &settings)
}

fn clone(settings: Json) -> Json {
    merged(&json!({"node_name": "pve", "vm_id": 100, "clone": [{"vm_id": 9000}]}), &settings)
}

fn mount(path: &str, size: &str) -> Json {
    json!({"volume": "local-lvm", "path": path, "size": size})
}

/// Makes template 9000, with a tuned interface, a 6 GiB root and a volume at `/data`.
async fn template(sim: &Sim) {
    let params = json!({
        "vmid": 9000, "ostemplate": "local:vztmpl/tiny.tar.gz", "hostname": "golden", "unprivileged": 1, "cores": 2,
        "memory": 1024, "swap": 256, "features": "nesting=1", "net0": "name=eth0,bridge=vmbr0,tag=7,ip=dhcp",
        "rootfs": "local-lvm:6", "mp0": "local-lvm:1,mp=/data,backup=1",
    });
    sim.call("POST", "/nodes/pve/lxc", params).await.unwrap();
    sim.call("POST", "/nodes/pve/lxc/9000/template", Json::Null).await.unwrap();
    sim.settle().await;
}

async fn make_pools(sim: &Sim) {
    for pool in ["a", "b", "c"] {
        sim.call("POST", "/pools", json!({"poolid": pool})).await.unwrap();
    }
}

/// The value in force of one key of guest 100, which is empty if the key is absent.
pub fn setting(sim: &Sim, key: &str) -> String {
    sim.guest(100).unwrap().config.remove(key).unwrap_or_default()
}

/// Changes container 100 behind the provider's back.
async fn edit(sim: &Sim, params: Json) {
    sim.call("PUT", "/nodes/pve/lxc/100/config", params).await.unwrap();
}
