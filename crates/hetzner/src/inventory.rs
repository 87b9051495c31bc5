//! Hetzner's implementation of the `Inventory` trait.

use std::collections::BTreeSet;

use kedger_cloud::{
    Blueprint, CloudInstance, Cost, DeleteOptions, Infrastructure, Inventory, Kept, Serial,
    UserData,
};
use kedger_engine::{Done, Failure, Graph};

use crate::api::Resource;
use crate::labels::{PROTECTED, given_name, shorten};
use crate::resources::HetznerInventory;
use crate::{cost, evidence, serial, steps};

impl Inventory for HetznerInventory {
    fn machines(&self) -> Vec<CloudInstance> {
        evidence::instances_in(self)
    }

    fn serial(&self) -> Option<Serial> {
        serial::of(&self.volumes)
    }

    fn volumes_besides(&self, known: &[String]) -> Vec<String> {
        let names = self.volumes.iter().map(given_name);
        let others = names.filter(|name| known.iter().all(|known| shorten(known) != *name));
        others.map(str::to_owned).collect()
    }

    fn cost(&self, blueprint: &Blueprint, outdated: &BTreeSet<String>) -> Option<Cost> {
        let pricing = self.project.catalogue.get()?.pricing.as_ref()?;
        Some(cost::monthly(self, pricing, blueprint, outdated))
    }

    fn converge<'a>(
        &'a self,
        graph: &mut Graph<'a>,
        blueprint: &'a Blueprint,
        user_data: &'a dyn UserData,
        filters: &[Done],
    ) -> Result<Infrastructure, Failure> {
        steps::converge(self, graph, blueprint, user_data, filters)
    }

    fn clear<'a>(&'a self, graph: &mut Graph<'a>, delete_options: DeleteOptions) {
        steps::clear(self, graph, delete_options);
    }

    fn kept(&self, delete_options: DeleteOptions) -> Vec<Kept> {
        self.controller_resources.kept(delete_options)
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
