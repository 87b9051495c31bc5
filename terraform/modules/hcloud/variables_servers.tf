# The inputs that cktf/rke/hcloud has had since 1.11. They are an alternative to masters.

variable "servers" {
  description = "The control planes, in place of masters. configs are keys of the distribution's configuration file."
  type = map(object({
    type       = string
    location   = string
    channel    = optional(string)
    version    = optional(string)
    registries = optional(any, {})
    configs    = optional(any, {})
    pre_exec   = optional(string, "")
    post_exec  = optional(string, "")
  }))
  default  = {}
  nullable = false

  validation {
    condition     = length(var.servers) == 0 || length(var.servers) % 2 == 1
    error_message = "The number of servers must be odd, such as 1 or 3, and is ${length(var.servers)}: etcd needs a majority, so an even number survives no more losses than one fewer."
  }
}

variable "agents" {
  description = "Single workers"
  type = map(object({
    type       = string
    location   = string
    channel    = optional(string)
    version    = optional(string)
    registries = optional(any, {})
    configs    = optional(any, {})
    pre_exec   = optional(string, "")
    post_exec  = optional(string, "")
  }))
  default  = {}
  nullable = false
}

variable "pools" {
  description = "Groups of workers. kedger makes min_size of each, and the autoscaler any more."
  type = map(object({
    type       = string
    location   = string
    min_size   = number
    max_size   = number
    channel    = optional(string)
    version    = optional(string)
    registries = optional(any, {})
    configs    = optional(any, {})
    pre_exec   = optional(string, "")
    post_exec  = optional(string, "")
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for pool in var.pools : pool.min_size <= pool.max_size])
    error_message = "In pools, min_size is above max_size for: ${join(", ", [for name, pool in var.pools : name if pool.min_size > pool.max_size])}."
  }
}

variable "configs" {
  description = "Keys of the distribution's configuration file for all machines. Workers get those that an agent has."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.configs))
    error_message = "The configs must be a map, such as { debug = true }."
  }
}

variable "addons" {
  description = "Kubernetes manifests to apply, as text, by name"
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "ssh_keys" {
  description = "The name of one of the project's SSH keys, which servers then accept"
  type        = list(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(var.ssh_keys) <= 1
    error_message = "Only one of ssh_keys can be installed. Keep one; whoever can read Terraform's state logs in with `kedger ssh`."
  }
}

variable "hcloud_zone" {
  description = "Another name for zone"
  type        = string
  default     = ""
  nullable    = false
}

variable "hcloud_network" {
  description = "Another name for network_id"
  type        = string
  default     = ""
  nullable    = false
}

variable "hcloud_gateway" {
  description = "With any value, servers have no public address, and use the default route of the existing network"
  type        = string
  default     = ""
  nullable    = false
}

variable "hcloud_bastion" {
  description = "Must be empty, since the provider takes its jump host from KEDGER_SSH_PROXY"
  type        = any
  default     = {}
  sensitive   = true
  nullable    = false

  validation {
    condition     = try(var.hcloud_bastion.host, null) == null
    error_message = "Remove hcloud_bastion, and run Terraform with KEDGER_SSH_PROXY=ssh://USER@HOST:PORT in its environment."
  }
}

variable "server_token" {
  description = "Not used, since kedger creates the cluster's tokens"
  type        = string
  default     = null
  sensitive   = true
}

variable "agent_token" {
  description = "Not used, since kedger creates the cluster's tokens"
  type        = string
  default     = null
  sensitive   = true
}

variable "public_key" {
  description = "Not used, since kedger creates the cluster's SSH key"
  type        = string
  default     = null
  sensitive   = true
}

variable "private_key" {
  description = "Not used, since kedger creates the cluster's SSH key"
  type        = string
  default     = null
  sensitive   = true
}
