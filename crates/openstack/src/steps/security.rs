//! Security groups and their rules.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use kedger_spec::Role;
use serde_json::{Value, json};

use super::{Steps, found};
use crate::access::Inbound;
use crate::layout::{role_purpose, roles};
use crate::marks::PROTECTED;
use crate::model::{Resource, Rule, SecurityGroup};
use crate::project::Project;

const RULES: &str = "security-group-rules";

pub(super) type Groups = BTreeMap<Role, Handle<SecurityGroup>>;

impl<'a> Steps<'a, '_> {
    /// The groups, and the steps that reconcile their rules.
    pub(super) fn security_groups(&mut self) -> (Groups, Vec<Done>) {
        let (inventory, marks) = (self.inventory, &self.project.marks);
        let mut groups = Groups::new();
        for role in roles(self.spec) {
            let purpose = role_purpose(role);
            let name = self.group_name(role);
            let fields = json!({ "name": name, "description": marks.description(purpose) });
            let found = found(inventory.find(&inventory.security_groups, purpose), "");
            let group = self.simple((name, purpose.to_owned()), found, (), move |()| {
                fields.clone()
            });
            groups.insert(role, group);
        }
        if let Some(group) = groups.get(&Role::ControlPlane) {
            self.protection(group);
        }
        let rules = groups
            .keys()
            .map(|&role| self.rules(role, &groups))
            .collect();
        (groups, rules)
    }

    fn protection(&mut self, group: &Handle<SecurityGroup>) {
        let (client, wanted) = (&self.project.client, self.spec.deletion_protection);
        if wanted == group.known().is_some_and(SecurityGroup::is_protected) {
            return;
        }
        let work = Work::new(move |group: SecurityGroup, _| async move {
            let path = format!("{}/{}/tags/{PROTECTED}", SecurityGroup::PATH, group.id);
            Ok(match wanted {
                true => client
                    .put::<Value>(SecurityGroup::SERVICE, &path, "", &json!({}))
                    .await
                    .map(drop),
                false => client.delete(SecurityGroup::SERVICE, &path).await,
            }?)
        });
        let how = if wanted {
            "mark it against deletion"
        } else {
            "take its mark against deletion off"
        };
        let name = Name::new(SecurityGroup::KIND, self.group_name(Role::ControlPlane));
        let step = self
            .graph
            .ensure(name, group.clone(), Found::Differs(how.to_owned()), work);
        self.paths.push(step.done());
    }

    fn group_name(&self, role: Role) -> String {
        format!("{}.{}", role_purpose(role), self.project.marks.cluster())
    }

    fn rules(&mut self, role: Role, groups: &Groups) -> Done {
        let project = self.project;
        let inbound = Inbound::of(role, self.spec, self.layout, self.blueprint.listeners());
        let known = |(role, group): (&Role, &Handle<SecurityGroup>)| {
            Some((*role, group.known()?.id.clone()))
        };
        let ids = groups.iter().filter_map(known).collect();
        let found = match groups.get(&role).and_then(Handle::known) {
            None => Found::Missing(format!("{} for ingress", inbound.count())),
            Some(group) => match inbound.compare(&group.id, &group.security_group_rules, &ids) {
                (add, remove) if add.is_empty() && remove.is_empty() => Found::Matches(()),
                (add, remove) => {
                    let present = group.security_group_rules.iter();
                    let removed = present.filter(|rule| remove.contains(&rule.id));
                    Found::Differs(kedger_cloud::describe_rule_changes(
                        &removed.map(|rule| describe(rule, &ids)).collect(),
                        &add.iter().map(|rule| describe(rule, &ids)).collect(),
                    ))
                }
            },
        };
        let roles: Vec<_> = groups.keys().copied().collect();
        let work = Work::new(move |groups: Vec<SecurityGroup>, _| {
            let ids = groups.into_iter().map(|group| group.id);
            enforce(
                project,
                role,
                inbound.clone(),
                roles.iter().copied().zip(ids).collect(),
            )
        });
        let inputs: Vec<_> = groups.values().cloned().collect();
        let name = Name::new("rules", format!("of {}", self.group_name(role)));
        self.graph.ensure(name, inputs, found, work).done()
    }
}

/// `ids` are those of the cluster's own groups.
fn describe(rule: &Rule, ids: &BTreeMap<Role, String>) -> String {
    let protocol = rule.protocol.as_deref().unwrap_or("all traffic");
    let ports = match rule.port_range_min.zip(rule.port_range_max) {
        Some((first, last)) if first != last => format!(" {first}-{last}"),
        Some((port, _)) => format!(" {port}"),
        None => String::new(),
    };
    let peer = match (&rule.remote_group_id, &rule.remote_ip_prefix) {
        (Some(id), _) => match ids.iter().find(|(_, own)| *own == id) {
            Some((role, _)) => format!("the group {}", role_purpose(*role)),
            None if id.is_empty() => "a new group".to_owned(),
            None => format!("the group {id}"),
        },
        (None, range) => range.clone().unwrap_or_else(|| "anywhere".to_owned()),
    };
    let way = if rule.direction == "egress" {
        "to"
    } else {
        "from"
    };
    format!("{protocol}{ports} {way} {peer}")
}

/// Adds before it removes, so that nobody who stays allowed is shut out in between.
async fn enforce(
    project: &Project,
    role: Role,
    inbound: Inbound,
    ids: BTreeMap<Role, String>,
) -> Result<(), Failure> {
    let (client, service) = (&project.client, SecurityGroup::SERVICE);
    let id = ids.get(&role).map_or("", String::as_str);
    let group: SecurityGroup = project.require(id).await?;
    let (add, remove) = inbound.compare(id, &group.security_group_rules, &ids);
    if !add.is_empty() {
        let body = json!({ "security_group_rules": add });
        client
            .post::<Value>(service, RULES, "", &body)
            .await
            .map_err(|error| Failure::from(error).repeatable())?;
    }
    let removals = remove
        .iter()
        .map(|rule| async move { client.delete(service, &format!("{RULES}/{rule}")).await });
    try_join_all(removals).await?;
    Ok(())
}
