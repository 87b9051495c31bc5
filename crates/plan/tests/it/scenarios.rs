//! The shapes of clusters, and the operations that each is taken through.

use kedger_node::NodeComponent;
use kedger_spec::Role;
use semver::Version;

use crate::model::{BAD, Cluster, Command, Loss, Manifest, Stop, Unit, require_converged};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// One control plane and nothing else.
    Single,
    /// One control plane and three workers.
    Small,
    /// Three control planes and one worker.
    HighlyAvailable,
    /// One control plane, two groups of one worker, and a bastion as the only way in.
    Private,
    /// Three control planes, two groups of workers, and a bastion.
    Large,
}

/// A cluster, and what the operator is about to do to it.
pub struct Scenario {
    pub cluster: Cluster,
    pub manifest: Manifest,
    pub command: Command,
    /// The manifest that the operator can go back to halfway, if there is one.
    pub previous: Option<Manifest>,
}

/// It turns a healthy cluster into a scenario, or gives `None` if the shape has no such thing.
pub type Operation = fn(Scenario) -> Option<Scenario>;

impl Shape {
    pub const ALL: [Self; 5] = [
        Self::Single,
        Self::Small,
        Self::HighlyAvailable,
        Self::Private,
        Self::Large,
    ];

    /// A healthy cluster, with nothing to update.
    pub fn build(self) -> Scenario {
        let (bastion, gpu) = (("bastions", Role::Bastion, 1), ("gpu", Role::Node, 1));
        let manifest = match self {
            Self::Single => Manifest::new(1, &[]),
            Self::Small => Manifest::new(1, &[("nodes", Role::Node, 3)]),
            Self::HighlyAvailable => Manifest::new(3, &[("nodes", Role::Node, 1)]),
            Self::Private => Manifest::new(1, &[bastion, gpu, ("nodes", Role::Node, 1)]),
            Self::Large => Manifest::new(3, &[bastion, gpu, ("nodes", Role::Node, 2)]),
        };
        let new = Scenario {
            cluster: Cluster::empty(),
            manifest,
            command: Command::Update,
            previous: None,
        };
        new.applied()
    }
}

impl Scenario {
    /// Runs the command, which must converge, and gives its transcript.
    pub fn converge(&mut self) -> String {
        let (outcome, transcript) = self.cluster.run(self.command, &self.manifest);
        let outcome = outcome.and_then(|()| require_converged(&self.cluster, &self.manifest));
        assert_eq!(outcome, Ok(()), "\n{transcript}");
        transcript
    }

    fn applied(mut self) -> Self {
        self.converge();
        (self.command, self.previous) = (Command::Update, None);
        self
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut Manifest)) -> Self {
        self.previous = Some(self.manifest.clone());
        edit(&mut self.manifest);
        self
    }

    pub fn with(mut self, command: Command) -> Self {
        self.command = command;
        self
    }

    /// Runs the command, which must fail without doing harm, and puts the manifest back.
    pub fn failed(mut self) -> Self {
        let (outcome, transcript) = self.cluster.run(self.command, &self.manifest);
        assert!(
            matches!(outcome, Err(Stop::Failed(_))),
            "{outcome:?}\n{transcript}"
        );
        self.manifest = self.previous.take().expect("an edit");
        self.with(Command::Update)
    }

    fn if_it_has_workers(mut self) -> Option<Self> {
        let has_workers = self.manifest.workers().next().is_some();
        has_workers.then_some(self)
    }

    /// The first machine of a group goes alone, so a batch of two needs as many.
    fn if_it_has_three_workers(mut self) -> Option<Self> {
        let has_them = self.manifest.workers().any(|group| group.min_size >= 3);
        has_them.then_some(self)
    }

    fn if_it_has_control_planes(self, count: usize) -> Option<Self> {
        (self.manifest.spec.etcd[0].members.len() == count).then_some(self)
    }

    fn upgraded_to(mut self, minor: u64, patch: u64) -> Self {
        self.manifest.spec.kubernetes_version = Version::new(1, minor, patch);
        self.with(Command::Upgrade)
    }
}

pub fn create(mut it: Scenario) -> Option<Scenario> {
    it.cluster = Cluster::empty();
    Some(it)
}

