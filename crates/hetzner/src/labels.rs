//! Resource names and ownership labels.

use ipnet::Ipv4Net;
use kedger_cloud::Owner;
use kedger_spec::Role;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::api::Resource;

/// Holds the cluster's ID on everything that kedger creates, and is all that proves ownership.
pub const OWNER_LABEL: &str = "kedger/cluster-id";
/// Holds the cluster's ID on its data volumes, and on those that its CSI driver creates. Those outlive the cluster.
pub const DATA_LABEL: &str = "kedger/data-of";

pub(crate) const CLUSTER: &str = "kedger/cluster-name";
/// A resource's original name, by which it is still found after being renamed.
const NAME: &str = "kedger/name";
/// On a server, the range of all the cluster's pods. It tells which routes are the cluster's.
pub(crate) const PODS: &str = "kedger/pod-range";
/// On the cluster's SSH key, while the cluster is protected against deletion.
pub(crate) const PROTECTED: &str = "kedger/protected";
/// On a server that is kept off until it replaces a machine, the name of its instance group.
pub(crate) const SPARE: &str = "kedger/spare-for";
/// The autoscaler's label on its servers.
pub(crate) const POOL: &str = "hcloud/node-group";
/// The CSI driver's label on its volumes.
pub(crate) const OF_CLAIM: (&str, &str) = ("managed-by", "csi-driver");
// kOps' descriptive labels. `kops.k8s.io/cluster` is left out, since kOps deletes whatever has it.
pub(crate) const GROUP: &str = "kops.k8s.io/instance-group";
pub(crate) const ROLE: &str = "kops.k8s.io/instance-role";

/// How the name of a group's firewall begins.
const GROUP_RULES: &str = "rules.";

/// The maximum length of a label's value. Every name must fit in one.
const LONGEST: usize = 63;

/// The names and labels of one cluster.
pub(crate) struct Naming(pub Owner);

impl Naming {
    pub fn owns(&self, thing: &impl Resource) -> bool {
        match thing.label(OWNER_LABEL) {
            Some(id) => id == self.0.id && !is_of_claim(thing),
            None => self.pool_of(thing).is_some(),
        }
    }

    /// The pool of a server, if it is one that kedger gave the cluster's autoscaler.
    pub fn pool_of<'a>(&self, server: &'a impl Resource) -> Option<&'a str> {
        let pool = server.label(POOL);
        pool.filter(|pool| crate::pools::is_of(pool, &self.0.id))
    }

    /// Selects everything of the cluster.
    pub fn selector(&self) -> String {
        format!("{OWNER_LABEL}={}", self.0.id)
    }

    pub fn control_planes(&self) -> String {
        format!("{},{ROLE}={}", self.selector(), Role::ControlPlane)
    }

    /// The body of a create request: `fields`, with the name and labels added.
    pub fn body(&self, name: &str, mut fields: Value) -> Value {
        fields["name"] = json!(name);
        let labels = &mut fields["labels"];
        labels[OWNER_LABEL] = json!(self.0.id);
        labels[CLUSTER] = json!(self.0.name);
        labels[NAME] = json!(shorten(name));
        fields
    }

    /// The same for a data volume, which is not among the cluster's own resources.
    pub fn data_body(&self, name: &str, mut fields: Value) -> Value {
        fields["name"] = json!(name);
        fields["labels"] = json!({ DATA_LABEL: self.0.id, CLUSTER: self.0.name, NAME: name });
        fields
    }

    /// Selects the workers' data volumes, and not those of PersistentVolumeClaims.
    pub fn data_selector(&self) -> String {
        format!("{DATA_LABEL}={},{NAME}", self.0.id)
    }

    pub fn network(&self) -> String {
        self.0.name.clone()
    }

    pub fn balancer(&self) -> String {
        self.name("api")
    }

    pub fn ssh_key(&self) -> String {
        self.name("kedger")
    }

    pub fn firewall(&self, role: Role) -> String {
        self.name(match role {
            Role::ControlPlane => "control-plane",
            Role::Node => "nodes",
            Role::Bastion => "bastion",
        })
    }

    /// The firewall for an instance group's own rules.
    pub fn group_firewall(&self, group: &str) -> String {
        self.name(&format!("{GROUP_RULES}{group}"))
    }

    pub fn is_group_firewall(&self, name: &str) -> bool {
        name.starts_with(GROUP_RULES)
    }

    /// Control planes share theirs, since each is alone in its instance group.
    pub fn placement_group(&self, role: Role, group: &str, index: usize) -> String {
        match role {
            Role::ControlPlane => self.name(&format!("control-plane.{index}")),
            _ => self.name(&format!("{group}-{index}")),
        }
    }

    fn name(&self, what: &str) -> String {
        shorten(&format!("{what}.{}", self.0.name))
    }
}

/// Whether Hetzner's CSI driver created it.
pub(crate) fn is_of_claim(thing: &impl Resource) -> bool {
    thing.label(OF_CLAIM.0) == Some(OF_CLAIM.1)
}

pub(crate) fn is_spare(server: &impl Resource) -> bool {
    server.label(SPARE).is_some()
}

pub(crate) fn is_autoscaled(server: &impl Resource) -> bool {
    server.label(POOL).is_some()
}

/// A range as the value of a label, which can have no slash.
pub(crate) fn range_label(range: Ipv4Net) -> String {
    range.to_string().replace('/', "_")
}

pub(crate) fn pod_range(server: &impl Resource) -> Option<Ipv4Net> {
    server.label(PODS)?.replace('_', "/").parse().ok()
}

/// The name that one of the cluster's resources was created with.
pub(crate) fn given_name(thing: &impl Resource) -> &str {
    thing.label(NAME).unwrap_or(thing.name())
}

/// The name itself if it fits, or else its start and a hash of the whole.
pub(crate) fn shorten(name: &str) -> String {
    if name.len() <= LONGEST {
        return name.to_owned();
    }
    let hash = hex::encode(digest(&SHA256, name.as_bytes()));
    format!("{name:.start$}-{hash:.8}", start = LONGEST - 9)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_that_differ_only_at_the_end_stay_apart() {
        let long = |end| shorten(&format!("a.etcd-main.{}{end}", "x".repeat(80)));
        assert_ne!(long("1"), long("2"));
        assert_eq!(long("1").len(), LONGEST);
        assert_eq!(shorten("a.etcd-main.short"), "a.etcd-main.short");
    }
}
