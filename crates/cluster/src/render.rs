//! Showing what each machine would get, without a cloud.

use std::net::{Ipv4Addr, SocketAddr};

use kedger_cloud::{Api, Bearings, MachinePlan};
use kedger_engine::Failure;
use kedger_node::{File, shared_cloud_config};
use kedger_pki::{Secret, SshKey};
use kedger_spec::Role;

use crate::downloads::{Effort, Order};
use crate::recipe::Recipe;
use crate::{Error, Kedger, versions};
use kedger_plan::blueprint;
use kedger_plan::state::Record;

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
        cluster.enrol_pools(&mut record)?;
        let offer = cluster.provider.estimate(&cluster.spec);
        let supply = self.supply(&cluster)?;
        let releases = supply
            .foresee(
                &Order::of(&cluster.spec),
                Effort::Offline,
                &offer.architectures.values().copied().collect(),
                &record.releases,
            )
            .await?;
        let recipe = Recipe {
            addon_images: crate::recipe::addon_images(&record, &cluster.spec.kubernetes_version),
            cluster,
            blueprint,
            offer,
            releases,
            mirror: supply.url(),
            allocates_ranges: record.has_had_pools,
        };
        let machines = recipe.blueprint.machines.iter().map(|machine| {
            Ok(Rendered {
                machine: machine.name.clone(),
                files: files(&recipe, &record, machine)?,
            })
        });
        let pools = recipe.cluster.pools(&record.id).into_iter().map(|pool| {
            let (plan, files) =
                recipe.draft_pool(&record.id, pool, api(&recipe, &record).internal)?;
            let mut files: Vec<_> = files.into_iter().map(File::masked).collect();
            let user_data = shared_cloud_config(&recipe.login(&masked_host_key()), &files);
            let user_data = kedger_node::user_data(user_data, &plan.group.fittings.user_data);
            files.push(File::plain(USER_DATA, user_data));
            Ok(Rendered {
                machine: plan.name,
                files,
            })
        });
        machines.chain(pools).collect()
    }
}

fn api(recipe: &Recipe, record: &Record) -> Api {
    let balancer = SocketAddr::from((example(2), recipe.blueprint.api_port));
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

fn files(recipe: &Recipe, record: &Record, machine: &MachinePlan) -> Result<Vec<File>, Failure> {
    let (node, distribution) = (recipe.node(machine)?, recipe.cluster.distribution);
    let api = api(recipe, record);
    let bearings = record
        .machines
        .get(&machine.name)
        .and_then(|entry| entry.bearings.clone())
        .unwrap_or_else(|| Bearings {
            api: api.internal,
            downloads: recipe
                .cluster
                .provider
                .serves_downloads()
                .then(|| format!("http://{}", example(1))),
            way_out: None,
            mtu: None,
        });
    let mut files: Vec<_> = recipe
        .user_data_files(machine, &bearings)?
        .into_iter()
        .map(File::masked)
        .collect();
    let host_key = masked_host_key();
    let own = kedger_node::cloud_config(&machine.name, &recipe.login(&host_key), &files);
    let user_data = kedger_node::user_data(own, &node.group.fittings.user_data);
    files.push(File::plain(USER_DATA, user_data));
    if machine.role == Role::Node {
        let secret = recipe.worker_secret_files(machine, &bearings)?;
        files.extend(secret.into_iter().map(File::masked));
    }
    if machine.role == Role::ControlPlane {
        let peers = recipe.blueprint.control_planes().zip(10..=u8::MAX);
        let addresses = peers.map(|(peer, host)| {
            record
                .machines
                .get(&peer.name)
                .and_then(|entry| entry.address)
                .unwrap_or(example(host))
        });
        let devices = recipe
            .volumes(machine)
            .into_values()
            .map(|volume| format!("/dev/disk/by-id/{volume}"));
        let placement = recipe.placement(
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
