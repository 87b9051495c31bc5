//! The steps that delete unwanted resources. Nothing is deleted while someone else uses it.
//!
//! OpenStack allows deleting many resources that are in use, and refuses the rest in many ways, so the
//! order follows the dependencies: a dependency is declared first, and deleted last.

mod addresses;
mod compute;
mod controllers;
mod network;

use std::collections::BTreeMap;

use kedger_cloud::{DeleteOptions, Kept};
use kedger_engine::{Done, Failure, Graph, Name, Removal, Work};

pub(crate) use self::addresses::{is_services_address, review_services};
pub(crate) use self::compute::{remove_server, remove_volume};
pub(crate) use self::controllers::is_controllers_group;
use crate::model::{Credential, Resource, Route, Router};
use crate::project::Project;
use crate::resources::{OpenStackInventory, owns_route};

/// Which of the cluster's resources are deleted.
pub(crate) struct DeletionSet<'d> {
    /// By ID.
    pub thing: &'d dyn Fn(&str) -> bool,
    pub route: &'d dyn Fn(&Router, &Route) -> bool,
    /// Set if the whole cluster is deleted, including what its controllers created.
    pub delete_options: Option<DeleteOptions>,
}

struct Removals<'a, 'g> {
    inventory: &'a OpenStackInventory,
    project: &'a Project,
    graph: &'g mut Graph<'a>,
    doomed: &'g DeletionSet<'g>,
    /// By ID.
    declared: BTreeMap<String, Removal>,
}

/// Declares the removal of everything.
pub(crate) fn clear<'a>(
    inventory: &'a OpenStackInventory,
    graph: &mut Graph<'a>,
    delete_options: DeleteOptions,
) {
    let route = |router: &Router, route: &Route| {
        inventory.owns(router) || owns_route(inventory, router, route)
    };
    remove(
        inventory,
        graph,
        &DeletionSet {
            thing: &|_| true,
            route: &route,
            delete_options: Some(delete_options),
        },
    );
}

/// Declares removals, and returns them by ID.
pub(crate) fn remove<'a>(
    inventory: &'a OpenStackInventory,
    graph: &mut Graph<'a>,
    doomed: &DeletionSet,
) -> BTreeMap<String, Done> {
    let mut removals = Removals {
        inventory,
        project: &inventory.project,
        graph,
        doomed,
        declared: BTreeMap::new(),
    };
    removals.networks();
    removals.routers();
    removals.security_groups();
    removals.keys();
    removals.ports();
    removals.routes();
    removals.floating_ips();
    removals.balancers();
    removals.volumes();
    removals.server_groups();
    removals.servers();
    let declared = removals.declared.into_iter();
    declared.map(|(id, removal)| (id, removal.done())).collect()
}

/// What [`clear`] leaves.
pub(crate) fn kept(inventory: &OpenStackInventory, delete_options: DeleteOptions) -> Vec<Kept> {
    let mut kept = controllers::kept(inventory, delete_options);
    kept.extend(addresses::kept(inventory));
    let mut leave = |name: &str, reason: String| {
        kept.push(Kept {
            kind: Credential::KIND,
            name: name.to_owned(),
            reason,
            monthly: None,
        });
    };
    for (name, user) in inventory.project.notes.credentials() {
        if user != inventory.session.user_id {
            leave(&name, format!("only its user, {user}, can delete it"));
        }
    }
    let credentials = inventory.credentials.iter().flatten();
    for credential in
        credentials.filter(|one| inventory.owns(*one) && !inventory.session.may_make_credentials)
    {
        leave(
            &credential.name,
            "an application credential cannot delete another".to_owned(),
        );
    }
    kept
}

impl<'a> Removals<'a, '_> {
    /// Those of the cluster's resources that are to be deleted.
    fn going<T: Resource>(&self, things: &'a [T]) -> Vec<&'a T> {
        self.inventory
            .ours(things)
            .filter(|thing| (self.doomed.thing)(thing.id()))
            .collect()
    }

    /// The same, plus, if the whole cluster is deleted, those that `is_controllers` accepts.
    fn going_or<T: Resource>(
        &self,
        things: &'a [T],
        is_controllers: fn(&OpenStackInventory, &T) -> bool,
    ) -> Vec<&'a T> {
        let theirs = things.iter().filter(|thing| {
            self.doomed.delete_options.is_some() && is_controllers(self.inventory, thing)
        });
        self.going(things).into_iter().chain(theirs).collect()
    }

    /// Declares a removal, which runs before those of the resources with the IDs in `rests_on`.
    fn declare<F: Future<Output = Result<(), Failure>> + Send + 'a>(
        &mut self,
        (id, name, detail): (&str, Name, String),
        rests_on: impl IntoIterator<Item = impl AsRef<str>>,
        work: impl Fn() -> F + Send + Sync + 'a,
    ) {
        let bases = rests_on
            .into_iter()
            .filter_map(|id| self.declared.get(id.as_ref()).copied());
        let removal = self
            .graph
            .remove(name, detail, bases, Work::new(move |(), _| work()));
        self.declared.insert(id.to_owned(), removal);
    }
}

const NOTHING: [&str; 0] = [];

/// A resource's ID and its line in the plan.
fn about<T: Resource>(thing: &T, detail: impl ToString) -> (&str, Name, String) {
    (
        thing.id(),
        Name::new(T::KIND, thing.name()),
        detail.to_string(),
    )
}

fn blocked(how: &str, foreign: Vec<String>) -> Result<(), Failure> {
    let reason = "which kedger did not make for this cluster";
    kedger_cloud::blocked(how, &foreign, reason)
}
