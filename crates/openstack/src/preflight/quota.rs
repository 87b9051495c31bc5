//! Compares what an update needs of each quota with what is free.

use std::collections::BTreeMap;

use kedger_cloud::Quota;
use kedger_engine::Failure;
use serde_json::Value;

use super::Review;
use super::needs::Needs;
use crate::api::{Client, Service};
use crate::layout::{Placement, machines};

const MAKE_ROOM: &str =
    "free some in the project, ask the cloud's operators for more, or make the cluster smaller";

impl Review<'_> {
    pub(super) async fn quotas(&mut self) -> Result<(), Failure> {
        let (inventory, client) = (self.inventory, &self.inventory.project.client);
        let project = &inventory.session.project_id;
        let (nova, neutron, cinder, octavia) = (
            self.of_nova(),
            self.of_neutron(),
            self.of_cinder(),
            self.of_octavia(),
        );
        let groups = self.spec.groups.iter();
        let (more_nova, more_cinder): (Vec<_>, Vec<_>) =
            groups.map(|group| self.of_replacements(group)).unzip();
        let (all_nova, all_cinder) = (
            [nova.clone(), more_nova.concat()].concat(),
            [cinder.clone(), more_cinder.concat()].concat(),
        );
        let limits = tokio::try_join!(
            ask(
                client,
                Service::Compute,
                &all_nova,
                "limits".to_owned(),
                "limits"
            ),
            ask(
                client,
                Service::Network,
                &neutron,
                format!("quotas/{project}/details"),
                "quota"
            ),
            ask(
                client,
                Service::Volume,
                &all_cinder,
                format!("os-quota-sets/{project}?usage=true"),
                "quota_set"
            ),
            ask(
                client,
                Service::Balancer,
                &octavia,
                format!("lbaas/quotas/{project}"),
                "quota"
            ),
        )?;
        let absolute = &limits.0["absolute"];
        let in_nova = |key: &str| {
            let (limit, used) = key.split_once(' ').unwrap_or_default();
            free(&absolute[limit], [&absolute[used]])
        };
        let in_details = |limits: &Value, used: &str, key: &str| {
            let quota = &limits[key];
            free(&quota["limit"], [&quota[used], &quota["reserved"]])
        };
        let in_cinder = |key: &str| in_details(&limits.2, "in_use", key);
        self.hold(nova, in_nova);
        self.hold(neutron, |key| in_details(&limits.1, "used", key));
        self.hold(cinder, in_cinder);
        self.hold_replacements(&more_nova, &all_nova, in_nova);
        self.hold_replacements(&more_cinder, &all_cinder, in_cinder);
        // Octavia reports limits, but not usage.
        let balancers = || inventory.balancers.iter();
        let used = BTreeMap::from([
            ("load_balancer", balancers().count()),
            ("listener", balancers().map(|one| one.listeners.len()).sum()),
            ("pool", balancers().map(|one| one.pools.len()).sum()),
        ]);
        self.hold(octavia, |key| {
            free(&limits.3[key], [&used.get(key).copied().into()])
        });
        self.hold_groups(&absolute["maxServerGroupMembers"]);
        Ok(())
    }

    /// A rolling update deletes a server before it creates the next, so the quota must suffice beforehand.
    /// `more` holds each group's growth, and `all` that of every group and of the update itself.
    fn hold_replacements(
        &mut self,
        more: &[Needs],
        all: &Needs,
        free: impl Fn(&str) -> Option<u64>,
    ) {
        for (group, more) in self.spec.groups.iter().zip(more) {
            for (name, key, _) in more.iter().filter(|need| need.2 > 0) {
                let same = all.iter().filter(|need| need.1 == *key);
                let needed: u64 = same.map(|need| need.2).sum();
                if let Some(free) = free(key).filter(|free| *free < needed) {
                    let failure = Failure::permanent(format!(
                        "the quota of {name} is too small to replace the servers: {needed} more needed, {free} free"
                    ));
                    self.add_obstacle(group, failure.help(MAKE_ROOM));
                }
            }
        }
    }

    fn hold(&mut self, needs: Needs, free: impl Fn(&str) -> Option<u64>) {
        for (name, key, needed) in needs.into_iter().filter(|need| need.2 > 0) {
            let free = free(&key);
            if let Some(free) = free.filter(|free| *free < needed) {
                let failure = Failure::permanent(format!(
                    "the quota of {name} is too small: {needed} needed, {free} free"
                ));
                self.object(failure.help(MAKE_ROOM));
            }
            self.offer.quotas.push(Quota { name, needed, free });
        }
    }

    /// A soft policy is best effort, so machines beyond a server group's limit can do without one.
    fn hold_groups(&mut self, limit: &Value) {
        let Some(limit) = limit.as_u64() else { return };
        self.layout.group_limit = usize::try_from(limit).ok();
        let mut sizes: BTreeMap<Placement, u64> = BTreeMap::new();
        for placement in machines(self.spec).filter_map(|(group, _)| self.layout.placement(group)) {
            *sizes.entry(placement).or_default() += 1;
        }
        for (placement, size) in sizes.into_iter().filter(|(_, size)| *size > limit) {
            let cause = format!(
                "a server group takes {limit} servers, and {} has {size}",
                placement.name
            );
            match placement.is_strict() {
                true => self.object(
                    Failure::permanent(cause)
                        .help("split the instance group, or ask for a larger quota"),
                ),
                false => self
                    .offer
                    .note(format!("{cause}; the rest go wherever Nova puts them")),
            }
        }
    }
}

/// A service's limits, if anything is needed of it. It is not an error if the cloud hides them.
async fn ask(
    client: &Client,
    service: Service,
    needs: &Needs,
    path: String,
    key: &str,
) -> Result<Value, Failure> {
    if needs.iter().all(|need| need.2 == 0) || !client.has(service).await? {
        return Ok(Value::Null);
    }
    match client.get(service, &path, key).await {
        Ok(limits) => Ok(limits.unwrap_or_default()),
        Err(error) if error.status == Some(403) => Ok(Value::Null),
        Err(error) => Err(error.into()),
    }
}

/// A limit that is negative or absent means unlimited.
fn free<const N: usize>(limit: &Value, used: [&Value; N]) -> Option<u64> {
    Some(
        limit
            .as_u64()?
            .saturating_sub(used.into_iter().filter_map(Value::as_u64).sum()),
    )
}
