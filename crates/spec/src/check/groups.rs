//! Instance groups.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::customization::Layer;
use super::field::Field;
use super::maintenance::Maintenance;
use super::{Context, cluster, distro_config, firewall, volumes};
use crate::problem::{listed, quoted};
use crate::{Distro, Group, Role, Subnet, SubnetKind, Taint, names};

/// The most nodes that Kubernetes supports.
const MAX_MACHINES: u32 = 5000;

/// As much as is known of a group, for the rules that involve several documents.
pub(super) struct Draft<'r, 'a> {
    pub name: &'a str,
    pub root: Field<'r, 'a>,
    pub role: Option<Role>,
    pub size: Option<Size>,
    /// The group, if all of it could be read.
    pub group: Option<Group>,
}

#[derive(Clone, Copy)]
pub(super) struct Size {
    pub min: u32,
    pub max: u32,
}

/// The settings that all groups inherit from their cluster.
pub(super) struct Common<'c> {
    /// If `None`, references to subnets are not checked.
    pub subnets: Option<&'c [Subnet]>,
    pub maintenance: Maintenance,
    pub layer: Layer,
    pub distro: Distro,
}

/// The groups, sorted by name.
pub(super) fn read<'r, 'a>(
    roots: &[Field<'r, 'a>],
    common: &Common,
    cx: &Context,
) -> Vec<Draft<'r, 'a>> {
    let mut drafts: Vec<Draft> = roots.iter().map(|root| draft(root, common, cx)).collect();
    drafts.sort_by_key(|draft| draft.name);
    for pair in drafts
        .windows(2)
        .filter(|pair| pair[0].name == pair[1].name)
    {
        pair[1]
            .root
            .at("metadata.name")
            .refuse(format!("another group is named {}", quoted(pair[1].name)));
    }
    let size = |draft: &Draft| draft.size.map_or(0, |size| u64::from(size.min));
    let total: u64 = drafts.iter().map(size).sum();
    if total > MAX_MACHINES.into()
        && let Some(largest) = drafts.iter().max_by_key(|draft| size(draft))
    {
        let message = format!("the groups have {total} machines; the limit is {MAX_MACHINES}");
        largest.root.at("spec.minSize").refuse(message);
    }
    drafts
}

/// If private machines need a NAT gateway, there must be a bastion, or an existing network that may
/// have a gateway of its own.
pub(super) fn check_gateway(spec: &Field, drafts: &[Draft], all: Option<&[Subnet]>, cx: &Context) {
    let groups: Option<Vec<&Group>> = drafts.iter().map(|draft| draft.group.as_ref()).collect();
    let (Some(groups), Some(all)) = (groups, all) else {
        return;
    };
    let is_gateway = |group: &&Group| group.role == Role::Bastion && group.min_size > 0;
    let is_borrowed = !spec.get("networkID").is_absent();
    if !cx.rules.needs_gateway || cx.partial || is_borrowed || groups.iter().any(is_gateway) {
        return;
    }
    let private = groups.iter().find(|group| {
        let holds = |s: &Subnet| s.kind == SubnetKind::Private && group.subnets.contains(&s.name);
        group.max_size > 0 && all.iter().any(holds)
    });
    if let Some(group) = private {
        spec.get("subnets").refuse_with(
            format!(
                "{} is on a private subnet, which has no egress on the {} cloud without a bastion",
                group.name, cx.rules.name
            ),
            "add an instance group with role Bastion and minSize 1; it is also the NAT gateway. Or set spec.networkID to a network that has a gateway",
        );
    }
}

