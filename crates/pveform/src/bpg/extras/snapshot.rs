//! `proxmox_snapshot`: a snapshot that lasts as long as its resource.

use pve_guest::{Guests, Observed, Snapshot, Timeouts};

use super::{failed, find, guest_id, require};
use crate::guest::fields::{description, trimmed};
use crate::guest::{guests, pass_on_warnings};
use crate::prelude::*;

const EXAMPLE: &str = r#"resource "proxmox_virtual_environment_vm" "web" {
  node_name = "pve"
}

resource "proxmox_snapshot" "installed" {
  vm_id       = proxmox_virtual_environment_vm.web.vm_id
  name        = "installed"
  description = "Before the first deployment"
}"#;

pub struct GuestSnapshot;

pub fn name() -> Field {
    string("name")
        .normalize(trimmed)
        .pattern("[a-zA-Z][a-zA-Z0-9_-]{1,39}", "a letter and then 1 to 39 letters, digits, hyphens or underscores")
}

pub fn settings() -> [Field; 2] {
    [
        description().default("").doc("Notes on the snapshot."),
        flag("include_memory")
            .default(false)
            .doc("Also save the memory of a running VM, so that a rollback resumes it. Not for containers."),
    ]
}

pub fn wanted(object: &Value) -> Snapshot {
    Snapshot {
        name: object["name"].text().to_owned(),
        description: object["description"].text().to_owned(),
        memory: object["include_memory"].is_true(),
        taken_at: 0,
    }
}

impl Handler for GuestSnapshot {
    fn definition(&self) -> Definition {
        let [description, memory] = settings();
        let fields = [
            string("id").computed().doc("The guest's id and the name, as in `100/installed`."),
            guest_id().replace(),
            name()
                .required()
                .replace()
                .doc("Name of the snapshot. Changing it deletes the snapshot and takes a new one."),
            description,
            memory.replace(),
            string("taken_at").computed().doc("When the snapshot was taken, in RFC 3339 form."),
        ];
        Definition::framework(
            "A snapshot of a VM or container. Destroying it deletes the snapshot, and never rolls the guest back.",
            fields,
        )
        .example(EXAMPLE)
        .import_id("100/installed")
    }
}

#[async_trait]
impl Resource for GuestSnapshot {
    async fn create(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let guests = guests(cx, Timeouts::default())?;
        let mut guest = require(&guests, &change.planned).await?;
        let wanted = wanted(&change.planned);
        let outcome = guests.take_snapshot(&mut guest, &wanted).await;
        pass_on_warnings(cx, &guests);
        let in_doubt = |error: &pve::Error| error.is(pve::Kind::OutcomeUnknown);
        if outcome.as_ref().err().is_none_or(in_doubt) {
            let id = format!("{}/{}", guest.place.id, wanted.name);
            change.state = change.planned.clone().with("id", id);
        }
        outcome.map_err(failed(format!("Could not snapshot {}", guest.place)))?;
        // Failing to learn the time is no reason to taint the snapshot: the next refresh will.
        let taken = guests.snapshot(&guest, &wanted.name).await.ok().flatten();
        change.state.set("taken_at", taken.as_ref().map(time));
        Ok(())
    }

    async fn read(&self, cx: &Context, state: &Value, _: &mut Private) -> Result<Option<Value>> {
        let found = ours(&guests(cx, Timeouts::default())?, state).await?;
        Ok(found.map(|(_, snapshot)| {
            // A VM that was stopped had no memory to save.
            let memory = state["include_memory"].as_bool().unwrap_or(snapshot.memory);
            state
                .clone()
                .with("description", snapshot.description.trim_end())
                .with("include_memory", memory)
                .with("taken_at", time(&snapshot))
        }))
    }

    async fn update(&self, cx: &Context, change: &mut Change) -> Result<()> {
        let guests = guests(cx, Timeouts::default())?;
        let mut guest = require(&guests, &change.planned).await?;
        let Snapshot { name, description, .. } = wanted(&change.planned);
        let summary = format!("Could not change the snapshot {name} of {}", guest.place);
        let described = guests.describe_snapshot(&mut guest, &name, &description);
        described.await.map_err(failed(summary))
    }

    async fn delete(&self, cx: &Context, state: &Value, _: &Private) -> Result<()> {
        let guests = guests(cx, Timeouts::default())?;
        let Some((mut guest, Snapshot { name, .. })) = ours(&guests, state).await? else {
            return Ok(());
        };
        let summary = format!("Could not delete the snapshot {name} of {}", guest.place);
        let outcome = guests.delete_snapshot(&mut guest, &name).await;
        pass_on_warnings(cx, &guests);
        outcome.map_err(failed(summary))
    }

    async fn import(&self, _cx: &Context, id: &str, _: &mut Private) -> Result<Value> {
        let parts = id.split_once('/').and_then(|(guest, name)| Some((guest.parse::<pve::VmId>().ok()?, name.trim())));
        let (guest, name) = parts.ok_or_else(|| {
            Diagnostic::error(
                format!("{id:?} is not an import id"),
                "Write the guest's id and the snapshot's name, as in 100/installed.",
            )
        })?;
        Ok(Value::empty().with("id", format!("{guest}/{name}")).with("vm_id", guest.get()).with("name", name))
    }
}

/// The snapshot in `state`, and no later one that has its name.
async fn ours(guests: &Guests, state: &Value) -> Result<Option<(Observed, Snapshot)>> {
    let Some(guest) = find(guests, state).await? else {
        return Ok(None);
    };
    let summary = format!("Could not list the snapshots of {}", guest.place);
    let found = guests.snapshot(&guest, state["name"].text()).await;
    let is_ours = |found: &Snapshot| {
        let taken_at = state["taken_at"].as_str();
        taken_at.is_none_or(|taken_at| taken_at == time(found))
    };
    let found = found.map_err(failed(summary))?.filter(is_ours);
    Ok(found.map(|snapshot| (guest, snapshot)))
}

fn time(snapshot: &Snapshot) -> String {
    let time = jiff::Timestamp::from_second(snapshot.taken_at);
    time.unwrap_or_default().to_string()
}
