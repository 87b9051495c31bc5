//! The flags that end up in the manifests, and that any cloud may read.

use std::path::PathBuf;

use kedger_engine::Failure;
use kedger_spec::{Options, Source};

use super::OpenStack;
use crate::arguments::{self, Flag};

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster")]
pub struct Shape {
    /// Where to build it: hetzner, openstack or local
    #[arg(long)]
    pub cloud: Option<String>,
    /// The zones of its machines
    #[arg(long, value_delimiter = ',')]
    zones: Vec<String>,
    /// The zones of its control planes
    #[arg(
        long,
        alias = "master-zones",
        value_name = "ZONES",
        value_delimiter = ','
    )]
    control_plane_zones: Vec<String>,
    /// How many control planes: an odd number [default: 1]
    #[arg(
        long,
        alias = "master-count",
        value_name = "COUNT",
        allow_negative_numbers = true
    )]
    control_plane_count: Option<u32>,
    /// How many workers [default: one in each zone]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    node_count: Option<u32>,
    /// The control planes' machine type
    #[arg(long, alias = "master-size", value_name = "TYPE")]
    control_plane_size: Vec<String>,
    /// The workers' machine type, and on Hetzner others to fall back on
    #[arg(long, value_name = "TYPE")]
    node_size: Vec<String>,
    /// Every machine's image
    #[arg(long)]
    image: Option<String>,
    /// The control planes' image
    #[arg(long, alias = "master-image", value_name = "IMAGE")]
    control_plane_image: Option<String>,
    /// The workers' image
    #[arg(long, value_name = "IMAGE")]
    node_image: Option<String>,
    /// The size of the control planes' boot volumes
    #[arg(
        long,
        alias = "master-volume-size",
        value_name = "GB",
        allow_negative_numbers = true
    )]
    control_plane_volume_size: Option<u32>,
    /// The size of the workers' boot volumes
    #[arg(long, value_name = "GB", allow_negative_numbers = true)]
    node_volume_size: Option<u32>,
    /// The type of the control planes' boot volumes
    #[arg(long, value_name = "TYPE")]
    control_plane_volume_type: Option<String>,
    /// The type of the workers' boot volumes
    #[arg(long, value_name = "TYPE")]
    node_volume_type: Option<String>,
    /// Existing security groups to add to the control planes
    #[arg(
        long,
        alias = "master-security-groups",
        value_name = "GROUPS",
        value_delimiter = ','
    )]
    control_plane_security_groups: Vec<String>,
    /// Existing security groups to add to the workers
    #[arg(long, value_name = "GROUPS", value_delimiter = ',')]
    node_security_groups: Vec<String>,
    /// Whether machines on public subnets get public addresses [default: true]
    #[arg(long, optional_switch())]
    associate_public_ip: Option<bool>,
    /// Labels for the cloud's machines, such as "Owner=Platform,Tier=test"
    #[arg(long, value_name = "LABELS")]
    cloud_labels: Option<String>,
    /// The Kubernetes distribution: kubernetes, k3s or rke2
    #[arg(long, value_name = "NAME")]
    distribution: Option<String>,
    /// The version, such as 1.34.3 or v1.34.3+k3s1; for k3s and rke2 also a channel, such as stable
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// Feature gates for every component, such as +SomeGate,-AnotherGate
    #[arg(
        long,
        value_name = "GATES",
        value_delimiter = ',',
        allow_hyphen_values = true
    )]
    kubernetes_feature_gates: Vec<String>,
    /// The pod network (CNI): cilium, calico, flannel, canal, kubenet or cni
    #[arg(long, value_name = "KIND")]
    networking: Option<String>,
    /// The machines' address range
    #[arg(long, value_name = "CIDR")]
    network_cidr: Option<String>,
    /// An existing network to use, by its ID
    #[arg(long, alias = "vpc", value_name = "ID")]
    network_id: Option<String>,
    /// Existing subnets to use, by their IDs: one for each zone, or one for all
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    subnets: Vec<String>,
    /// Existing utility subnets to use, likewise
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    utility_subnets: Vec<String>,
    /// public or private
    #[arg(short, long)]
    topology: Option<String>,
    /// Add a machine through which SSH reaches private ones
    #[arg(long, switch(false))]
    bastion: bool,
    /// The bastion's image
    #[arg(long, value_name = "IMAGE")]
    bastion_image: Option<String>,
    /// public or internal
    #[arg(long, value_name = "TYPE")]
    api_loadbalancer_type: Option<String>,
    /// A DNS name for the API's certificate
    #[arg(long, alias = "master-public-name", value_name = "NAME")]
    api_public_name: Option<String>,
    /// The etcd clusters [default: main,events]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    etcd_clusters: Vec<String>,
    /// The type of etcd's volumes
    #[arg(long, value_name = "TYPE")]
    etcd_storage_type: Option<String>,
    /// Who may reach the API
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    admin_access: Vec<String>,
    /// Who may reach SSH
    #[arg(long, value_name = "CIDRS", value_delimiter = ',')]
    ssh_access: Vec<String>,
    /// A key that may log in to machines [default: ~/.ssh/id_ed25519.pub, ~/.ssh/id_rsa.pub]
    #[arg(long, value_name = "FILE", value_parser = arguments::path)]
    ssh_public_key: Option<PathBuf>,
    /// Give local machines egress to this computer's network
    #[arg(long, switch(false))]
    local_egress: bool,
    /// Set a field of the Cluster, such as spec.clusterDNSDomain=corp.local
    #[arg(long, alias = "override", value_name = "PATH=VALUE")]
    set: Vec<String>,
    /// Removes a field of the cluster's manifest, before any is set
    #[arg(long, value_name = "spec.PATH", value_delimiter = ',')]
    unset: Vec<String>,
    #[arg(long, hide = true)]
    dns: Option<String>,
    #[arg(long, hide = true)]
    dns_zone: Option<String>,
    #[arg(long, hide = true)]
    authorization: Option<String>,
    #[arg(long, hide = true)]
    channel: Option<String>,
}

