//! What no change to the world may do. Each rule compares the world before and after one change.

use std::rc::Rc;

use kedger_spec::{Group, Role};

use super::operation::Outcome;
use super::world::{DEMAND, Server};
use super::{Run, Stop, World};

/// It gives what is wrong, if anything is.
type Rule = fn(&Run, &World) -> Option<String>;

const RULES: [Rule; 7] = [
    etcd_keeps_its_quorum_and_the_api_answers,
    the_last_copy_of_the_data_stays,
    a_group_keeps_to_max_unavailable,
    a_group_keeps_to_max_surge,
    a_node_is_drained_before_its_pods_would_die,
    no_worker_is_newer_than_a_control_plane,
    a_backup_comes_before_a_new_version,
];

impl Run<'_> {
    pub(super) fn change(&mut self, change: impl FnOnce(&mut World)) -> Outcome {
        self.change_uninterrupted(change)?;
        self.checkpoint();
        Ok(())
    }

    pub(super) fn change_uninterrupted(&mut self, change: impl FnOnce(&mut World)) -> Outcome {
        let before = self.world.clone();
        change(&mut self.world);
        let violation = RULES.iter().find_map(|rule| rule(self, &before));
        violation.map_or(Ok(()), |text| Err(Stop::Violated(text)))
    }

    fn losses_in(&self, group: &Group) -> usize {
        usize::from(self.group_with_loss.as_ref() == Some(&group.name))
    }

    fn worker_groups(&self) -> impl Iterator<Item = &Group> {
        (self.manifest.spec.groups.iter()).filter(|group| group.role == Role::Node)
    }
}

/// Of one or two members none can be spared, so one of those may be stopped. Before etcd is founded
/// and during a restore, it serves nobody.
fn etcd_keeps_its_quorum_and_the_api_answers(run: &Run, before: &World) -> Option<String> {
    let is_in_use = run.state.founded && run.state.restore.is_none();
    if !is_in_use || run.world.api_answers() || before.votes().0 <= 2 {
        return None;
    }
    if before.has_quorum() && !run.world.has_quorum() {
        return Some("etcd has lost its quorum".to_owned());
    }
    (before.api_answers()).then(|| "the API no longer answers".to_owned())
}

fn the_last_copy_of_the_data_stays(run: &Run, before: &World) -> Option<String> {
    let after = &run.world;
    let (group, _) = before.volumes.iter().find(|(group, volume)| {
        volume.has_data()
            && !after.volumes.get(*group).is_some_and(|it| it.has_data())
            && (after.copies_besides(group) == 0
                || after.members.iter().any(|it| it.name == **group))
    })?;
    (run.state.restore.is_none()).then(|| format!("etcd still needs the data of {group}"))
}

/// A restart or a reboot cannot surge, so it may always take one machine.
fn a_group_keeps_to_max_unavailable(run: &Run, before: &World) -> Option<String> {
    run.worker_groups().find_map(|group| {
        let available = |world: &World| {
            let own = world
                .servers
                .iter()
                .filter(|(_, it)| it.group == group.name);
            own.filter(|(name, it)| world.is_available(name, it))
                .count()
        };
        let limit = group.rolling_update.limits(group.min_size).unavailable as usize;
        let limit = limit.max(usize::from(!run.is_removing)) + run.losses_in(group);
        let has_pool = group.autoscale && before.pool_template.is_some();
        let size = group.min_size as usize + if has_pool { DEMAND } else { 0 };
        let left = available(&run.world);
        (left + limit < size && left < available(before)).then(|| {
            format!(
                "{} exceeds maxUnavailable: {left} of {size} are left",
                group.name
            )
        })
    })
}

fn a_group_keeps_to_max_surge(run: &Run, before: &World) -> Option<String> {
    run.worker_groups().find_map(|group| {
        let is_own = |server: &&Rc<Server>| server.group == group.name && !server.is_autoscaled;
        let count = |world: &World| world.servers.values().filter(is_own).count();
        let limit = group.min_size + group.rolling_update.limits(group.min_size).surge;
        (count(&run.world) > count(before).max(limit as usize) + run.losses_in(group))
            .then(|| format!("{} exceeds maxSurge", group.name))
    })
}

/// Unless no other node could take them. Kubernetes supports no new minor version under running pods.
fn a_node_is_drained_before_its_pods_would_die(run: &Run, before: &World) -> Option<String> {
    let (name, _) = before.servers.iter().find(|(name, server)| {
        let now = run.world.servers.get(*name);
        let takes_its_pods = |(other, it): (&String, &Rc<Server>)| {
            other != *name
                && it.role == Role::Node
                && !it.is_autoscaled
                && before.is_available(other, it)
        };
        now.is_none_or(|now| !now.is_on || now.version.minor != server.version.minor)
            && server.role == Role::Node
            && before.is_available(name, server)
            && before.servers.iter().any(takes_its_pods)
    })?;
    Some(format!("{name} was not drained"))
}

fn no_worker_is_newer_than_a_control_plane(run: &Run, _: &World) -> Option<String> {
    let servers = || run.world.servers.values();
    let control_planes = servers().filter(|it| it.role == Role::ControlPlane && it.has_secrets);
    let oldest = control_planes.map(|server| server.version.minor).min()?;
    let mut workers = servers().chain(&run.world.pool_template);
    let newer = workers.find(|it| it.role == Role::Node && it.version.minor > oldest)?;
    Some(format!(
        "a kubelet of {} is newer than an API server",
        newer.group
    ))
}

fn a_backup_comes_before_a_new_version(run: &Run, before: &World) -> Option<String> {
    let newest = |world: &World| {
        let versions = world.servers.values().map(|it| &it.version);
        versions.map(|it| (it.minor, it.patch)).max()
    };
    let is_first = !run.world.has_backup && newest(&run.world) > Some(newest(before)?);
    is_first.then(|| "the upgrade has begun without a backup".to_owned())
}
