//! A control plane's member of each etcd cluster, each on its own volume.

use std::net::Ipv4Addr;

use kedger_pki::Usage;
use kedger_spec::EtcdCluster;

use super::credentials::{certificate, path};
use super::{Node, Placement};
use crate::quote::{fill, shell_variables, unit_arguments};
use crate::setup::{script, unit};
use crate::{Error, File};

pub(super) const AUTHORITY: &str = "/etc/kubernetes/pki/etcd-ca.crt";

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

pub(super) fn files(node: &Node, placement: &Placement) -> Result<Vec<File>, Error> {
    let clusters = &node.spec.etcd;
    let members: Vec<_> = clusters
        .iter()
        .map(|cluster| format!("etcd-{}:{}", cluster.name, ports(&cluster.name).health))
        .collect();
    let mut files = vec![
        File::plain(AUTHORITY, node.keys.etcd.bundle()),
        File::plain(
            "/etc/kedger/etcd",
            shell_variables(&[("MEMBERS", members.join(" "))])?,
        ),
        script("volume", include_str!("scripts/volume.sh")),
    ];
    if placement.founding {
        files.push(File::plain(
            "/var/lib/kedger/founding",
            "ETCD_INITIAL_CLUSTER_STATE=new\n",
        ));
    }
    for cluster in clusters {
        files.extend(member(node, placement, cluster)?);
    }
    Ok(files)
}

fn member(node: &Node, placement: &Placement, cluster: &EtcdCluster) -> Result<[File; 4], Error> {
    let name = format!("etcd-{}", cluster.name);
    let device = placement
        .devices
        .get(&cluster.name)
        .ok_or_else(|| Error::Unplaced(format!("the volume of {name}")))?;
    let service = |template, arguments: &[String]| {
        fill(
            template,
            &[("name", &name), ("arguments", &unit_arguments(arguments))],
        )
    };
    let own_certificate = |purpose, usage, names: &[String]| {
        let common_name = format!("{name}-{purpose}");
        certificate(
            node,
            &format!("{common_name}.pem"),
            &node.keys.etcd,
            &common_name,
            usage,
            names,
        )
    };
    let address = placement.address.to_string();
    Ok([
        unit(
            &format!("{name}-volume"),
            service(
                include_str!("units/etcd-volume.service"),
                &[device.clone(), format!("/mnt/{name}")],
            ),
        ),
        unit(
            &name,
            service(
                include_str!("units/etcd.service"),
                &arguments(node, placement, cluster)?,
            ),
        ),
        own_certificate(
            "server",
            Usage::Server,
            &[address.clone(), Ipv4Addr::LOCALHOST.to_string()],
        )?,
        own_certificate("peer", Usage::Peer, &[address])?,
    ])
}

fn arguments(
    node: &Node,
    placement: &Placement,
    cluster: &EtcdCluster,
) -> Result<Vec<String>, Error> {
    let name = format!("etcd-{}", cluster.name);
    let Ports {
        client,
        peer,
        health,
    } = ports(&cluster.name);
    let address = placement.address;
    let own = cluster
        .members
        .iter()
        .find(|member| member.group == node.group.name);
    let own =
        own.ok_or_else(|| Error::Unplaced(format!("the member of {name} on {}", node.name)))?;
    let peers = cluster
        .members
        .iter()
        .map(|member| match placement.peers.get(&member.group) {
            Some(address) => Ok(format!("{}=https://{address}:{peer}", member.name)),
            None => Err(Error::Unplaced(format!("the machine of {}", member.group))),
        });
    let (server_pem, peer_pem) = (
        path(&format!("{name}-server.pem")),
        path(&format!("{name}-peer.pem")),
    );
    Ok(vec![
        format!("--name={}", own.name),
        format!("--data-dir=/mnt/{name}/data"),
        format!(
            "--initial-cluster={}",
            peers.collect::<Result<Vec<_>, _>>()?.join(",")
        ),
        format!("--initial-cluster-token={name}.{}", node.spec.name),
        format!("--initial-advertise-peer-urls=https://{address}:{peer}"),
        format!("--listen-peer-urls=https://{address}:{peer}"),
        format!("--advertise-client-urls=https://{address}:{client}"),
        format!(
            "--listen-client-urls=https://{address}:{client},{}",
            local_url(&cluster.name)
        ),
        format!(
            "--listen-metrics-urls=http://{}:{health}",
            Ipv4Addr::LOCALHOST
        ),
        "--client-cert-auth".to_owned(),
        format!("--trusted-ca-file={AUTHORITY}"),
        format!("--cert-file={server_pem}"),
        format!("--key-file={server_pem}"),
        "--peer-client-cert-auth".to_owned(),
        format!("--peer-cert-allowed-cn={name}-peer"),
        format!("--peer-trusted-ca-file={AUTHORITY}"),
        format!("--peer-cert-file={peer_pem}"),
        format!("--peer-key-file={peer_pem}"),
        // The gateway would need the server's certificate to be a client's as well.
        "--enable-grpc-gateway=false".to_owned(),
    ])
}
