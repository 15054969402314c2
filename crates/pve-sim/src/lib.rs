//! A simulated Proxmox VE cluster.
