# The quickstart with only an API token: no SSH, and no snippet. The apply ends when cloud-init has finished.
#
# On a real host (Proxmox VE 8.4 or later), let the storage `local` hold "Import" and "ISO image" under
# Datacenter > Storage, have DHCP on the bridge, and then:
#
#   export PROXMOX_VE_ENDPOINT=https://pve.example.com:8006
#   export PROXMOX_VE_API_TOKEN='root@pam!terraform=...'
#   export PROXMOX_VE_INSECURE=true  # only while the host has its self-signed certificate
#   tofu init && tofu apply -var "ssh_keys=[\"$(cat ~/.ssh/id_ed25519.pub)\"]"

terraform {
  required_providers {
    proxmox = { source = "local/pveform/proxmox" }
  }
}

variable "node" {
  description = "The node that runs the VMs."
  default     = "pve"
}

variable "disk_storage" {
  description = "The storage for their disks. A host installed on ZFS has local-zfs."
  default     = "local-lvm"
}

variable "ssh_keys" {
  description = "Public keys that may log in to them as debian."
  type        = list(string)
  default     = []
}

resource "proxmox_download_file" "debian" {
  node_name    = var.node
  datastore_id = "local"
  content_type = "import"
  url          = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2"
  file_name    = "quickstart-debian-13.qcow2"
  overwrite    = false # keep this copy when Debian publishes a newer one
}

resource "proxmox_virtual_environment_vm" "template" {
  node_name = var.node
  name      = "quickstart-debian-13"
  template  = true
  started   = false

  operating_system {
    type = "l26"
  }
  disk {
    datastore_id = var.disk_storage
    interface    = "scsi0"
    import_from  = proxmox_download_file.debian.id
    size         = 8
  }
  network_device {
    bridge = "vmbr0"
  }
  # Debian's cloud images expect a serial console.
  serial_device {}
}

resource "proxmox_virtual_environment_vm" "web" {
  count = 3

  node_name       = var.node
  name            = "web-${count.index + 1}"
  stop_on_destroy = true

  clone {
    vm_id = proxmox_virtual_environment_vm.template.vm_id
    full  = false
  }
  agent {
    enabled             = true
    wait_for_cloud_init = true
  }
  memory {
    dedicated = 1024
  }
  initialization {
    # The image has no guest agent, and Proxmox learns a VM's addresses only from that.
    user_data = <<-YAML
      #cloud-config
      package_update: true
      packages: [qemu-guest-agent]
      runcmd:
        - [systemctl, start, qemu-guest-agent]
    YAML

    ip_config {
      ipv4 {
        address = "dhcp"
      }
    }
    user_account {
      username = "debian"
      keys     = var.ssh_keys
    }
  }
}

output "addresses" {
  value = { for vm in proxmox_virtual_environment_vm.web : vm.name => vm.primary_ipv4 }
}
