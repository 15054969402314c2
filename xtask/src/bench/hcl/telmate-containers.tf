resource "proxmox_lxc" "guest" {
  count = var.size

  target_node  = element(var.nodes, var.first_id + count.index)
  vmid         = var.first_id + count.index
  hostname     = "${var.name}-${var.first_id + count.index}"
  ostemplate   = "local:vztmpl/tiny.tar.gz"
  unprivileged = true
  start        = true

  rootfs {
    storage = "local-lvm"
    size    = "4G"
  }
  network {
    name   = "eth0"
    bridge = "vmbr0"
    ip     = "${cidrhost("198.18.0.0/15", var.first_id + count.index)}/15"
  }
}
