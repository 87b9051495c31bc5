//! Adding instance groups and keys to stored manifests, and keeping etcd's members in step.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::create::Builder;
use crate::{Document, Kind, Manifests, Problem, Role, Source, Spec, SubnetKind};

/// The options of `create instancegroup`.
#[derive(Clone, Debug)]
pub struct NewGroup {
    pub name: String,
    pub role: Role,
    pub subnets: Vec<String>,
    pub zones: Vec<String>,
}

impl Manifests {
    /// Drafts a group's manifest. Omitted options, and the cloud's own settings, are copied from a
    /// group of the same role.
    pub fn draft_group(&self, spec: &Spec, new: &NewGroup) -> Document {
        let like = spec
            .groups
            .iter()
            .find(|group| group.role == new.role)
            .or(spec.groups.last());
        let is_alike = like.is_some_and(|group| group.role == new.role);
        let utility = spec
            .subnets
            .iter()
            .filter(|subnet| subnet.kind == SubnetKind::Utility);
        let subnets = match new.role {
            _ if !new.subnets.is_empty() || !new.zones.is_empty() => new.subnets.clone(),
            Role::Bastion if !is_alike => utility.map(|subnet| subnet.name.clone()).collect(),
            _ => like.map(|group| group.subnets.clone()).unwrap_or_default(),
        };
        let (role, size) = match new.role {
            Role::ControlPlane => ("Master", 1),
            Role::Node => ("Node", 2),
            Role::Bastion => ("Bastion", 1),
        };
        let given = |list: &[String]| Some(list.to_vec()).filter(|list| !list.is_empty());
        let mut fields = json!({
            "image": like.map(|group| &group.image),
            "machineType": like.map(|group| &group.machine_type),
            "maxSize": size,
            "minSize": size,
            "nodeLabels": { "kops.k8s.io/instancegroup": new.name },
            "role": role,
            "subnets": given(&subnets),
            "zones": given(&new.zones),
        });
        for (key, value) in like
            .filter(|_| is_alike)
            .iter()
            .flat_map(|group| &group.settings)
        {
            fields[key] = value.clone();
        }
        let mut group = Builder::new(Kind::InstanceGroup, &new.name, self.cluster.name(), fields);
        for (path, flag) in [
            ("metadata.name", "NAME"),
            ("spec.role", "--role"),
            ("spec.subnets", "--subnet"),
            ("spec.zones", "--zone"),
        ] {
            group.blame(path, flag);
        }
        for (key, value) in like
            .filter(|_| is_alike)
            .iter()
            .flat_map(|group| &group.annotations)
        {
            group.annotate(key, value);
        }
        if let Some(like) = like {
            let types = [&like.machine_type]
                .into_iter()
                .chain(&like.alternative_types);
            crate::default_types::annotate(&mut group, &Vec::from_iter(types.cloned()));
        }
        group.finish()
    }

    /// The manifest of the SSH keys in a file.
    pub fn draft_ssh_key(&self, source: &Source) -> Result<Document, Problem> {
        crate::create::credential(source, self.cluster.name())
    }

    /// Removes every SSH key that `unwanted` holds, whatever its comment, and returns whether all
    /// of them were there.
    pub fn remove_ssh_keys(&mut self, unwanted: &Document) -> bool {
        let blob = |line: &str| line.split_whitespace().nth(1).map(str::to_owned);
        let unwanted: BTreeSet<_> = unwanted.ssh_keys().filter_map(blob).collect();
        let stored: BTreeSet<_> = self
            .ssh_keys
            .iter()
            .flat_map(Document::ssh_keys)
            .filter_map(blob)
            .collect();
        for document in &mut self.ssh_keys {
            let (gone, kept): (Vec<_>, Vec<_>) = document
                .ssh_keys()
                .partition(|line| blob(line).is_some_and(|one| unwanted.contains(&one)));
            if !gone.is_empty() {
                document.spec_mut()["publicKey"] = kept.join("\n").into();
            }
        }
        self.ssh_keys
            .retain(|document| document.ssh_keys().next().is_some());
        !unwanted.is_empty() && unwanted.is_subset(&stored)
    }

    /// Gives each control plane that lacks one a member of each etcd cluster, with a volume like
    /// the first member's, and returns whether any did.
    pub fn add_members(&mut self) -> bool {
        let planes = self.groups.iter().filter(|group| is_control_plane(group));
        let planes: Vec<_> = planes.map(|group| group.name().to_owned()).collect();
        let before = self.cluster.clone();
        for members in member_lists(&mut self.cluster) {
            for group in &planes {
                if members
                    .iter()
                    .all(|member| member["instanceGroup"] != **group)
                {
                    let mut member = members
                        .first()
                        .filter(|one| one.is_object())
                        .cloned()
                        .unwrap_or(json!({}));
                    (member["name"], member["instanceGroup"]) =
                        (json!(group.replace('.', "-")), json!(group));
                    members.push(member);
                }
            }
        }
        self.cluster != before
    }

    /// Removes a group with its etcd members, and returns whether it was there.
    pub fn remove_group(&mut self, name: &str) -> bool {
        for members in member_lists(&mut self.cluster) {
            members.retain(|member| member["instanceGroup"] != name);
        }
        self.groups
            .extract_if(.., |group| group.name() == name)
            .count()
            > 0
    }

    /// How many control-plane groups there are.
    pub fn control_planes(&self) -> usize {
        self.groups
            .iter()
            .filter(|group| is_control_plane(group))
            .count()
    }

    /// Increments `metadata.generation` of each document that differs from the one in `stored`.
    pub fn succeed(&mut self, stored: &Self) {
        self.cluster.succeed(&stored.cluster);
        let olds = BTreeMap::from_iter(stored.groups.iter().map(|old| (old.name(), old)));
        for group in &mut self.groups {
            if let Some(old) = olds.get(group.name()).copied() {
                group.succeed(old);
            }
        }
        self.groups
            .sort_by(|one, other| one.name().cmp(other.name()));
    }
}

fn is_control_plane(group: &Document) -> bool {
    group.value()["spec"]["role"].as_str().and_then(Role::named) == Some(Role::ControlPlane)
}

fn member_lists(cluster: &mut Document) -> impl Iterator<Item = &mut Vec<Value>> {
    let clusters = cluster
        .spec_mut()
        .get_mut("etcdClusters")
        .and_then(Value::as_array_mut);
    clusters
        .into_iter()
        .flatten()
        .filter_map(|etcd| etcd.get_mut("etcdMembers")?.as_array_mut())
}
