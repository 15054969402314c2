resource "proxmox_vm_qemu" "guest" {
  count = var.size

  target_node = element(var.nodes, var.first_id + count.index)
  vmid        = var.first_id + count.index
  name        = "${var.name}-${var.first_id + count.index}"
  description = var.description
  clone_id    = 100 + (var.first_id + count.index) % length(var.nodes)
  full_clone  = false
  agent       = var.agent ? 1 : 0
  memory      = 1024
  scsihw      = "virtio-scsi-single"
  ipconfig0   = "ip=dhcp"
  skip_ipv6   = true
  power_state = "running"

  automatic_reboot = var.automatic_reboot

  cpu {
    cores = var.cores
  }
  startup_shutdown {}
  disks {
    ide {
      ide2 {
        cloudinit {
          storage = "local-lvm"
        }
      }
    }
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
