//! What an update that has succeeded must leave. It is judged by the world, not by the planner.

use kedger_plan::state::Lifecycle;
use kedger_spec::Role;

use super::operation::{Outcome, require};
use super::{Cluster, Command, Manifest, Run};

pub fn require_converged(cluster: &Cluster, manifest: &Manifest) -> Outcome {
    the_groups_have_their_machines(cluster, manifest)?;
    every_machine_works_with_its_desired_files(cluster, manifest)?;
    etcd_has_one_healthy_member_for_each_control_plane(cluster, manifest)?;
    the_state_has_nothing_under_way(cluster)?;
    let mut next = Run::new(cluster, Command::Update, manifest);
    let observed = next.observe_first()?;
    let pending = next.pending(&observed)?;
    require(
        pending.is_empty(),
        format_args!("the next update has work: {pending:?}"),
    )
}

fn the_groups_have_their_machines(cluster: &Cluster, manifest: &Manifest) -> Outcome {
    let (world, groups) = (&cluster.world, manifest.spec.groups.iter());
    let wanted = groups.flat_map(|it| std::iter::repeat_n(&it.name, it.min_size as usize));
    let servers = world.servers.values();
    let servers = servers.filter(|it| !it.is_autoscaled || manifest.pool().is_none());
    let mut has = Vec::from_iter(servers.map(|server| &server.group));
    has.sort();
    require(
        wanted.eq(has.iter().copied()),
        format_args!("the servers are of {has:?}"),
    )?;
    let orphan = world
        .nodes
        .keys()
        .find(|name| !world.servers.contains_key(*name) && !name.starts_with("pool-"));
    require(
        orphan.is_none(),
        format_args!("the Node {orphan:?} has no server"),
    )
}

fn every_machine_works_with_its_desired_files(cluster: &Cluster, manifest: &Manifest) -> Outcome {
    let (world, version) = (&cluster.world, &manifest.spec.kubernetes_version);
    for (name, server) in &world.servers {
        let files = manifest.files_of(server.role, version, cluster.state.has_had_pools);
        let works = match server.role {
            Role::Bastion => server.is_on,
            role => {
                world.is_available(name, server)
                    && (role == Role::Node || world.serves_api(server))
                    && server.version == *version
                    && server.pods_trust == manifest.cas
            }
        };
        let is_done = works && server.files == files && server.has_node_defaults;
        require(is_done, format_args!("{name} is left as {server:?}"))?;
    }
    require(
        world.deregistered.is_empty(),
        "a control plane takes no traffic",
    )
}

fn etcd_has_one_healthy_member_for_each_control_plane(
    cluster: &Cluster,
    manifest: &Manifest,
) -> Outcome {
    let (world, wanted) = (&cluster.world, manifest.spec.etcd[0].members.len());
    let list = world.member_list();
    let is_right = list.is_whole() && list.members.len() == wanted && world.volumes.len() == wanted;
    require(
        is_right,
        format_args!("etcd has {list} on {:?}", world.volumes),
    )
}

fn the_state_has_nothing_under_way(Cluster { world, state }: &Cluster) -> Outcome {
    let own = world.servers.iter().filter(|(_, it)| !it.is_autoscaled);
    let knows_all = own.map(|(name, _)| name).eq(state.machines.keys());
    require(knows_all, "the state has other machines than the cloud")?;
    for (name, entry) in &state.machines {
        let is_at_rest = entry.lifecycle == Lifecycle::Running && !entry.is_surplus;
        require(
            is_at_rest,
            format_args!("{name} is left {:?}", entry.lifecycle),
        )?;
    }
    require(
        !state.upgrading && state.restore.is_none(),
        "an upgrade or a restore has not ended",
    )
}
