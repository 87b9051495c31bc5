# extra_args and configs, as keys of the distribution's configuration file.

locals {
  # A flag's name, and its value in double quotes, in single quotes, after "=" or after a space.
  flag = "--([a-z0-9-]+)(?:(?:=|\\s+)(?:\"([^\"]*)\"|'([^']*)')|=(\\S*)|\\s+([^\\s-]\\S*))?"

  command_lines = { for key, master in var.masters : key => join(" ", master.extra_args) }
  unread_args   = [for key, line in local.command_lines : key if trimspace(replace(line, "/${local.flag}/", "")) != ""]

  flag_values = {
    for key, line in local.command_lines : key => {
      for parts in regexall(local.flag, line) :
      parts[0] => concat([for part in slice(parts, 1, 5) : part if part != null], ["true"])[0]...
    }
  }
  config = merge(
    {
      for key, flags in local.flag_values : key => merge(var.configs, {
        for flag, all in flags : flag => jsondecode(length(all) == 1 ? jsonencode(all[0]) : jsonencode(all))
      })
    },
    { for key, server in var.servers : key => merge(var.configs, server.configs) },
  )

  # An agent skips a server's keys, and kedger refuses them.
  agent_keys    = jsondecode(file("${path.module}/agent_keys.json"))[var.type]
  agent_config  = { for flag, value in var.configs : flag => value if contains(local.agent_keys, trimsuffix(flag, "+")) }
  worker_config = { for input, one in local.workers : input => merge(local.agent_config, one.configs) }

  # Some settings must be the same on all masters, so what they agree on is the cluster's.
  shared_config = {
    for flag, value in merge(values(local.config)...) : flag => value
    if alltrue([for own in local.config : try(own[flag], null) == value])
  }
  own_config = {
    for key, config in local.config : key => { for flag, value in config : flag => value if !contains(keys(local.shared_config), flag) }
  }

  # A manifest that has one of these is not shown in plans.
  secret_flags   = ["etcd-s3-access-key", "etcd-s3-secret-key", "etcd-s3-session-token", "vpn-auth"]
  shared_secrets = { for flag, value in local.shared_config : flag => sensitive(value) if contains(local.secret_flags, flag) }
  own_secrets = {
    for key, config in local.own_config : key => { for flag, value in config : flag => sensitive(value) if contains(local.secret_flags, flag) }
  }
  worker_secrets = {
    for input, config in local.worker_config : input => { for flag, value in config : flag => sensitive(value) if contains(local.secret_flags, flag) }
  }
}
