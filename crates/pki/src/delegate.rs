//! An authority below another, for machines that must certify themselves.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use rcgen::{BasicConstraints, CidrSubnet, GeneralSubtree, IsCa, KeyUsagePurpose, NameConstraints};

use crate::{CertificateAuthority, Keypair, Request, Result, Usage};

/// No host has a name in it. Without some permitted domain, every domain would be.
const NO_DOMAIN: &str = "invalid";

/// What a delegate may certify: servers, by their addresses in one range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delegation {
    pub common_name: String,
    /// An address and the length of its prefix.
    pub range: (Ipv4Addr, u8),
    /// The address in that range which it may not vouch for.
    pub except: Ipv4Addr,
    pub not_before: Timestamp,
}

impl CertificateAuthority {
    /// An authority that lasts as long as this one. It can make no client, and no further authority.
    pub fn delegate(&self, delegation: &Delegation) -> Result<Keypair> {
        let end = self.primary().expires()?;
        let request = Request {
            common_name: delegation.common_name.clone(),
            organizations: Vec::new(),
            usage: Usage::Server,
            names: Vec::new(),
            not_before: delegation.not_before,
            not_after: end,
        };
        let subnet = |(address, prefix): (Ipv4Addr, u8)| {
            GeneralSubtree::IpAddress(CidrSubnet::from_v4_prefix(address.octets(), prefix))
        };
        let mut params = request.params(end)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(NameConstraints {
            permitted_subtrees: vec![
                GeneralSubtree::DnsName(NO_DOMAIN.to_owned()),
                subnet(delegation.range),
            ],
            excluded_subtrees: vec![subnet((delegation.except, 32))],
        });
        self.sign(&params, &[])
    }
}
