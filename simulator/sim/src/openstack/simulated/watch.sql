-- Each statement's rows go by the name in the comment above it. IPv6 is left out.

-- servers
SELECT uuid AS id, display_name AS name, hostname, user_data, key_name, key_data, vm_state,
    project_id, availability_zone, launch_index,
    (SELECT COUNT(*) FROM nova.instance_actions
        WHERE instance_uuid = i.uuid AND action IN ('reboot', 'start')) AS boots
FROM nova.instances i WHERE deleted = 0 AND launched_at IS NOT NULL;

-- server_metadata
SELECT instance_uuid AS server, `key`, value FROM nova.instance_metadata WHERE deleted = 0;

-- boot_volumes
SELECT instance_uuid AS server, volume_id AS volume FROM nova.block_device_mapping
WHERE deleted = 0 AND boot_index = 0 AND volume_id IS NOT NULL;

-- volumes
SELECT id, size FROM cinder.volumes WHERE NOT deleted AND size > 0;

-- attachments
SELECT instance_uuid AS server, volume_id AS volume FROM cinder.volume_attachment
WHERE NOT deleted AND attach_status IN ('attached', 'detaching') AND instance_uuid IS NOT NULL;

-- networks
SELECT id, mtu FROM neutron.networks;

-- subnets
SELECT id, cidr, gateway_ip AS gateway FROM neutron.subnets WHERE ip_version = 4;

-- resolvers
SELECT subnet_id AS subnet, address FROM neutron.dnsnameservers
WHERE address NOT LIKE '%:%' ORDER BY `order`;

-- routes
SELECT subnet_id AS owner, destination, nexthop FROM neutron.subnetroutes
WHERE nexthop NOT LIKE '%:%'
UNION ALL SELECT router_id, destination, nexthop FROM neutron.routerroutes
WHERE nexthop NOT LIKE '%:%';

-- ports
SELECT id, network_id AS network, mac_address AS mac, device_id AS device, device_owner,
    port_security_enabled AS secured
FROM neutron.ports LEFT JOIN neutron.portsecuritybindings ON port_id = id
WHERE admin_state_up ORDER BY standard_attr_id;

-- addresses
SELECT port_id AS port, subnet_id AS subnet, ip_address AS address FROM neutron.ipallocations
WHERE ip_address NOT LIKE '%:%' AND port_id IS NOT NULL;

-- address_pairs
SELECT port_id AS owner, ip_address AS `range` FROM neutron.allowedaddresspairs;

-- address_groups
SELECT address_group_id AS owner, address AS `range` FROM neutron.address_associations;

-- memberships
SELECT port_id AS port, security_group_id AS `group` FROM neutron.securitygroupportbindings;

-- rules
SELECT security_group_id AS `group`, direction, protocol, port_range_min AS min,
    port_range_max AS max, remote_ip_prefix AS remote_range, remote_group_id AS remote_group,
    remote_address_group_id AS remote_addresses
FROM neutron.securitygrouprules WHERE ethertype = 'IPv4';

-- routers
SELECT id, gw_port_id AS gateway_port, enable_snat AS source_nat FROM neutron.routers
WHERE admin_state_up;

-- floating_ips
SELECT router_id AS router, floating_ip_address AS public, fixed_ip_address AS private
FROM neutron.floatingips WHERE router_id IS NOT NULL AND fixed_ip_address IS NOT NULL;

-- amphorae
SELECT id, load_balancer_id AS balancer, compute_id AS server, vrrp_port_id AS port,
    lb_network_ip AS management_address
FROM octavia.amphora;

-- balancers
SELECT id, enabled, provisioning_status, operating_status, ip_address AS vip, subnet_id AS subnet
FROM octavia.load_balancer JOIN octavia.vip ON load_balancer_id = id
WHERE provisioning_status <> 'DELETED' AND ip_address NOT LIKE '%:%';

-- listeners
SELECT id, load_balancer_id AS balancer, protocol_port AS port, default_pool_id AS pool, enabled,
    timeout_client_data AS client_timeout, timeout_member_data AS member_timeout, operating_status
FROM octavia.listener
WHERE provisioning_status <> 'DELETED' AND protocol IN ('TCP', 'HTTP', 'HTTPS');

-- pools
SELECT id, enabled, operating_status FROM octavia.pool WHERE provisioning_status <> 'DELETED';

-- members
SELECT id, pool_id AS pool, ip_address AS address, protocol_port AS port, monitor_port, weight,
    enabled, operating_status
FROM octavia.member WHERE provisioning_status <> 'DELETED' AND ip_address NOT LIKE '%:%';

-- monitors
SELECT pool_id AS pool, type AS kind, url_path AS path, expected_codes, delay, timeout,
    rise_threshold AS rise, fall_threshold AS fall
FROM octavia.health_monitor WHERE provisioning_status <> 'DELETED' AND enabled;
