//! Placement groups.

use serde::Deserialize;
use serde_json::{Value, json};

use super::labels::Labels;
use super::listing::Listing;
use super::project::Project;
use super::refusal::{Refusal, Result, require};
use super::table::Id;

const MOST_SERVERS: usize = 10;

pub(super) const LISTING: Listing = Listing {
    filters: &[
        ("name", &[]),
        ("label_selector", &[]),
        ("type", &["spread"]),
    ],
    ..Listing::LABELLED
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Create {
    name: String,
    r#type: String,
    #[serde(default)]
    labels: Labels,
}

impl Project {
    pub fn create_placement_group(&mut self, order: Create) -> Result<Value> {
        require(order.r#type == "spread", "type", "must be spread")?;
        self.placement_groups.admit(&order.name, &order.labels)?;
        let id = self.new_id();
        self.placement_groups
            .insert(id, order.name, order.labels, ());
        Ok(json!({"placement_group": self.show_placement_group(id)?, "action": null}))
    }

    pub fn show_placement_group(&self, id: Id) -> Result<Value> {
        let group = self.placement_groups.get(id)?;
        Ok(group.show(json!({"type": "spread", "servers": self.placed_in(id)})))
    }

    pub fn delete_placement_group(&mut self, id: Id) -> Result<()> {
        if !self.placed_in(id).is_empty() {
            let message = "the placement group still has servers";
            return Err(Refusal::unprocessable("resource_in_use", message));
        }
        self.placement_groups.remove(id);
        Ok(())
    }

    pub fn require_place_in(&self, group: Id) -> Result<()> {
        self.placement_groups.get(group)?;
        if self.placed_in(group).len() >= MOST_SERVERS {
            let message = format!("a spread group holds at most {MOST_SERVERS} servers");
            return Err(Refusal::unprocessable("placement_error", message));
        }
        Ok(())
    }

    fn placed_in(&self, group: Id) -> Vec<Id> {
        let servers = self.servers.with_leaving();
        let placed = servers.filter(|server| server.placement_group == Some(group));
        placed.map(|server| server.id).collect()
    }
}
