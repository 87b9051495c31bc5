//! Data volumes of workers.

use serde::{Deserialize, Serialize};

/// A volume that each machine of a group has. It is stored with its group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataVolume {
    /// Its name among the group's volumes: the last part of its `device`, such as `xvdd`.
    pub name: String,
    pub size_gb: u32,
    pub volume_type: Option<String>,
    /// Without one, it is attached and left unformatted.
    pub mount: Option<VolumeMount>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeMount {
    pub path: String,
    /// `ext4` or `xfs`.
    pub filesystem: String,
    pub format_options: Vec<String>,
    pub mount_options: Vec<String>,
}
