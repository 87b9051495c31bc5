# Every key of hetzner-k3s 2.6, each away from its default. All secrets begin with "hush".
hetzner_token: hush-token
cluster_name: shop
kubeconfig_path: ./kubeconfig
k3s_version: v1.36.3+k3s1
config_format_version: 1
api_server_hostname: api.example.org
schedule_workloads_on_masters: true
image: debian-13
autoscaling_image: 4711
snapshot_os: default
include_instance_type_in_instance_name: true
protect_against_deletion: false
create_load_balancer_for_the_kubernetes_api: false
k3s_upgrade_concurrency: 3
grow_root_partition_automatically: false
additional_packages: [nfs-common, a;b]
additional_pre_k3s_commands:
- cd /srv
- |
  echo "$HOME: 'quoted'" >note
- login hush-token
- sudo reboot
additional_post_k3s_commands:
- tailscale up --authkey hush-tailnet
- date >/srv/joined
kube_api_server_args: [audit-log-maxage=7]
kube_scheduler_args: [v=1]
kube_controller_manager_args: [v=2]
kube_cloud_controller_manager_args: [v=3]
kube_proxy_args: [v=4]
kubelet_args: [max-pods=200]
cluster_autoscaler_args: [--expander=least-waste, --balance-similar-node-groups]
networking:
  cluster_cidr: 10.200.0.0/16
  service_cidr: 10.96.0.0/16
  cluster_dns: 10.96.0.53
  cluster_domain: shop.local
  node_port_firewall_enabled: true
  node_port_range: 30000-30010
  ssh:
    port: 2222
    use_agent: true
    use_private_ip: true
    public_key_path: ~/key.pub
    private_key_path: ~/key
    existing_ssh_key_name: laptop
  allowed_networks:
    ssh: [203.0.113.7/32]
    api: [203.0.113.0/24]
    custom_firewall_rules:
    - {port: 80, source_ips: [0.0.0.0/0]}
  public_network:
    ipv4: false
    ipv6: true
    use_local_firewall: true
    hetzner_ips_query_server_url: https://me:hush-query@example.org
  private_network:
    enabled: false
    subnet: 172.16.0.0/16
    existing_network_name: backbone
  cni:
    enabled: true
    mode: cilium
    encryption: true
    cilium_egress_gateway: true
    flannel: {disable_kube_proxy: true}
    cilium:
      chart_version: v1.19.5
      helm_values_path: values.yaml
      encryption_type: ipsec
      routing_mode: native
      tunnel_protocol: geneve
      hubble_enabled: true
      hubble_metrics: "{dns, drop}"
      hubble_relay_enabled: false
      hubble_ui_enabled: false
      k8s_service_host: 127.0.0.1
      k8s_service_port: 6444
      operator_replicas: 2
      operator_memory_request: 64Mi
      agent_memory_request: 256Mi
datastore:
  mode: external
  external_datastore_endpoint: postgres://k3s:hush-database@db.example.org/k3s
  etcd:
    snapshot_retention: 5
    snapshot_schedule_cron: "*/30 * * * *"
    s3_enabled: true
    s3_endpoint: https://s3.example.org:9000/
    s3_region: eu
    s3_bucket: snapshots
    s3_folder: shop
    s3_access_key: hush-access
    s3_secret_key: hush-secret
    s3_force_path_style: true
addons:
  traefik: {enabled: true}
  servicelb: {enabled: false}
  metrics_server: {enabled: true}
  local_path_storage_class: {enabled: true}
  csi_driver: {enabled: false, manifest_url: "https://example.org/csi?sig=hush"}
  cloud_controller_manager: {enabled: false, manifest_url: "https://example.org/ccm"}
  system_upgrade_controller:
    enabled: true
    deployment_manifest_url: https://example.org/upgrader
    crd_manifest_url: https://example.org/plans
  cluster_autoscaler:
    enabled: true
    scan_interval: 1m
    scale_down_delay_after_add: 2m
    scale_down_delay_after_delete: 3m
    scale_down_delay_after_failure: 4m
    max_node_provision_time: 5m
    manifest_url: https://example.org/autoscaler
    local_manifest_path: autoscaler.yaml
    container_image_tag: v1.35.0
  embedded_registry_mirror:
    enabled: true
    private_registry_config: |
      mirrors:
        "*":
        docker.io:
          endpoint: [https://cache.example.org, "https://me:hush-cache@example.org"]
      configs:
        cache.example.org:
          auth: {username: me, password: hush-registry}
          tls: {insecure_skip_verify: true}
masters_pool:
  instance_type: cx33
  legacy_instance_type: cx31
  instance_count: 3
  locations: [nbg1, nbg1, hel1]
  image: rocky-9
  additional_packages: []
  additional_pre_k3s_commands: []
  additional_post_k3s_commands: []
worker_node_pools:
- name: Web_Tier
  instance_type: cax21
  instance_count: 2
  location: hel1
  image: ubuntu-24.04
  grow_root_partition_automatically: false
  labels:
  - {key: example.org/tier, value: 007}
  taints:
  - {key: a, value: "b:NoExecute"}
  - {key: c, value: d}
  - {key: e, value: ":PreferNoSchedule"}
- name: burst
  instance_type: cx43
  instance_count: 9
  include_cluster_name_as_prefix: false
  autoscaling: {enabled: true, min_instances: 0, max_instances: 6}
  additional_packages: []
  additional_pre_k3s_commands: [echo burst]
  additional_post_k3s_commands: []
- name: metal
  instance_type: external
  external: {provider: robot, robot_user: hush-user, robot_password: hush-robot, nodes: []}
