//! Access control: SSH keys and firewalls.

use std::collections::{BTreeMap, BTreeSet};

use kedger_engine::{Failure, Found, Handle, Name, Work};
use kedger_spec::{Role, Spec};
use serde_json::json;

use super::Steps;
use crate::api::{Firewall, Id, Resource, Rule, SshKey};
use crate::check::SSH_KEY_NAME;
use crate::labels::PROTECTED;
use crate::project::Project;
use crate::resources::HetznerInventory;
use crate::{layout, pools};

/// The keys that new servers get, by name.
pub(super) struct Keys {
    pub own: Handle<String>,
    pub borrowed: Vec<String>,
}

impl<'a> Steps<'a, '_> {
    /// A server without a key gets an expired root password. Operators' keys travel in user data,
    /// so they are never uploaded; those that the project has anyway are passed along.
    pub(super) fn ssh_keys(&mut self) -> Keys {
        let (inventory, spec, naming) =
            (self.inventory, &self.blueprint.spec, &self.project.naming);
        let public_key = &naming.0.ssh_key;
        let same = || inventory.ssh_keys.iter().find(|key| key.is(public_key));
        let existing = inventory.ours(&inventory.ssh_keys).next().or_else(same);
        let name = existing.map_or_else(|| naming.ssh_key(), |key| key.name().to_owned());
        let borrowed = borrowed_keys(inventory, spec, &name);
        let own = match existing {
            Some(key) if key.is(public_key) || public_key.is_empty() => self.marked_key(key),
            former => self.new_key(name, former.map(Resource::id)),
        };
        Keys { own, borrowed }
    }

    /// `former` is the key that the cluster had before a rotation.
    fn new_key(&mut self, name: String, former: Option<Id>) -> Handle<String> {
        let (project, step) = (self.project, Name::new(SshKey::KIND, &name));
        let public_key = &project.naming.0.ssh_key;
        let mut fields = json!({ "public_key": public_key });
        if self.blueprint.spec.deletion_protection {
            fields["labels"] = json!({ PROTECTED: "true" });
        }
        let work = Work::new(move |(), _| {
            let (name, fields) = (name.clone(), fields.clone());
            async move {
                if let Some(id) = former {
                    project
                        .delete::<SshKey>(id)
                        .await
                        .map_err(Failure::repeatable)?;
                }
                let key: SshKey = project.create(&name, fields).await?;
                project.ids.insert(&project.naming.ssh_key(), &key);
                Ok(name)
            }
        });
        // A project takes each key only once, under whatever name.
        let work = work.or_look(move |()| async move {
            let keys: Vec<SshKey> = project.client.list(&[]).await?;
            let same = match keys.into_iter().find(|key| key.is(public_key)) {
                None if former.is_none() => project.find(&project.naming.ssh_key()).await?,
                same => same,
            };
            let same = same.inspect(|key| project.ids.insert(&project.naming.ssh_key(), key));
            Ok(same.map(|key| key.name().to_owned()))
        });
        let found = match former {
            Some(_) => Found::Differs("replace it with the cluster's new key".to_owned()),
            None => Found::Missing("the cluster's own".to_owned()),
        };
        self.graph.ensure(step, (), found, work)
    }

    /// The key carries the deletion protection label, since it is the first resource to be created.
    fn marked_key(&mut self, key: &'a SshKey) -> Handle<String> {
        let (project, protected) = (self.project, self.blueprint.spec.deletion_protection);
        let found = if key.label(PROTECTED).is_some() == protected || !self.inventory.owns(key) {
            Found::Matches(key.name().to_owned())
        } else {
            let how = if protected { "" } else { "not " };
            Found::Differs(format!(
                "mark the cluster as {how}protected against deletion"
            ))
        };
        let work = Work::new(move |(), _| async move {
            let mut labels = key.labels().clone();
            labels.remove(PROTECTED);
            labels.extend(protected.then(|| (PROTECTED.to_owned(), "true".to_owned())));
            project.client.relabel::<SshKey>(key.id(), &labels).await?;
            Ok(key.name().to_owned())
        });
        self.graph
            .ensure(Name::new(SshKey::KIND, key.name()), (), found, work)
    }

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
        let firewalls = exposed.into_iter();
        firewalls
            .map(|(role, servers)| (role, self.firewall(role, servers)))
            .collect()
    }

    /// `servers` exist already. New ones get the firewall as they are created, and so are never open.
    fn firewall(&mut self, role: Role, servers: Vec<Id>) -> Handle<Id> {
        let (inventory, project) = (self.inventory, self.project);
        let name = project.naming.firewall(role);
        let rules = layout::rules(&self.blueprint.spec, role, self.blueprint.api_port);
        let what = describe(&rules);
        let Some(existing) = inventory.named(&inventory.firewalls, &name) else {
            let targets: Vec<_> = servers.into_iter().map(target).collect();
            let fields = json!({ "rules": rules, "apply_to": targets });
            return self.simple::<Firewall>(name, Found::Missing(what), fields);
        };
        let id = existing.id();
        let found = match (
            has_rules(existing, &rules),
            unguarded(existing, &servers).len(),
        ) {
            (true, 0) => Found::Matches(id),
            (true, count) => Found::Differs(format!("apply it to {count} more of its machines")),
            (false, _) => Found::Differs(kedger_cloud::describe_rule_changes(
                &by_source(&existing.rules),
                &by_source(&rules),
            )),
        };
        let work = Work::new(move |(), _| {
            let (rules, servers) = (rules.clone(), servers.clone());
            async move {
                repair(project, id, &rules, &servers)
                    .await
                    .map(|()| id)
                    .map_err(Failure::repeatable)
            }
        });
        self.graph
            .ensure(Name::new(Firewall::KIND, name), (), found, work)
    }
}

