//! Ownership marks, which identify a resource as the cluster's.
//!
//! Neutron cannot tag at creation, so each kind carries the mark in a field that its creating
//! request can set: the description, the metadata or, failing both, the name.

use std::collections::BTreeMap;

use kedger_cloud::Owner;
use ring::digest::{SHA256, digest};

use crate::model::mark::{ID_KEY, NAME_KEY, PURPOSE_KEY};
use crate::model::{Resource, SecurityGroup, Volume};

/// A server's instance group, in its metadata.
pub(crate) const GROUP_KEY: &str = "kedger-group";

/// The cluster's ID on users' data, as Cinder's CSI driver writes it.
pub(crate) const DATA_OF_KEY: &str = "cinder.csi.openstack.org/cluster";
/// The name of a worker's data volume.
pub(crate) const DATA_VOLUME_KEY: &str = "kedger-data-volume";

/// A tag on the control planes' security group, for when the state is lost.
pub(crate) const PROTECTED: &str = "kedger-protected";

/// The purpose of the API's load balancer, port and floating IP. A machine's name always has a dash.
pub(crate) const API: &str = "api";
/// The purpose of a server that holds capacity for a machine's replacement.
pub(crate) const SPARE: &str = "spare";
/// The purpose of the one network, and of the one router.
pub(crate) const CLUSTER: &str = "cluster";

/// A short hash that represents a key or a secret in a name.
pub(crate) fn fingerprint(text: &str) -> String {
    format!("{:.8}", hex::encode(digest(&SHA256, text.as_bytes())))
}

/// Writes and reads one cluster's marks.
pub(crate) struct OwnershipMarks(pub Owner);

impl OwnershipMarks {
    pub fn cluster(&self) -> &str {
        &self.0.name
    }

    pub fn description(&self, purpose: &str) -> String {
        format!("kedger cluster {} {}: {purpose}", self.cluster(), self.0.id)
    }

    /// The operator's labels, overlaid with the ownership mark.
    pub fn metadata<'a>(
        &self,
        purpose: &str,
        labels: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> BTreeMap<String, String> {
        let labels = labels.into_iter();
        let labels = labels.map(|(key, value)| (key.clone(), value.clone()));
        let mark = [
            (ID_KEY, self.0.id.clone()),
            (NAME_KEY, self.0.name.clone()),
            (PURPOSE_KEY, purpose.to_owned()),
        ];
        labels
            .chain(mark.map(|(key, value)| (key.to_owned(), value)))
            .collect()
    }

    /// The operator's labels, and the mark of a data volume, which is not among the cluster's resources.
    pub fn data_metadata(
        &self,
        name: &str,
        labels: &BTreeMap<String, String>,
    ) -> BTreeMap<String, String> {
        let mark = [(DATA_OF_KEY, &*self.0.id), (DATA_VOLUME_KEY, name)];
        let mut metadata = labels.clone();
        metadata.extend(mark.map(|(key, value)| (key.to_owned(), value.to_owned())));
        metadata
    }

    /// The data volume of that name. Of a volume and its copies, it is the one in use, or else the first.
    pub fn data_volume<'a>(&self, volumes: &'a [Volume], name: &str) -> Option<&'a Volume> {
        let has = |volume: &Volume, key, value: &str| {
            volume.metadata.get(key).is_some_and(|it| it == value)
        };
        let own = volumes
            .iter()
            .filter(|it| has(it, DATA_OF_KEY, &self.0.id) && has(it, DATA_VOLUME_KEY, name));
        own.min_by_key(|volume| (volume.holder().is_none(), &volume.created_at))
    }

    pub fn name(&self, purpose: &str) -> String {
        format!("kedger-{}-{purpose}", self.0.id)
    }

    /// Lets Nova list only the cluster's servers. It does not prove ownership.
    pub fn tag(&self) -> String {
        format!("kedger-{}", self.0.id)
    }

    /// What the resource is for, if it is the cluster's.
    pub fn purpose<'a>(&self, thing: &'a impl Resource) -> Option<&'a str> {
        let mark = thing.mark().filter(|mark| mark.id == self.0.id)?;
        Some(mark.purpose)
    }

    pub fn owns(&self, thing: &impl Resource) -> bool {
        self.purpose(thing).is_some()
    }
}

impl SecurityGroup {
    pub fn is_protected(&self) -> bool {
        self.tags.iter().any(|tag| tag == PROTECTED)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Network, Server, ServerGroup};

    fn marks(id: &str) -> OwnershipMarks {
        OwnershipMarks(Owner {
            environment: Default::default(),
            id: id.to_owned(),
            name: "a.k8s.local".to_owned(),
            ssh_key: String::new(),
            secret: "".into(),
            has_pools: false,
        })
    }

    #[test]
    fn only_the_same_id_reads_a_mark_whatever_carries_it() {
        let (ours, namesake) = (marks("abc"), marks("abcd"));
        let network = Network {
            description: ours.description("a: b"),
            ..Network::default()
        };
        let server = Server {
            metadata: ours.metadata("nodes-1", []),
            ..Server::default()
        };
        let group = ServerGroup {
            name: ours.name("nodes-a"),
            ..ServerGroup::default()
        };
        assert_eq!(
            [
                ours.purpose(&network),
                ours.purpose(&server),
                ours.purpose(&group)
            ],
            ["a: b", "nodes-1", "nodes-a"].map(Some)
        );
        assert!(!namesake.owns(&network) && !namesake.owns(&server) && !namesake.owns(&group));
    }

    #[test]
    fn a_label_cannot_replace_the_mark() {
        let labels = [(ID_KEY, "other"), ("team", "a/b")];
        let labels = BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let metadata = marks("abc").metadata("nodes-1", &labels);
        assert_eq!([&metadata[ID_KEY], &metadata["team"]], ["abc", "a/b"]);
    }
}
