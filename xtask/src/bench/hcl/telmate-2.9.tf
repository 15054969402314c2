resource "proxmox_vm_qemu" "old-vm" {
  target_node = "pve"
  name        = "old-vm"
  desc        = "Made by the benchmark"
  clone       = "template"
  cpu         = "host"
  cores       = 2
  memory      = 1024

  disk {
    type    = "scsi"
    storage = "local-lvm"
    size    = "8G"
  }
  network {
    model  = "virtio"
    bridge = "vmbr0"
  }
}
