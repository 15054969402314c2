# A VM that can be rebuilt around its data: `apply -replace=proxmox_virtual_environment_vm.db` keeps the disk.

terraform {
  required_providers {
    proxmox = { source = "local/pveform/proxmox" }
  }
}

variable "size" {
  description = "GiB for the data. Raising it grows the disk under the running VM."
  default     = 20
}

resource "proxmox_disk" "data" {
  node_name    = "pve"
  datastore_id = "local-lvm"
  name         = "db-data"
  size         = var.size
}

resource "proxmox_virtual_environment_vm" "db" {
  node_name = "pve"
  name      = "db"

  disk {
    interface = "scsi0"
    size      = 8
  }
  disk {
    interface         = "scsi1"
    datastore_id      = proxmox_disk.data.datastore_id
    path_in_datastore = proxmox_disk.data.path_in_datastore
  }
}