impl Shape {
    pub fn options(self, name: String, openstack: OpenStack) -> Result<Options, Failure> {
        let egress = (
            "cloudConfig.local.egress".to_owned(),
            true.into(),
            "--local-egress".to_owned(),
        );
        let zone = self.dns_zone.filter(|zone| !zone.is_empty());
        let zone = zone.map(|zone| ("dnsZone".to_owned(), zone.into(), "--dns-zone".to_owned()));
        Ok(Options {
            name,
            zones: self.zones,
            control_plane_zones: self.control_plane_zones,
            control_plane_count: self.control_plane_count,
            node_count: self.node_count,
            control_plane_size: joined(&self.control_plane_size),
            node_size: joined(&self.node_size),
            image: self.image,
            control_plane_image: self.control_plane_image,
            node_image: self.node_image,
            distribution: self.distribution,
            kubernetes_version: self.kubernetes_version,
            networking: self.networking,
            network_cidr: self.network_cidr,
            network_id: self.network_id,
            topology: self.topology,
            bastion: self.bastion,
            bastion_image: self.bastion_image,
            bastion_size: None,
            default_machine_types: Default::default(),
            control_plane_volume_size: self.control_plane_volume_size,
            node_volume_size: self.node_volume_size,
            control_plane_volume_type: self.control_plane_volume_type,
            node_volume_type: self.node_volume_type,
            control_plane_security_groups: self.control_plane_security_groups,
            node_security_groups: self.node_security_groups,
            associate_public_ip: self.associate_public_ip,
            cloud_labels: self.cloud_labels,
            subnets: self.subnets,
            utility_subnets: self.utility_subnets,
            api_loadbalancer_type: self.api_loadbalancer_type,
            api_public_name: self.api_public_name,
            etcd_storage_type: self.etcd_storage_type,
            dns: self.dns,
            authorization: self.authorization,
            channel: self.channel,
            feature_gates: self.kubernetes_feature_gates,
            etcd_clusters: self.etcd_clusters,
            admin_access: self.admin_access,
            ssh_access: self.ssh_access,
            ssh_public_key: public_key(self.ssh_public_key)?,
            set: self.set,
            unset: self.unset,
            extra: self
                .local_egress
                .then_some(egress)
                .into_iter()
                .chain(zone)
                .collect(),
            cloud_flags: openstack.given(),
        })
    }
}

fn joined(list: &[String]) -> Option<String> {
    Some(list.join(",")).filter(|text| !text.is_empty())
}

fn public_key(given: Option<PathBuf>) -> Result<Option<Source>, Failure> {
    let usual = || {
        let folder = std::env::home_dir()?.join(".ssh");
        ["id_ed25519.pub", "id_rsa.pub"]
            .map(|name| folder.join(name))
            .into_iter()
            .find(|path| path.is_file())
    };
    let source = given
        .or_else(usual)
        .map(|path| arguments::source(&path))
        .transpose();
    source.map_err(|failure| Failure::permanent(format!("--ssh-public-key: {}", failure.message)))
}
