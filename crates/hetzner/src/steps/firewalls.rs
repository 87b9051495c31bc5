//! Firewalls: one for each role, and one for each instance group that has rules of its own.

use std::collections::{BTreeMap, BTreeSet};

use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use kedger_spec::{Group, Role};
use serde_json::{Value, json};

use super::Steps;
use crate::api::{Firewall, Id, Resource, Rule, Target};
use crate::labels::{GROUP, POOL, given_name};
use crate::project::Project;
use crate::resources::HetznerInventory;
use crate::{layout, pools, rules};

/// What a firewall is applied to.
#[derive(Clone)]
pub(super) enum Scope {
    Server(Id),
    Selector(String),
}

impl Scope {
    fn is(&self, target: &Target) -> bool {
        match self {
            Self::Server(id) => target.server() == Some(*id),
            Self::Selector(selector) => target.selector() == Some(selector),
        }
    }

    fn body(&self) -> Value {
        match self {
            Self::Server(id) => json!({ "type": "server", "server": { "id": id } }),
            Self::Selector(selector) => {
                json!({ "type": "label_selector", "label_selector": { "selector": selector } })
            }
        }
    }
}

impl<'a> Steps<'a, '_> {
    /// New servers get their role's firewall as they are created, and so are never open.
    pub(super) fn firewalls(&mut self) -> BTreeMap<Role, Handle<Id>> {
        let (inventory, blueprint) = (self.inventory, self.blueprint);
        let mut exposed: BTreeMap<Role, Vec<Id>> = BTreeMap::new();
        for plan in &blueprint.machines {
            let server = inventory.server(&plan.name);
            let public = server.map(|server| server.public_net.address().is_some());
            if public.unwrap_or_else(|| layout::is_public(&blueprint.spec, plan)) {
                exposed
                    .entry(plan.role)
                    .or_default()
                    .extend(server.map(Resource::id));
            }
        }
        // The autoscaler looks for it only at startup, so it must not wait for a first worker.
        if pools::exposures(&blueprint.spec).any(|is_public| is_public) {
            let scaled = inventory.autoscaled.iter().filter(|server| {
                let is_ours = self.project.naming.pool_of(*server).is_some();
                is_ours && server.is_running() && server.public_net.address().is_some()
            });
            (exposed.entry(Role::Node).or_default()).extend(scaled.map(Resource::id));
        }
        let firewalls = exposed.into_iter().map(|(role, servers)| {
            let rules = rules::of_role(&blueprint.spec, role, blueprint.listeners());
            let scopes = servers.into_iter().map(Scope::Server).collect();
            (
                role,
                self.firewall(self.project.naming.firewall(role), rules, scopes),
            )
        });
        firewalls.collect()
    }

    /// These find their servers by label, so they also cover those that the autoscaler creates.
    pub(super) fn group_firewalls(&mut self) -> Vec<Done> {
        let (inventory, blueprint) = (self.inventory, self.blueprint);
        let (mut steps, mut wanted) = (Vec::new(), BTreeSet::new());
        for group in &blueprint.spec.groups {
            let rules = rules::of_group(group, blueprint.listeners());
            if !rules.is_empty() {
                let name = self.project.naming.group_firewall(&group.name);
                wanted.insert(name.clone());
                steps.push(self.firewall(name, rules, self.selectors(group)).done());
            }
        }
        for firewall in inventory.ours(&inventory.firewalls) {
            let name = given_name(firewall);
            if self.project.naming.is_group_firewall(name) && !wanted.contains(name) {
                let work = Work::new(move |(), _| remove(inventory, firewall.id()));
                let step = Name::new(Firewall::KIND, firewall.name());
                steps.push(
                    (self
                        .graph
                        .remove(step, describe(&firewall.rules), None, work))
                    .done(),
                );
            }
        }
        steps
    }

    /// Older autoscalers label a server only with its pool.
    fn selectors(&self, group: &Group) -> Vec<Scope> {
        let naming = &self.project.naming;
        let own = format!("{},{GROUP}={}", naming.selector(), group.name);
        let pools = group.pool_sizes().into_iter().map(|(zone, _)| {
            let pool = pools::name(&naming.0.id, &naming.0.name, &group.name, zone);
            format!("{POOL}={pool}")
        });
        [own]
            .into_iter()
            .chain(pools)
            .map(Scope::Selector)
            .collect()
    }

    fn firewall(&mut self, name: String, rules: Vec<Rule>, scopes: Vec<Scope>) -> Handle<Id> {
        let (inventory, project) = (self.inventory, self.project);
        let Some(existing) = inventory.named(&inventory.firewalls, &name) else {
            let targets = Vec::from_iter(scopes.iter().map(Scope::body));
            let fields = json!({ "rules": rules, "apply_to": targets });
            return self.simple::<Firewall>(name, Found::Missing(describe(&rules)), fields);
        };
        let id = existing.id();
        let found = match (
            has_rules(existing, &rules),
            uncovered(existing, &scopes).len(),
        ) {
            (true, 0) => Found::Matches(id),
            (true, count) => Found::Differs(format!("apply it to {count} more of its machines")),
            (false, _) => Found::Differs(kedger_cloud::describe_rule_changes(
                &by_peer(&existing.rules),
                &by_peer(&rules),
            )),
        };
        let work = Work::new(move |(), _| {
            let (rules, scopes) = (rules.clone(), scopes.clone());
            async move {
                let repairing = repair(project, id, &rules, &scopes);
                repairing.await.map(|()| id).map_err(Failure::repeatable)
            }
        });
        self.graph
            .ensure(Name::new(Firewall::KIND, name), (), found, work)
    }
}

