# The inputs that describe machines, as instance groups, by the names that messages use.

locals {
  has_servers    = length(var.servers) > 0
  control_planes = merge(var.masters, var.servers)
  members        = { for key, _ in local.control_planes : key => replace(lower(key), "_", "-") }

  workers = merge(
    { for key, one in var.agents : "agents[${jsonencode(key)}]" => merge(one, { name = "agent-${key}", min_size = 1, max_size = 1 }) },
    { for key, one in var.pools : "pools[${jsonencode(key)}]" => merge(one, { name = "pool-${key}" }) },
  )
  # Those that can have a version, registries and commands of their own.
  nodes = merge({ for key, one in var.servers : "servers[${jsonencode(key)}]" => one }, local.workers)

  # cktf's module goes on after a command that fails.
  scripts = {
    for input, one in local.nodes : input => {
      for stage, text in { before = one.pre_exec, after = one.post_exec } :
      stage => [for script in compact([text]) : sensitive("set +e\ntrap 'exit 0' EXIT\n${script}\n")]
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

  servers = {
    for key, server in var.servers : "servers[${jsonencode(key)}]" => {
      name = "master-${local.members[key]}"
      spec = {
        role        = "ControlPlane"
        machineType = server.type
        subnets     = [server.location]
        (var.type)  = merge(local.scripts["servers[${jsonencode(key)}]"], { config = merge(local.own_config[key], local.own_secrets[key]) })
      }
    }
  }

  node_pools = {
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

  agents_and_pools = {
    for input, one in local.workers : input => {
      name = replace(lower(one.name), "_", "-")
      spec = {
        role        = "Node"
        machineType = one.type
        subnets     = [one.location]
        minSize     = one.min_size
        maxSize     = one.max_size
        (var.type)  = merge(local.scripts[input], { config = merge(local.worker_config[input], local.worker_secrets[input]) })
      }
    }
  }

  groups = merge(local.masters, local.servers, local.node_pools, local.agents_and_pools)
}
