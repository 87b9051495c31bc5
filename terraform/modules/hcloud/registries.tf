# All registries, as the one registries.yaml that every node gets.

locals {
  sections        = ["mirrors", "configs"]
  mirrors_by_host = { for host, one in var.registries : host => one if !contains(local.sections, host) }
  short_mirrors = {
    for host, one in local.mirrors_by_host : host => {
      endpoint = tostring(one.endpoint)
      username = try(coalesce(tostring(one.username)), "")
      password = try(coalesce(tostring(one.password)), "")
    }
  }

  registry_files = concat([var.registries], [for one in local.nodes : one.registries], [{
    mirrors = { for host, one in local.short_mirrors : host => { endpoint = [one.endpoint] } }
    configs = merge([
      for one in values(local.short_mirrors) : {
        (regex("^(?:https?://)?(?:[^/]*@)?([^/]*)", one.endpoint)[0]) = {
          auth = { username = one.username, password = one.password }
        }
      } if one.username != "" && one.password != ""
    ]...)
  }])
  hosts = { for section in local.sections : section => merge([for file in local.registry_files : try(file[section], {})]...) }

  disputed_registries = distinct(flatten([
    for section in local.sections : [
      for file in local.registry_files : [
        for host, one in merge(try(file[section], {})) : host if jsonencode(one) != jsonencode(local.hosts[section][host])
      ]
    ]
  ]))
  unread_registries = flatten([for one in local.nodes : setsubtract(keys(one.registries), local.sections)])

  # An endpoint can hold a login. A conditional would hide every host, since it has both branches' marks.
  registries = {
    for section, hosts in local.hosts : section => merge(
      hosts,
      { for host, one in hosts : host => sensitive(one) if can(one.auth) || can(regex("@", jsonencode(one))) },
    )
  }
}
