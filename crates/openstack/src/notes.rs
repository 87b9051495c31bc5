//! Facts about a cluster that cannot be stored in the cloud, kept in its state as `TOPIC VALUE` lines.

use std::sync::Arc;

use kedger_cloud::ProviderState;
use kedger_engine::Failure;

/// The values of [`Topic::Zones`].
pub(crate) const ZONES_DIFFER: &str = "differ";
pub(crate) const ZONES_MATCH: &str = "match";
/// The value of [`Topic::Login`].
pub(crate) const NAMED: &str = "named";
/// The value of [`Topic::Balancer`].
pub(crate) const NEW: &str = "new";

/// What a note is about.
#[derive(Clone, Copy)]
pub(crate) enum Topic<'a> {
    /// The project's ID and the region: an empty inventory is trusted only there.
    Home,
    /// That a create request is in flight.
    Making,
    /// How the API is served. Machines and certificates depend on it.
    Api,
    /// That the spec turns the check of the cloud's certificates off.
    Certificates,
    /// The Octavia provider of the cluster's load balancers, once the cloud has shown one.
    Provider,
    /// Whether the nodes' zones were all storage zones when the cluster was built.
    Zones,
    /// That the API's newest load balancer has not been seen active yet.
    Balancer,
    /// Whether a Service's floating IP, by its ID, is released with the cluster or kept.
    ServiceAddress(&'a str),
    /// The address of a port that must get the same one if it is recreated, by its purpose.
    Address(&'a str),
    /// The ID of the volume that a server has been given for a purpose.
    Volume(&'a str),
    /// The routes added to someone else's router, by its ID.
    Routes(&'a str),
    /// That the operator has supplied a credential for the add-ons.
    Login,
    /// The user who owns an application credential, by its name.
    Credential(&'a str),
}

impl Topic<'_> {
    fn prefix(self) -> String {
        match self {
            Self::Home => "home ".to_owned(),
            Self::Making => "making ".to_owned(),
            Self::Api => "api ".to_owned(),
            Self::Certificates => "certificates ".to_owned(),
            Self::Provider => "provider ".to_owned(),
            Self::Zones => "zones ".to_owned(),
            Self::Balancer => "balancer ".to_owned(),
            Self::ServiceAddress(id) => format!("service-address {id} "),
            Self::Address(purpose) => format!("address {purpose} "),
            Self::Volume(purpose) => format!("volume {purpose} "),
            Self::Routes(router) => format!("route {router} "),
            Self::Login => "login ".to_owned(),
            Self::Credential(name) => format!("credential {name} "),
        }
    }
}

pub(crate) struct Notes(pub Arc<dyn ProviderState>);

impl Notes {
    pub fn all(&self, topic: Topic) -> Vec<String> {
        self.after(&topic.prefix())
    }

    pub fn get(&self, topic: Topic) -> Option<String> {
        self.all(topic).pop()
    }

    /// The name and the user of each application credential that may exist.
    pub fn credentials(&self) -> Vec<(String, String)> {
        let pair = |rest: &String| {
            let (name, user) = rest.split_once(' ')?;
            Some((name.to_owned(), user.to_owned()))
        };
        self.after("credential ").iter().filter_map(pair).collect()
    }

    pub async fn add(&self, topic: Topic<'_>, value: &str) -> Result<(), Failure> {
        let note = topic.prefix() + value;
        if self.0.notes().contains(&note) {
            return Ok(());
        }
        self.0.note(note).await
    }

    /// Makes `value` the only one of its topic.
    pub async fn set(&self, topic: Topic<'_>, value: &str) -> Result<(), Failure> {
        for old in self.all(topic).iter().filter(|old| *old != value) {
            self.remove_note(topic, old).await?;
        }
        self.add(topic, value).await
    }

    pub async fn remove_note(&self, topic: Topic<'_>, value: &str) -> Result<(), Failure> {
        let note = topic.prefix() + value;
        if !self.0.notes().contains(&note) {
            return Ok(());
        }
        self.0.remove_note(&note).await
    }

    fn after(&self, prefix: &str) -> Vec<String> {
        let notes = self.0.notes().into_iter();
        notes
            .filter_map(|note| Some(note.strip_prefix(prefix)?.to_owned()))
            .collect()
    }
}
