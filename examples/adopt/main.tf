# Brings the guests that a cluster already has under management. Nothing on the cluster is changed.
#
#   export PROXMOX_VE_ENDPOINT=https://pve.example.com:8006
#   export PROXMOX_VE_API_TOKEN='root@pam!terraform=...'
#   pveform import > guests.tf
#   tofu init && tofu apply
#
# With Terraform 1.14 or later, guests.tfquery.hcl can stand in for `pveform import`:
#
#   terraform init && terraform query -generate-config-out=guests.tf && terraform apply

terraform {
  required_providers {
    proxmox = { source = "local/pveform/proxmox" }
  }
}

provider "proxmox" {}
