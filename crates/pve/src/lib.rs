//! A client for the Proxmox VE API and for SSH to its nodes.