fn draft<'r, 'a>(root: &Field<'r, 'a>, common: &Common, cx: &Context) -> Draft<'r, 'a> {
    let name = root.at("metadata.name").text_that(names::group_name);
    let spec = root.get("spec");
    let role = role(&spec.get("role").required(), cx);
    let size = size(&spec, role, cx);
    let cloud_name = |field: &Field| field.text_that(names::cloud_name);
    let placement = placement(&spec, common.subnets);
    let zone = placement.as_ref().and_then(|(_, zones)| zones.first());
    let default_types = crate::default_types::of_group(root, zone, cx.defaults);
    let machine_type = spec
        .get("machineType")
        .or(default_types.first().cloned(), cloud_name);
    let image = spec.get("image").or(cx.defaults.image.clone(), cloud_name);
    let mut alternative_types = alternative_types(&spec, machine_type.as_deref(), cx);
    if spec.at("mixedInstancesPolicy.instances").items().is_empty() && cx.rules.alternative_types {
        alternative_types.extend(default_types.into_iter().skip(1));
    }
    let settings = cluster::settings(&spec, &cx.rules.group_settings);
    let mut customized = common.layer.fit(&spec, common.distro, role);
    customized.labels.extend(labels(&spec.get("nodeLabels")));
    add_taints(&mut customized.taints, taints(&spec.get("taints")));
    let maintenance = common.maintenance.overridden(&spec, role);
    let distro_config = distro_config::group(&spec, common.distro, role);
    let firewall_rules = firewall::read(&spec, cx);
    let volumes = volumes::read(&spec, role);
    spec.get("autoscale").boolean();
    let group = placement.and_then(|(subnets, zones)| {
        Some(Group {
            name: name?,
            role: role?,
            min_size: size?.min,
            max_size: size?.max,
            autoscale: false,
            machine_type: machine_type?,
            alternative_types,
            image: image?,
            subnets,
            zones,
            labels: customized.labels,
            taints: customized.taints,
            firewall_rules,
            volumes,
            customization: customized.customization,
            rolling_update: maintenance.rolling_update,
            update_policy: maintenance.update_policy,
            distro_config,
            settings,
            annotations: annotations(root, cx),
        })
    });
    Draft {
        name: root.document().name(),
        root: root.clone(),
        role,
        size,
        group,
    }
}

/// kOps' list holds the group's own type too.
fn alternative_types(spec: &Field, own: Option<&str>, cx: &Context) -> Vec<String> {
    let list = spec.at("mixedInstancesPolicy.instances");
    let items = list.items().into_iter();
    let mut types = distinct(items.filter_map(|f| f.required().text_that(names::cloud_name)));
    types.retain(|other| Some(other.as_str()) != own);
    if !types.is_empty() && !cx.rules.alternative_types {
        list.refuse_with(
            format!(
                "the {} cloud cannot fall back on other machine types",
                cx.rules.name
            ),
            "remove it, or add a group for each type",
        );
    }
    types
}

