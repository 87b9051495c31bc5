//! The faults that are Hetzner's own. They wrap the project's operations, which know nothing of them.

mod accidents;
mod neighbours;
mod shortages;
mod wording;

use std::collections::{BTreeMap, BTreeSet};

use kedger_datacenter::World;
use serde_json::{Value, json};

use self::shortages::Withdrawn;
pub(crate) use self::wording::Wording;
use super::input::Body;
use super::listing::Query;
use super::project::Project;
use super::refusal::{Refusal, Result};
use super::routes::Answer;
use super::table::{Id, Kind};
use crate::faults::{Fault, Faults};

const BUSY_TIMES: u32 = 2;

/// The faults, and what they have struck so far.
#[derive(Default)]
pub(super) struct Mishaps {
    faults: Faults,
    withdrawn: Withdrawn,
    /// Those that strike only once, and have.
    spent: BTreeSet<(Fault, Option<Id>)>,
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
        if self.faults.has(Fault::AddressReused) {
            project.used_addresses.clear();
        }
        match (method, path) {
            ("POST", [collection]) => {
                if let Some(kind) = Kind::of_collection(collection) {
                    self.refuse_order(kind, body.fields())?;
                    self.forestall(project, kind, body.fields());
                }
            }
            ("DELETE", _) => self.refuse_deletion(path)?,
            _ => {}
        }
        let mut answer = project.route(method, path, query, body)?;
        match (method, &mut answer.body) {
            ("POST", Some(reply)) => self.befall(project, reply),
            ("GET", Some(reply)) => self.withdrawn.mark(reply),
            _ => {}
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

    /// Whether a fault strikes now that does so only once.
    fn strikes_first(&mut self, fault: Fault) -> bool {
        self.faults.has(fault) && self.spent.insert((fault, None))
    }

    /// Whether a fault strikes now that does so once for each resource.
    fn strikes_each(&mut self, fault: Fault, resource: Id) -> bool {
        self.faults.has(fault) && self.spent.insert((fault, Some(resource)))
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
