resource "proxmox_virtual_environment_container" "guest" {
  count = var.size

  node_name    = element(var.nodes, var.first_id + count.index)
  vm_id        = var.first_id + count.index
  unprivileged = true

  operating_system {
    template_file_id = "local:vztmpl/tiny.tar.gz"
  }
  disk {
    datastore_id = "local-lvm"
    size         = 4
  }
  network_interface {
    name = "eth0"
  }
  initialization {
    hostname = "${var.name}-${var.first_id + count.index}"
    ip_config {
      ipv4 {
        address = var.dhcp ? "dhcp" : "${cidrhost("198.18.0.0/15", var.first_id + count.index)}/15"
      }
    }
  }
}
