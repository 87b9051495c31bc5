variable "hcloud_token" {}
variable "network_id" {}

module "cluster" {
  source = "./module"

  name           = "harbour"
  version_       = "v1.34.3+k3s1"
  hcloud_token   = var.hcloud_token
  hcloud_network = var.network_id
  hcloud_bastion = {}
  server_token   = "not-to-be-shown"
  agent_token    = "not-to-be-shown"
  public_key     = "not-to-be-shown"
  private_key    = "not-to-be-shown"

  configs = { debug = true, etcd-expose-metrics = true, kubelet-arg = ["v=2"] }
  addons  = { my_team = "{apiVersion: v1, kind: Namespace, metadata: {name: not-to-be-shown}}" }
  registries = {
    mirrors = { "docker.io" = { endpoint = ["https://a.example"] } }
    configs = { "a.example" = { auth = { username = "u", password = "not-to-be-shown" } } }
  }

  servers = { 1 = { type = "cx23", location = "fsn1" } }
  agents = {
    1 = {
      type       = "cx23"
      location   = "nbg1"
      configs    = { kubelet-arg = ["max-pods=50"] }
      registries = { mirrors = { "quay.io" = { endpoint = ["https://b.example"] } } }
      pre_exec   = "echo not-to-be-shown"
    }
  }
  pools = { Big_Ones = { type = "cx33", location = "fsn1", min_size = 0, max_size = 2 } }
}

output "all" {
  value     = module.cluster
  sensitive = true
}