async fn repair(
    project: &Project,
    id: Id,
    rules: &[Rule],
    scopes: &[Scope],
) -> Result<(), Failure> {
    let (client, firewall) = (&project.client, project.read::<Firewall>(id).await?);
    if !has_rules(&firewall, rules) {
        client
            .act::<Firewall>(id, "set_rules", Some(json!({ "rules": rules })))
            .await?;
    }
    apply(project, &firewall, scopes).await
}

/// Applies a firewall to those of the scopes that lack it.
pub(super) async fn apply(
    project: &Project,
    firewall: &Firewall,
    scopes: &[Scope],
) -> Result<(), Failure> {
    let targets = uncovered(firewall, scopes);
    if !targets.is_empty() {
        let body = Some(json!({ "apply_to": targets }));
        let applied = |now: &Firewall| uncovered(now, scopes).is_empty();
        (project.client)
            .achieve(firewall.id(), "apply_to_resources", body, applied)
            .await?;
    }
    Ok(())
}

/// Deletes a firewall, unless it is applied to something that is not the cluster's.
pub(super) async fn remove(inventory: &HetznerInventory, id: Id) -> Result<(), Failure> {
    let (project, naming) = (&inventory.project, &inventory.project.naming);
    let Some(firewall) = project.client.get::<Firewall>(id).await? else {
        return Ok(());
    };
    let is_ours = |selector: &&str| match selector.strip_prefix(&format!("{POOL}=")) {
        Some(pool) => pools::is_of(pool, &naming.0.id),
        None => selector.starts_with(&format!("{},", naming.selector())),
    };
    let selectors = firewall.applied_to.iter().filter_map(Target::selector);
    let (own, foreign): (Vec<_>, Vec<_>) = selectors.partition(is_ours);
    super::blockers::of_firewall(inventory, &firewall, &foreign).await?;
    if !own.is_empty() {
        let targets = own
            .iter()
            .map(|it| Scope::Selector((*it).to_owned()).body());
        let body = Some(json!({ "remove_from": Vec::from_iter(targets) }));
        let is_free = |now: &Firewall| now.applied_to.iter().all(|to| to.selector().is_none());
        (project.client)
            .achieve(id, "remove_from_resources", body, is_free)
            .await?;
    }
    project.delete::<Firewall>(id).await
}

fn has_rules(firewall: &Firewall, sorted: &[Rule]) -> bool {
    let mut rules = firewall.rules.clone();
    rules.sort();
    rules == sorted
}

fn uncovered(firewall: &Firewall, scopes: &[Scope]) -> Vec<Value> {
    let lacks = |scope: &&Scope| !firewall.applied_to.iter().any(|to| scope.is(to));
    scopes.iter().filter(lacks).map(Scope::body).collect()
}

fn describe(rules: &[Rule]) -> String {
    let rules = rules.iter().map(|rule| {
        let peers = Vec::from_iter(rule.peers().map(ToString::to_string));
        format!("{} {}", rule.traffic(), peers.join(", "))
    });
    Vec::from_iter(rules).join("; ")
}

/// Each rule once for each of its ranges.
fn by_peer(rules: &[Rule]) -> BTreeSet<String> {
    let lines =
        |rule: &Rule| Vec::from_iter(rule.peers().map(|it| format!("{} {it}", rule.traffic())));
    rules.iter().flat_map(lines).collect()
}
