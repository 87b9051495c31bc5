//! What an update needs of each quota, beside what is free.

use std::collections::{BTreeMap, BTreeSet};

use kedger_cloud::Quota;
use kedger_engine::Failure;
use kedger_spec::{Group, Role};
use serde_json::Value;

use super::Review;
use crate::access::Inbound;
use crate::api::{Client, Service};
use crate::layout::{BOOT, Placement, machines, role_purpose, roles};
use crate::marks::{API, CLUSTER};
use crate::model::Resource;

/// Neutron gives each new security group two, for what goes out.
const OWN_RULES: usize = 2;

/// How much is needed: of what, in the operator's words, and under which key the service has it.
type Needs = Vec<(String, String, u64)>;

impl Review<'_> {
    pub(super) async fn quotas(&mut self) -> Result<(), Failure> {
        let (stock, client) = (self.stock, &self.stock.project.client);
        let project = &stock.session.project_id;
        let (nova, neutron, cinder, octavia) = (
            self.of_nova(),
            self.of_neutron(),
            self.of_cinder(),
            self.of_octavia(),
        );
        let limits = tokio::try_join!(
            ask(
                client,
                Service::Compute,
                &nova,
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
                &cinder,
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
        self.hold(nova, |key| {
            let (limit, used) = key.split_once(' ').unwrap_or_default();
            free(&absolute[limit], [&absolute[used]])
        });
        for (needs, limits, used) in [(neutron, &limits.1, "used"), (cinder, &limits.2, "in_use")] {
            self.hold(needs, |key| {
                free(
                    &limits[key]["limit"],
                    [&limits[key][used], &limits[key]["reserved"]],
                )
            });
        }
        // Octavia tells limits, and no use.
        let balancers = || stock.balancers.iter();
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

    fn hold(&mut self, needs: Needs, free: impl Fn(&str) -> Option<u64>) {
        for (name, key, needed) in needs.into_iter().filter(|need| need.2 > 0) {
            let free = free(&key);
            if let Some(free) = free.filter(|free| *free < needed) {
                let failure = Failure::permanent(format!(
                    "the quota of {name} is too small: {needed} needed, {free} free"
                ));
                self.object(failure.help("free some in the project, ask the cloud's operators for more, or make the cluster smaller"));
            }
            self.offer.quotas.push(Quota { name, needed, free });
        }
    }

    /// A soft policy is only a wish, so machines beyond a group's limit can go without.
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
                false => self.note(format!("{cause}; the rest go wherever Nova puts them")),
            }
        }
    }

    fn of_nova(&self) -> Needs {
        let (mut servers, mut cores, mut ram) = (0, 0, 0);
        let mut placements = BTreeSet::new();
        for group in &self.spec.groups {
            let (lacking, replacing) = self.lacking(group);
            let flavor = self
                .layout
                .groups
                .get(&group.name)
                .and_then(|chosen| chosen.flavor.as_ref());
            let more = lacking - replacing;
            servers += more;
            cores += more * flavor.map_or(0, |flavor| flavor.vcpus);
            ram += more * flavor.map_or(0, |flavor| flavor.ram);
            placements.extend(
                self.layout
                    .placement(group)
                    .filter(|_| lacking > 0)
                    .map(|one| one.purpose()),
            );
        }
        let groups = self.absent(
            &self.stock.server_groups,
            placements.iter().map(String::as_str),
        );
        needs([
            ("servers", "maxTotalInstances totalInstancesUsed", servers),
            ("cores", "maxTotalCores totalCoresUsed", cores),
            ("memory (MB)", "maxTotalRAMSize totalRAMUsed", ram),
            (
                "server groups",
                "maxServerGroups totalServerGroupsUsed",
                groups,
            ),
        ])
    }

    fn of_neutron(&self) -> Needs {
        let (spec, stock, layout) = (self.spec, self.stock, &self.layout);
        let makes_subnets = layout.makes_subnets();
        let subnets = layout
            .subnets
            .keys()
            .filter(|_| makes_subnets)
            .map(String::as_str);
        let subnets = self.absent(&stock.subnets, subnets);
        let rules = roles(spec).into_iter().map(|role| {
            // The API's port does not change how many there are.
            let wanted = Inbound::of(role, spec, layout, 0).count() + OWN_RULES;
            let group = stock.find(&stock.security_groups, role_purpose(role));
            wanted.saturating_sub(group.map_or(0, |group| group.security_group_rules.len()))
        });
        let ports = machines(spec).count() + usize::from(layout.makes_front_port());
        let public = machines(spec)
            .filter(|(group, zone)| layout.is_public(spec, group, zone))
            .count();
        let front = layout
            .balancer
            .iter()
            .filter(|balancer| balancer.floating.is_some())
            .count();
        let beyond = |wanted: usize, present: usize| wanted.saturating_sub(present) as u64;
        needs([
            (
                "networks",
                "network",
                self.absent(
                    &stock.networks,
                    spec.network_id.is_none().then_some(CLUSTER),
                ),
            ),
            ("subnets", "subnet", subnets),
            (
                "routers",
                "router",
                self.absent(&stock.routers, makes_subnets.then_some(CLUSTER)),
            ),
            // The router has one on each subnet.
            (
                "ports",
                "port",
                beyond(ports, stock.ours(&stock.ports).count()) + subnets,
            ),
            (
                "floating IPs",
                "floatingip",
                beyond(public + front, stock.ours(&stock.floating_ips).count()),
            ),
            (
                "security groups",
                "security_group",
                self.absent(
                    &stock.security_groups,
                    roles(spec).into_iter().map(role_purpose),
                ),
            ),
            (
                "security group rules",
                "security_group_rule",
                rules.sum::<usize>() as u64,
            ),
        ])
    }

    fn of_cinder(&self) -> Needs {
        let (spec, stock) = (self.spec, self.stock);
        let mut new = Vec::new();
        for etcd in &spec.etcd {
            let is_absent = |member: &&_| {
                stock
                    .find(&stock.volumes, &spec.volume_name(etcd, member))
                    .is_none()
            };
            let members = etcd.members.iter().filter(is_absent);
            new.extend(members.map(|member| {
                (
                    member.volume_type.as_ref(),
                    1,
                    u64::from(member.volume_size_gb),
                )
            }));
        }
        for group in &spec.groups {
            let chosen = self.layout.groups.get(&group.name);
            if let Some((boot, size)) =
                chosen.and_then(|chosen| chosen.settings.boot_volume.as_ref().zip(chosen.boot_gb()))
            {
                let (lacking, _) = self.lacking(group);
                let more = lacking.saturating_sub(self.spare_disks(group));
                new.push((boot.volume_type.as_ref(), more, more * size));
            }
        }
        // Cinder counts each volume twice: among all, and among those of its type.
        let mut totals: BTreeMap<Option<&str>, (u64, u64)> = BTreeMap::new();
        for (name, count, size) in new {
            let id = name.and_then(|name| self.layout.volume_types.get(name));
            let of_type = self
                .catalogue
                .volume_types
                .iter()
                .find(|one| Some(&one.id) == id);
            for key in [None]
                .into_iter()
                .chain(of_type.map(|one| Some(one.name())))
            {
                let total = totals.entry(key).or_default();
                *total = (total.0 + count, total.1 + size);
            }
        }
        let rows = totals.into_iter().flat_map(|(of_type, (count, size))| {
            let (words, key) = of_type
                .map(|name| (format!("{name} "), format!("_{name}")))
                .unwrap_or_default();
            [
                (format!("{words}volumes"), format!("volumes{key}"), count),
                (
                    format!("{words}storage (GB)"),
                    format!("gigabytes{key}"),
                    size,
                ),
            ]
        });
        rows.collect()
    }

    /// How many boot volumes of a group have no sound server, and so go before new ones are made.
    fn spare_disks(&self, group: &Group) -> u64 {
        let stock = self.stock;
        let purposes = stock
            .volumes
            .iter()
            .filter_map(|volume| stock.project.marks.purpose(volume));
        let machines = purposes.filter_map(|purpose| purpose.strip_suffix(BOOT));
        let is_of_group = |machine: &&str| {
            machine
                .rsplit_once('-')
                .is_some_and(|(name, _)| name == group.name)
        };
        machines
            .filter(is_of_group)
            .filter(|machine| stock.server(machine).is_none())
            .count() as u64
    }

    fn of_octavia(&self) -> Needs {
        let new = self.absent(
            &self.stock.balancers,
            self.layout.balancer.as_ref().map(|_| API),
        );
        let members = new * self.layout.exposure(self.spec, Role::ControlPlane).1 as u64;
        needs([
            ("balancers", "load_balancer", new),
            ("listeners", "listener", new),
            ("pools", "pool", new),
            ("pool members", "member", members),
        ])
    }

    /// For how many of the purposes the cluster has nothing.
    fn absent<'p, T: Resource>(
        &self,
        things: &[T],
        purposes: impl IntoIterator<Item = &'p str>,
    ) -> u64 {
        purposes
            .into_iter()
            .filter(|purpose| self.stock.find(things, purpose).is_none())
            .count() as u64
    }
}

fn needs<const N: usize>(rows: [(&str, &str, u64); N]) -> Needs {
    rows.map(|(name, key, needed)| (name.to_owned(), key.to_owned(), needed))
        .into()
}

/// A service's limits, if anything is needed of it. A cloud that hides them stops nothing here.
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

/// A limit that is negative or absent is none.
fn free<const N: usize>(limit: &Value, used: [&Value; N]) -> Option<u64> {
    Some(
        limit
            .as_u64()?
            .saturating_sub(used.into_iter().filter_map(Value::as_u64).sum()),
    )
}
