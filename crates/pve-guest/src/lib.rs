//! Brings Proxmox VE guests from what is observed to what is wanted.
