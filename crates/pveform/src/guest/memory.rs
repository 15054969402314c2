//! What is remembered about a guest beside its state.

use std::collections::BTreeSet;

use pve_guest::{Kind, Observed};
use serde::{Deserialize, Serialize};

use crate::prelude::*;

const KEY: &str = "pveform_guest";

/// Every field has a default, since a state that a peer wrote has none of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// We made the guest, so its state says truly what it was made from.
    pub made_here: bool,
    /// The guest was imported, and no configuration has been applied to it since.
    pub imported: bool,
    /// A VM's SMBIOS uuid. An id can be reused, but this cannot.
    pub uuid: Option<String>,
    /// Set if a create's outcome was never learnt: the guest is ours only if its description holds this.
    pub nonce: Option<String>,
    /// The node that the configuration named when it was last applied.
    pub node: Option<String>,
    /// The guest has been seen on another node since then.
    pub moved: bool,
    /// Whether the guest answered when it was last asked for its addresses.
    pub answered: Option<bool>,
    /// The guest as last read. Plans rest on it, so that the one made just before an apply agrees with the one shown.
    pub seen: Option<Observed>,
    /// A cloud-init seed was uploaded for the VM, or may have been.
    pub seeded: bool,
    /// An update that was to restart the guest failed, and the guest has not been seen running since.
    pub restart_cut_short: bool,
    /// The plan warned that the guest will be stopped.
    pub stop_announced: bool,
}

impl Memory {
    pub fn load(private: &Private) -> Self {
        private.load(KEY).unwrap_or_default()
    }

    pub fn store(&self, private: &mut Private) {
        private.store(KEY, self);
    }

    /// Whether the state may hold what a peer read from the guest, and no configuration ever asked for.
    pub fn may_be_a_peers(&self) -> bool {
        !self.made_here && !self.imported
    }

    /// Whether `guest` is ours, which is in doubt only after a create whose outcome was never learnt.
    pub fn owns(&self, guest: &Observed) -> bool {
        let bears = |nonce: &String| guest.get("description").is_some_and(|text| text.contains(nonce));
        self.nonce.as_ref().is_none_or(bears)
    }

    /// Refuses to act on another guest that has come to bear this one's id.
    pub fn recognise(&self, guest: &Observed) -> Result<()> {
        let (noun, evidence) = match guest.place.kind {
            Kind::Vm => ("VM", self.against_vm(guest)),
            Kind::Container => ("container", self.against_container(guest)),
        };
        let Some(evidence) = evidence else {
            return Ok(());
        };
        Err(Diagnostic::error(
            format!("{} is not the {noun} that this resource made", guest.place),
            format!(
                "{evidence}, so another {noun} may have taken the id, and it is left alone. Remove the resource with \
                 `state rm`. If this is the right {noun} after all, import it again as {}/{}.",
                guest.place.node, guest.place.id
            ),
        ))
    }

    fn against_vm(&self, guest: &Observed) -> Option<String> {
        let uuid = self.uuid.as_ref().filter(|uuid| guest.uuid().as_ref() != Some(uuid))?;
        Some(format!("Its SMBIOS uuid was {uuid} and is now {}", guest.uuid().as_deref().unwrap_or("missing")))
    }

    /// A container has no uuid. People rename one, or give it a new interface, but hardly both between two plans.
    fn against_container(&self, guest: &Observed) -> Option<String> {
        let macs = |guest: &Observed| -> BTreeSet<String> {
            let mac = |slot| Some(guest.properties(slot).get("hwaddr")?.to_ascii_uppercase());
            guest.slots("net").into_iter().filter_map(mac).collect()
        };
        let seen = self.seen.as_ref()?;
        let (before, now, known) = (seen.get("hostname")?, guest.get("hostname")?, macs(seen));
        (before != now && !known.is_empty() && known.is_disjoint(&macs(guest)))
            .then(|| format!("It was called {before}, and is now called {now} and has none of its MAC addresses"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn as_version_0_1_wrote_it() -> Private {
        let mut private = Private::default();
        let seen = json!({
            "config": {"memory": "1024"}, "place": {"id": 2000, "kind": "vm", "node": "pve"},
            "running": true, "under_ha": false,
        });
        let memory = json!({
            "answered": true, "imported": false, "made_here": true, "moved": false, "node": "pve", "seen": seen,
            "restart_cut_short": false, "seeded": false, "stop_announced": false, "uuid": "7f63e776",
        });
        private.set(KEY, memory);
        private
    }

    #[test]
    fn what_a_release_stored_is_read_whole() {
        let memory = Memory::load(&as_version_0_1_wrote_it());
        assert_eq!((memory.made_here, memory.answered, memory.uuid.as_deref()), (true, Some(true), Some("7f63e776")));
        assert_eq!(memory.seen.unwrap().get("memory"), Some("1024"));
    }

    #[test]
    fn a_pending_key_that_the_running_guest_lacks_is_remembered() {
        let mut private = as_version_0_1_wrote_it();
        let mut memory = Memory::load(&private);
        memory.seen.as_mut().unwrap().pending.insert("ide0".into(), None);
        memory.store(&mut private);
        assert_eq!(Memory::load(&private).seen, memory.seen);
    }
}
