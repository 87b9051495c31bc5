//! A control plane's member of each etcd cluster, each on its own volume.

use std::net::Ipv4Addr;

use kedger_pki::Usage;
use kedger_spec::EtcdCluster;

use super::credentials::{certificate, path};
use super::{Node, Placement};
use crate::quote::{environment_file, fill, shell_variables, unit_arguments};
use crate::setup::{self, unit};
use crate::{Error, File, defaults};

pub(super) const CA_FILE: &str = "/etc/kubernetes/pki/etcd-ca.crt";

/// Where a member listens.
pub struct Ports {
    pub client: u16,
    pub peer: u16,
    /// For its health and its metrics, on loopback.
    pub health: u16,
}

/// The ports follow from the name alone, so that adding a cluster moves no other.
pub fn ports(cluster: &str) -> Ports {
    let (client, peer, health) = match cluster {
        "main" => (4001, 2380, 8081),
        "events" => (4002, 2381, 8082),
        "cilium" => (4003, 2382, 8083),
        _ => (4005, 2383, 8084),
    };
    Ports {
        client,
        peer,
        health,
    }
}

/// Where an API server reaches the member on its own machine.
pub(super) fn local_url(cluster: &str) -> String {
    format!("https://{}:{}", Ipv4Addr::LOCALHOST, ports(cluster).client)
}

/// The files that a control plane gets once it exists.
pub(super) fn files(node: &Node, placement: &Placement) -> Result<Vec<File>, Error> {
    let mut files = lasting_files(node, placement.address)?;
    files.extend(first_files(node, placement)?);
    Ok(files)
}

/// The files that may be written again on a running machine. None says who the other members are.
pub(super) fn lasting_files(node: &Node, address: Ipv4Addr) -> Result<Vec<File>, Error> {
    let clusters = &node.spec.etcd;
    let members: Vec<_> = clusters
        .iter()
        .map(|cluster| format!("etcd-{}:{}", cluster.name, ports(&cluster.name).health))
        .collect();
    let mut files = vec![
        File::plain(CA_FILE, node.keys.etcd.bundle()),
        File::plain(
            "/etc/kedger/etcd",
            shell_variables(&[("MEMBERS", members.join(" "))])?,
        ),
        setup::volume_script(),
    ];
    files.extend(member_units(node, address, clusters)?);
    for cluster in clusters {
        files.extend(certificates(node, address, cluster)?);
    }
    Ok(files)
}

/// The files that are sent only once: the volumes' devices, and etcd's initial members.
pub(super) fn first_files(node: &Node, placement: &Placement) -> Result<Vec<File>, Error> {
    let mut files = Vec::new();
    for cluster in &node.spec.etcd {
        let unplaced = || Error::Unplaced(format!("the volume of etcd-{}", cluster.name));
        let device = placement.devices.get(&cluster.name).ok_or_else(unplaced)?;
        files.push(volume_unit(&cluster.name, device));
        if placement.founding {
            files.push(founders(node, placement, cluster)?);
        }
    }
    if placement.founding {
        files.push(File::plain(
            "/var/lib/kedger/founding",
            "ETCD_INITIAL_CLUSTER_STATE=new\n",
        ));
    }
    Ok(files)
}

/// Where the other members of an etcd cluster reach the one at that address.
pub fn peer_url(cluster: &str, address: Ipv4Addr) -> String {
    format!("https://{address}:{}", ports(cluster).peer)
}

/// A list of members, by name and address, as etcd's programs take it.
pub fn initial_cluster<'a>(
    cluster: &str,
    members: impl IntoIterator<Item = (&'a str, Ipv4Addr)>,
) -> String {
    let entry = |(name, address)| format!("{name}={}", peer_url(cluster, address));
    let entries: Vec<_> = members.into_iter().map(entry).collect();
    entries.join(",")
}

fn founders(node: &Node, placement: &Placement, cluster: &EtcdCluster) -> Result<File, Error> {
    let name = format!("etcd-{}", cluster.name);
    let members = cluster.members.iter().map(|member| {
        let address = placement.peers.get(&member.group);
        let unplaced = || Error::Unplaced(format!("the machine of {}", member.group));
        Ok((member.name.as_str(), *address.ok_or_else(unplaced)?))
    });
    let members = members.collect::<Result<Vec<_>, Error>>()?;
    let variables = [
        (
            "ETCD_INITIAL_CLUSTER",
            initial_cluster(&cluster.name, members),
        ),
        (
            "ETCD_INITIAL_CLUSTER_TOKEN",
            format!("{name}.{}", node.spec.name),
        ),
    ];
    Ok(File::plain(
        format!("/var/lib/kedger/{name}.founders"),
        shell_variables(&variables)?,
    ))
}