pub fn change_nothing(it: Scenario) -> Option<Scenario> {
    Some(it)
}

pub fn change_ssh_keys(it: Scenario) -> Option<Scenario> {
    Some(it.edit(|manifest| manifest.set_file(NodeComponent::Login, "new")))
}

pub fn change_a_file_asset(it: Scenario) -> Option<Scenario> {
    Some(it.edit(|manifest| manifest.set_file(NodeComponent::Runtime, "new")))
}

pub fn change_etcd_settings(it: Scenario) -> Option<Scenario> {
    Some(it.edit(|manifest| manifest.set_file(NodeComponent::Etcd, "new")))
}

pub fn trust_a_new_ca(mut it: Scenario) -> Option<Scenario> {
    it.manifest.cas.insert("ca-2".to_owned());
    Some(it)
}

pub fn defragment_etcd(mut it: Scenario) -> Option<Scenario> {
    it.cluster.world.is_fragmented = true;
    Some(it)
}

pub fn add_workers(it: Scenario) -> Option<Scenario> {
    Some(it.edit(|manifest| {
        manifest
            .workers()
            .take(1)
            .for_each(|group| group.min_size += 1);
        manifest.add_group("extra", Role::Node, 1);
    }))
}

/// One group is halved, and any other is deleted.
pub fn remove_workers(it: Scenario) -> Option<Scenario> {
    Some(it.if_it_has_workers()?.edit(|manifest| {
        manifest.spec.groups.retain(|group| group.name != "gpu");
        manifest.workers().for_each(|group| group.min_size /= 2);
    }))
}

pub fn grow_to_three_control_planes(it: Scenario) -> Option<Scenario> {
    let it = it.if_it_has_control_planes(1)?;
    Some(it.edit(|manifest| manifest.set_control_planes(&["cp-a", "cp-b", "cp-c"])))
}

pub fn shrink_to_one_control_plane(it: Scenario) -> Option<Scenario> {
    let it = it.if_it_has_control_planes(3)?;
    Some(it.edit(|manifest| manifest.set_control_planes(&["cp-b"])))
}

pub fn replace_every_machine(it: Scenario) -> Option<Scenario> {
    let it = it.edit(|manifest| manifest.set_machine_type("large"));
    Some(it.with(Command::RollingUpdate))
}

fn replace_workers(mut it: Scenario, max_surge: u32, max_unavailable: u32) -> Option<Scenario> {
    it.manifest.set_limits(max_surge, max_unavailable);
    let it = it.if_it_has_workers()?.edit(|manifest| {
        (manifest.workers()).for_each(|group| group.machine_type = "large".to_owned());
    });
    Some(it.with(Command::RollingUpdate))
}

pub fn replace_workers_with_surge(it: Scenario) -> Option<Scenario> {
    replace_workers(it, 1, 0)
}

pub fn replace_workers_two_at_a_time(it: Scenario) -> Option<Scenario> {
    replace_workers(it.if_it_has_three_workers()?, 0, 2)
}

pub fn replace_workers_with_both_limits(it: Scenario) -> Option<Scenario> {
    replace_workers(it.if_it_has_three_workers()?, 1, 1)
}

pub fn force_replacement(it: Scenario) -> Option<Scenario> {
    Some(it.with(Command::ForcedRollingUpdate))
}

pub fn reboot(it: Scenario) -> Option<Scenario> {
    Some(it.with(Command::ForcedReboot))
}

pub fn upgrade_to_a_patch(it: Scenario) -> Option<Scenario> {
    Some(it.upgraded_to(33, 5))
}

pub fn upgrade_in_place(it: Scenario) -> Option<Scenario> {
    Some(it.upgraded_to(34, 0))
}

pub fn upgrade_by_replacement(it: Scenario) -> Option<Scenario> {
    Some(it.upgraded_to(34, 0).with(Command::UpgradeByReplacement))
}

/// All control planes but one are gone with their volumes, or the only one is.
pub fn restore(mut it: Scenario) -> Option<Scenario> {
    let world = &mut it.cluster.world;
    world.has_backup = true;
    let control_planes = world.servers.keys().filter(|name| name.starts_with("cp-"));
    for name in Vec::from_iter(control_planes.take(2).cloned()) {
        world.lose(&name, Loss::DeletedWithVolume);
    }
    Some(it.with(Command::Restore))
}

