//! Security groups and their rules.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use kedger_cloud::MachinePlan;
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use kedger_spec::{Direction, Role};
use serde_json::{Value, json};

use super::{Steps, found};
use crate::access::Rules;
use crate::layout::{group_purpose, role_purpose, roles};
use crate::marks::PROTECTED;
use crate::model::{Resource, Rule, SecurityGroup};
use crate::project::Project;

const RULES: &str = "security-group-rules";

type ByRole = BTreeMap<Role, Handle<SecurityGroup>>;

pub(super) struct Groups<'a> {
    by_role: ByRole,
    by_instance_group: BTreeMap<&'a str, Handle<SecurityGroup>>,
}

impl Groups<'_> {
    /// The cluster's security groups that a machine's port has.
    pub fn of(&self, plan: &MachinePlan) -> Vec<Handle<SecurityGroup>> {
        let own = self.by_instance_group.get(plan.group.as_str());
        (self.by_role.get(&plan.role).into_iter().chain(own))
            .cloned()
            .collect()
    }
}

impl<'a> Steps<'a, '_> {
    /// The groups, and the steps that reconcile their rules.
    pub(super) fn security_groups(&mut self) -> (Groups<'a>, Vec<Done>) {
        let (spec, listeners) = (self.spec, self.blueprint.listeners());
        let by_role = roles(spec).into_iter();
        let by_role =
            ByRole::from_iter(by_role.map(|it| (it, self.security_group(role_purpose(it)))));
        if let Some(group) = by_role.get(&Role::ControlPlane) {
            self.protection(group);
        }
        let mut steps = Vec::new();
        for (&role, group) in &by_role {
            let rules = Rules::of_role(role, spec, self.layout, listeners);
            steps.push(self.rules((role_purpose(role), group), rules, &by_role));
        }
        let mut by_instance_group = BTreeMap::new();
        for group in &spec.groups {
            let (purpose, rules) = (
                group_purpose(&group.name),
                Rules::of_group(group, spec, listeners),
            );
            // One that has lost its last rule stays on its ports, empty.
            let existing = self
                .inventory
                .find(&self.inventory.security_groups, &purpose);
            if existing.is_some() || !rules.is_empty() {
                let own = self.security_group(&purpose);
                steps.push(self.rules((&purpose, &own), rules, &by_role));
                by_instance_group.insert(group.name.as_str(), own);
            }
        }
        (
            Groups {
                by_role,
                by_instance_group,
            },
            steps,
        )
    }

    fn security_group(&mut self, purpose: &str) -> Handle<SecurityGroup> {
        let (inventory, name) = (self.inventory, self.group_name(purpose));
        let fields =
            json!({ "name": name, "description": self.project.marks.description(purpose) });
        let found = found(inventory.find(&inventory.security_groups, purpose), "");
        self.simple((name, purpose.to_owned()), found, (), move |()| {
            fields.clone()
        })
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
        let name = Name::new(
            SecurityGroup::KIND,
            self.group_name(role_purpose(Role::ControlPlane)),
        );
        let step = self
            .graph
            .ensure(name, group.clone(), Found::Differs(how.to_owned()), work);
        self.paths.push(step.done());
    }

    fn group_name(&self, purpose: &str) -> String {
        format!("{purpose}.{}", self.project.marks.cluster())
    }

    fn rules(
        &mut self,
        (purpose, own): (&str, &Handle<SecurityGroup>),
        rules: Rules,
        groups: &ByRole,
    ) -> Done {
        let project = self.project;
        let known = |(role, group): (&Role, &Handle<SecurityGroup>)| {
            Some((*role, group.known()?.id.clone()))
        };
        let ids = groups.iter().filter_map(known).collect();
        let found = match own.known() {
            None => Found::Missing(format!(
                "{} for ingress, {} for egress",
                rules.count(Direction::In),
                rules.count(Direction::Out)
            )),
            Some(group) => match rules.compare(&group.id, &group.security_group_rules, &ids) {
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
        let work = Work::new(
            move |(own, groups): (SecurityGroup, Vec<SecurityGroup>), _| {
                let ids = groups.into_iter().map(|group| group.id);
                enforce(
                    project,
                    own.id,
                    rules.clone(),
                    roles.iter().copied().zip(ids).collect(),
                )
            },
        );
        let inputs = (own.clone(), Vec::from_iter(groups.values().cloned()));
        let name = Name::new("rules", format!("of {}", self.group_name(purpose)));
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
    id: String,
    rules: Rules,
    ids: BTreeMap<Role, String>,
) -> Result<(), Failure> {
    let (client, service) = (&project.client, SecurityGroup::SERVICE);
    let group: SecurityGroup = project.require(&id).await?;
    let (add, remove) = rules.compare(&id, &group.security_group_rules, &ids);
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
