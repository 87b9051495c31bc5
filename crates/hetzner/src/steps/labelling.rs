//! The labels of servers that exist: a control plane's role, and the operator's own.
//!
//! A request replaces all of a server's labels, so each server has one step for both. Labels that
//! were added by other means stay, which is why the provider state says which keys came from the spec.

use kedger_cloud::MachinePlan;
use kedger_engine::{Done, Failure, Found, Name, Work};
use kedger_spec::{Role, Spec};

use super::Steps;
use crate::api::{Resource, Server};
use crate::cloud_labels::{self, Labels};
use crate::labels::ROLE;
use crate::notes::Note;
use crate::project::Project;
use crate::serving;

impl<'a> Steps<'a, '_> {
    pub(super) fn labels(&mut self) -> Vec<Done> {
        let (inventory, project, blueprint) = (self.inventory, self.project, self.blueprint);
        let plans = blueprint.machines.iter();
        let steps = plans.filter_map(|plan| self.relabel(plan, inventory.server(&plan.name)?));
        let mut steps: Vec<_> = steps.collect();
        let is_stale = move |note: &&Note| matches!(note, Note::Label { group, key } if !cloud_labels::of(&blueprint.spec, group).contains_key(key));
        if inventory.notes.iter().any(|note| is_stale(&note)) {
            let work = Work::new(move |_, _| async move {
                for note in inventory.notes.iter().filter(is_stale) {
                    project.notes.remove_note(note).await?;
                }
                Ok(())
            });
            let name = Name::new("labels", "that are no longer listed");
            steps.push(self.graph.wait(name, steps.clone(), work).done());
        }
        steps
    }

    fn relabel(&mut self, plan: &'a MachinePlan, server: &'a Server) -> Option<Done> {
        let (project, blueprint) = (self.project, self.blueprint);
        let mut labels = server.labels().clone();
        labels.retain(|key, _| !self.inventory.notes.contains(&note(&plan.group, key)));
        labels.extend(cloud_labels::of(&blueprint.spec, &plan.group));
        let mut changes = changes(server.labels(), &labels);
        let mut kind = "labels";
        if plan.role == Role::ControlPlane
            && let Some(role) = serving::due_role(blueprint, plan, server)
        {
            kind = "target";
            changes.insert(0, format!("label it as {role}"));
            labels.insert(ROLE.to_owned(), role);
        }
        if changes.is_empty() {
            return None;
        }
        let work = Work::new(move |(), _| {
            let labels = labels.clone();
            async move {
                claim(project, &blueprint.spec, &plan.group).await?;
                let relabelling = project.client.relabel::<Server>(server.id(), &labels);
                relabelling.await.map_err(Failure::repeatable)
            }
        });
        let (name, found) = (
            Name::new(kind, &plan.name),
            Found::Differs(changes.join(", ")),
        );
        Some(self.graph.ensure(name, (), found, work).done())
    }
}

/// The operator's labels for a group's servers, once their keys are noted.
pub(super) async fn claim(project: &Project, spec: &Spec, group: &str) -> Result<Labels, Failure> {
    let labels = cloud_labels::of(spec, group);
    for key in labels.keys() {
        project.notes.write(&note(group, key)).await?;
    }
    Ok(labels)
}

fn note(group: &str, key: &str) -> Note {
    Note::Label {
        group: group.to_owned(),
        key: key.to_owned(),
    }
}

fn changes(old: &Labels, new: &Labels) -> Vec<String> {
    let set = new
        .iter()
        .filter(|(key, value)| old.get(*key) != Some(value));
    let removed = old.keys().filter(|key| !new.contains_key(*key));
    set.map(|(key, value)| format!("set {key}={value}"))
        .chain(removed.map(|key| format!("remove {key}")))
        .collect()
}
