//! The lists of guests that a run fetches once and shares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use pve::{Lenient, Params, Shared, VmId, path};
use serde_json::Value;

use crate::{Guests, Kind, Observed, Place, boxed, keys};

#[derive(Default)]
pub(crate) struct Inventory {
    members: Shared<(), BTreeMap<VmId, Member>>,
    nodes: Shared<(String, Kind), BTreeMap<VmId, Summary>>,
    /// The templates that have been cloned. Many clones usually share one.
    templates: Shared<VmId, Option<Observed>>,
    /// The nodes that a refresh could not reach.
    pub down: Mutex<BTreeMap<String, pve::Error>>,
    pub tags_keep_case: Shared<(), bool>,
    pub has_ha_groups: Shared<(), bool>,
}

/// A guest in the cluster's list, which leaves out those that the account may not see.
#[derive(Clone, Debug)]
pub struct Member {
    pub place: Place,
    pub pool: Option<String>,
    /// What the HA manager is doing with the guest, if it manages it.
    pub ha_state: Option<String>,
    /// Up to a quarter of a minute old, and missing from a new guest.
    pub summary: Summary,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub name: String,
    pub status: String,
    pub tags: Vec<String>,
    pub template: bool,
}

impl Guests {
    #[boxed]
    pub async fn members(&self) -> pve::Result<Arc<BTreeMap<VmId, Member>>> {
        let fetch = async {
            let rows = self.client.get_list("/cluster/resources", Params::new().with("type", "vm")).await?;
            Ok(rows.iter().filter_map(member).map(|member| (member.place.id, member)).collect())
        };
        self.ledger.inventory.members.get((), fetch).await
    }

    /// The cluster's list as it is now, for when the shared one has proved wrong.
    pub async fn fresh_members(&self) -> pve::Result<Arc<BTreeMap<VmId, Member>>> {
        self.ledger.inventory.members.forget(&());
        self.members().await
    }

    /// A node's own list, which is live.
    #[boxed]
    pub async fn on_node(&self, node: &str, kind: Kind) -> pve::Result<Arc<BTreeMap<VmId, Summary>>> {
        let fetch = async {
            let rows = self.client.get_list(path!("/nodes/{}/{}", node, kind.api_name()), Params::new()).await?;
            Ok(rows.iter().filter_map(|row| Some((id_of(row)?, Summary::of(row)))).collect())
        };
        self.ledger.inventory.nodes.get((node.to_owned(), kind), fetch).await
    }

    /// The guest called `name`. One on `node` comes first, and then a template.
    pub(crate) async fn named(&self, kind: Kind, name: &str, node: &str) -> pve::Result<Option<Place>> {
        let mut found: Vec<(Place, bool)> = Vec::new();
        let members = self.members().await?;
        let bears_it = |member: &&Member| member.place.kind == kind && member.summary.name == name;
        found.extend(members.values().filter(bears_it).map(|member| (member.place.clone(), member.summary.template)));
        if found.is_empty() {
            // The cluster's list learns a new guest's name late, where its node knows it at once.
            let members = self.fresh_members().await?;
            let nodes: BTreeSet<&String> = members.values().map(|member| &member.place.node).collect();
            for node in nodes {
                let listed = match self.on_node(node, kind).await {
                    Err(error) if error.status() == Some(595) => continue,
                    listed => listed?,
                };
                let named = listed.iter().filter(|(_, summary)| summary.name == name);
                found
                    .extend(named.map(|(id, summary)| (Place { kind, id: *id, node: node.clone() }, summary.template)));
            }
        }
        let best = found.into_iter().min_by_key(|(place, template)| (place.node != node, !template));
        Ok(best.map(|(place, _)| place))
    }

    /// Reads the source of a clone, which for a template is done once.
    pub(crate) async fn original(&self, place: &Place) -> pve::Result<Option<Observed>> {
        let templates = &self.ledger.inventory.templates;
        let found = templates.get(place.id, self.find(place)).await?;
        if !found.iter().any(|guest| guest.is_set("template") && guest.get("lock").is_none()) {
            templates.forget(&place.id);
        }
        Ok(Option::clone(&found).filter(|guest| guest.place.kind == place.kind))
    }

    /// Brings the shared lists up to date with a guest that we made or changed.
    #[boxed]
    pub(crate) async fn record(&self, guest: &Observed) {
        let summary = Summary {
            name: guest.get("name").or(guest.get("hostname")).unwrap_or_default().to_owned(),
            status: if guest.running { "running" } else { "stopped" }.to_owned(),
            tags: tags(guest.get("tags").unwrap_or_default()),
            template: guest.is_set("template"),
        };
        let ha_state = guest.under_ha.then(|| summary.status.clone());
        let member = Member { place: guest.place.clone(), pool: guest.pool.clone(), ha_state, summary };
        self.ledger.inventory.templates.forget(&guest.place.id);
        self.ledger.inventory.nodes.forget_where(|(_, kind)| *kind == guest.place.kind);
        self.ledger.inventory.members.patch(&(), |members| drop(members.insert(guest.place.id, member))).await;
    }

    pub(crate) async fn record_gone(&self, place: &Place) {
        self.ledger.inventory.templates.forget(&place.id);
        self.ledger.inventory.nodes.forget_where(|(_, kind)| *kind == place.kind);
        self.ledger.inventory.members.patch(&(), |members| drop(members.remove(&place.id))).await;
    }
}

impl Summary {
    pub(crate) fn of(row: &Value) -> Self {
        Self {
            name: row["name"].text().unwrap_or_default(),
            status: row["status"].text().unwrap_or_default(),
            tags: tags(&row["tags"].text().unwrap_or_default()),
            template: row["template"].flag() == Some(true),
        }
    }

    /// A paused VM counts as running: it still has to be stopped.
    pub fn is_running(&self) -> bool {
        !matches!(self.status.as_str(), "stopped" | "unknown" | "")
    }
}

fn member(row: &Value) -> Option<Member> {
    let kind = [Kind::Vm, Kind::Container].into_iter().find(|kind| row["type"] == kind.api_name())?;
    Some(Member {
        place: Place { kind, id: id_of(row)?, node: row["node"].text()? },
        pool: row["pool"].text(),
        ha_state: row["hastate"].text().filter(|state| !matches!(state.as_str(), "" | "ignored")),
        summary: Summary::of(row),
    })
}

fn id_of(row: &Value) -> Option<VmId> {
    VmId::new(row["vmid"].int()?).ok()
}

fn tags(list: &str) -> Vec<String> {
    keys::words(list).into_iter().map(str::to_owned).collect()
}
