//! The types of bpg/proxmox, and those that only pveform has.

mod access;
pub(crate) mod cluster;
mod container;
mod extras;
pub mod files;
mod firewall;
mod guest_lists;
mod inventory;
mod network;
mod node;
mod notifications;
pub mod placement;
mod pools;
mod restore;
mod sdn;
mod storage;
mod vm;
mod vm2;

use crate::plugin::Registration;

/// Each family's list of types.
const FAMILIES: &[fn() -> Vec<Registration>] = &[
    access::types,
    pools::types,
    storage::types,
    extras::types,
    files::types,
    firewall::types,
    network::types,
    sdn::types,
    cluster::types,
    node::types,
    notifications::types,
    guest_lists::types,
    inventory::types,
    vm::types,
    vm2::types,
    container::types,
];

pub fn types() -> Vec<Registration> {
    FAMILIES.iter().flat_map(|types| types()).collect()
}
