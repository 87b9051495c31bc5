//! Address ranges, firewalls, and access to the API and to machines.

use ipnet::Ipv4Net;
use kedger_spec::{Field, Manifests, Source};
use serde_json::json;

use super::firewall;
use super::input::{Input, NO_EQUIVALENT, filled, lacks, texts};
use crate::sheet::Sheet;

const NODE_PORTS: &str = "30000-32767";

/// How machines reach the internet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topology {
    Public,
    /// Through a bastion, which the file does not have.
    Bastion,
    /// By the default route of an existing network.
    OwnGateway,
}

pub(super) fn convert(input: &Input, cluster: &mut Sheet) -> Topology {
    ranges(input, cluster);
    let topology = public_network(input, private_network(input, cluster));
    allow_lists(input, cluster);
    firewall::convert(input, cluster);
    node_ports(input, cluster);
    api(input, topology, cluster);
    ssh(input, topology, cluster);
    topology
}

#[rustfmt::skip]
const RANGES: [(&str, &str, &str, &str); 3] = [
    ("networkCIDR", "networking.private_network.subnet", "private_network_subnet", "10.0.0.0/16"),
    ("podCIDR", "networking.cluster_cidr", "cluster_cidr", "10.244.0.0/16"),
    ("serviceClusterIPRange", "networking.service_cidr", "service_cidr", "10.43.0.0/16"),
];

fn ranges(input: &Input, cluster: &mut Sheet) {
    let [_, _, services] = RANGES.map(|(key, present, former, default)| {
        let field = input.moved(present, former);
        let range = field.text().unwrap_or_else(|| default.to_owned());
        cluster.put(key, range.as_str(), &field);
        range.parse::<Ipv4Net>().ok()
    });
    let dns = input.moved("networking.cluster_dns", "cluster_dns");
    // `hosts` starts one address after the range's first.
    let ours = services.and_then(|range| range.hosts().nth(9));
    match dns.text().zip(ours) {
        Some((theirs, ours)) if theirs != ours.to_string() => dns.warn(
            NO_EQUIVALENT,
            format!("DNS has the tenth address of the service range, {ours}"),
        ),
        _ => input.pass_over(&dns),
    }
    cluster.copy("clusterDNSDomain", &input.at("networking.cluster_domain"));
}

/// Returns whether the network exists already.
fn private_network(input: &Input, cluster: &mut Sheet) -> bool {
    input.only(
        &input.at("networking.private_network.enabled"),
        true,
        "nodes always talk over a private network, which takes 100 members",
    );
    let existing = "networking.private_network.existing_network_name";
    let existing = input.moved(existing, "existing_network");
    cluster.copy("networkID", &existing);
    if !existing.is_absent() {
        existing.warn(
            "its range is taken to be that of the subnet",
            "if the network is larger, give its whole range in spec.networkCIDR",
        );
    }
    !existing.is_absent()
}

fn public_network(input: &Input, has_network: bool) -> Topology {
    let public = input.at("networking.public_network");
    let ipv6 = input.either(public.get("ipv6"), input.at("enable_public_net_ipv6"));
    input.only(&ipv6, false, "servers have IPv4 only");
    let help = "kedger uses Hetzner's firewalls and a private network";
    input.only(&public.get("use_local_firewall"), false, help);
    lacks(&public.get("hetzner_ips_query_server_url"), help);

    let ipv4 = input.either(public.get("ipv4"), input.at("enable_public_net_ipv4"));
    match (ipv4.boolean() == Some(false), has_network) {
        (true, false) => {
            ipv4.warn(
                "false takes one more server, the group bastions",
                "it alone has a public address, and is the others' way in and out; to use a gateway of your own, name its network in existing_network_name",
            );
            Topology::Bastion
        }
        (is_private, _) => {
            input.pass_over(&ipv4);
            if is_private {
                Topology::OwnGateway
            } else {
                Topology::Public
            }
        }
    }
}

#[rustfmt::skip]
const ALLOW_LISTS: [(&str, &str, &str); 2] = [
    ("sshAccess", "networking.allowed_networks.ssh", "ssh_allowed_networks"),
    ("kubernetesApiAccess", "networking.allowed_networks.api", "api_allowed_networks"),
];

fn allow_lists(input: &Input, cluster: &mut Sheet) {
    for (key, present, former) in ALLOW_LISTS {
        let list = input.moved(present, former);
        let default = list.is_absent().then_some("0.0.0.0/0");
        cluster.put(key, Vec::from_iter(default), &list);
        for (range, item) in texts(&list) {
            cluster.push(key, range, &item);
        }
    }
}

