# Each new release snapshots the VM and then restarts a service in it. Actions need Terraform 1.14 or later.
#
#   terraform apply -var release=2
#   terraform apply -invoke=action.proxmox_backup.shop

terraform {
  required_providers {
    proxmox = { source = "local/pveform/proxmox" }
  }
}

variable "release" {
  description = "The release to roll out."
  default     = "1"
}

resource "proxmox_virtual_environment_vm" "shop" {
  node_name = "pve"
  name      = "shop"

  agent {
    enabled = true
  }
  disk {
    interface = "scsi0"
    size      = 8
  }
}

resource "terraform_data" "release" {
  input      = var.release
  depends_on = [proxmox_virtual_environment_vm.shop]

  lifecycle {
    action_trigger {
      events  = [after_create, after_update]
      actions = [action.proxmox_snapshot.shop, action.proxmox_exec.restart]
    }
  }
}

action "proxmox_snapshot" "shop" {
  config {
    vm_id = proxmox_virtual_environment_vm.shop.vm_id
    name  = "before_${var.release}"
  }
}

action "proxmox_exec" "restart" {
  config {
    vm_id   = proxmox_virtual_environment_vm.shop.vm_id
    command = ["systemctl", "restart", "shop"]
  }
}

action "proxmox_backup" "shop" {
  config {
    vm_id        = proxmox_virtual_environment_vm.shop.vm_id
    datastore_id = "local"
  }
}
