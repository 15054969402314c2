resource "proxmox_virtual_environment_vm" "guest" {
  count = var.size

  node_name       = element(var.nodes, var.first_id + count.index)
  vm_id           = var.first_id + count.index
  name            = "${var.name}-${var.first_id + count.index}"
  description     = var.description
  stop_on_destroy = true

  clone {
    vm_id = 100 + (var.first_id + count.index) % length(var.nodes)
    full  = false
  }
  agent {
    enabled = var.agent
  }
  cpu {
    cores = var.cores
  }
  memory {
    dedicated = 1024
  }
  disk {
    datastore_id = "local-lvm"
    interface    = "scsi0"
    size         = 8
  }
  network_device {
    bridge = "vmbr0"
  }
  initialization {
    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
  }
}