fn node_ports(input: &Input, cluster: &mut Sheet) {
    let is_open = input.at("networking.node_port_firewall_enabled").boolean();
    let is_open = is_open.unwrap_or(!input.is_early);
    let range = input.at("networking.node_port_range");
    if let Some(ports) = range.text().filter(|ports| is_open && ports != NODE_PORTS) {
        for protocol in ["tcp", "udp"] {
            let rule = json!({"name": "node ports", "direction": "in", "protocol": protocol, "ports": ports, "cidrs": ["0.0.0.0/0", "::/0"]});
            cluster.push("firewallRules", rule, &range);
        }
        return;
    }
    input.pass_over(&range);
    let everyone = ["0.0.0.0/0", "::/0"].into_iter();
    cluster.set(
        "nodePortAccess",
        Vec::from_iter(everyone.filter(|_| is_open)),
    );
}

fn api(input: &Input, topology: Topology, cluster: &mut Sheet) {
    let balancer = input.at("create_load_balancer_for_the_kubernetes_api");
    let count = &input.moved_value("masters_pool", "masters")["instance_count"];
    let is_single = count.is_null() || *count == 1 || *count == "1";
    // Before 2.0, several masters always had one.
    let is_wanted = balancer.boolean().unwrap_or(input.is_early && !is_single);
    if !is_wanted && !is_single {
        balancer.warn(
            "several masters get a load balancer, which Hetzner bills",
            "it keeps the API available when a master fails; to do without, set spec.api.loadBalancer.type to None",
        );
    }
    // hetzner-k3s's own load balancer is public, and kubeconfigs use that address by default.
    let was_public = is_wanted && private_ip(input).boolean() != Some(true);
    let kind = match topology {
        _ if !is_wanted && is_single => "None",
        Topology::OwnGateway if !was_public => "Internal",
        _ => "Public",
    };
    cluster.set("api", json!({"loadBalancer": {"type": kind}}));
    // Its DNS record may still point to the old cluster, so kubeconfigs do not use it.
    let name = input.at("api_server_hostname");
    if let Some(text) = name.text() {
        cluster.push("additionalSans", text, &name);
    }
}

fn ssh(input: &Input, topology: Topology, cluster: &mut Sheet) {
    let port = input.moved("networking.ssh.port", "ssh_port");
    match filled(&port, "22").and_then(|_| port.number(1, u16::MAX.into())) {
        Some(22) => input.pass_over(&port),
        Some(other) => port.warn(format!("{other} {NO_EQUIVALENT}"), "SSH is on port 22"),
        None => {}
    }
    // kedger logs in with a key of the cluster's own, and always verifies host keys.
    input.pass_over(&input.moved("networking.ssh.use_agent", "use_ssh_agent"));
    input.pass_over(&input.moved("networking.ssh.private_key_path", "private_ssh_key_path"));
    input.pass_over(&input.at("verify_host_key"));
    match topology {
        Topology::OwnGateway => input.pass_over(&private_ip(input)),
        Topology::Public | Topology::Bastion => input.only(
            &private_ip(input),
            false,
            "kedger uses a machine's public address, or else a bastion; KEDGER_SSH_PROXY names a jump host",
        ),
    }
    cluster.copy("sshKeyName", &key_name(input));
}

fn private_ip<'r, 'a>(input: &Input<'r, 'a>) -> Field<'r, 'a> {
    input.at("networking.ssh.use_private_ip")
}

fn key_name<'r, 'a>(input: &Input<'r, 'a>) -> Field<'r, 'a> {
    input.at("networking.ssh.existing_ssh_key_name")
}

/// Adds the operator's public key, if its file is on this computer.
pub(super) fn ssh_key(
    input: &Input,
    read: &dyn Fn(&str) -> Option<Source>,
    manifests: &mut Manifests,
) {
    let former = input.moved("public_ssh_key_path", "ssh_key_path");
    let field = input.either(input.at("networking.ssh.public_key_path"), former);
    if field.is_absent() && !key_name(input).is_absent() {
        return;
    }
    let path = field.text().unwrap_or_else(|| "~/.ssh/id_rsa.pub".into());
    // The path is not repeated, since a key may have been pasted in its place.
    let key = read(&path).ok_or_else(|| "there is no such file to read".to_owned());
    let key = key.and_then(|file| (manifests.draft_ssh_key(&file)).map_err(|why| why.message));
    match key {
        Ok(key) => manifests.ssh_keys.push(key),
        Err(_) if field.is_absent() => {}
        Err(why) => field.warn(
            format!("is left out: {why}"),
            "add your key later with `kedger create sshpublickey -i FILE`",
        ),
    }
}
