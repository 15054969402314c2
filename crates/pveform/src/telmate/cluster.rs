//! Telmate's pool and HA group.

use std::time::Duration;

use super::timeouts;
use crate::bpg::cluster::ha;
use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    vec![Registration::resource("proxmox_pool", pool), Registration::data_source("proxmox_ha_groups", ha_group)]
}

fn pool() -> Generic {
    let fields = [
        string("poolid").required().replace().doc("Name of the pool. `parent/child` nests it in another."),
        string("comment").doc("Free text about the pool."),
        timeouts::field(),
    ];
    let definition = Definition::sdk("A pool of guests and storages, in Telmate's form.", fields)
        .example(
            r#"resource "proxmox_pool" "staging" {
  poolid = "staging"
}"#,
        )
        .import_id("pools/staging");
    Generic::new("/pools?{poolid}", definition).id("pools/{poolid}").updates(Updates::Blank).hooks(Timed)
}

fn ha_group() -> Lookup {
    let sorted = |nodes: &Value| std::collections::BTreeSet::from_iter(nodes.text().split(',')).into_iter().collect();
    let fields = [
        string("group_name").api("group").doc("Name of the group."),
        list(string("nodes"))
            .convert(Value::clone, sorted)
            .doc("Its nodes, each with `:` and its priority if it has one."),
        string("type").doc("Always `group`."),
        flag("restricted").absent(false).doc("Whether its guests never run on other nodes."),
        flag("nofailback")
            .absent(false)
            .doc("Whether its guests stay where they are when a node of higher priority returns."),
        string("comment").absent("").doc("Free text about the group."),
    ];
    Generic::new("/cluster/ha/groups/{group_name}", Definition::sdk("", fields))
        .listed("/cluster/ha/groups")
        .hooks(ha::Group)
        .lookup("One HA group of Proxmox VE 8, in Telmate's form.")
        .for_example("group_name", "front")
}

/// Holds each operation to its entry in `timeouts`.
struct Timed;

#[async_trait]
impl Hooks for Timed {
    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        within(timeouts::limit(cx, prior, "read"), generic.read_state(cx, prior)).await
    }

    async fn write(&self, cx: &Context, change: &mut Change, request: Request<'_>) -> Result<()> {
        let operation = format!("{:?}", request.operation).to_lowercase();
        let limit = timeouts::limit(cx, change.planned.or(&change.prior), &operation);
        within(limit, request.send(cx, change)).await.map(drop)
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| {
        let detail = format!("Proxmox did not answer within {limit:?}, and may still act on the request. Raise the limit in the timeouts block.");
        Diagnostic::error("Timed out", detail)
    })?
}
