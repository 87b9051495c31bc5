//! Showing what each machine would get, without a cloud.

use std::net::{Ipv4Addr, SocketAddr};

use kedger_cloud::{Api, BootstrapEndpoints, MachinePlan};
use kedger_engine::Failure;
use kedger_node::{File, shared_cloud_config};
use kedger_pki::{Secret, SshKey};
use kedger_plan::blueprint;
use kedger_plan::state::ClusterRecord;
use kedger_spec::Role;

use crate::desired::config::ClusterConfig;
use crate::desired::downloads::{LookupDepth, Order};
use crate::desired::versions;
use crate::{Error, Kedger};

/// Where cloud-init keeps a machine's user data.
const USER_DATA: &str = "/var/lib/cloud/instance/user-data.txt";

/// The files of a machine, or of all that an autoscaled pool has, with every secret masked.
#[derive(Clone, Debug)]
pub struct Rendered {
    pub machine: String,
    pub files: Vec<File>,
}

impl Kedger {
    pub async fn render(&self, name: &str) -> Result<Vec<Rendered>, Error> {
        let (cluster, mut record) = self.open(name).await?;
        if let Some(channel) = versions::unasked(&cluster.spec, &record) {
            self.note(format!(
                "the channel {channel} is asked at the next update; until then the version {} is a guess",
                cluster.spec.kubernetes_version
            ));
        }
        let blueprint =
            blueprint::draw(&cluster.spec, &mut record, cluster.distribution.listeners())?;
        cluster.register_pools(&mut record)?;
        let preflight = cluster.provider.estimate(&cluster.spec);
        let download_source = self.download_source(&cluster)?;
        let releases = download_source
            .plan(
                &Order::of(&cluster.spec),
                LookupDepth::Offline,
                &preflight.architectures.values().copied().collect(),
                &record.releases,
            )
            .await?;
        let config = ClusterConfig {
            addon_images: crate::desired::config::addon_images(
                &record,
                &cluster.spec.kubernetes_version,
            ),
            cluster,
            blueprint,
            preflight,
            releases,
            mirror: download_source.url(),
            allocates_ranges: record.has_had_pools,
        };
        let machines = config.blueprint.machines.iter().map(|machine| {
            Ok(Rendered {
                machine: machine.name.clone(),
                files: files(&config, &record, machine)?,
            })
        });
        let pools = config.cluster.pools(&record.id).into_iter().map(|pool| {
            let (plan, files) =
                config.draft_pool(&record.id, pool, api(&config, &record).internal)?;
            let mut files: Vec<_> = files.into_iter().map(File::masked).collect();
            let user_data = shared_cloud_config(&config.login(&masked_host_key()), &files);
            let user_data = kedger_node::user_data(user_data, &plan.group.customization.user_data);
            files.push(File::plain(USER_DATA, user_data));
            Ok(Rendered {
                machine: plan.name,
                files,
            })
        });
        machines.chain(pools).collect()
    }
}

fn api(config: &ClusterConfig, record: &ClusterRecord) -> Api {
    let balancer = SocketAddr::from((example(2), config.blueprint.api_port));
    record.api.clone().unwrap_or(Api {
        internal: balancer,
        external: balancer,
        alternatives: Vec::new(),
    })
}

fn masked_host_key() -> SshKey {
    SshKey {
        private: Secret::new("(secret)"),
        public: "(made with the machine)".to_owned(),
    }
}

fn files(
    config: &ClusterConfig,
    record: &ClusterRecord,
    machine: &MachinePlan,
) -> Result<Vec<File>, Failure> {
    let (node, distribution) = (config.node(machine)?, config.cluster.distribution);
    let api = api(config, record);
    let endpoints = record
        .machines
        .get(&machine.name)
        .and_then(|entry| entry.endpoints.clone())
        .unwrap_or_else(|| BootstrapEndpoints {
            api: api.internal,
            downloads: config
                .cluster
                .provider
                .serves_downloads()
                .then(|| format!("http://{}", example(1))),
            nat_route: None,
            mtu: None,
        });
    let mut files: Vec<_> = config
        .user_data_files(machine, &endpoints)?
        .into_iter()
        .map(File::masked)
        .collect();
    let host_key = masked_host_key();
    let own = kedger_node::cloud_config(&machine.name, &config.login(&host_key), &files);
    let user_data = kedger_node::user_data(own, &node.group.customization.user_data);
    files.push(File::plain(USER_DATA, user_data));
    if machine.role == Role::Node {
        let secret = config.worker_secret_files(machine, &endpoints)?;
        files.extend(secret.into_iter().map(File::masked));
    }
    if machine.role == Role::ControlPlane {
        let peers = config.blueprint.control_planes().zip(10..=u8::MAX);
        let addresses = peers.map(|(peer, host)| {
            record
                .machines
                .get(&peer.name)
                .and_then(|entry| entry.address)
                .unwrap_or(example(host))
        });
        let devices = config
            .volumes(machine)
            .into_values()
            .map(|volume| format!("/dev/disk/by-id/{volume}"));
        let placement = config.placement(
            machine,
            addresses.collect(),
            devices.collect(),
            &api,
            !record.founded,
        )?;
        files.extend(
            distribution
                .secret_files(&node, &placement)?
                .into_iter()
                .map(File::masked),
        );
    }
    Ok(files)
}

/// An address from the range that is reserved for documentation.
fn example(host: u8) -> Ipv4Addr {
    Ipv4Addr::new(192, 0, 2, host)
}