pub fn start_stopped_units(mut it: Scenario) -> Option<Scenario> {
    for server in it.cluster.world.servers_mut() {
        let running = Unit::ALL.into_iter().filter(|unit| server.runs(*unit));
        server.stopped = running.collect();
    }
    Some(it)
}

pub fn take_back_a_bad_api_server_flag(it: Scenario) -> Option<Scenario> {
    Some(
        it.edit(|manifest| manifest.set_file(NodeComponent::Api, BAD))
            .failed(),
    )
}

pub fn take_back_a_bad_file_asset(it: Scenario) -> Option<Scenario> {
    Some(
        it.edit(|manifest| manifest.set_file(NodeComponent::Runtime, BAD))
            .failed(),
    )
}

pub fn correct_a_cluster_that_never_came_up(it: Scenario) -> Option<Scenario> {
    let it = create(it)?.edit(|manifest| manifest.set_file(NodeComponent::Api, BAD));
    Some(it.failed())
}

/// The state knows nothing of it.
pub fn repair_a_file_that_was_edited_by_hand(mut it: Scenario) -> Option<Scenario> {
    for server in it.cluster.world.servers_mut() {
        if server.role == Role::ControlPlane {
            server.write_files([(NodeComponent::Api, BAD.to_owned())]);
        }
    }
    Some(it)
}

pub fn add_a_pool(it: Scenario) -> Option<Scenario> {
    let has_no_bastion = it.manifest.spec.group("bastions").is_none();
    Some(has_no_bastion.then_some(it)?.edit(|manifest| {
        manifest.add_group("autoscaled", Role::Node, 0);
        (manifest.workers()).for_each(|group| group.autoscale = group.name == "autoscaled");
    }))
}

fn with_a_pool(it: Scenario) -> Option<Scenario> {
    let is_single = it.manifest.spec.groups.len() == 1;
    Some(add_a_pool(is_single.then_some(it)?)?.applied())
}

pub fn remove_a_pool(it: Scenario) -> Option<Scenario> {
    Some(with_a_pool(it)?.edit(|manifest| manifest.spec.groups.retain(|group| !group.autoscale)))
}

pub fn replace_autoscaled_machines(it: Scenario) -> Option<Scenario> {
    replace_workers(with_a_pool(it)?, 0, 1)
}

pub fn upgrade_with_a_pool(it: Scenario) -> Option<Scenario> {
    upgrade_in_place(with_a_pool(it)?)
}

pub fn give_autoscaled_machines_new_defaults(it: Scenario) -> Option<Scenario> {
    let mut it = with_a_pool(it)?;
    for server in it.cluster.world.servers_mut() {
        server.has_node_defaults = !server.is_autoscaled;
    }
    Some(it)
}

/// Declares one test for each operation, which calls `$test` with its name and itself.
macro_rules! for_every_operation {
    ($test:ident) => {
        $crate::scenarios::for_every_operation! { $test:
            create change_nothing change_ssh_keys change_a_file_asset change_etcd_settings
            trust_a_new_ca defragment_etcd
            add_workers remove_workers grow_to_three_control_planes shrink_to_one_control_plane
            replace_every_machine replace_workers_with_surge replace_workers_two_at_a_time
            replace_workers_with_both_limits force_replacement reboot
            upgrade_to_a_patch upgrade_in_place upgrade_by_replacement restore
            start_stopped_units take_back_a_bad_api_server_flag take_back_a_bad_file_asset
            correct_a_cluster_that_never_came_up repair_a_file_that_was_edited_by_hand
            add_a_pool remove_a_pool replace_autoscaled_machines upgrade_with_a_pool
            give_autoscaled_machines_new_defaults
        }
    };
    ($test:ident: $($operation:ident)*) => {
        mod $test {
            $(#[test]
            fn $operation() {
                super::$test(stringify!($operation), $crate::scenarios::$operation);
            })*
        }
    };
}
pub(crate) use for_every_operation;
