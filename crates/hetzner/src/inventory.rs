//! What the rest of kedger can ask of a stock, and plan from it.

use kedger_cloud::{
    Blueprint, Cost, Infrastructure, Inventory, Kept, Serial, Sighting, Sweep, UserData,
};
use kedger_engine::{Failure, Graph};

use crate::api::Resource;
use crate::labels::{PROTECTED, given_name, shorten};
use crate::stock::Stock;
use crate::{cost, evidence, serial, steps};

impl Inventory for Stock {
    fn machines(&self) -> Vec<Sighting> {
        evidence::sightings_in(self)
    }

    fn serial(&self) -> Option<Serial> {
        serial::of(&self.volumes)
    }

    fn volumes_besides(&self, known: &[String]) -> Vec<String> {
        let names = self.volumes.iter().map(given_name);
        let others = names.filter(|name| known.iter().all(|known| shorten(known) != *name));
        others.map(str::to_owned).collect()
    }

    fn cost(&self, blueprint: &Blueprint) -> Option<Cost> {
        let pricing = self.project.catalogue.get()?.pricing.as_ref()?;
        Some(cost::monthly(self, pricing, blueprint))
    }

    fn converge<'a>(
        &'a self,
        graph: &mut Graph<'a>,
        blueprint: &'a Blueprint,
        user_data: &'a dyn UserData,
    ) -> Result<Infrastructure, Failure> {
        steps::converge(self, graph, blueprint, user_data)
    }

    fn clear<'a>(&'a self, graph: &mut Graph<'a>, sweep: Sweep) {
        steps::clear(self, graph, sweep);
    }

    fn kept(&self, sweep: Sweep) -> Vec<Kept> {
        self.offspring.kept(sweep)
    }

    fn protection(&self) -> Option<String> {
        let mut keys = self.ours(&self.ssh_keys);
        let key = keys.find(|key| key.label(PROTECTED).is_some())?;
        Some(format!(
            "run `hcloud ssh-key remove-label {} {PROTECTED}`",
            key.id()
        ))
    }
}
