//! ZFS pools on a node's disks.

use pve::{Lenient, Params, path};

use super::data_pool::{DataPool, Guarded, bytes_in_words, force_destroy};
use super::node_name;
use crate::prelude::*;

pub fn pool() -> Generic {
    // Neither leaving a setting out nor writing it down for an existing pool asks for a new one.
    let layout = |field: Field| field.unreadable().replace_if(|prior, planned| prior.is_set() && !planned.is_null());
    let draid = [
        int("data").required().range(1..).doc("Data disks in each redundancy group."),
        int("spares").required().range(0..).doc("Number of distributed spares."),
    ];
    let definition = Definition::framework(
        "A ZFS pool on unused disks of a node. Proxmox cannot change one, so another layout replaces it. \
         A pool that holds data is neither destroyed nor replaced without `force_destroy`.",
        [
            id(),
            node_name(),
            string("name").required().replace().doc("Name of the pool."),
            layout(list(string("devices")))
                .required()
                .doc("Disks, such as `/dev/sdb`. For `raid10`, each two in turn are a mirror."),
            layout(string("raidlevel"))
                .required()
                .one_of(["single", "mirror", "raid10", "raidz", "raidz2", "raidz3", "draid", "draid2", "draid3"])
                .doc("How the disks are combined."),
            layout(nested("draid_config", draid)).api("draid-config").doc("Layout for the `draid` levels."),
            layout(int("ashift")).range(9..=16).doc("Sector size as a power of two. By default 12."),
            layout(string("compression"))
                .one_of(["on", "off", "gzip", "lz4", "lzjb", "zle", "zstd"])
                .doc("Compression. By default `on`."),
            flag("add_storage")
                .unreadable()
                .create_only()
                .doc("Also adds a storage of the same name for guests' disks, when the pool is made."),
            flag("cleanup_config")
                .default(false)
                .local()
                .doc("On destroy, also takes the node out of the storages on this pool."),
            flag("cleanup_disks")
                .default(false)
                .local()
                .doc("On destroy, also wipes the disks, without which they cannot join another pool."),
            force_destroy(),
            string("state").computed().doc("Health, such as `ONLINE` or `DEGRADED`."),
            string("errors").computed().doc("What ZFS says of errors in the data."),
        ],
    )
    .example(
        r#"resource "proxmox_node_disk_zfs" "tank" {
  node_name   = "pve"
  name        = "tank"
  raidlevel   = "mirror"
  devices     = ["/dev/sdb", "/dev/sdc"]
  add_storage = true
}"#,
    )
    .import_id("pve/tank");
    Generic::new("/nodes/{node_name}/disks/zfs/{name}", definition).id("{node_name}/{name}").hooks(Guarded(Zfs))
}

struct Zfs;

/// Only the list tells a missing pool from a failing command.
async fn listed(cx: &Context, state: &Value) -> Result<Option<Value>> {
    let pools = cx.client()?.get_list(path!("/nodes/{}/disks/zfs", state["node_name"]), Params::new()).await?;
    pve::require_keys(&pools, &["name"])?;
    Ok(pools.iter().map(Value::from).find(|pool| pool["name"] == state["name"]))
}

#[async_trait]
impl DataPool for Zfs {
    const FIXED: &[&str] = &["devices", "raidlevel", "draid_config", "ashift", "compression", "add_storage"];

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        match listed(cx, prior).await? {
            Some(_) => generic.read_state(cx, prior).await,
            None => Ok(None),
        }
    }

    /// A thin volume may take up next to nothing, and data may lie outside every storage, so both are looked for.
    async fn contents(&self, cx: &Context, state: &Value) -> Result<Option<String>> {
        let Some(pool) = listed(cx, state).await? else {
            return Ok(None);
        };
        let (client, node) = (cx.client()?, state["node_name"].text());
        for storage in client.get_list("/storage", Params::new().with("type", "zfspool")).await?.iter().map(Value::from)
        {
            let is_on_pool = storage["pool"].text().split('/').next() == state["name"].as_str();
            let is_on_node = storage["nodes"].non_empty().is_none_or(|nodes| nodes.split(',').any(|own| own == node));
            if is_on_pool && is_on_node && storage["disable"].is_zero() {
                let volumes = client
                    .get_list(path!("/nodes/{}/storage/{}/content", node, storage["storage"]), Params::new())
                    .await?;
                if let Some(first) = volumes.first().and_then(|volume| volume["volid"].text()) {
                    return Ok(Some(format!("the volumes on {}, such as {first}", storage["storage"])));
                }
            }
        }
        Ok(bytes_in_words(&pool["alloc"]))
    }

    async fn change(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        request.params.set("cleanup-config", change.prior["cleanup_config"].is_true());
        request.params.set("cleanup-disks", change.prior["cleanup_disks"].is_true());
        request.send(cx, change).await.map(drop)
    }
}
