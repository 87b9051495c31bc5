//! The flags of `create cluster`.

use std::collections::BTreeMap;

use crate::Source;

/// A path under the Cluster's `spec`, its value, and the flag that gave it.
pub type Assignment = (String, serde_json::Value, String);

/// One field for each flag of `create cluster`. An empty text counts as not given, as in kOps.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub name: String,
    pub zones: Vec<String>,
    pub control_plane_zones: Vec<String>,
    pub control_plane_count: Option<u32>,
    pub node_count: Option<u32>,
    pub control_plane_size: Option<String>,
    pub node_size: Option<String>,
    pub image: Option<String>,
    pub control_plane_image: Option<String>,
    pub node_image: Option<String>,
    pub bastion: bool,
    pub bastion_image: Option<String>,
    /// Has no flag. Without it or a cloud default, a bastion gets a worker's machine type.
    pub bastion_size: Option<String>,
    /// Has no flag. The cloud's default machine type and its fallbacks for each role, used for
    /// groups that are given no size.
    pub default_machine_types: BTreeMap<crate::Role, Vec<String>>,
    pub control_plane_volume_size: Option<u32>,
    pub node_volume_size: Option<u32>,
    pub control_plane_volume_type: Option<String>,
    pub node_volume_type: Option<String>,
    pub control_plane_security_groups: Vec<String>,
    pub node_security_groups: Vec<String>,
    pub associate_public_ip: Option<bool>,
    /// `key=value` pairs, joined by commas.
    pub cloud_labels: Option<String>,
    pub distribution: Option<String>,
    pub kubernetes_version: Option<String>,
    pub networking: Option<String>,
    pub network_cidr: Option<String>,
    pub network_id: Option<String>,
    /// The IDs of existing subnets: one for each zone, or one for all.
    pub subnets: Vec<String>,
    pub utility_subnets: Vec<String>,
    pub topology: Option<String>,
    pub api_loadbalancer_type: Option<String>,
    pub api_public_name: Option<String>,
    pub etcd_storage_type: Option<String>,
    pub dns: Option<String>,
    pub authorization: Option<String>,
    pub channel: Option<String>,
    /// Each a name, with `-` before it if it is to be off.
    pub feature_gates: Vec<String>,
    pub etcd_clusters: Vec<String>,
    pub admin_access: Vec<String>,
    pub ssh_access: Vec<String>,
    /// The content of the file that `--ssh-public-key` names.
    pub ssh_public_key: Option<Source>,
    /// Each `--set spec.path=value`, in order.
    pub set: Vec<String>,
    /// Paths to remove from the cluster's manifest, before `set` is applied.
    pub unset: Vec<String>,
    /// Flags that only set one field.
    pub extra: Vec<Assignment>,
    /// Flags that one cloud reads and the others refuse, by their names with the dashes. A switch
    /// is `true` or `false`.
    pub cloud_flags: BTreeMap<String, String>,
}

impl Options {
    /// The value of one of [`Options::cloud_flags`], if it is given.
    pub fn cloud_flag(&self, flag: &str) -> Option<&str> {
        let value = self.cloud_flags.get(flag).map(String::as_str);
        value.filter(|text| !text.is_empty())
    }
}
