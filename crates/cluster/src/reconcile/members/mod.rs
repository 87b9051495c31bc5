//! Making etcd's members those of the blueprint: growth, repair, and a restore.

mod planes;
mod restoring;
mod tend;

use std::collections::BTreeSet;
use std::sync::Arc;

use kedger_cloud::{Infrastructure, Machine, MachinePlan};
use kedger_engine::{Action, Done, Failure, Found, Graph, Handle, Name, Work};
use kedger_remote::kubernetes::Kube;
use kedger_spec::Role;

use self::planes::Post;
use super::machines::powered;
use super::succession::delete_former_node;
use crate::Kedger;
use crate::diagnosis::Watch;
use crate::fleet::Fleet;
use crate::ledger::Ledger;
use crate::observe::{Seen, Snapshot};
use crate::recipe::Recipe;
use kedger_cloud::Blueprint;
use kedger_plan::state::RestoreStage;

/// The others hold only what expires, and are founded anew if they are lost.
pub(crate) const MAIN: &str = "main";

pub(super) struct EtcdSteps<'a> {
    kedger: &'a Kedger,
    recipe: &'a Recipe,
    awaited: &'a Blueprint,
    ledger: &'a Ledger,
    fleet: &'a Fleet<'a>,
    seen: &'a Seen,
    watch: &'a Watch<'a>,
}

impl<'a> EtcdSteps<'a> {
    pub fn new(kedger: &'a Kedger, snapshot: &'a Snapshot<'a>, watch: &'a Watch<'a>) -> Self {
        Self {
            kedger,
            recipe: &snapshot.recipe,
            awaited: &snapshot.awaited,
            ledger: snapshot.ledger,
            fleet: &snapshot.fleet,
            seen: &snapshot.seen,
            watch,
        }
    }

    /// One step sees to all members, each as soon as its machine is there, since one may need
    /// another for a quorum. With no sign of work it only looks, while the other steps go on.
    pub(super) fn tend_members(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        placed: Option<Done>,
    ) -> Result<Option<Done>, Failure> {
        if !self.ledger.read(|record| record.founded) {
            return self.fix_founders().map(|()| None);
        }
        let posts = self.posts(infrastructure)?;
        let tasks = match placed {
            Some(_) => Vec::new(),
            None => self.foreseen(&posts, graph)?,
        };
        let inputs = (self.door(infrastructure)?, placed);
        let work = self.tending(posts);
        let name = Name::new("members", "of etcd");
        if tasks.is_empty() {
            let look = graph.wait(name, inputs, work);
            return Ok(placed.map(|_| look.done()));
        }
        let found = Found::Differs(tasks.join("; "));
        Ok(Some(graph.ensure(name, inputs, found, work).done()))
    }

    /// Where one control plane founds etcd alone, lets the others in once its API has answered.
    pub(super) fn follow_founder(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        founded: Done,
    ) -> Result<Option<Done>, Failure> {
        let posts = self.posts(infrastructure)?;
        let is_due = self.manner().is_embedded && !self.ledger.read(|record| record.founded);
        if !is_due || posts.len() == 1 {
            return Ok(None);
        }
        let inputs = (self.door(infrastructure)?, Some(founded));
        let step = graph.wait(Name::new("members", "of etcd"), inputs, self.tending(posts));
        Ok(Some(step.done()))
    }

    /// Deletes the Nodes that replaced servers have left. If the cloud controller was first, it has
    /// removed their members, perhaps after `tended`. So the members are seen to once more.
    pub(super) fn replace_server_nodes(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        kube: &Handle<Kube>,
        tended: Option<Done>,
    ) -> Result<Option<Done>, Failure> {
        let Some(tended) = tended.filter(|_| self.manner().is_embedded) else {
            return Ok(None);
        };
        let mut successors = self.posts(infrastructure)?;
        successors.retain(|post| post.is_awaited && post.plan.address.is_some());
        if successors.is_empty() {
            return Ok(None);
        }
        let mut steps = vec![tended];
        for post in successors.into_iter().map(Arc::new) {
            let name = Name::new("former node of", &post.plan.name);
            let work = Work::new(move |(kube, door): (Kube, _), progress| {
                let post = Arc::clone(&post);
                async move {
                    self.enter_by(door);
                    let (plan, distribution) = (post.plan, self.recipe.cluster.distribution);
                    let successor = || {
                        let machine = post.machine().or(self.seen.machine(&plan.name));
                        (machine, self.ledger.machine(&plan.name).host_key_replaced)
                    };
                    delete_former_node(distribution, self.fleet, plan, &kube, successor, &progress)
                        .await
                }
            });
            let inputs = (kube.clone(), self.door(infrastructure)?);
            steps.push(graph.wait(name, inputs, work).done());
        }
        let ended = graph.after(steps, kube).done();
        let inputs = (self.door(infrastructure)?, Some(ended));
        let work = self.tending(self.posts(infrastructure)?);
        let name = Name::new("members", "of etcd, again");
        Ok(Some(graph.wait(name, inputs, work).done()))
    }

