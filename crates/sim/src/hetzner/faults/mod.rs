//! The faults that are Hetzner's own. They wrap the project's operations, which know nothing of them.

mod accidents;
mod neighbours;
mod shortages;
mod wording;

use std::collections::BTreeMap;

use kedger_datacenter::World;
use serde_json::{Value, json};

use self::shortages::Withdrawn;
pub(crate) use self::wording::Wording;
use super::input::Body;
use super::listing::Query;
use super::project::Project;
use super::refusal::{Refusal, Result};
use super::routes::Answer;
use super::table::Kind;
use crate::faults::{Fault, Faults};

const BUSY_TIMES: u32 = 2;

/// The faults, and what they have struck so far.
#[derive(Default)]
pub(super) struct Mishaps {
    faults: Faults,
    withdrawn: Withdrawn,
    /// Those that strike only once, and have.
    spent: Vec<Fault>,
    /// How often each path has been asked to go.
    deletions: BTreeMap<String, u32>,
}

impl Mishaps {
    pub fn new(faults: Faults) -> Self {
        Self {
            faults,
            ..Self::default()
        }
    }

    /// Carries out a request, as [`Project::route`] does.
    pub fn route(
        &mut self,
        project: &mut Project,
        (method, path): (&str, &[&str]),
        query: &Query,
        body: &Body,
    ) -> Result<Answer> {
        let ordered = match (method, path) {
            ("POST", [collection]) => Kind::of_collection(collection),
            _ => None,
        };
        if let Some(kind) = ordered {
            self.refuse_order(kind, body.fields())?;
            self.forestall(project, kind, body.fields());
        } else if method == "DELETE" {
            self.refuse_deletion(path)?;
        }
        let mut answer = project.route(method, path, query, body)?;
        if let Some(reply) = &mut answer.body {
            if let Some(kind) = ordered {
                self.befall(project, kind, reply);
                self.add_controllers_balancer(project, kind, reply, body.fields());
            }
            self.withdrawn.mark(reply);
        }
        Ok(answer)
    }

    /// Changes a reply in ways that the specification of today does not foresee.
    pub fn reword(&self, answer: &mut Answer) {
        if self.faults.has(Fault::ApiChanged) {
            answer.body.iter_mut().for_each(evolve);
        }
    }

    /// Makes what is built differ from what the API shows.
    pub fn distort(&self, mut world: World) -> World {
        if self.faults.has(Fault::VolumeMissing) {
            world.volumes.iter_mut().for_each(|it| it.server = None);
        }
        world
    }

    fn refuse_deletion(&mut self, path: &[&str]) -> Result<()> {
        if !self.faults.has(Fault::DeleteLocked) {
            return Ok(());
        }
        let times = self.deletions.entry(path.join("/")).or_default();
        *times += 1;
        match *times <= BUSY_TIMES {
            true => Err(Refusal::new(423, "locked", "an action is already running")),
            false => Ok(()),
        }
    }

    /// Whether a fault that strikes only once does so now.
    fn strikes_once(&mut self, fault: Fault) -> bool {
        let strikes = self.faults.has(fault) && !self.spent.contains(&fault);
        self.spent.extend(strikes.then_some(fault));
        strikes
    }
}

fn evolve(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(evolve),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            // Labels are their owner's, and may have any key.
            let own = fields.iter_mut().filter(|(name, _)| *name != "labels");
            own.for_each(|(_, field)| evolve(field));
            if fields.contains_key("id") {
                fields.insert("lifecycle".into(), json!({"stage": "general"}));
            }
        }
        _ => {}
    }
}
