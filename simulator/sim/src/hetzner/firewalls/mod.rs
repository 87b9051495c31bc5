//! Firewalls, and the servers that they apply to.

mod rules;

use serde::Deserialize;
use serde_json::{Value, json};

pub(super) use self::rules::{Direction, Protocol, Rule};
use super::actions::Job;
use super::input::Body;
use super::labels::{Labels, Selector};
use super::project::Project;
use super::refusal::{Refusal, Result, at_most};
use super::routes::no_such_path;
use super::servers::Server;
use super::table::{Id, Kind, Record};
use super::timing;

const MOST_PER_SERVER: usize = 5;

pub(super) struct Firewall {
    pub rules: Vec<Rule>,
    pub applied_to: Vec<Scope>,
}

/// What a firewall is applied to.
#[derive(Clone, PartialEq)]
pub(super) enum Scope {
    Server(Id),
    Selector(Selector),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum ScopeOrder {
    Server {
        server: ServerOrder,
    },
    LabelSelector {
        label_selector: SelectorOrder,
        /// Terraform removes a selector by sending back all that it was shown of it.
        #[serde(default, rename = "applied_to_resources")]
        _applied_to_resources: Vec<Value>,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerOrder {
    id: Id,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SelectorOrder {
    selector: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    name: String,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    rules: Vec<Rule>,
    #[serde(default)]
    apply_to: Vec<ScopeOrder>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SetRules {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Apply {
    apply_to: Vec<ScopeOrder>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Remove {
    remove_from: Vec<ScopeOrder>,
}

impl Scope {
    fn read(order: ScopeOrder) -> Result<Self> {
        match order {
            ScopeOrder::Server { server } => Ok(Self::Server(server.id)),
            ScopeOrder::LabelSelector { label_selector, .. } => {
                Selector::parse(&label_selector.selector).map(Self::Selector)
            }
        }
    }

    fn covers(&self, server: &Record<Server>) -> bool {
        match self {
            Self::Server(id) => *id == server.id,
            Self::Selector(selector) => selector.matches(&server.labels_seen),
        }
    }
}

impl Project {
    pub fn create_firewall(&mut self, order: Create) -> Result<Value> {
        rules::check(&order.rules)?;
        self.firewalls.admit(&order.name, &order.labels)?;
        let id = self.new_id();
        let scopes = self.new_scopes(id, &[], order.apply_to)?;
        let firewall = Firewall {
            rules: order.rules,
            applied_to: Vec::new(),
        };
        self.firewalls
            .insert(id, order.name, order.labels, firewall);
        let mut actions = vec![self.start(job("set_firewall_rules", id), |_| {})];
        actions.extend(self.start_applying(id, scopes));
        Ok(json!({"firewall": self.show_firewall(id)?, "actions": actions}))
    }

    pub fn show_firewall(&self, id: Id) -> Result<Value> {
        let firewall = self.firewalls.get(id)?;
        let server = |id: Id| json!({"type": "server", "server": {"id": id}});
        let show = |scope: &Scope| match scope {
            Scope::Server(id) => server(*id),
            Scope::Selector(selector) => {
                let covered = self.servers.iter().filter(|it| scope.covers(it));
                let covered = covered.filter(|it| self.is_public(it.id));
                json!({
                    "type": "label_selector",
                    "label_selector": {"selector": selector.text},
                    "applied_to_resources": covered.map(|it| server(it.id)).collect::<Vec<_>>(),
                })
            }
        };
        let applied_to: Vec<_> = firewall.applied_to.iter().map(show).collect();
        Ok(firewall.show(json!({"rules": firewall.rules, "applied_to": applied_to})))
    }

    /// A selector keeps a firewall in use only while it matches a server. kOps relies on that: it
    /// deletes the servers and then the firewall, whose selector it never removes.
    pub fn delete_firewall(&mut self, id: Id) -> Result<()> {
        self.firewalls.get(id)?;
        let mut servers = self.servers.with_leaving();
        if servers.any(|server| self.firewalls_of(server).any(|it| it.id == id)) {
            let message = format!("firewall with ID {id} is still in use");
            return Err(Refusal::unprocessable("resource_in_use", message));
        }
        self.firewalls.remove(id);
        Ok(())
    }

    pub fn command_firewall(&mut self, id: Id, command: &str, body: &Body) -> Result<Value> {
        let actions = match command {
            "set_rules" => self.set_rules(id, body.read()?)?,
            "apply_to_resources" => {
                let Apply { apply_to } = body.read()?;
                let scopes = self.new_scopes(id, &self.firewalls.get(id)?.applied_to, apply_to)?;
                self.start_applying(id, scopes)
            }
            "remove_from_resources" => self.remove_scopes(id, body.read()?)?,
            _ => return Err(no_such_path()),
        };
        Ok(json!({"actions": actions}))
    }

    fn set_rules(&mut self, id: Id, SetRules { rules }: SetRules) -> Result<Vec<Value>> {
        rules::check(&rules)?;
        let action = self.start(job("set_firewall_rules", id), move |project| {
            project.firewalls.change(id, |it| it.rules = rules);
        });
        Ok(vec![action])
    }

    fn new_scopes(&self, id: Id, old: &[Scope], orders: Vec<ScopeOrder>) -> Result<Vec<Scope>> {
        let mut scopes = Vec::new();
        for order in orders {
            let scope = Scope::read(order)?;
            if old.contains(&scope) {
                let code = "firewall_already_applied";
                return Err(Refusal::unprocessable(code, "the firewall is applied"));
            }
            if scopes.contains(&scope) {
                let code = "server_already_added";
                return Err(Refusal::unprocessable(code, "a resource is named twice"));
            }
            if let Scope::Server(server) = scope {
                self.servers.get(server).map_err(|_| resource_not_found())?;
                require_public(self.is_public(server))?;
            }
            for server in self.servers.iter().filter(|server| scope.covers(server)) {
                let others = self.firewalls_of(server).filter(|it| it.id != id);
                at_most(MOST_PER_SERVER, others.count() + 1, "firewalls_per_server")?;
            }
            scopes.push(scope);
        }
        Ok(scopes)
    }

    fn start_applying(&mut self, id: Id, scopes: Vec<Scope>) -> Vec<Value> {
        let start = |scope| {
            self.start(job("apply_firewall", id), move |project| {
                if !matches!(scope, Scope::Server(id) if project.servers.get(id).is_err()) {
                    project.firewalls.change(id, |it| it.applied_to.push(scope));
                }
            })
        };
        scopes.into_iter().map(start).collect()
    }

    fn remove_scopes(&mut self, id: Id, order: Remove) -> Result<Vec<Value>> {
        let scopes = order.remove_from.into_iter().map(Scope::read);
        let scopes = scopes.collect::<Result<Vec<_>>>()?;
        let applied = &self.firewalls.get(id)?.applied_to;
        if let Some(stray) = scopes.iter().find(|scope| !applied.contains(scope)) {
            let Scope::Server(server) = stray else {
                return Err(resource_not_found());
            };
            let selected = |server| applied.iter().any(|scope| scope.covers(server));
            if !self.servers.get(*server).is_ok_and(selected) {
                return Err(resource_not_found());
            }
            let code = "firewall_managed_by_label_selector";
            return Err(Refusal::unprocessable(code, "a selector applies it"));
        }
        let start = |scope| {
            self.start(job("remove_firewall", id), move |project| {
                let firewalls = &mut project.firewalls;
                firewalls.change(id, |it| it.applied_to.retain(|other| *other != scope));
            })
        };
        Ok(scopes.into_iter().map(start).collect())
    }

    /// Checks the firewalls of a new server, with those that its labels attract.
    pub fn admit_firewalls(&self, ids: &[Id], labels: &Labels, public: bool) -> Result<()> {
        for id in ids {
            self.firewalls.get(*id)?;
            require_public(public)?;
        }
        let selects = |scope: &Scope| matches!(scope, Scope::Selector(it) if it.matches(labels));
        let all = self.firewalls.iter();
        let all = all.filter(|it| ids.contains(&it.id) || it.applied_to.iter().any(selects));
        at_most(MOST_PER_SERVER, all.count(), "firewalls_per_server")
    }

    pub fn firewalls_of(&self, server: &Record<Server>) -> impl Iterator<Item = &Record<Firewall>> {
        let public = self.is_public(server.id);
        let firewalls = self.firewalls.iter();
        firewalls.filter(move |it| public && it.applied_to.iter().any(|it| it.covers(server)))
    }
}

fn job(command: &'static str, firewall: Id) -> Job {
    Job::new(command, Kind::Firewall.at(firewall), timing::BRIEF)
}

fn require_public(public: bool) -> Result<()> {
    let message = "the server has no public interface";
    match public {
        true => Ok(()),
        false => Err(Refusal::unprocessable("private_net_only_server", message)),
    }
}

fn resource_not_found() -> Refusal {
    Refusal::new(404, "firewall_resource_not_found", "resource not found")
}
