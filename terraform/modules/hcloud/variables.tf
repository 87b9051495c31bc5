variable "name" {
  description = "The cluster's name, which its servers, network and load balancer are named after"
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9]([A-Za-z0-9.-]{0,61}[A-Za-z0-9])?$", var.name))
    error_message = "The name must be a DNS name of at most 63 characters."
  }
}

variable "hcloud_token" {
  description = "An API token of the project, for kedger and, without cluster_hcloud_token, for the cluster's controllers"
  type        = string
  sensitive   = true
  nullable    = false

  validation {
    condition     = trimspace(var.hcloud_token) != ""
    error_message = "There is no token: set hcloud_token to an API token of the project, with read and write access."
  }
}

variable "cluster_hcloud_token" {
  description = "Another token of the project, for the cluster's controllers alone"
  type        = string
  sensitive   = true
  default     = null
}

variable "type" {
  description = "The distribution: k3s or rke2"
  type        = string
  default     = "k3s"
  nullable    = false

  validation {
    condition     = contains(["k3s", "rke2"], var.type)
    error_message = "The type must be k3s or rke2."
  }
}

variable "version_" {
  description = "A version such as v1.34.3+k3s1. Without one, the channel decides."
  type        = string
  default     = ""
  nullable    = false
}

variable "channel" {
  description = "Asked once for a version if version_ is empty: stable, latest or one such as v1.34"
  type        = string
  default     = "stable"
  nullable    = false
}

variable "zone" {
  description = "The network zone that all locations must be in. By default it is the masters'."
  type        = string
  default     = ""
  nullable    = false
}

variable "network_id" {
  description = "The ID or name of a network to use and leave. Without one, the cluster has its own."
  type        = string
  default     = ""
  nullable    = false
}

variable "pods_cidr" {
  description = "The pods' addresses, outside the network"
  type        = string
  default     = "10.244.0.0/16"
  nullable    = false
}

variable "services_cidr" {
  description = "The Services' addresses. With servers, the default is 10.245.0.0/16."
  type        = string
  default     = null
}

variable "registries" {
  description = "Mirrors by the registry that they stand in for, each with endpoint, username and password; or the mirrors and configs of a registries.yaml"
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition = try(alltrue([
      for host in keys(var.registries) : contains(["mirrors", "configs"], host) ? can(keys(merge(var.registries[host]))) : can(lower(var.registries[host].endpoint))
    ]), false)
    error_message = "The registries must have an endpoint for each host, or else the maps mirrors and configs of a registries.yaml."
  }
}

variable "packaged_addons" {
  description = "The distribution's own add-ons to turn on, such as traefik. All others are off."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "masters" {
  description = "The control planes. Tags label the server, and labels its node; a taint is key = \"value:Effect\"."
  type = map(object({
    type                  = string
    location              = string
    tags                  = optional(map(string), {})
    labels                = optional(map(string), {})
    taints                = optional(map(string), {})
    extra_args            = optional(list(string), [])
    extra_envs            = optional(map(string), {})
    pre_create_user_data  = optional(string, "")
    post_create_user_data = optional(string, "")
  }))
  default  = {}
  nullable = false

  validation {
    condition     = length(var.masters) == 0 || length(var.masters) % 2 == 1
    error_message = "The number of masters must be odd, such as 1 or 3, and is ${length(var.masters)}: etcd needs a majority, so an even number survives no more losses than one fewer."
  }
}

variable "node_pools" {
  description = "The workers. kedger makes min_size of each pool, and the autoscaler any more."
  type = map(object({
    type     = string
    location = string
    min_size = number
    max_size = number
  }))
  default  = {}
  nullable = false

  validation {
    condition     = alltrue([for pool in var.node_pools : pool.min_size <= pool.max_size])
    error_message = "In node_pools, min_size is above max_size for: ${join(", ", [for name, pool in var.node_pools : name if pool.min_size > pool.max_size])}."
  }
}

variable "token_version" {
  description = "With another value, the output token is a new one and the old one is revoked"
  type        = string
  default     = null
}

variable "api_access" {
  description = "The ranges that may reach the API"
  type        = list(string)
  default     = ["0.0.0.0/0"]
  nullable    = false
}

variable "ssh_access" {
  description = "The ranges that may reach SSH. Terraform must run from one of them."
  type        = list(string)
  default     = ["0.0.0.0/0"]
  nullable    = false
}

variable "backup_store" {
  description = "A bucket for backups of etcd, such as s3://backups/harbour"
  type        = string
  default     = null
}

variable "timeout" {
  description = "How long an apply or a destroy may take, apart from replacing machines; by default 20m"
  type        = string
  default     = null
}
