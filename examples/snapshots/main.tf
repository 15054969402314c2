# A VM with a snapshot, and a copy of it from a backup once you name one.

terraform {
  required_providers {
    proxmox = { source = "local/pveform/proxmox" }
  }
}

variable "backup" {
  description = "A backup to restore, such as local:backup/vzdump-qemu-100-2026_01_31-02_00_00.vma.zst."
  type        = string
  default     = null
}

resource "proxmox_virtual_environment_vm" "app" {
  node_name = "pve"
  name      = "app"

  disk {
    interface = "scsi0"
    size      = 8
  }
}

resource "proxmox_snapshot" "installed" {
  vm_id       = proxmox_virtual_environment_vm.app.vm_id
  name        = "installed"
  description = "Before the first deployment"
}

resource "proxmox_virtual_environment_vm" "rehearsal" {
  count = var.backup == null ? 0 : 1

  node_name = "pve"
  name      = "app-rehearsal"

  restore {
    file_id = var.backup
  }
}
