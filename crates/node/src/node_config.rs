//! A running machine's desired configuration, grouped by what must restart when it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use ring::digest::{Context, SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::File;

/// A part of a machine's configuration that can be updated independently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeComponent {
    /// The authorized SSH keys.
    Login,
    /// The set-up's scripts, and the operating system's updates.
    Setup,
    /// The images that it imports from a mirror.
    Images,
    /// The downloaded binaries.
    Programs,
    Runtime,
    /// The kubelet, or the k3s or rke2 agent.
    Agent,
    /// The certificates that the agent got for itself.
    Credential,
    Etcd,
    /// The API server and its controllers.
    Api,
}

/// A hash of each component's configuration. It holds no secret.
pub type ConfigHashes = BTreeMap<NodeComponent, String>;

impl NodeComponent {
    /// Whether it changes without anything being restarted.
    pub fn is_quiet(self) -> bool {
        matches!(self, Self::Login | Self::Setup | Self::Images)
    }

    /// Whether its files come over SSH, and not in user data.
    pub fn is_secret(self) -> bool {
        matches!(self, Self::Etcd | Self::Api)
    }

    /// These components, and those that must restart after them.
    pub fn with_dependants(components: &BTreeSet<Self>) -> BTreeSet<Self> {
        let dependants = components.iter().flat_map(|component| match component {
            Self::Etcd => &[Self::Api, Self::Agent][..],
            // An agent whose own API server was unavailable would back off for up to half a minute.
            Self::Api | Self::Runtime | Self::Credential => &[Self::Agent],
            Self::Login | Self::Setup | Self::Images | Self::Programs | Self::Agent => &[],
        });
        components.iter().chain(dependants).copied().collect()
    }
}

impl fmt::Display for NodeComponent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Login => "SSH keys",
            Self::Setup => "set-up, packages and update policy",
            Self::Images => "images",
            Self::Programs => "programs",
            Self::Runtime => "container runtime, files and hooks",
            Self::Agent => "kubelet",
            Self::Credential => "kubelet's certificates",
            Self::Etcd => "etcd",
            Self::Api => "API server and controllers",
        })
    }
}

/// A running machine's files.
#[derive(Clone, Debug, Default)]
pub struct NodeConfig {
    shares: BTreeMap<NodeComponent, Share>,
    /// The set-up's stages that stop the changed parts and start them again.
    pub(crate) restart: Vec<&'static str>,
    /// For a node that issues its own certificates: the component whose restart renews them, and
    /// when the renewed ones would expire.
    pub(crate) self_issued: Option<(NodeComponent, Timestamp)>,
}

#[derive(Clone, Debug, Default)]
struct Share {
    files: Vec<File>,
    /// What else it depends on, such as a program's version.
    facts: Vec<String>,
}

impl NodeConfig {
    pub(crate) fn add(&mut self, component: NodeComponent, files: impl IntoIterator<Item = File>) {
        self.shares
            .entry(component)
            .or_default()
            .files
            .extend(files);
    }

    pub(crate) fn note(&mut self, component: NodeComponent, fact: impl Into<String>) {
        let share = self.shares.entry(component).or_default();
        share.facts.push(fact.into());
    }

    /// Makes a component's hash change whenever these files do.
    pub(crate) fn watch(&mut self, component: NodeComponent, files: &[File]) {
        for file in files {
            self.note(component, format!("{} {}", file.path, file.essence()));
        }
    }

    /// Sets the authorized SSH keys, replacing all earlier ones.
    #[must_use]
    pub fn admitting(mut self, authorized_keys: &[&str]) -> Self {
        let path = format!("/home/{}/.ssh/authorized_keys", crate::LOGIN_USER);
        let lines: String = authorized_keys.iter().flat_map(|key| [key, "\n"]).collect();
        self.add(NodeComponent::Login, [File::plain(path, lines)]);
        self
    }

    /// The hashes stay the same when the same configuration is rendered again with fresh certificates.
    pub fn hashes(&self) -> ConfigHashes {
        let shares = self.shares.iter();
        shares
            .map(|(component, share)| (*component, share.print()))
            .collect()
    }

    /// The path and the SHA-256 of each file that a unit reads, and that is the same every time it is
    /// made.
    pub fn checksums(&self) -> Vec<(NodeComponent, &str, String)> {
        let shares = self
            .shares
            .iter()
            .filter(|(component, _)| !component.is_quiet());
        let files =
            shares.flat_map(|(component, it)| it.files.iter().map(move |file| (*component, file)));
        // A file asset's essence is its mode and then its content.
        let lasting = files.filter(|(_, file)| file.essence().ends_with(file.expose()));
        let sum = |file: &File| hex::encode(digest(&SHA256, file.expose().as_bytes()));
        lasting
            .map(|(component, file)| (component, &*file.path, sum(file)))
            .collect()
    }

    /// The files of those components.
    pub fn files<'a>(
        &'a self,
        components: &'a BTreeSet<NodeComponent>,
    ) -> impl Iterator<Item = &'a File> {
        let shares = components
            .iter()
            .filter_map(|component| self.shares.get(component));
        shares.flat_map(|share| &share.files)
    }

    /// The component that renews the certificates which [`NodeConfig::expires`] speaks of.
    pub fn renewal(&self) -> NodeComponent {
        self.self_issued
            .map_or(NodeComponent::Etcd, |(component, _)| component)
    }

    /// The earliest expiry among the certificates that a running node does not renew itself.
    pub fn expires(&self) -> Option<Timestamp> {
        if let Some((_, end)) = self.self_issued {
            return Some(end);
        }
        let shares = self
            .shares
            .iter()
            .filter(|(component, _)| component.is_secret());
        let files = shares.flat_map(|(_, share)| &share.files);
        files
            .filter_map(|file| kedger_pki::expiry(file.expose()))
            .min()
    }
}

impl Share {
    fn print(&self) -> String {
        let mut hash = Context::new(&SHA256);
        let files = self.files.iter();
        let texts = files.flat_map(|file| [file.path.as_str(), file.essence()]);
        for text in texts.chain(self.facts.iter().map(String::as_str)) {
            hash.update(&(text.len() as u64).to_be_bytes());
            hash.update(text.as_bytes());
        }
        format!("{:.16}", hex::encode(hash.finish()))
    }
}
