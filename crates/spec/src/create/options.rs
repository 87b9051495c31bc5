//! The flags of `create cluster`.

use crate::Source;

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
    pub kubernetes_version: Option<String>,
    pub networking: Option<String>,
    pub network_cidr: Option<String>,
    pub network_id: Option<String>,
    pub topology: Option<String>,
    pub api_loadbalancer_type: Option<String>,
    pub api_public_name: Option<String>,
    pub etcd_storage_type: Option<String>,
    pub dns: Option<String>,
    pub authorization: Option<String>,
    pub channel: Option<String>,
    pub etcd_clusters: Vec<String>,
    pub admin_access: Vec<String>,
    pub ssh_access: Vec<String>,
    /// The content of the file that `--ssh-public-key` names.
    pub ssh_public_key: Option<Source>,
    /// Each `--set spec.path=value`, in order.
    pub set: Vec<String>,
    /// A cloud's own flags: a path under `spec`, its value, and the flag that gave it.
    pub extra: Vec<(String, serde_json::Value, String)>,
}
