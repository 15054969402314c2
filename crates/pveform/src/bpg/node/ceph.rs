//! Ceph's pools and health.
//!
//! An erasure-coded pool is two in Ceph: `name-data` and, replicated, `name-metadata`.

use pve::{Params, Size, path};

use super::data_pool::{DataPool, Guarded, bytes_in_words, force_destroy};
use crate::prelude::*;

/// Of an erasure-coded pair, these are the replicated half's, and the others the data's.
const REPLICATION: [&str; 3] = ["size", "min_size", "crush_rule"];
const TARGETS: [&str; 2] = ["target_size", "target_size_ratio"];

pub fn pool() -> Generic {
    let definition = Definition::framework(
        "A Ceph pool. One that holds data is neither destroyed nor replaced without `force_destroy`.",
        [
            id(),
            string("node_name").required().unsent().doc("Any node that runs Ceph. The pool belongs to the cluster, so changing it is harmless."),
            string("name").required().replace().pattern(r"[^:/\s]+", "a name without spaces, `:` or `/`").doc("Name of the pool."),
            string("application").optional_computed().one_of(["rbd", "cephfs", "rgw"]).doc("What the pool is for. By default `rbd`. Ceph refuses a later change."),
            int("size").optional_computed().range(1..=7).doc("Copies of each object. By default 3."),
            int("min_size").optional_computed().range(1..=7).doc("Fewest copies with which I/O goes on. By default 2."),
            string("crush_rule").optional_computed().doc("CRUSH rule that places the copies."),
            int("pg_num").optional_computed().range(1..=32768).doc("Number of placement groups. What the autoscaler makes of it is no change."),
            int("pg_num_min").optional_computed().range(0..=32768).doc("Fewest placement groups that the autoscaler leaves."),
            string("pg_autoscale_mode").optional_computed().one_of(["on", "off", "warn"]).doc("Whether Ceph adjusts `pg_num`, or only advises. By default `warn`."),
            string("target_size")
                .absent("0")
                .normalize(|size| Size::parse_in(size, Size(1)).map_or_else(|_| size.into(), |size| size.bytes().to_string()))
                .pattern(r"\d+", "a size, such as `500G`")
                .doc("Expected size, such as `500G`, for the autoscaler."),
            float("target_size_ratio").absent(0).range(0..).doc("Expected share of the capacity beside other pools, for the autoscaler."),
            string("erasure_coding")
                .api("erasure-coding")
                .unreadable()
                .replace()
                .doc("Erasure coding, such as `k=4,m=2`. It makes the pools `name-data` and `name-metadata`, and `size`, `min_size` and `crush_rule` apply to the second."),
            flag("add_storages").unreadable().create_only().doc("Also adds a storage of the same name, when the pool is made. By default only with `erasure_coding`."),
            flag("remove_storages").default(false).local().doc("On destroy, also removes the storages on this pool."),
            flag("remove_ecprofile").default(true).local().doc("On destroy, also removes the pool's erasure code profile."),
            force_destroy(),
        ],
    )
    .example(
        r#"resource "proxmox_ceph_pool" "guests" {
  node_name    = "pve"
  name         = "guests"
  add_storages = true
}"#,
    )
    .import_id("pve/guests");
    Generic::new("/nodes/{node_name}/ceph/pool/{name}", definition)
        .id("{node_name}/{name}")
        .updates(Updates::Blank)
        .hooks(Guarded(Ceph))
}

struct Ceph;

/// The pools in Ceph that the resource stands for, the one with the data first.
async fn members(cx: &Context, state: &Value) -> Result<Vec<Value>> {
    let all = cx.client()?.get_list(path!("/nodes/{}/ceph/pool", state["node_name"]), Params::new()).await?;
    pve::require_keys(&all, &["pool_name"])?;
    let called = |suffix: &str| {
        all.iter().find(|pool| pool["pool_name"] == format!("{}{suffix}", state["name"])).map(Value::from)
    };
    let data = called("-data").filter(|pool| pool["type"] == "erasure");
    Ok(match called("") {
        Some(plain) if state["erasure_coding"].is_zero() => vec![plain],
        _ if data.is_some() || !state["erasure_coding"].is_zero() => {
            data.into_iter().chain(called("-metadata")).collect()
        }
        _ => Vec::new(),
    })
}

#[async_trait]
impl DataPool for Ceph {
    const FIXED: &[&str] = &["add_storages"];

