//! `proxmox_vm` and `proxmox_cloned_vm`.
