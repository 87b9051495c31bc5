//! All that the files of a cluster's machines are made from.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use jiff::Timestamp;
use kedger_cloud::{Api, Blueprint, MachinePlan, Offer};
use kedger_engine::Failure;
use kedger_node::{Login, Node, Placement};
use kedger_pki::SshKey;
use kedger_release::Release;

use crate::cluster::Cluster;
use crate::record::Releases;

pub(crate) struct Recipe {
    pub cluster: Cluster,
    pub blueprint: Blueprint,
    pub offer: Offer,
    pub releases: Releases,
    /// The mirror that machines download from, unless their cloud serves them.
    pub mirror: Option<String>,
}

impl Recipe {
    pub fn node<'a>(&'a self, machine: &'a MachinePlan) -> Result<Node<'a>, Failure> {
        let release = self
            .offer
            .architectures
            .get(&machine.group)
            .and_then(|arch| self.releases.get(arch));
        Ok(Node {
            spec: &self.cluster.spec,
            keys: &self.cluster.keys,
            release: release
                .ok_or_else(|| Failure::permanent(format!("no release fits {}", machine.name)))?,
            group: self.cluster.group(machine)?,
            name: &machine.name,
            pod_range: machine.pod_range,
            mtu: self.offer.mtu,
            now: Timestamp::now(),
        })
    }

    pub fn login<'a>(&'a self, host_key: &'a SshKey) -> Login<'a> {
        let operators = self.cluster.spec.ssh_public_keys.iter().map(String::as_str);
        Login {
            host_key,
            authorized_keys: [self.cluster.keys.ssh.public.as_str()]
                .into_iter()
                .chain(operators)
                .collect(),
        }
    }

    /// A control plane's volumes: the name of each, by etcd cluster.
    pub fn volumes(&self, machine: &MachinePlan) -> BTreeMap<String, String> {
        let spec = &self.cluster.spec;
        let volumes = spec.etcd.iter().filter_map(|etcd| {
            let member = etcd
                .members
                .iter()
                .find(|member| member.group == machine.group)?;
            Some((
                etcd.name.clone(),
                crate::blueprint::volume_name(spec, etcd, member),
            ))
        });
        volumes.collect()
    }

    /// Where a control plane stands, given the addresses of all, in the blueprint's order, and
    /// the devices of its own [`Recipe::volumes`].
    pub fn placement(
        &self,
        machine: &MachinePlan,
        addresses: Vec<Ipv4Addr>,
        devices: Vec<String>,
        api: Api,
        founding: bool,
    ) -> Result<Placement, Failure> {
        let peers: BTreeMap<_, _> = self
            .blueprint
            .control_planes()
            .map(|peer| peer.group.clone())
            .zip(addresses)
            .collect();
        Ok(Placement {
            address: *peers.get(&machine.group).ok_or_else(|| {
                Failure::permanent(format!("{} is no control plane", machine.name))
            })?,
            peers,
            devices: self.volumes(machine).into_keys().zip(devices).collect(),
            api: vec![api.internal.ip(), api.external.ip()],
            founding,
        })
    }
}

/// Images have the same names on every architecture, so any release tells them.
pub(crate) fn any_release(releases: &Releases) -> Result<&Release, Failure> {
    releases
        .values()
        .next()
        .ok_or_else(|| Failure::permanent("the cluster has no machines"))
}
