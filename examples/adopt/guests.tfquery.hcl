# Each block also takes config { ... } with node_names, pool_ids, tags and vm_ids.

list "proxmox_virtual_environment_vm" "vm" {
  provider = proxmox
  limit    = 10000 # Terraform stops at 100 otherwise
}

list "proxmox_virtual_environment_container" "container" {
  provider = proxmox
  limit    = 10000
}
