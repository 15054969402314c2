//! The resources of Telmate/proxmox.

mod storage_iso;
pub mod timeouts;

use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let families = [storage_iso::types()];
    families.into_iter().flatten().collect()
}
