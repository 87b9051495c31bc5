//! etcd clusters, and how their members match the control planes.

mod env;

use std::collections::{BTreeMap, BTreeSet};

use super::Context;
use super::field::Field;
use super::groups::Draft;
use crate::problem::{listed, nearest, quoted};
use crate::{Distro, EtcdCluster, EtcdMember, Role, names};

const NAMES: [&str; 4] = ["main", "events", "leases", "cilium"];

/// Upstream etcd advises no more than seven.
pub(crate) const MAX_MEMBERS: usize = 9;

const MAX_VOLUME_GB: u32 = 10_240;

pub(super) fn read(
    spec: &Field,
    groups: &[Draft],
    distro: Distro,
    cx: &Context,
) -> Option<Vec<EtcdCluster>> {
    let list = spec.get("etcdClusters");
    let items = list.required_items();
    let mut seen = BTreeSet::new();
    let mut clusters = Vec::new();
    for item in &items {
        let name = item.get("name").required().text_that(|name| {
            if !NAMES.contains(&name) {
                return Err(format!("{} is not one of {}", quoted(name), listed(NAMES)));
            }
            first_time(&mut seen, name, "another etcd cluster is named")
        });
        let members = members(&item.get("etcdMembers"), name.as_deref(), groups, cx);
        if distro.is_all_in_one() && name.as_ref().is_some_and(|name| name != "main") {
            let help = format!("{distro} keeps everything in one etcd, main; remove this one");
            item.get("name").warn("is left out", help);
            continue;
        }
        let mut cluster = name.zip(members).map(|(name, members)| EtcdCluster {
            name,
            members,
            variables: BTreeMap::new(),
            metrics_urls: BTreeMap::new(),
        });
        if let Some(cluster) = &mut cluster {
            env::read(item, distro, cluster);
        }
        clusters.push(cluster);
    }
    if !items.is_empty() && !seen.contains("main") {
        list.refuse("needs an etcd cluster named main");
    }
    if groups.is_empty() && !cx.partial {
        spec.refuse_with(
            "the cluster has no instance groups",
            "add them with `kedger create -f`",
        );
    }
    clusters.into_iter().collect()
}

fn members(
    list: &Field,
    cluster: Option<&str>,
    groups: &[Draft],
    cx: &Context,
) -> Option<Vec<EtcdMember>> {
    let items = list.required_items();
    let count = items.len();
    if count == 0 {
        return None;
    } else if count > MAX_MEMBERS {
        list.refuse(format!(
            "etcd has {count} members; the limit is {MAX_MEMBERS}"
        ));
        return None;
    } else if count.is_multiple_of(2) && cx.may_be_even {
        if cluster == Some("main") {
            let message = format!(
                "{count} control planes survive no more failures than {}",
                count - 1
            );
            list.warn(message, "add or delete one more");
        }
    } else if count.is_multiple_of(2) {
        list.refuse_with(
            format!("etcd needs an odd number of members, not {count}"),
            format!(
                "use {} or {} control planes, with one member on each",
                count - 1,
                count + 1
            ),
        );
    }

    let (mut seen, mut hosts) = (BTreeSet::new(), BTreeSet::new());
    let mut member = |item: &Field| {
        let name = item.get("name").required().text_that(|name| {
            names::dns_label(name)?;
            first_time(&mut seen, name, "another member is named")
        });
        let host = item.get("instanceGroup").required();
        let group = host
            .text_that(|name| first_time(&mut hosts, name, "another member is on the group"))
            .filter(|name| can_host(&host, name, groups, cx));
        let default = Some(cx.defaults.etcd_volume_size_gb);
        let size = item
            .get("volumeSize")
            .or(default, |size| size.number(1, MAX_VOLUME_GB));
        let volume_type = item.get("volumeType").text_that(names::cloud_name);
        Some(EtcdMember {
            name: name?,
            group: group?,
            volume_size_gb: size?,
            volume_type,
        })
    };
    let members: Vec<Option<EtcdMember>> = items.iter().map(&mut member).collect();
    let members = members.into_iter().collect::<Option<_>>()?;
    check_coverage(cluster?, &hosts, groups);
    Some(members)
}

fn can_host(field: &Field, name: &str, groups: &[Draft], cx: &Context) -> bool {
    match groups.iter().find(|group| group.name == name) {
        Some(Draft {
            role: Some(Role::ControlPlane) | None,
            ..
        }) => return true,
        Some(_) => field.refuse(format!("the group {} is not a control plane", quoted(name))),
        None if cx.partial || groups.is_empty() => return true,
        None => {
            let help = match nearest(name, groups.iter().map(|group| group.name)) {
                Some(near) => format!("did you mean {near}?"),
                None => "add that group with `kedger create -f`, or name a control plane".into(),
            };
            field.refuse_with(format!("there is no instance group {}", quoted(name)), help);
        }
    }
    false
}

/// Each API server talks to the members on its own machine.
fn check_coverage(cluster: &str, hosts: &BTreeSet<String>, groups: &[Draft]) {
    let control_planes = groups
        .iter()
        .filter(|group| group.role == Some(Role::ControlPlane));
    for group in control_planes.filter(|group| !hosts.contains(group.name)) {
        group.root.at("metadata.name").refuse_with(
            format!(
                "the control plane {} has no member of etcd {cluster}",
                quoted(group.name)
            ),
            "give it one in each of the cluster's spec.etcdClusters",
        );
    }
}

fn first_time(seen: &mut BTreeSet<String>, name: &str, otherwise: &str) -> Result<(), String> {
    if seen.insert(name.to_owned()) {
        Ok(())
    } else {
        Err(format!("{otherwise} {}", quoted(name)))
    }
}