/// The names of the project's keys that servers get besides the cluster's `own`.
pub(super) fn borrowed_keys(inventory: &HetznerInventory, spec: &Spec, own: &str) -> Vec<String> {
    let named = (spec.settings.get(SSH_KEY_NAME)).and_then(|name| name.as_str());
    let borrowed = inventory.ssh_keys.iter().filter(|key| {
        let wanted =
            Some(key.name()) == named || spec.ssh_public_keys.iter().any(|line| key.is(line));
        wanted && key.name() != own
    });
    borrowed.map(|key| key.name().to_owned()).collect()
}

async fn repair(project: &Project, id: Id, rules: &[Rule], servers: &[Id]) -> Result<(), Failure> {
    let (client, firewall) = (&project.client, project.read::<Firewall>(id).await?);
    if !has_rules(&firewall, rules) {
        client
            .act::<Firewall>(id, "set_rules", Some(json!({ "rules": rules })))
            .await?;
    }
    apply(project, &firewall, servers).await
}

/// Applies a firewall to those of the servers that lack it.
pub(super) async fn apply(
    project: &Project,
    firewall: &Firewall,
    servers: &[Id],
) -> Result<(), Failure> {
    let (client, id) = (&project.client, firewall.id());
    let targets: Vec<_> = unguarded(firewall, servers)
        .into_iter()
        .map(target)
        .collect();
    if !targets.is_empty() {
        let body = Some(json!({ "apply_to": targets }));
        let applied = |now: &Firewall| unguarded(now, servers).is_empty();
        client
            .achieve(id, "apply_to_resources", body, applied)
            .await?;
    }
    Ok(())
}

fn has_rules(firewall: &Firewall, sorted: &[Rule]) -> bool {
    let mut rules = firewall.rules.clone();
    rules.sort();
    rules == sorted
}

fn unguarded(firewall: &Firewall, servers: &[Id]) -> Vec<Id> {
    let guarded = |id: &Id| {
        firewall
            .applied_to
            .iter()
            .any(|to| to.server() == Some(*id))
    };
    servers.iter().copied().filter(|id| !guarded(id)).collect()
}

fn target(server: Id) -> serde_json::Value {
    json!({ "type": "server", "server": { "id": server } })
}

fn describe(rules: &[Rule]) -> String {
    let rules = rules.iter().map(|rule| {
        let sources: Vec<_> = rule.source_ips.iter().map(ToString::to_string).collect();
        let port = rule.port.as_deref().unwrap_or_default();
        format!("{} {port} from {}", rule.protocol, sources.join(", "))
    });
    rules.collect::<Vec<_>>().join("; ")
}

/// Each rule once for each of its sources.
fn by_source(rules: &[Rule]) -> BTreeSet<String> {
    let lines = rules.iter().flat_map(|rule| {
        let port = rule.port.iter().map(|port| format!(" {port}"));
        let traffic = format!("{}{}", rule.protocol, String::from_iter(port));
        match rule.direction.as_str() {
            "in" => Vec::from_iter(
                rule.source_ips
                    .iter()
                    .map(|it| format!("{traffic} from {it}")),
            ),
            _ => vec![format!("outbound {traffic}")],
        }
    });
    lines.collect()
}
