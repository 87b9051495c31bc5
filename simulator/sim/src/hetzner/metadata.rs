//! What the metadata service tells a server about itself.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::Serialize;
use serde_json::json;

use super::project::Project;
use super::servers::Server;
use super::table::{Id, Kind, Record};

const METADATA: &str = "/hetzner/v1/metadata";

/// In Hetzner's order. The cloud controller searches the text for `network_id: ID` and a line
/// break, so that must not come last.
#[derive(Serialize)]
struct PrivateNetwork<'a> {
    ip: Ipv4Addr,
    alias_ips: &'a [Ipv4Addr],
    interface_num: usize,
    mac_address: String,
    network_id: Id,
    network_name: &'a str,
    network: Ipv4Net,
    subnet: Option<Ipv4Net>,
    gateway: Ipv4Addr,
}

impl Project {
    /// Each document by its path.
    pub(super) fn metadata(&self, server: &Record<Server>) -> BTreeMap<String, String> {
        let address = self.ipv4_of(Kind::Server.at(server.id));
        let address = address.map(|it| it.to_string()).unwrap_or_default();
        let (zone, region) = (
            availability_zone(server.location.name),
            server.location.network_zone,
        );
        let summary = json!({
            "availability-zone": zone,
            "hostname": server.name,
            "instance-id": server.id,
            "public-ipv4": address,
            "public-keys": server.public_keys,
            "region": region,
        });
        let documents = [
            ("", yaml(&summary)),
            ("/availability-zone", zone),
            ("/hostname", server.name.clone()),
            ("/instance-id", server.id.to_string()),
            ("/private-networks", yaml(&self.private_networks(server))),
            ("/public-ipv4", address),
            ("/public-keys", json!(server.public_keys).to_string()),
            ("/region", region.to_owned()),
        ];
        let documents = documents.map(|(path, text)| (format!("{METADATA}{path}"), text));
        let user_data = ("/hetzner/v1/userdata".to_owned(), server.user_data.clone());
        documents.into_iter().chain([user_data]).collect()
    }

    fn private_networks(&self, server: &Record<Server>) -> Vec<PrivateNetwork<'_>> {
        let interfaces = self.interfaces(Kind::Server.at(server.id));
        let numbered = interfaces.into_iter().zip(1..);
        let described = numbered.filter_map(|((id, member), interface_num)| {
            let network = self.networks.get(id).ok()?;
            let mut subnets = network.layout.subnets.iter().map(|it| it.ip_range);
            Some(PrivateNetwork {
                ip: member.ip,
                alias_ips: &member.alias_ips,
                interface_num,
                mac_address: member.mac(),
                network_id: id,
                network_name: &network.name,
                network: network.layout.range,
                subnet: subnets.find(|subnet| subnet.contains(&member.ip)),
                gateway: network.layout.gateway(),
            })
        });
        described.collect()
    }
}

/// The name of the location's datacenter, which the API itself no longer shows.
fn availability_zone(location: &str) -> String {
    let number = match location {
        "fsn1" => 14,
        "nbg1" => 3,
        "hel1" => 2,
        _ => 1,
    };
    format!("{location}-dc{number}")
}

fn yaml(value: &impl Serialize) -> String {
    // Text, numbers and lists of them always serialize.
    serde_saphyr::to_string(value).unwrap_or_default()
}
