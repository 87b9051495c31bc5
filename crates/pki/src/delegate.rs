//! An intermediate CA, for machines that must issue their own certificates.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use rcgen::{BasicConstraints, CidrSubnet, GeneralSubtree, IsCa, KeyUsagePurpose, NameConstraints};

use crate::{CertificateAuthority, Keypair, Request, Result, Usage};

/// No host is in this domain. A name constraint without any permitted domain would permit all.
const NO_DOMAIN: &str = "invalid";

/// The name constraints of an intermediate CA: only servers, by their addresses in one range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delegation {
    pub common_name: String,
    /// An address and the length of its prefix.
    pub range: (Ipv4Addr, u8),
    /// The one address in that range that is excluded.
    pub except: Ipv4Addr,
    pub not_before: Timestamp,
}

impl CertificateAuthority {
    /// An intermediate CA that expires with this one. It can issue no client certificate and no further CA.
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