fn annotations(root: &Field, cx: &Context) -> BTreeMap<String, Value> {
    let is_read = |key: &str| {
        cx.rules
            .annotation_prefix
            .is_some_and(|p| key.starts_with(p))
    };
    let all = root.at("metadata.annotations").value().as_object();
    all.into_iter()
        .flatten()
        .filter(|(key, _)| is_read(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn role(field: &Field, cx: &Context) -> Option<Role> {
    let text = field.text()?;
    let role = Role::named(&text).filter(|role| cx.rules.roles.contains(role));
    if role.is_none() {
        field.refuse_with(
            format!(
                "the role {} is not supported on the {} cloud",
                quoted(&text),
                cx.rules.name
            ),
            format!("use one of: {}", listed(&cx.rules.roles)),
        );
    }
    role
}

fn size(spec: &Field, role: Option<Role>, cx: &Context) -> Option<Size> {
    let (min_field, max_field) = (spec.get("minSize"), spec.get("maxSize"));
    let usual = match role {
        Some(Role::Node) => cx.defaults.node_group_size,
        _ => cx.defaults.other_group_size,
    };
    let count = |field: &Field| field.number(0, MAX_MACHINES);
    let given_max = count(&max_field);
    let min = min_field.or(Some(usual.min(given_max.unwrap_or(usual))), count)?;
    let max = if max_field.is_absent() {
        min
    } else {
        given_max?
    };
    if min > max {
        min_field.refuse(format!("{min} is more than maxSize, {max}"));
        return None;
    }
    if role == Some(Role::ControlPlane) && (min, max) != (1, 1) {
        let culprit = if min == 1 || min_field.is_absent() {
            max_field
        } else {
            min_field
        };
        culprit.refuse_with(
            "a control-plane group must have exactly one machine",
            "for more control planes, add groups, each with its own etcd members",
        );
    }
    Some(Size { min, max })
}

/// A group's subnets and zones. Each follows from the other if it is not given.
fn placement(spec: &Field, all: Option<&[Subnet]>) -> Option<(Vec<String>, Vec<String>)> {
    let zones = spec.get("zones").items().into_iter();
    let mut zones: Vec<_> = zones
        .filter_map(|f| f.required().text_that(names::zone))
        .collect();
    let references = spec.get("subnets").items().into_iter().map(Field::required);
    let found: Vec<Option<&Subnet>> = references.map(|field| subnet(&field, all)).collect();
    let mut chosen: Vec<&Subnet> = found.into_iter().collect::<Option<_>>()?;
    if chosen.is_empty() {
        let suits =
            |s: &&Subnet| holds_machines(s) && (zones.is_empty() || zones.contains(&s.zone));
        chosen = all?.iter().filter(suits).collect();
    }
    if chosen.is_empty() {
        spec.get("subnets")
            .refuse("is required, since no subnet is in the group's zones");
        return None;
    }
    if zones.is_empty() {
        zones = chosen.iter().map(|subnet| subnet.zone.clone()).collect();
    }
    Some((
        distinct(chosen.iter().map(|subnet| subnet.name.clone())),
        distinct(zones),
    ))
}

/// Manifests may refer to an existing subnet by its zone, if the zone has only that subnet.
fn subnet<'s>(field: &Field, all: Option<&'s [Subnet]>) -> Option<&'s Subnet> {
    let (name, all) = (field.text()?, all?);
    let mut in_zone = all
        .iter()
        .filter(|subnet| subnet.zone == name && holds_machines(subnet));
    let only_in_zone = in_zone.next().filter(|_| in_zone.next().is_none());
    let found = all
        .iter()
        .find(|subnet| subnet.name == name)
        .or(only_in_zone);
    if found.is_none() {
        field.refuse_with(
            format!("the cluster has no subnet {}", quoted(&name)),
            format!(
                "use one of: {}",
                listed(all.iter().map(|subnet| &subnet.name))
            ),
        );
    }
    found
}

fn holds_machines(subnet: &Subnet) -> bool {
    subnet.kind != SubnetKind::Utility
}

fn distinct(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    names
        .into_iter()
        .filter(|name| seen.insert(name.clone()))
        .collect()
}

pub(super) fn labels(mapping: &Field) -> BTreeMap<String, String> {
    let label = |(key, field): (&str, Field)| {
        if let Err(message) = names::label_key(key) {
            field.refuse(message);
        }
        (
            key.to_owned(),
            field.text_that(names::label_value).unwrap_or_default(),
        )
    };
    mapping.entries().into_iter().map(label).collect()
}

/// A later taint replaces one with the same key and effect.
pub(super) fn add_taints(taints: &mut Vec<Taint>, later: Vec<Taint>) {
    let is_same = |a: &Taint, b: &Taint| (&a.key, a.effect) == (&b.key, b.effect);
    taints.retain(|old| !later.iter().any(|new| is_same(old, new)));
    taints.extend(later);
}

pub(super) fn taints(list: &Field) -> Vec<Taint> {
    let mut seen = BTreeSet::new();
    let taint = |field: Field| {
        let taint = field.parse(names::taint)?;
        if !seen.insert((taint.key.clone(), taint.effect.to_string())) {
            field.refuse(format!(
                "another taint has the key {} and the same effect",
                taint.key
            ));
        }
        Some(taint)
    };
    list.items()
        .into_iter()
        .map(Field::required)
        .filter_map(taint)
        .collect()
}
