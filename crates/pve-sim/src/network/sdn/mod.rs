//! The software-defined network: a desired configuration, and the one last applied (pve-network, `API2/Network/SDN`).

mod checks;
mod objects;
mod view;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::value;
use crate::call::Call;
use crate::cluster::{Cluster, Snapshot, State};
use crate::error::Result;
use crate::registry::Registry;
use crate::schema::ensure;
use crate::sections::{Section, from_json};
use crate::timing::typical;
use crate::util::{items, split_list, text, uuid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Zone,
    Vnet,
    Subnet,
    Controller,
    Ipam,
    Dns,
    Fabric,
    /// Its id is `{fabric}_{node}`.
    FabricNode,
}

/// Every object by kind and id. The elements of an array are kept one to a line.
#[derive(Clone, Default, PartialEq)]
struct Config(BTreeMap<(Kind, String), Section>);

pub struct Sdn {
    desired: Config,
    running: Config,
    lock: Option<String>,
}

impl Kind {
    const ALL: [Self; 8] =
        [Self::Zone, Self::Vnet, Self::Subnet, Self::Controller, Self::Ipam, Self::Dns, Self::Fabric, Self::FabricNode];

    /// The collection below `/cluster/sdn`, and the parameter that names an object in it.
    fn address(self) -> (&'static str, &'static str) {
        match self {
            Self::Zone => ("zones", "zone"),
            Self::Vnet => ("vnets", "vnet"),
            Self::Subnet => ("vnets/{vnet}/subnets", "subnet"),
            Self::Controller => ("controllers", "controller"),
            Self::Ipam => ("ipams", "ipam"),
            Self::Dns => ("dns", "dns"),
            Self::Fabric => ("fabrics/fabric", "id"),
            Self::FabricNode => ("fabrics/node/{fabric_id}", "node_id"),
        }
    }

    fn key(self) -> &'static str {
        self.address().1
    }

    fn is_of_fabric(self) -> bool {
        matches!(self, Self::Fabric | Self::FabricNode)
    }

    /// Whether changes wait for an apply.
    fn is_staged(self) -> bool {
        !matches!(self, Self::Ipam | Self::Dns)
    }
}

impl Config {
    fn get(&self, kind: Kind, id: &str) -> Option<&Section> {
        self.0.get(&(kind, id.into()))
    }

    fn all(&self, kind: Kind) -> impl Iterator<Item = (&str, &Section)> {
        let from_first = self.0.range((kind, String::new())..);
        from_first.take_while(move |((own, _), _)| *own == kind).map(|((_, id), section)| (id.as_str(), section))
    }

    /// The id of an object of `kind` whose `key` is `wanted`.
    fn find(&self, kind: Kind, key: &str, wanted: &str) -> Option<&str> {
        self.all(kind).find(|(_, section)| value(section, key) == wanted).map(|(id, _)| id)
    }
}

impl Default for Sdn {
    fn default() -> Self {
        let built_in = ((Kind::Ipam, "pve".into()), [("type".into(), "pve".into())].into());
        Self { desired: Config([built_in].into()), running: Config::default(), lock: None }
    }
}

impl Sdn {
    /// The zone of a vnet that has been applied to `node`.
    pub fn active_zone_of(&self, node: &str, vnet: &str) -> Option<&Section> {
        let zone = self.running.get(Kind::Zone, self.zone_name_of(vnet)?)?;
        let nodes = split_list(value(zone, "nodes"));
        (nodes.is_empty() || nodes.contains(&node)).then_some(zone)
    }

    pub fn active_vnets(&self, node: &str) -> impl Iterator<Item = &str> {
        let names = self.running.all(Kind::Vnet).map(|(name, _)| name);
        names.filter(move |name| self.active_zone_of(node, name).is_some())
    }

    pub fn zone_name_of(&self, vnet: &str) -> Option<&str> {
        self.running.get(Kind::Vnet, vnet).map(|vnet| value(vnet, "zone"))
    }

    fn check_lock(&self, call: &Call) -> Result<()> {
        let may_write = self.lock.is_none() || self.lock.as_deref() == call.get("lock-token");
        ensure(may_write, || "invalid lock token provided!".into())
    }

    fn release_if_asked(&mut self, call: &Call) {
        self.lock.take_if(|_| call.flag("release-lock"));
    }

    fn commit(&mut self) {
        self.running = self.desired.clone();
        self.running.0.retain(|(kind, _), _| kind.is_staged());
    }
}

