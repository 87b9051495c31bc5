//! Facts about a cluster that cannot be stored in the cloud, kept in the provider state.

use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use kedger_cloud::ProviderState;
use kedger_engine::Failure;

use crate::api::{Id, Network, Route};

/// One fact. Its text is stored, so it must never change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// A token with this hash belongs to the cluster's project.
    Token(String),
    /// Machines have been told that the API is here.
    ApiAddress(Ipv4Addr),
    /// The cluster added this subnet to a pre-existing network.
    Subnet(Id, Ipv4Net),
    /// The cluster, or its controller, added this route to a pre-existing network.
    Route(Id, Route),
    /// The cluster was on this pre-existing network.
    Network(Id),
    /// This load balancer of a Service targeted the cluster's servers.
    Balancer(Id),
    /// This load balancer is older than its Service, so the controller did not make it.
    Adopted(Id),
    /// This volume of a PersistentVolumeClaim was attached to one of the cluster's servers.
    Volume(Id),
    /// This Primary IP of one of the cluster's servers is the operator's own.
    ForeignAddress(Id),
    /// Servers of the group may have a label with this key from `cloudLabels`.
    Label { group: String, key: String },
}

impl Note {
    pub fn text(&self) -> String {
        match self {
            Self::Token(hash) => format!("token {hash}"),
            Self::ApiAddress(address) => format!("api {address}"),
            Self::Subnet(network, range) => format!("subnet {network} {range}"),
            Self::Route(network, route) => {
                format!("route {network} {} {}", route.destination, route.gateway)
            }
            Self::Network(id) => format!("network {id}"),
            Self::Balancer(id) => format!("balancer {id}"),
            Self::Adopted(id) => format!("adopted {id}"),
            Self::Volume(id) => format!("volume {id}"),
            Self::ForeignAddress(id) => format!("foreign-address {id}"),
            Self::Label { group, key } => format!("label {group} {key}"),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Some(match text.split(' ').collect::<Vec<_>>()[..] {
            ["token", hash] => Self::Token(hash.to_owned()),
            ["api", address] => Self::ApiAddress(address.parse().ok()?),
            ["subnet", network, range] => Self::Subnet(network.parse().ok()?, range.parse().ok()?),
            ["route", network, destination, gateway] => {
                let (destination, gateway) = (destination.parse().ok()?, gateway.parse().ok()?);
                Self::Route(
                    network.parse().ok()?,
                    Route {
                        destination,
                        gateway,
                    },
                )
            }
            ["network", id] => Self::Network(id.parse().ok()?),
            ["balancer", id] => Self::Balancer(id.parse().ok()?),
            ["adopted", id] => Self::Adopted(id.parse().ok()?),
            ["volume", id] => Self::Volume(id.parse().ok()?),
            ["foreign-address", id] => Self::ForeignAddress(id.parse().ok()?),
            ["label", group, key] => Self::Label {
                group: group.to_owned(),
                key: key.to_owned(),
            },
            _ => return None,
        })
    }
}

pub(crate) struct Notes(pub Arc<dyn ProviderState>);

impl Notes {
    pub fn all(&self) -> Vec<Note> {
        self.0
            .notes()
            .iter()
            .filter_map(|text| Note::parse(text))
            .collect()
    }

    pub fn are_provisional(&self) -> bool {
        self.0.is_provisional()
    }

    pub async fn write(&self, note: &Note) -> Result<(), Failure> {
        self.0.note(note.text()).await
    }

    pub async fn remove_note(&self, note: &Note) -> Result<(), Failure> {
        self.0.remove_note(&note.text()).await
    }
}

/// A subnet or a route. Neither can have labels.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Subnet(Ipv4Net),
    Route(Route),
}

impl Part {
    pub fn note(self, network: Id) -> Note {
        match self {
            Self::Subnet(range) => Note::Subnet(network, range),
            Self::Route(route) => Note::Route(network, route),
        }
    }

    /// The part that a note is about, and its network.
    pub fn noted(note: &Note) -> Option<(Self, Id)> {
        match *note {
            Note::Subnet(network, range) => Some((Self::Subnet(range), network)),
            Note::Route(network, route) => Some((Self::Route(route), network)),
            _ => None,
        }
    }

    pub fn is_in(self, network: &Network) -> bool {
        match self {
            Self::Subnet(range) => network.subnets.iter().any(|one| one.ip_range == range),
            Self::Route(route) => network.routes.contains(&route),
        }
    }
}
