//! The Proxmox VE provider for Terraform and OpenTofu.
