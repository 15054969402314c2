//! What can be done with guests beyond describing them. Neither peer has these types.

mod actions;
mod disk;
mod snapshot;

use pve::VmId;
use pve_guest::{Guests, Observed};

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let mut types = actions::types();
    types.extend([
        Registration::resource("proxmox_disk", || disk::LastingDisk),
        Registration::resource("proxmox_snapshot", || snapshot::GuestSnapshot),
    ]);
    types
}

fn guest_id() -> Field {
    int("vm_id").required().range(100..=999_999_999).doc("Id of the VM or container, which is found on any node.")
}

/// The guest that `object` names, if it exists.
async fn find(guests: &Guests, object: &Value) -> Result<Option<Observed>> {
    let id = VmId::new(object["vm_id"].as_i64().unwrap_or_default())?;
    let unread = |error| Diagnostic::from(error).context(format!("Could not read guest {id}"));
    guests.with_id(id).await.map_err(unread)
}

async fn require(guests: &Guests, object: &Value) -> Result<Observed> {
    find(guests, object).await?.ok_or_else(|| {
        let summary = format!("Guest {} does not exist", object["vm_id"]);
        Diagnostic::error(summary, "No VM or container has that id. Correct vm_id.").at("vm_id")
    })
}

fn failed(summary: String) -> impl FnOnce(pve::Error) -> Diagnostic {
    |error| Diagnostic::from(error).context(summary)
}
