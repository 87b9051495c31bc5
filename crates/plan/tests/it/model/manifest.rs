//! What the operator wants: a real spec, and short texts in place of machines' files.

use std::collections::{BTreeMap, BTreeSet};

use kedger_node::{ConfigHashes, NodeComponent};
use kedger_spec::{Amount, CloudRules, EtcdMember, Group, Options, Role, Spec};
use semver::Version;

/// The content of a file on which its unit crashes.
pub const BAD: &str = "bad";

#[derive(Clone)]
pub struct Manifest {
    pub spec: Spec,
    /// The files that differ from the defaults.
    pub files: BTreeMap<(Role, NodeComponent), &'static str>,
    /// The IDs of the trusted CAs. The first one signs.
    pub cas: BTreeSet<String>,
}

impl Manifest {
    pub fn new(control_planes: usize, groups: &[(&str, Role, u32)]) -> Self {
        let options = Options {
            name: "model.k8s.local".to_owned(),
            zones: vec!["a".to_owned()],
            control_plane_size: Some("small".to_owned()),
            node_size: Some("small".to_owned()),
            image: Some("ubuntu-24.04".to_owned()),
            network_cidr: Some("10.0.0.0/16".to_owned()),
            networking: Some("kubenet".to_owned()),
            ..Options::default()
        };
        let rules = CloudRules::basic("model");
        let manifests = kedger_spec::new_cluster(&options, &rules).expect("valid options");
        let checked = kedger_spec::check(&manifests, &rules, &rules.defaults);
        let mut manifest = Self {
            spec: checked.expect("valid manifests").spec,
            files: BTreeMap::new(),
            cas: ["ca-1".to_owned()].into(),
        };
        manifest.spec.kubernetes_version = Version::new(1, 33, 4);
        manifest.spec.etcd.truncate(1);
        manifest.spec.groups.truncate(1);
        manifest.spec.groups[0].name = "cp-a".to_owned();
        manifest.set_machine_type("small");
        manifest.set_limits(0, 1);
        manifest.set_control_planes(&["cp-a", "cp-b", "cp-c"][..control_planes]);
        for (name, role, size) in groups {
            manifest.add_group(name, *role, *size);
        }
        manifest
    }

    pub fn add_group(&mut self, name: &str, role: Role, size: u32) {
        let groups = &mut self.spec.groups;
        groups.push(Group {
            name: name.to_owned(),
            role,
            min_size: size,
            max_size: size,
            ..groups[0].clone()
        });
        groups.sort_by(|one, other| one.name.cmp(&other.name));
    }

    /// Each has a group of its own, and an etcd member of the same name.
    pub fn set_control_planes(&mut self, names: &[&str]) {
        for name in names {
            if self.spec.group(name).is_none() {
                self.add_group(name, Role::ControlPlane, 1);
            }
        }
        let stays = |it: &Group| it.role != Role::ControlPlane || names.contains(&&*it.name);
        self.spec.groups.retain(stays);
        let member = |name: &&str| EtcdMember {
            name: (*name).to_owned(),
            group: (*name).to_owned(),
            volume_size_gb: 20,
            volume_type: None,
        };
        self.spec.etcd[0].members = names.iter().map(member).collect();
    }

    pub fn workers(&mut self) -> impl Iterator<Item = &mut Group> {
        let groups = self.spec.groups.iter_mut();
        groups.filter(|group| group.role == Role::Node)
    }

    pub fn set_machine_type(&mut self, machine_type: &str) {
        for group in &mut self.spec.groups {
            machine_type.clone_into(&mut group.machine_type);
        }
    }

    pub fn set_limits(&mut self, max_surge: u32, max_unavailable: u32) {
        for group in &mut self.spec.groups {
            group.rolling_update.max_surge = Amount::Count(max_surge);
            group.rolling_update.max_unavailable = Some(Amount::Count(max_unavailable));
        }
    }

    /// Changes a file on the machines of every role that has it.
    pub fn set_file(&mut self, part: NodeComponent, content: &'static str) {
        let roles = [Role::ControlPlane, Role::Node, Role::Bastion];
        self.files.extend(roles.map(|role| ((role, part), content)));
    }

    pub fn pool(&self) -> Option<&Group> {
        self.spec.groups.iter().find(|group| group.autoscale)
    }

    /// The files of a machine. Like the real ones, some depend on the version, the CAs and the pools.
    pub fn files_of(&self, role: Role, version: &Version, has_had_pools: bool) -> ConfigHashes {
        use NodeComponent::*;
        let parts: &[_] = match role {
            Role::Bastion => &[Login],
            Role::Node => &[Login, Programs, Runtime, Agent],
            Role::ControlPlane => &[Login, Programs, Runtime, Agent, Etcd, Api],
        };
        let file = |part: &NodeComponent| {
            let content = self.files.get(&(role, *part)).unwrap_or(&"default");
            let (minor, patch, cas) = (version.minor, version.patch, self.cas.len());
            let text = match part {
                Programs | Etcd => format!("{content} {minor}.{patch}"),
                Agent => format!("{content} {minor}.{patch} {cas}"),
                Api => format!("{content} {minor}.{patch} {cas} {has_had_pools}"),
                _ => (*content).to_owned(),
            };
            (*part, text)
        };
        parts.iter().map(file).collect()
    }
}