/// The unit that mounts the volume of one etcd cluster.
pub fn volume_unit(cluster: &str, device: &str) -> File {
    let name = format!("etcd-{cluster}");
    setup::volume_unit(&name, device, &format!("/mnt/{name}"))
}

/// The units of a control plane's members of those etcd clusters, with all that they need besides
/// their volumes and certificates. So they can be put on a machine of any age.
pub fn member_units(
    node: &Node,
    address: Ipv4Addr,
    clusters: &[EtcdCluster],
) -> Result<Vec<File>, Error> {
    let user = include_str!("units/etcd-user.service");
    let mut files = vec![unit("kedger-etcd-user", user)];
    for cluster in clusters {
        let name = format!("etcd-{}", cluster.name);
        let certificates = [
            CA_FILE.to_owned(),
            path(&format!("{name}-server.pem")),
            path(&format!("{name}-peer.pem")),
        ];
        let arguments = arguments(node, address, cluster)?;
        let values = [
            ("name", name.as_str()),
            ("quota", &defaults::etcd::quota(node, cluster).to_string()),
            ("certificates", &unit_arguments(&certificates)),
            ("arguments", &unit_arguments(&arguments)),
        ];
        let variables = environment_file(&cluster.variables);
        files.extend([
            File::private(format!("/etc/kedger/{name}.env"), &variables),
            unit(&name, fill(include_str!("units/etcd.service"), &values)).for_root(),
        ]);
    }
    Ok(files)
}

fn certificates(node: &Node, address: Ipv4Addr, cluster: &EtcdCluster) -> Result<[File; 2], Error> {
    let own_certificate = |purpose, usage, names: &[String]| {
        let common_name = format!("etcd-{}-{purpose}", cluster.name);
        certificate(
            node,
            &format!("{common_name}.pem"),
            &node.keys.etcd,
            &common_name,
            usage,
            names,
        )
    };
    let address = address.to_string();
    Ok([
        own_certificate(
            "server",
            Usage::Server,
            &[address.clone(), Ipv4Addr::LOCALHOST.to_string()],
        )?,
        own_certificate("peer", Usage::Peer, &[address])?,
    ])
}

fn arguments(node: &Node, address: Ipv4Addr, cluster: &EtcdCluster) -> Result<Vec<String>, Error> {
    let name = format!("etcd-{}", cluster.name);
    let client = ports(&cluster.name).client;
    let peer_url = peer_url(&cluster.name, address);
    let own = cluster
        .members
        .iter()
        .find(|member| member.group == node.group.name);
    let own =
        own.ok_or_else(|| Error::Unplaced(format!("the member of {name} on {}", node.name)))?;
    // The unit copies the certificates to these paths.
    let ca = format!("/run/{name}/etcd-ca.crt");
    let server_pem = format!("/run/{name}/{name}-server.pem");
    let peer_pem = format!("/run/{name}/{name}-peer.pem");
    Ok(vec![
        format!("--name={}", own.name),
        format!("--data-dir=/mnt/{name}/data"),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--listen-peer-urls={peer_url}"),
        format!("--advertise-client-urls=https://{address}:{client}"),
        format!(
            "--listen-client-urls=https://{address}:{client},{}",
            local_url(&cluster.name)
        ),
        format!(
            "--listen-metrics-urls={}",
            defaults::etcd::metrics_urls(node, cluster)
        ),
        "--client-cert-auth".to_owned(),
        format!("--trusted-ca-file={ca}"),
        format!("--cert-file={server_pem}"),
        format!("--key-file={server_pem}"),
        "--peer-client-cert-auth".to_owned(),
        format!("--peer-cert-allowed-cn={name}-peer"),
        format!("--peer-trusted-ca-file={ca}"),
        format!("--peer-cert-file={peer_pem}"),
        format!("--peer-key-file={peer_pem}"),
        // The gateway would need the server's certificate to be a client's as well.
        "--enable-grpc-gateway=false".to_owned(),
    ])
}
