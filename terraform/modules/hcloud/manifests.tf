# The inputs as kedger's manifests. Messages call each manifest by its key.

locals {
  zones = {
    eu-central   = ["fsn1", "nbg1", "hel1"]
    us-east      = ["ash"]
    us-west      = ["hil"]
    ap-southeast = ["sin"]
  }
  used   = distinct(concat(values(var.masters)[*].location, values(var.node_pools)[*].location))
  astray = [for one in local.used : one if var.zone != "" && contains(flatten(values(local.zones)), one) && !contains(lookup(local.zones, var.zone, []), one)]
  # A cluster cannot lose a subnet, so it has one for each location of its zone from the start.
  locations = sort(distinct(concat(local.used, flatten([for all in local.zones : all if length(setintersection(all, local.used)) > 0]))))

  members = { for key, _ in var.masters : key => replace(lower(key), "_", "-") }

  registries = {
    # An endpoint can hold a login. A conditional would hide every endpoint, since it has both branches' marks.
    mirrors = merge(
      { for host, one in var.registries : host => { endpoint = [one.endpoint] } },
      { for host, one in var.registries : host => { endpoint = [sensitive(one.endpoint)] } if can(regex("@", one.endpoint)) },
    )
    configs = merge([
      for one in values(var.registries) : {
        (regex("^(?:https?://)?(?:[^/]*@)?([^/]*)", one.endpoint)[0]) = {
          auth = { username = one.username, password = sensitive(one.password) }
        }
      } if one.username != "" && one.password != ""
    ]...)
  }

  cluster = {
    apiVersion = "kops.k8s.io/v1alpha2"
    kind       = "Cluster"
    metadata   = { name = local.name }
    spec = {
      api                 = { loadBalancer = { type = "Public" } }
      cloudProvider       = "hetzner"
      clusterAutoscaler   = { enabled = anytrue([for pool in var.node_pools : pool.max_size > pool.min_size]) }
      distribution        = var.type
      kubernetesApiAccess = var.api_access
      kubernetesVersion   = var.version_ == "" ? var.channel : var.version_
      networkID           = var.network_id == "" ? null : var.network_id
      podCIDR             = var.pods_cidr
      sshAccess           = var.ssh_access
      subnets             = [for one in local.locations : { name = one, zone = one, type = "Public" }]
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
    }
  }

  masters = {
    for key, master in var.masters : "masters[${jsonencode(key)}]" => {
      name = "master-${local.members[key]}"
      spec = {
        role        = "ControlPlane"
        machineType = master.type
        subnets     = [master.location]
        cloudLabels = master.tags
        nodeLabels  = master.labels
        taints      = [for name, rest in master.taints : "${name}=${rest}"]
        (var.type) = {
          config      = merge(local.own_config[key], local.own_secrets[key])
          environment = { for name, value in master.extra_envs : name => sensitive(value) }
          before      = [for script in compact([master.pre_create_user_data]) : sensitive(script)]
          after       = [for script in compact([master.post_create_user_data]) : sensitive(script)]
        }
      }
    }
  }

  pools = {
    for key, pool in var.node_pools : "node_pools[${jsonencode(key)}]" => {
      name = replace(lower(key), "_", "-")
      spec = {
        role        = "Node"
        machineType = pool.type
        subnets     = [pool.location]
        minSize     = pool.min_size
        maxSize     = pool.max_size
      }
    }
  }

  manifests = merge({ cluster = yamlencode(local.cluster) }, {
    for input, group in merge(local.masters, local.pools) : input => yamlencode({
      apiVersion = "kops.k8s.io/v1alpha2"
      kind       = "InstanceGroup"
      metadata   = { name = group.name, labels = { "kops.k8s.io/cluster" = local.name } }
      spec       = group.spec
    })
  })
}
