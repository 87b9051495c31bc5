//! What is stored about one machine: its place, what it was given, and what is under way.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use jiff::Timestamp;
use kedger_cloud::{Api, BootstrapEndpoints};
use kedger_node::{ConfigHashes, NodeComponent};
use kedger_release::Arch;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::{Lifecycle, Settings, Transition};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineRecord {
    pub group: String,
    pub slot: u32,
    pub zone: String,
    /// Which of the data volumes of its group and zone it has, if the group has had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ordinal: Option<u32>,
    /// The settings that went into its user data.
    pub built_with: Settings,
    #[serde(rename = "bearings")]
    pub endpoints: Option<BootstrapEndpoints>,
    pub address: Option<Ipv4Addr>,
    /// The SSH host keys that it may present. There are several only while one replaces another.
    pub host_keys: Vec<String>,
    pub host_key_replaced: bool,
    /// Its Node's provider ID, which distinguishes it from a replacement of the same name.
    #[serde(default)]
    pub provider_id: Option<String>,
    #[serde(flatten)]
    pub lifecycle: Lifecycle,
    #[serde(default)]
    pub arch: Option<Arch>,
    /// The version that it has run.
    #[serde(default)]
    pub kubernetes: Option<Version>,
    /// The hashes of the components that it has been given.
    #[serde(rename = "prints", default)]
    pub hashes: ConfigHashes,
    /// The IDs of the CAs that all its pods have read.
    #[serde(default)]
    pub trusts: BTreeSet<String>,
    /// The API's addresses in a control plane's certificate.
    #[serde(default)]
    pub api_addresses: Vec<IpAddr>,
    /// The earliest expiry among the certificates that it does not renew by itself.
    #[serde(default)]
    pub certificates_expire: Option<Timestamp>,
    /// The fingerprint of a control plane's backup schedule.
    #[serde(default)]
    pub schedule: Option<String>,
    /// The fingerprint of the files with which a control plane's add-ons log in to the cloud.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud_files: Option<String>,
    /// The fingerprint of a control plane's filter for the API's allow-list, while it has one.
    /// It is empty while the filter is being changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_filter: Option<String>,
    /// The fingerprint of a worker's mounts of its data volumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounts: Option<String>,
    /// Whether a forced rolling update has yet to replace it, though its settings are current.
    #[serde(default, rename = "condemned")]
    pub must_be_replaced: bool,
    /// Whether it is beyond its group's size.
    #[serde(default, rename = "leaving")]
    pub is_surplus: bool,
    /// The boot ID before a reboot that a rolling update asked for. A new one means that it has happened.
    #[serde(default)]
    pub reboot_from: Option<String>,
}

impl MachineRecord {
    pub fn is_set_up(&self) -> bool {
        self.lifecycle.is_set_up()
    }

    /// Makes a transition. One that is not legal changes nothing.
    pub fn advance(&mut self, transition: Transition) {
        self.lifecycle = self.lifecycle.after(transition).unwrap_or(self.lifecycle);
    }

    /// The API's addresses for its certificate. Those that the API merely could have come and go with
    /// machines, and are no reason to restart it.
    pub fn addresses_for(&self, api: &Api) -> Vec<IpAddr> {
        let mut needed = [api.internal, api.external].into_iter();
        match needed.all(|address| self.api_addresses.contains(&address.ip())) {
            true => self.api_addresses.clone(),
            false => api.addresses(),
        }
    }

    /// Whether it is a control plane that has been given its secrets.
    pub fn has_secrets(&self) -> bool {
        self.certificates_expire.is_some() && self.hashes.contains_key(&NodeComponent::Api)
    }

    /// Whether it is a control plane whose certificate lacks the address at which clients reach the API.
    pub fn lacks_address(&self, api: &Api) -> bool {
        self.has_secrets() && !self.api_addresses.contains(&api.external.ip())
    }

    /// Clears everything but its group, slot, zone, volumes and address, which its replacement takes.
    pub fn reset_for_replacement(&mut self) {
        *self = self.reset();
    }

    pub fn reset(&self) -> Self {
        Self {
            group: self.group.clone(),
            slot: self.slot,
            zone: self.zone.clone(),
            ordinal: self.ordinal,
            address: self.address,
            is_surplus: self.is_surplus,
            ..Self::default()
        }
    }

    /// Marks these components as outdated. Store that before changing them, so that a change that is
    /// interrupted is made again even if the spec is reverted.
    pub fn invalidate(&mut self, components: &BTreeSet<NodeComponent>) {
        self.hashes.extend(
            components
                .iter()
                .map(|component| (*component, String::new())),
        );
    }
}
