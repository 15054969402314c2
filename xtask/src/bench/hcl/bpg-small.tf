locals {
  each = ceil(var.size / 4)
}

resource "proxmox_virtual_environment_user" "user" {
  count = local.each

  user_id = "user${count.index}@pve"
  comment = var.description

  # The resource below owns this user's entries.
  lifecycle {
    ignore_changes = [acl]
  }
}

resource "proxmox_acl" "entry" {
  count = local.each

  path    = "/vms/${var.first_id + count.index}"
  role_id = "PVEAuditor"
  user_id = proxmox_virtual_environment_user.user[count.index].user_id
}

resource "proxmox_virtual_environment_firewall_rules" "cluster" {
  dynamic "rule" {
    for_each = range(local.each)
    content {
      type   = "in"
      action = "ACCEPT"
      proto  = "tcp"
      dport  = 1024 + rule.value
    }
  }
}

resource "proxmox_sdn_vnet" "net" {
  count = local.each

  id   = "net${count.index}"
  zone = "bench"
}
