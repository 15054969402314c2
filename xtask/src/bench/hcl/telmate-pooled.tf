resource "proxmox_vm_qemu" "guest" {
  count = var.size

  target_node = element(var.nodes, var.first_id + count.index)
  vmid        = var.first_id + count.index
  name        = "${var.name}-${var.first_id + count.index}"
  pool        = "pool${(var.first_id + count.index) % var.pools}"
  memory      = 1024
  power_state = "stopped"

  cpu {
    cores = var.cores
  }
  startup_shutdown {}
  disks {
    scsi {
      scsi0 {
        disk {
          storage = "local-lvm"
          size    = "8G"
        }
      }
    }
  }
  network {
    id     = 0
    model  = "virtio"
    bridge = "vmbr0"
  }
}
