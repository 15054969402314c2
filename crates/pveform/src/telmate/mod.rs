//! The resources of Telmate/proxmox.

pub mod timeouts;

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let families: [Vec<Registration>; 0] = [];
    families.into_iter().flatten().collect()
}
