//! What an update has yet to make, in the units of the services' quotas.

use std::collections::{BTreeMap, BTreeSet};

use kedger_cloud::VolumePlan;
use kedger_spec::{Group, Role};

use super::Review;
use crate::access::Rules;
use crate::layout::{BOOT, boot_volume, group_purpose, machines, role_purpose, roles};
use crate::marks::{API, CLUSTER, GROUP_KEY};
use crate::model::Resource;
use kedger_spec::Direction;

/// Neutron gives each new security group two egress rules.
const OWN_RULES: usize = 2;

/// Each need: the quota's name in messages, its key in the service, and the amount.
pub(super) type Needs = Vec<(String, String, u64)>;

const CORES: &str = "maxTotalCores totalCoresUsed";
const RAM: &str = "maxTotalRAMSize totalRAMUsed";

impl Review<'_> {
    /// How much more Nova and Cinder quota a group uses once its servers have been replaced.
    pub(super) fn of_replacements(&self, group: &Group) -> (Needs, Needs) {
        let (inventory, chosen) = (self.inventory, self.layout.groups.get(&group.name));
        let flavor = chosen.and_then(|chosen| chosen.flavor.as_ref());
        let (new_vcpus, new_ram) = flavor.map_or((0, 0), |flavor| (flavor.vcpus, flavor.ram));
        let servers = inventory.ours(&inventory.servers).filter(|server| {
            server.metadata.get(GROUP_KEY) == Some(&group.name) && !server.is_lost()
        });
        let (mut cores, mut ram, mut volumes, mut gigabytes) = (0, 0, 0, 0);
        for server in servers.take(group.min_size as usize) {
            let (old, mut flavors) = (&server.flavor, self.catalogue.flavors.iter());
            let listed = flavors.find(|flavor| flavor.id == old.id);
            let (old_vcpus, old_ram) =
                listed.map_or((old.vcpus, old.ram), |one| (one.vcpus, one.ram));
            // An old Nova does not tell the size of a flavor that is gone.
            if old_vcpus > 0 {
                cores += new_vcpus.saturating_sub(old_vcpus);
                ram += new_ram.saturating_sub(old_ram);
            }
            if let Some(size) = chosen.and_then(|chosen| chosen.boot_gb()) {
                let machine = inventory.project.marks.purpose(server).unwrap_or_default();
                let old = inventory.find(&inventory.volumes, &boot_volume(machine));
                volumes += u64::from(old.is_none());
                gigabytes += size.saturating_sub(old.map_or(0, |volume| volume.size));
            }
        }
        (
            needs([("cores", CORES, cores), ("memory (MB)", RAM, ram)]),
            needs([
                ("volumes", "volumes", volumes),
                ("storage (GB)", "gigabytes", gigabytes),
            ]),
        )
    }

    pub(super) fn of_nova(&self) -> Needs {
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
            &self.inventory.server_groups,
            placements.iter().map(String::as_str),
        );
        needs([
            ("servers", "maxTotalInstances totalInstancesUsed", servers),
            ("cores", CORES, cores),
            ("memory (MB)", RAM, ram),
            (
                "server groups",
                "maxServerGroups totalServerGroupsUsed",
                groups,
            ),
        ])
    }

    pub(super) fn of_neutron(&self) -> Needs {
        let (spec, inventory, layout) = (self.spec, self.inventory, &self.layout);
        let makes_subnets = layout.makes_subnets();
        let subnets = layout
            .subnets
            .keys()
            .filter(|_| makes_subnets)
            .map(String::as_str);
        let subnets = self.absent(&inventory.subnets, subnets);
        let of_roles = roles(spec).into_iter().map(|role| {
            (
                role_purpose(role).to_owned(),
                Rules::of_role(role, spec, layout, self.listeners),
            )
        });
        let of_groups = spec.groups.iter().map(|group| {
            (
                group_purpose(&group.name),
                Rules::of_group(group, spec, self.listeners),
            )
        });
        let security_groups =
            Vec::from_iter(of_roles.chain(of_groups).filter(|it| !it.1.is_empty()));
        let rules = security_groups.iter().map(|(purpose, rules)| {
            let wanted = rules.count(Direction::In) + rules.count(Direction::Out).max(OWN_RULES);
            let group = inventory.find(&inventory.security_groups, purpose);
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
                    &inventory.networks,
                    spec.network_id.is_none().then_some(CLUSTER),
                ),
            ),
            ("subnets", "subnet", subnets),
            (
                "routers",
                "router",
                self.absent(&inventory.routers, makes_subnets.then_some(CLUSTER)),
            ),
            // The router has one on each subnet.
            (
                "ports",
                "port",
                beyond(ports, inventory.ours(&inventory.ports).count()) + subnets,
            ),
            (
                "floating IPs",
                "floatingip",
                beyond(
                    public + front,
                    inventory.ours(&inventory.floating_ips).count(),
                ),
            ),
            (
                "security groups",
                "security_group",
                self.absent(
                    &inventory.security_groups,
                    security_groups.iter().map(|(purpose, _)| purpose.as_str()),
                ),
            ),
            (
                "security group rules",
                "security_group_rule",
                rules.sum::<usize>() as u64,
            ),
        ])
    }

    pub(super) fn of_cinder(&self) -> Needs {
        let (spec, inventory) = (self.spec, self.inventory);
        let mut new = Vec::new();
        for etcd in &spec.etcd {
            let is_absent = |member: &&_| {
                inventory
                    .find(&inventory.volumes, &spec.volume_name(etcd, member))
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
            let marks = &inventory.project.marks;
            for volume in &group.volumes {
                let mut ordinals = BTreeMap::<_, u32>::new();
                for zone in group.zones.iter().cycle().take(group.min_size as usize) {
                    let ordinal = ordinals.entry(zone).and_modify(|it| *it += 1).or_default();
                    let name = VolumePlan::data_name(
                        *ordinal,
                        &volume.name,
                        &group.name,
                        zone,
                        &marks.0.id,
                    );
                    let has = marks
                        .data_volume(&inventory.volumes, &name)
                        .map(|it| it.size);
                    let more = u64::from(volume.size_gb).saturating_sub(has.unwrap_or(0));
                    new.push((volume.volume_type.as_ref(), has.is_none().into(), more));
                }
            }
            let chosen = self.layout.groups.get(&group.name);
            if let Some((boot, size)) =
                chosen.and_then(|chosen| chosen.boot_volume().zip(chosen.boot_gb()))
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

    /// How many of a group's boot volumes have no healthy server, and so are deleted before new ones exist.
    fn spare_disks(&self, group: &Group) -> u64 {
        let inventory = self.inventory;
        let purposes = inventory
            .volumes
            .iter()
            .filter_map(|volume| inventory.project.marks.purpose(volume));
        let machines = purposes.filter_map(|purpose| purpose.strip_suffix(BOOT));
        let is_of_group = |machine: &&str| {
            machine
                .rsplit_once('-')
                .is_some_and(|(name, _)| name == group.name_prefix())
        };
        machines
            .filter(is_of_group)
            .filter(|machine| inventory.server(machine).is_none())
            .count() as u64
    }

    pub(super) fn of_octavia(&self) -> Needs {
        let new = self.absent(
            &self.inventory.balancers,
            self.layout.balancer.as_ref().map(|_| API),
        );
        let ports = new * self.listeners.forwards().count() as u64;
        let members = ports * self.layout.exposure(self.spec, Role::ControlPlane).1 as u64;
        needs([
            ("balancers", "load_balancer", new),
            ("listeners", "listener", ports),
            ("pools", "pool", ports),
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
            .filter(|purpose| self.inventory.find(things, purpose).is_none())
            .count() as u64
    }
}

fn needs<const N: usize>(rows: [(&str, &str, u64); N]) -> Needs {
    rows.map(|(name, key, needed)| (name.to_owned(), key.to_owned(), needed))
        .into()
}