pub fn register(registry: &mut Registry) {
    objects::register(registry);
    checks::register(registry);
    registry.route_async("PUT /cluster/sdn", apply);
    registry.params_since_9("PUT /cluster/sdn", &["lock-token", "release-lock"]);
    registry.route("POST /cluster/sdn/lock", lock).since_9();
    registry.route("DELETE /cluster/sdn/lock", unlock).since_9();
    registry.route("POST /cluster/sdn/rollback", roll_back).since_9();
    registry.route("GET /nodes/{node}/sdn/zones", |state, call| {
        let sdn = &state.network.sdn;
        let here = sdn
            .running
            .all(Kind::Zone)
            .filter(|(_, zone)| !zone.contains_key("nodes") || split_list(value(zone, "nodes")).contains(&call.node()));
        Ok(here.map(|(zone, _)| json!({"zone": zone, "status": "available"})).collect())
    });
    registry.loader(load);
}

async fn apply(cluster: Cluster, call: Call) -> Result<Value> {
    let nodes = cluster.with(|state| -> Result<Vec<String>> {
        let sdn = &mut state.network.sdn;
        sdn.check_lock(&call).map_err(|error| error.prefixed("could not commit SDN config: "))?;
        sdn.commit();
        sdn.release_if_asked(&call);
        Ok(state.nodes.iter().filter(|node| node.online).map(|node| node.name.clone()).collect())
    })?;
    let upid = cluster.spawn_task(&call, "reloadnetworkall", "", |task| async move {
        task.work(typical::SMALL_TASK).await?;
        for node in nodes {
            task.log(format!("{node}: reloading network config"));
            // A node's failure does not fail the task.
            if let Err(error) =
                task.cluster.complete_as_root("PUT", &format!("/nodes/{node}/network"), &Value::Null).await
            {
                task.log(error.to_string());
            }
        }
        Ok(())
    });
    Ok(upid.into())
}

fn lock(state: &mut State, call: &Call) -> Result<Value> {
    let sdn = &mut state.network.sdn;
    let is_applied = |kind| sdn.desired.all(kind).eq(sdn.running.all(kind));
    let clean = [Kind::Zone, Kind::Vnet, Kind::Subnet, Kind::Controller].into_iter().all(is_applied);
    sdn.check_lock(call)
        .and_then(|()| ensure(clean || call.flag("allow-pending"), || "configuration has pending changes".into()))
        .map_err(|error| error.prefixed("could not acquire lock for SDN config: "))?;
    Ok(sdn.lock.insert(uuid(&mut state.rng)).as_str().into())
}

fn unlock(state: &mut State, call: &Call) -> Result<Value> {
    if !call.flag("force") {
        state.network.sdn.check_lock(call).map_err(|error| error.prefixed("could not release lock: "))?;
    }
    state.network.sdn.lock = None;
    Ok(Value::Null)
}

fn roll_back(state: &mut State, call: &Call) -> Result<Value> {
    let sdn = &mut state.network.sdn;
    sdn.check_lock(call).map_err(|error| error.prefixed("could not rollback SDN configuration: "))?;
    sdn.desired.0.retain(|(kind, _), _| !kind.is_staged());
    sdn.desired.0.extend(sdn.running.0.clone());
    sdn.release_if_asked(call);
    Ok(Value::Null)
}

/// A recorded cluster is taken to have no pending changes.
fn load(state: &mut State, snapshot: &Snapshot) -> Result<()> {
    let sdn = &mut state.network.sdn;
    for (path, rows) in snapshot.iter().filter(|(path, _)| path.starts_with("/cluster/sdn/")) {
        let (kind, derived): (_, &[&str]) = match path.rsplit('/').next() {
            Some("zones") => (Kind::Zone, &[]),
            Some("vnets") => (Kind::Vnet, &[]),
            Some("controllers") => (Kind::Controller, &[]),
            Some("subnets") => (Kind::Subnet, &["id", "cidr", "mask", "network", "zone"]),
            _ => continue,
        };
        for row in items(rows) {
            let mut section = from_json(row, &[derived, &["digest", kind.key()]].concat());
            section.entry("dhcp-range".into()).and_modify(|ranges| {
                let each = items(&row["dhcp-range"])
                    .iter()
                    .map(|range| crate::props::print(&from_json(range, &[]), None, &[]));
                *ranges = each.collect::<Vec<_>>().join("\n");
            });
            sdn.desired.0.insert((kind, text(&row[kind.key()])), section);
        }
    }
    sdn.commit();
    Ok(())
}
