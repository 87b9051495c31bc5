# The inputs as kedger's manifests. Messages call each manifest by its key.

locals {
  zones = {
    eu-central   = ["fsn1", "nbg1", "hel1"]
    us-east      = ["ash"]
    us-west      = ["hil"]
    ap-southeast = ["sin"]
  }
  zone   = var.zone == "" ? var.hcloud_zone : var.zone
  used   = distinct([for group in local.groups : group.spec.subnets[0]])
  astray = [for one in local.used : one if local.zone != "" && contains(flatten(values(local.zones)), one) && !contains(lookup(local.zones, local.zone, []), one)]
  # A cluster cannot lose a subnet, so it has one for each location of its zone from the start.
  locations = sort(distinct(concat(local.used, flatten([for all in local.zones : all if length(setintersection(all, local.used)) > 0]))))

  network = var.network_id == "" ? var.hcloud_network : var.network_id

  # A version wins over a channel, and a machine's own over the cluster's.
  cluster_version = var.version_ == "" ? var.channel : var.version_
  versions = distinct(concat(
    [for _ in merge(var.masters, var.node_pools) : local.cluster_version],
    [for one in local.nodes : coalesce(one.version, var.version_, one.channel, var.channel)],
  ))

  # Those that are null stay out of the manifest, since any change of its text is a change in the plan.
  optional_fields = {
    addons                  = length(var.addons) == 0 ? null : [for name, text in var.addons : { name = replace(lower(name), "/[_.]/", "-"), inline = text }]
    scheduleOnControlPlanes = local.has_servers ? true : null
    serviceClusterIPRange   = var.services_cidr == null && local.has_servers ? "10.245.0.0/16" : var.services_cidr
    sshKeyName              = one(var.ssh_keys)
  }
  given_fields  = { for field, value in local.optional_fields : field => value if value != null }
  secret_fields = { for field, value in local.given_fields : field => sensitive(value) if field == "addons" }

  cluster = {
    apiVersion = "kops.k8s.io/v1alpha2"
    kind       = "Cluster"
    metadata   = { name = local.name }
    spec = merge(local.given_fields, local.secret_fields, {
      api                 = { loadBalancer = { type = "Public" } }
      cloudProvider       = "hetzner"
      clusterAutoscaler   = { enabled = anytrue([for pool in merge(local.node_pools, local.agents_and_pools) : pool.spec.maxSize > pool.spec.minSize]) }
      distribution        = var.type
      kubernetesApiAccess = var.api_access
      kubernetesVersion   = concat(local.versions, [local.cluster_version])[0]
      networkID           = local.network == "" ? null : local.network
      podCIDR             = var.pods_cidr
      sshAccess           = var.ssh_access
      subnets             = [for one in local.locations : { name = one, zone = one, type = var.hcloud_gateway == "" ? "Public" : "Private" }]
      etcdClusters = [{
        name        = "main"
        etcdMembers = [for member in values(local.members) : { name = member, instanceGroup = "master-${member}" }]
        backups     = { backupStore = var.backup_store }
      }]
      (var.type) = {
        enable     = var.packaged_addons
        server     = merge(local.shared_config, local.shared_secrets)
        registries = local.registries
      }
    })
  }

  manifests = merge({ cluster = yamlencode(local.cluster) }, {
    for input, group in local.groups : input => yamlencode({
      apiVersion = "kops.k8s.io/v1alpha2"
      kind       = "InstanceGroup"
      metadata   = { name = group.name, labels = { "kops.k8s.io/cluster" = local.name } }
      spec       = group.spec
    })
  })
}