    fn tending(&'a self, posts: Vec<Post<'a>>) -> Work<'a, (Option<Machine>, Option<()>), ()> {
        let posts = Arc::new(posts);
        Work::new(move |(door, _), progress| {
            let posts = Arc::clone(&posts);
            async move {
                self.enter_by(door);
                let outcome = self.tend(&posts, &progress).await;
                self.watch.allow_for_repair(false);
                match outcome {
                    Ok(()) if self.is_restore_before(RestoreStage::Serving) => {
                        self.disarm_restored(&posts).await
                    }
                    outcome => outcome,
                }
            }
        })
    }

    fn bastion(&self) -> Option<&'a MachinePlan> {
        let mut machines = self.awaited.machines.iter();
        machines.find(|plan| plan.role == Role::Bastion)
    }

    fn door(&self, infrastructure: &Infrastructure) -> Result<Option<Handle<Machine>>, Failure> {
        let door = self.bastion().map(|plan| powered(infrastructure, plan));
        door.transpose()
    }

    fn enter_by(&self, door: Option<Machine>) {
        if let Some((plan, machine)) = self.bastion().zip(door) {
            self.fleet.go_through(&plan.name, machine);
        }
    }

    /// What the cloud's plan means for etcd. It fails if no volume of `main` is left.
    fn foreseen(&self, posts: &[Post], graph: &Graph) -> Result<Vec<String>, Failure> {
        let changes = graph.plan().changes.into_iter();
        let new: BTreeSet<_> = changes
            .filter(|change| change.action == Action::Create && change.name.kind == "volume")
            .map(|change| change.name.name)
            .collect();
        let spec = &self.recipe.cluster.spec;
        // A restore that has lost its data in turn must get as far as storing that.
        let is_restoring = self.ledger.read(|record| record.restoration.is_some());
        for etcd in spec
            .etcd
            .iter()
            .filter(|etcd| etcd.name == MAIN && !is_restoring)
        {
            if (etcd.members.iter()).all(|member| new.contains(&spec.volume_name(etcd, member))) {
                return Err(self
                    .lost(&etcd.name)
                    .with("evidence", "none of its volumes exists"));
            }
        }
        let task = |post: &Post| {
            let (name, volumes) = (&post.plan.name, self.recipe.volumes(post.plan));
            match (
                volumes.values().any(|volume| new.contains(volume)),
                post.is_arriving,
            ) {
                (true, _) => Some(format!("{name} joins as a learner, and then votes")),
                (false, true) => Some(format!(
                    "{name} starts from its volumes, or else joins as a learner"
                )),
                (false, false) => (self.seen.is_silent(name) && self.seen.node(name).is_some())
                    .then(|| format!("{name} joins as a learner if it has lost its data")),
            }
        };
        Ok(posts.iter().filter_map(task).collect())
    }

    fn lost(&self, etcd: &str) -> Failure {
        let name = &self.recipe.cluster.spec.name;
        let message =
            format!("etcd {etcd} has lost its quorum: too few of its members have their data");
        Failure::permanent(message).with_code("etcd-lost").help(format!(
            "`kedger restore cluster --name {name}` brings back the latest backup; kedger never starts an empty etcd in its place"
        ))
    }

    /// Control planes that were told of different founders could found two clusters.
    fn fix_founders(&self) -> Result<(), Failure> {
        let planes = self.recipe.blueprint.control_planes();
        let groups: BTreeSet<_> = planes.map(|plan| plan.group.clone()).collect();
        self.ledger.stage(|record| {
            let has_begun = record.machines.iter().any(|(name, entry)| {
                record.founders.contains(&entry.group)
                    && entry.host_key_replaced
                    && self.seen.exists(name)
            });
            if has_begun && record.founders != groups {
                let founders = Vec::from_iter(record.founders.clone()).join(", ");
                let message = format!(
                    "etcd is still being founded by {founders}, so its members cannot change yet"
                );
                return Err(Failure::permanent(message)
                    .help("put them back until `kedger update cluster --yes` has succeeded once"));
            }
            record.founders = groups;
            Ok(())
        })
    }
}
