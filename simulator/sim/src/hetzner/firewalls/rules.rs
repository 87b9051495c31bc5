//! Firewall rules.

use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::hetzner::input::require_length;
use crate::hetzner::refusal::{Result, require};

const MOST_RULES: usize = 50;
const MOST_EFFECTIVE_RULES: usize = 500;
const MOST_CIDRS: usize = 100;

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(in crate::hetzner) struct Rule {
    description: Option<String>,
    pub direction: Direction,
    #[serde(default)]
    source_ips: Vec<IpNet>,
    #[serde(default)]
    destination_ips: Vec<IpNet>,
    pub protocol: Protocol,
    port: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::hetzner) enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::hetzner) enum Protocol {
    Tcp,
    Udp,
    Icmp,
    Esp,
    Gre,
}

pub(super) fn check(rules: &[Rule]) -> Result<()> {
    require(rules.len() <= MOST_RULES, "rules", "must be at most 50")?;
    rules.iter().try_for_each(Rule::check)?;
    let effective: usize = rules.iter().map(|rule| rule.peers().len()).sum();
    let rule = "must make at most 500 effective rules";
    require(effective <= MOST_EFFECTIVE_RULES, "rules", rule)
}

impl Rule {
    /// The other side of the traffic.
    pub fn peers(&self) -> &[IpNet] {
        match self.direction {
            Direction::In => &self.source_ips,
            Direction::Out => &self.destination_ips,
        }
    }

    pub fn ports(&self) -> Option<RangeInclusive<u16>> {
        let text = self.port.as_deref()?;
        if text == "any" {
            return Some(1..=u16::MAX);
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (0 < first && first <= last).then_some(first..=last)
    }

    fn check(&self) -> Result<()> {
        let description = self.description.as_deref().unwrap_or_default();
        require_length(description, 0..=255, "description")?;
        let (field, other_field, others) = match self.direction {
            Direction::In => ("source_ips", "destination_ips", &self.destination_ips),
            Direction::Out => ("destination_ips", "source_ips", &self.source_ips),
        };
        require(others.is_empty(), other_field, "is for the other direction")?;
        let sized = (1..=MOST_CIDRS).contains(&self.peers().len());
        require(sized, field, "must have 1 to 100 CIDR blocks")?;
        let whole = self.peers().iter().all(|cidr| *cidr == cidr.trunc());
        require(whole, field, "must have no host bits")?;
        match self.protocol {
            Protocol::Tcp | Protocol::Udp => {
                require(self.ports().is_some(), "port", "must be a port or a range")
            }
            _ => require(self.port.is_none(), "port", "is only for tcp and udp"),
        }
    }
}
