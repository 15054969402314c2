//! The ways in which a guest that exists comes into a state: by identity, by a query, and from another type.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use pve::VmId;
use pve_guest::{Guests, Kind, Member, Observed, Place, Timeouts, keys};

use super::{Dialect, Guest, Memory, guests};
use crate::prelude::*;

/// More than the client lets through to the nodes of a large cluster, and yet a bound on memory.
const READS_AT_ONCE: usize = 128;

/// An identity must never change, so it leaves the node out.
pub fn identity() -> [Field; 1] {
    [int("vm_id").required().doc("Id of the guest, on any node.")]
}

impl Guest {
    pub(super) fn identity_of(&self, state: &Value) -> Value {
        let Ok(place) = self.0.place(state) else {
            return Value::Null;
        };
        Value::empty().with("vm_id", place.id.get()).with("place", serde_json::to_value(place).ok())
    }

    /// Takes the dialect's own form of id, or the guest's number alone.
    pub(super) async fn place_to_import(&self, cx: &Context, id: &str) -> Result<Place> {
        let Ok(id) = id.parse::<VmId>() else {
            return self.0.import(id);
        };
        let members = guests(cx, Timeouts::default())?.members().await?;
        let detail = match members.get(&id).map(|member| &member.place) {
            Some(place) if place.kind == self.0.kind() => return Ok(place.clone()),
            Some(place) => format!("{place} has that id, and is of another kind."),
            None => "No guest has that id, or the account lacks VM.Audit on it.".to_owned(),
        };
        let summary = format!("{id} cannot be imported as a {}", cx.type_name());
        Err(Diagnostic::error(summary, detail))
    }

    /// Keeps only which guest it is. The read that follows then shows it as an import would.
    pub(super) fn take_over(&self, cx: &Context, source: &str, moved: &mut Instance) -> Result<()> {
        let place = cx.identity_as(source, &moved.state)["place"].to_json();
        let place = serde_json::from_value::<Place>(place).ok();
        let Some(place) = place.filter(|place| place.kind == self.0.kind()) else {
            return Err(Diagnostic::error(
                format!("A {source} cannot be moved to a {}", cx.type_name()),
                "A VM can move only to another type of VM, and a container to another type of container.",
            ));
        };
        let earlier = Memory::load(&std::mem::take(&mut moved.private));
        Memory { imported: true, uuid: earlier.uuid, nonce: earlier.nonce, ..Memory::default() }
            .store(&mut moved.private);
        moved.state = self.0.identify(Value::empty(), &place);
        Ok(())
    }
}

/// The list resource of a dialect. It asks no agent, so the address outputs are empty.
pub struct Finder {
    dialect: Box<dyn Dialect>,
    resource: Definition,
}

impl Finder {
    pub fn new(dialect: impl Dialect + 'static) -> Self {
        Self { resource: dialect.definition(), dialect: Box::new(dialect) }
    }

    /// The guest, unless it has gone or lacks a tag.
    async fn read(&self, guests: &Guests, place: &Place, tags: &[&str]) -> pve::Result<Option<Observed>> {
        if !tags.is_empty() {
            // The cluster's list learns of tags late, where the node's knows them at once.
            let listed = guests.on_node(&place.node, place.kind).await?;
            let held = listed.get(&place.id).map_or(&[][..], |guest| &guest.tags);
            let has = |tag: &&str| held.iter().any(|held| held.eq_ignore_ascii_case(tag));
            if !tags.iter().all(has) {
                return Ok(None);
            }
        }
        guests.refresh(place).await
    }

    fn found(&self, guest: &Observed) -> Found {
        let bare = self.dialect.identify(Value::empty(), &guest.place);
        let state = self.dialect.lift(&self.resource.table, guest, &bare, true);
        let mut state = self.dialect.identify(state, &guest.place);
        self.dialect.show_addresses(&mut state, guest, None);
        let name = guest.get("name").or(guest.get("hostname"));
        Found {
            display_name: name.map_or_else(|| guest.place.to_string(), str::to_owned),
            state: self.resource.refreshed(&bare, state),
        }
    }
}

impl Handler for Finder {
    fn definition(&self) -> Definition {
        let filters = [
            list(string("node_names")).doc("Only guests on one of these nodes."),
            list(string("pool_ids")).doc("Only guests in one of these pools."),
            list(string("tags")).doc("Only guests that have all of these tags, in any case."),
            list(int("vm_ids")).doc("Only guests with one of these ids."),
        ];
        match self.dialect.kind() {
            Kind::Vm => Definition::framework("Finds VMs and templates to import.", filters).example(
                "list \"proxmox_virtual_environment_vm\" \"web\" {\n  provider = proxmox\n\n  config {\n    tags = [\"web\"]\n  }\n}",
            ),
            Kind::Container => Definition::framework("Finds containers to import.", filters).example(
                "list \"proxmox_virtual_environment_container\" \"all\" {\n  provider = proxmox\n}",
            ),
        }
    }
}

#[async_trait]
impl Lister for Finder {
    async fn list(&self, cx: &Context, query: &Query) -> Result<Vec<Found>> {
        let (guests, config) = (&guests(cx, Timeouts::default())?, &query.config);
        let allows = |filter: &str, value: &str| {
            let choices = config[filter].items();
            choices.is_empty() || choices.iter().any(|it| it.to_string().trim() == value)
        };
        let members = guests.members().await?;
        let wanted = |Member { place, pool, .. }: &&Member| {
            place.kind == self.dialect.kind()
                && allows("node_names", &place.node)
                && allows("pool_ids", pool.as_deref().unwrap_or_default())
                && allows("vm_ids", &place.id.to_string())
        };
        let places: Vec<Place> = (members.values().filter(wanted)).map(|member| member.place.clone()).collect();
        let tags: &Vec<&str> = &config["tags"].strings().flat_map(keys::words).collect();
        let mut reads = stream::iter(places)
            .map(|place| async move {
                match self.read(guests, &place, tags).await {
                    Ok(guest) => Ok((guest, None)),
                    Err(error) if error.status() == Some(595) => Ok((None, Some(place.node))),
                    Err(error) => Err(Diagnostic::from(error).context(format!("Could not read {place}"))),
                }
            })
            .buffered(READS_AT_ONCE)
            .boxed();
        let (mut found, mut down) = (Vec::new(), BTreeSet::new());
        while found.len() < query.limit
            && let Some((guest, silent_node)) = reads.try_next().await?
        {
            found.extend(guest.map(|guest| self.found(&guest)));
            down.extend(silent_node);
            cx.progress(found.len().to_string());
        }
        for node in down {
            cx.warn(format!("The node {node} does not answer"), "Its guests are left out.");
        }
        Ok(found)
    }
}
