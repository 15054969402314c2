resource "proxmox_virtual_environment_vm" "guest" {
  count = var.size

  node_name = element(var.nodes, var.first_id + count.index)
  vm_id     = var.first_id + count.index
  name      = "${var.name}-${var.first_id + count.index}"
  pool_id   = "pool${(var.first_id + count.index) % var.pools}"
  started   = false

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
}
