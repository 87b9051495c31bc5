# Written by kedger. `kedger update cluster --target terraform` writes it anew, with the manifests.

terraform {
  required_providers {
    kedger = {
      source = "kedger.local/kedger/kedger"
    }
  }
}

locals {
  manifests = [
    "cluster.yaml",
    "group-control-plane-fsn1.yaml",
    "group-nodes-fsn1.yaml"
  ]
}

resource "kedger_identity" "this" {
  name  = "old.k8s.local"
  cloud = "hetzner"
}

resource "kedger_checkpoint" "this" {
  identity = kedger_identity.this.state

  lifecycle {
    replace_triggered_by = [kedger_identity.this.id]
  }
}

resource "kedger_cluster" "this" {
  identity  = kedger_checkpoint.this.state
  manifests = { for name in local.manifests : name => sensitive(file("${path.module}/manifests/${name}")) }
}

output "host" {
  value = kedger_cluster.this.host
}

output "ca_crt" {
  value = kedger_cluster.this.ca_crt
}

output "token" {
  value     = kedger_cluster.this.token
  sensitive = true
}

output "kubeconfig" {
  value     = kedger_cluster.this.kubeconfig
  sensitive = true
}
