//! Spare servers. Only an accepted order proves that Hetzner has capacity for a replacement, but that
//! may need the old machine's name, address and volumes. So a server without any of those is
//! ordered first and kept powered off, and becomes the replacement once the old machine is gone.

use std::collections::BTreeMap;

use futures::future::{join_all, try_join_all};
use kedger_cloud::MachinePlan;
use kedger_engine::{Failure, Progress};
use kedger_spec::{Role, Spec};
use serde_json::{Value, json};

use super::SPREAD;
use super::order::{base_fields, order_first_available};
use super::ssh_keys::borrowed_keys;
use crate::api::{Id, Resource, Server};
use crate::labels::{SPARE, shorten};
use crate::layout;
use crate::resources::HetznerInventory;

/// Spares, by the name of the machine that each is to become.
pub(super) type Assigned<'a> = BTreeMap<&'a str, &'a Server>;

/// A spare for each machine that one fits, and the spares that are left over.
pub(super) fn assign<'a>(
    inventory: &'a HetznerInventory,
    spec: &Spec,
    machines: impl Iterator<Item = &'a MachinePlan>,
) -> (Assigned<'a>, Vec<&'a Server>) {
    let mut unused: Vec<_> = inventory.spares.iter().collect();
    let assigned = machines.filter_map(|plan| {
        let index = unused
            .iter()
            .position(|spare| fits(inventory, spare, spec, plan))?;
        Some((plan.name.as_str(), unused.remove(index)))
    });
    (assigned.collect(), unused)
}

fn fits(inventory: &HetznerInventory, spare: &Server, spec: &Spec, plan: &MachinePlan) -> bool {
    let address = spare.public_net.primary_ip();
    let has_right_address = match inventory.primary_ip(spec, plan) {
        Some(kept) => address.is_none_or(|id| id == kept.id()),
        None => address.is_some() == layout::is_public(spec, plan),
    };
    let mut types = [&plan.machine_type]
        .into_iter()
        .chain(&plan.alternative_types);
    spare.label(SPARE) == Some(&plan.group)
        && spare.status != "deleting"
        && spare.location.name() == plan.zone
        && types.any(|name| name == spare.server_type.name())
        && has_right_address
}

/// Ensures that each of the machines has a spare, and that there are no other spares.
pub(crate) async fn reserve(
    inventory: &HetznerInventory,
    spec: &Spec,
    machines: &[MachinePlan],
    progress: &Progress,
) -> Result<(), Failure> {
    let project = &inventory.project;
    // An order whose reply was lost may yet fail.
    if let Some(spare) = inventory
        .spares
        .iter()
        .find(|one| one.status == "initializing")
    {
        return Err(Failure::transient(format!(
            "{} is still being made",
            spare.name()
        )));
    }
    let (assigned, unused) = assign(inventory, spec, machines.iter());
    try_join_all(unused.iter().map(|one| project.delete::<Server>(one.id()))).await?;
    let (mut placed, mut orders) = (Vec::new(), Vec::new());
    for plan in (machines.iter()).filter(|plan| !assigned.contains_key(plan.name.as_str())) {
        let mut fields = fields(inventory, spec, plan)?;
        if let Some(group) = placement_group(inventory, plan, &placed) {
            fields["placement_group"] = json!(group);
            placed.push(group);
        }
        orders.push(order(inventory, spec, plan, fields, progress));
    }
    join_all(orders).await.into_iter().collect()
}

fn fields(inventory: &HetznerInventory, spec: &Spec, plan: &MachinePlan) -> Result<Value, Failure> {
    let naming = &inventory.project.naming;
    // A rebuild reuses the original SSH keys, and a server without any gets an expired root password.
    let same = || {
        inventory
            .ssh_keys
            .iter()
            .find(|key| key.is(&naming.0.ssh_key))
    };
    let own = inventory
        .ours(&inventory.ssh_keys)
        .next()
        .or_else(same)
        .ok_or_else(|| {
            Failure::permanent("the project lacks the cluster's SSH key")
                .help("`kedger update cluster --phase infrastructure --yes` restores it")
        })?;
    let mut keys = vec![own.name().to_owned()];
    keys.extend(borrowed_keys(inventory, spec, own.name()));
    let mut fields = base_fields(spec, plan, &keys);
    fields["labels"] = json!({ SPARE: plan.group });
    fields["start_after_create"] = json!(false);
    // A spare gets its predecessor's address, and then its firewall, when it is rebuilt.
    let is_public = layout::is_public(spec, plan) && inventory.primary_ip(spec, plan).is_none();
    fields["public_net"]["enable_ipv4"] = json!(is_public);
    let firewall = inventory.named(&inventory.firewalls, &naming.firewall(plan.role));
    if let Some(firewall) = firewall.filter(|_| is_public) {
        fields["firewalls"] = json!([{ "firewall": firewall.id() }]);
    }
    Ok(fields)
}

/// The first of the machine's placement groups that has room besides the spares in `placed`.
fn placement_group(inventory: &HetznerInventory, plan: &MachinePlan, placed: &[Id]) -> Option<Id> {
    let naming = &inventory.project.naming;
    let names = (1..).map(|index| naming.placement_group(plan.role, &plan.group, index));
    let mut groups = names.map_while(|name| inventory.named(&inventory.placement_groups, &name));
    let roomy = groups.find(|group| {
        group.servers.len() + placed.iter().filter(|id| **id == group.id()).count() < SPREAD
    });
    roomy
        .filter(|_| plan.role != Role::Bastion)
        .map(Resource::id)
}

async fn order(
    inventory: &HetznerInventory,
    spec: &Spec,
    plan: &MachinePlan,
    fields: Value,
    progress: &Progress,
) -> Result<(), Failure> {
    // A spare that fits another machine of the group may have been ordered for this one.
    let mut names = (1..).map(|index| shorten(&format!("{}-spare-{index}", plan.name)));
    let name = names.find(|name| inventory.spares.iter().all(|spare| spare.name() != name));
    let (name, (first, others)) = (name.unwrap_or_default(), inventory.types_for(plan));
    let ordering = order_first_available(
        &inventory.project,
        (&name, plan),
        (first, &others),
        fields,
        progress,
    );
    let Err(error) = ordering.await else {
        return Ok(());
    };
    let failure = (error.failure).with("as", "a spare, before its predecessor is removed");
    if error.code != "resource_limit_exceeded" {
        return Err(failure);
    }
    let group = spec.group(&plan.group);
    match group.is_some_and(|group| group.rolling_update.allows_delete_first(group.min_size)) {
        true => Ok(()),
        false => Err(failure.with_other_help(
            "ask Hetzner to raise this limit; or set spec.rollingUpdate.maxUnavailable, which at a limit lets machines go before their successors are certain",
        )),
    }
}
