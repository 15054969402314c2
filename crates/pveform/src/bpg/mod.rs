//! The types of bpg/proxmox, and those that only pveform has.

pub mod files;
mod inventory;

use crate::plugin::Registration;

/// Each family's list of types.
const FAMILIES: &[fn() -> Vec<Registration>] = &[files::types, inventory::types];

pub fn types() -> Vec<Registration> {
    FAMILIES.iter().flat_map(|types| types()).collect()
}
