//! The resources of Telmate/proxmox.

mod cloud_init_disk;
mod cluster;
mod container;
mod fields;
mod guest;
mod slots;
mod storage_iso;
pub mod timeouts;
mod vm;

use crate::guest::Guest;
use crate::prelude::*;

pub fn types() -> Vec<Registration> {
    let guests = vec![
        Registration::resource("proxmox_vm_qemu", || Guest::new(vm::Vm)),
        Registration::resource("proxmox_lxc", || Guest::new(container::Lxc)),
        Registration::resource("proxmox_lxc_guest", || Guest::new(container::LxcGuest)),
        Registration::resource("proxmox_lxc_disk", || container::LxcDisk),
        Registration::resource("proxmox_cloud_init_disk", || cloud_init_disk::CloudInitDisk),
    ];
    let families = [cluster::types(), guests, storage_iso::types()];
    families.into_iter().flatten().collect()
}
