//! Finds a guest wherever it is, and reads it.
//!
//! Invariant: a guest counts as gone only when its id is free, or belongs to the other kind of guest.

use pve::{Error, Lenient, Params};
use serde_json::Value;

use crate::guests::lock;
use crate::{Guests, Kind, Observed, Place, Summary, boxed};

/// How a guest's power state is learnt.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    /// From its node's shared list.
    Refresh,
    /// From the guest itself, since steps will rest on it.
    Apply,
}

impl Guests {
    /// Reads a guest for a plan: one request of its own, beside the shared lists.
    pub async fn refresh(&self, last_seen: &Place) -> pve::Result<Option<Observed>> {
        self.locate(last_seen, Depth::Refresh).await
    }

    /// Reads a guest in order to act on it.
    pub async fn find(&self, last_seen: &Place) -> pve::Result<Option<Observed>> {
        self.locate(last_seen, Depth::Apply).await
    }

    /// Reads a guest that was just made, and so is stopped, not under HA, and in the pool that it was made in.
    pub async fn read_new(&self, place: &Place, pool: Option<&String>) -> pve::Result<Observed> {
        Ok(Observed { pool: pool.cloned(), ..self.uninterruptible().read_config(place, false).await? })
    }

    #[boxed]
    async fn locate(&self, last_seen: &Place, depth: Depth) -> pve::Result<Option<Observed>> {
        let mut members = self.members().await?;
        let mut tried = Vec::new();
        loop {
            let member = members.get(&last_seen.id).filter(|member| member.place.kind == last_seen.kind);
            // The list may lag behind a guest that has just been made or moved.
            let listed = member.map(|member| &member.place).filter(|place| !tried.contains(*place));
            let place = listed.unwrap_or(last_seen).clone();
            let error = match self.read(&place, depth).await {
                Ok(guest) => {
                    let under_ha = guest.under_ha
                        || (depth == Depth::Refresh && member.is_some_and(|member| member.ha_state.is_some()));
                    return Ok(Some(Observed {
                        pool: member.and_then(|member| member.pool.clone()),
                        under_ha,
                        ..guest
                    }));
                }
                Err(error)
                    if matches!(error.kind(), pve::Kind::Missing | pve::Kind::Forbidden | pve::Kind::UnknownNode) =>
                {
                    error
                }
                Err(error) => return Err(error),
            };
            if self.is_free(place.id).await? {
                return Ok(None);
            }
            tried.push(place);
            members = self.fresh_members().await?;
            match members.get(&last_seen.id) {
                Some(member) if member.place.kind != last_seen.kind => return Ok(None),
                Some(member) if !tried.contains(&member.place) => {}
                _ if !tried.contains(last_seen) => {}
                _ if error.is(pve::Kind::Forbidden) => return Err(error),
                _ => {
                    return Err(error.advise(
                        "Its id is still taken, so it may be on another node. Give the account VM.Audit on it.",
                    ));
                }
            }
        }
    }

    async fn read(&self, place: &Place, depth: Depth) -> pve::Result<Observed> {
        if depth == Depth::Refresh {
            let down = &self.ledger.inventory.down;
            if let Some(error) = lock(down).get(&place.node) {
                return Err(error.clone());
            }
            let read = tokio::try_join!(self.read_config(place, false), self.on_node(&place.node, place.kind));
            // Each request for a node that is down takes seconds, so a refresh sends only the first few.
            let (guest, listed) = read.inspect_err(|error| {
                if error.status() == Some(595) {
                    lock(down).insert(place.node.clone(), error.clone());
                }
            })?;
            if let Some(summary) = listed.get(&place.id) {
                return Ok(Observed { running: summary.is_running(), ..guest });
            }
        }
        let (guest, status) = tokio::try_join!(self.read_config(place, true), self.status(place))?;
        let under_ha = status["ha"]["managed"].flag() == Some(true) && status["ha"]["state"] != "ignored";
        Ok(Observed { running: Summary::of(&status).is_running(), under_ha, ..guest })
    }

    #[boxed]
    pub(crate) async fn status(&self, place: &Place) -> pve::Result<Value> {
        let status = self.client.get(place.path().sub("status/current"), Params::new()).await?;
        if status["status"].is_string() { Ok(status) } else { Err(bad_reply(place, "status")) }
    }

    /// Reads the configuration again, after a step whose other effects are known.
    pub(crate) async fn reread(&self, guest: &Observed) -> pve::Result<Observed> {
        let fresh = self.read_config(&guest.place, guest.running).await?;
        Ok(Observed { pool: guest.pool.clone(), running: guest.running, under_ha: guest.under_ha, ..fresh })
    }

    /// A VM's `pending` holds both views of it. A container's lacks the raw lines, so it is asked only if `with_pending`.
    #[boxed]
    pub(crate) async fn read_config(&self, place: &Place, with_pending: bool) -> pve::Result<Observed> {
        let mut guest = Observed::new(place.clone());
        let list_pending = async {
            if place.kind == Kind::Container && !with_pending {
                return Ok(Vec::new());
            }
            self.client.get_list(place.path().sub("pending"), Params::new()).await
        };
        let get_config = async {
            if place.kind == Kind::Vm {
                return Ok(serde_json::Map::new());
            }
            self.client.get_object(place.path().sub("config"), Params::new()).await
        };
        let (entries, config) = tokio::try_join!(list_pending, get_config)?;

        guest.config.extend(config.iter().filter_map(|(key, value)| Some((key.clone(), filled(value)?))));
        let raw_lines = config.get("lxc").map_or(&[][..], Lenient::items);
        guest.raw_lines = raw_lines.iter().filter_map(|line| line[0].text().zip(line[1].text())).collect();
        for entry in entries {
            let key = entry["key"].text().ok_or_else(|| bad_reply(place, "configuration"))?;
            let (in_force, deleted) = (filled(&entry["value"]), entry["delete"].int().is_some_and(|kind| kind > 0));
            let next =
                if entry["pending"].is_null() && !deleted { in_force.clone() } else { filled(&entry["pending"]) };
            if next != in_force {
                guest.pending.insert(key.clone(), in_force);
            }
            if let (Kind::Vm, Some(next)) = (place.kind, next) {
                guest.config.insert(key, next);
            }
        }
        // Without its digest the reply is no configuration, and must not read as "everything was removed".
        if guest.get("digest").is_some() { Ok(guest) } else { Err(bad_reply(place, "configuration")) }
    }

    /// Whether the account can see who is in `pool`. If not, the lists leave a guest's pool out.
    pub async fn sees_pool(&self, pool: &str) -> pve::Result<bool> {
        let pools = self.client.shared_list("/pools", Params::new()).await?;
        Ok(pools.iter().any(|row| row["poolid"].text().as_deref() == Some(pool)))
    }

    /// Whether the cluster keeps the letter case of tags, which by default it lowers.
    pub async fn tags_keep_case(&self) -> pve::Result<bool> {
        let fetch = async {
            let options = self.client.get("/cluster/options", Params::new()).await?;
            let style = &options["tag-style"];
            let as_text = || pve::PropertyString::parse(style.as_str()?).flag("case-sensitive");
            Ok(style["case-sensitive"].flag().or_else(as_text) == Some(true))
        };
        self.ledger.inventory.tags_keep_case.get((), fetch).await.map(|keeps| *keeps)
    }
}

/// Proxmox shows an emptied value as one space.
fn filled(value: &Value) -> Option<String> {
    value.text().filter(|text| !text.trim().is_empty())
}

fn bad_reply(place: &Place, what: &str) -> Error {
    Error::new(pve::Kind::BadReply, format!("The reply is not the {what} of {place}."))
}
