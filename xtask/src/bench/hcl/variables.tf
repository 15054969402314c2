variable "size" {}
variable "first_id" {}
variable "nodes" {}
variable "pools" {}
variable "agent" {}
variable "dhcp" {}
variable "name" { default = "guest" }
variable "description" { default = "Made by the benchmark" }
variable "cores" { default = 1 }
variable "automatic_reboot" { default = true }