    async fn read(&self, generic: &Generic, cx: &Context, prior: &Value) -> Result<Option<Value>> {
        let members = members(cx, prior).await?;
        let Some((data, replicated)) = members.first().zip(members.last()) else {
            return Ok(None);
        };
        let applications = &data["application_metadata"];
        let application = applications.entries().map(|(name, _)| name).min_by_key(|name| prior["application"] != *name);
        let mut reply =
            data.clone().with("application", application).with("crush_rule", &replicated["crush_rule_name"]);
        reply = reply.with("size", &replicated["size"]).with("min_size", &replicated["min_size"]);
        if data["pg_autoscale_mode"] == "on" && prior["pg_num"].is_set() {
            reply.set("pg_num", &prior["pg_num"]);
        }
        // Targets that the state does not hold are somebody else's, and only an import shows them.
        for target in TARGETS.into_iter().filter(|target| prior["id"].is_set() && prior[*target].is_null()) {
            reply.take(target);
        }
        Ok(Some(generic.state_from(&reply, prior)))
    }

    /// Proxmox itself looks for images, but only through storages that are still defined.
    async fn contents(&self, cx: &Context, state: &Value) -> Result<Option<String>> {
        Ok(members(cx, state).await?.iter().find_map(|pool| bytes_in_words(&pool["bytes_used"])))
    }

    /// Proxmox would make the pool first, and then fail on the storage. A replaced pool leaves its storage behind.
    async fn prepare(&self, cx: &Context, planned: &Value, params: &mut Params) -> Result<()> {
        let (name, is_coded) = (planned["name"].text(), !planned["erasure_coding"].is_zero());
        if !planned["add_storages"].as_bool().unwrap_or(is_coded) {
            return Ok(());
        }
        let storages = cx.client()?.get_list("/storage", Params::new()).await?;
        let Some(storage) = storages.iter().find(|storage| storage["storage"] == name) else {
            return Ok(());
        };
        let pool = if is_coded { format!("{name}-metadata") } else { name.into() };
        if storage["type"] != "rbd" || storage["pool"] != pool || !storage["monhost"].is_null() {
            let advice = "It is not on this pool. Remove it, choose another name, or set add_storages = false.";
            return Err(Diagnostic::error(format!("The storage {name} already exists"), advice).at("add_storages"));
        }
        params.set("add_storages", false);
        Ok(())
    }

    async fn change(&self, cx: &Context, change: &mut Change, mut request: Request<'_>) -> Result<()> {
        let state = change.planned.or(&change.prior).clone();
        if request.operation == Operation::Delete {
            let options = [
                ("force", "force_destroy"),
                ("remove_storages", "remove_storages"),
                ("remove_ecprofile", "remove_ecprofile"),
            ];
            request.params.extend(options.map(|(key, name)| (key, state[name].is_true())));
        }
        let path_of = |pool: &Value| path!("/nodes/{}/ceph/pool/{}", state["node_name"], pool["pool_name"]);
        let members = members(cx, &state).await?;
        if let [data, _] = &members[..] {
            let mut own = request.params.clone();
            REPLICATION.iter().for_each(|key| own.remove(key));
            if !own.is_empty() {
                cx.client()?.run(request.method.clone(), path_of(data), own).await?;
            }
            request.params.remove("pg_num");
            request.is_needed &= !request.params.is_empty();
        }
        if let Some(last) = members.last() {
            request.path = path_of(last);
        }
        request.send(cx, change).await.map(drop)
    }
}

pub struct Status;

impl Handler for Status {
    fn definition(&self) -> Definition {
        let fields = [
            id(),
            string("node_name").doc("Node to ask. By default the one that the provider talks to."),
            string("fsid").computed().doc("Id of the Ceph cluster."),
            string("health_status").computed().doc("`HEALTH_OK`, `HEALTH_WARN` or `HEALTH_ERR`."),
            list(string("quorum_names")).computed().doc("Monitors that are in the quorum."),
        ];
        Definition::framework("The health of the Ceph cluster.", fields)
    }
}

#[async_trait]
impl DataSource for Status {
    async fn read(&self, cx: &Context, config: &Value) -> Result<Value> {
        let path = config["node_name"]
            .non_empty()
            .map_or("/cluster/ceph/status".into(), |node| path!("/nodes/{}/ceph/status", node));
        let reply = Value::from(cx.client()?.get(path, Params::new()).await?);
        let state = cx.definition().table.read_api(&reply, &Value::Null);
        Ok(state.with("id", reply["fsid"].as_str()).with("health_status", reply["health"]["status"].as_str()))
    }
}
