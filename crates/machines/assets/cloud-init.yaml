# With a single data source, cloud-init looks for no metadata service.
datasource_list: [NoCloud]
network: {config: disabled}
manage_etc_hosts: localhost
ssh_genkeytypes: [ed25519]
ssh_quiet_keygen: true

# Only the modules that mean something in a container: loading the others costs CPU at every boot.
cloud_init_modules:
  - bootcmd
  - write_files
  - set_hostname
  - update_hostname
  - update_etc_hosts
  - ca_certs
  - users_groups
  - ssh
  - set_passwords
cloud_config_modules:
  - runcmd
cloud_final_modules:
  - package_update_upgrade_install
  - write_files_deferred
  - scripts_per_once
  - scripts_per_boot
  - scripts_per_instance
  - scripts_user
  - final_message
  - power_state_change
