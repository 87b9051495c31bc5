//! `custom_firewall_rules`, as the cluster's `firewallRules`.

use kedger_spec::{Field, IpProtocol};
use serde_json::{Value, json};

use super::input::{Input, NO_EQUIVALENT, texts};
use crate::sheet::Sheet;

pub(super) fn convert(input: &Input, cluster: &mut Sheet) {
    let list = input.at("networking.allowed_networks.custom_firewall_rules");
    let mut outbound = None;
    for item in list.items() {
        if let Some(rule) = rule(input, &item) {
            if rule["direction"] == "out" {
                outbound = Some(item.clone());
            }
            cluster.push("firewallRules", rule, &item);
        }
    }
    let downloads = json!({"name": "downloads", "direction": "out", "protocol": "tcp", "ports": "443", "cidrs": ["0.0.0.0/0"]});
    if let Some(item) = outbound {
        item.warn(
            "outbound rules drop all other traffic, so one for HTTPS is added",
            "machines download their programs and images on port 443",
        );
        cluster.push("firewallRules", downloads, &item);
    }
}

fn rule(input: &Input, item: &Field) -> Option<Value> {
    let word = |key, default: &str| {
        (item.get(key).text()).map_or(default.to_owned(), |it| it.to_ascii_lowercase())
    };
    let (direction, protocol) = (word("direction", "in"), word("protocol", "tcp"));
    let (sources, destinations) = (item.get("source_ips"), item.get("destination_ips"));
    let (peers, unused) = match direction.as_str() {
        "out" => (destinations, sources),
        _ => (sources, destinations),
    };
    let cidrs = Vec::from_iter(texts(&peers).into_iter().map(|(range, _)| range));
    let mut rule = json!({"direction": direction, "protocol": protocol, "cidrs": cidrs});
    if let Some(name) = item.get("description").text() {
        rule["name"] = name.split_whitespace().collect::<Vec<_>>().join(" ").into();
    }
    let (port, known) = (
        item.get("port"),
        IpProtocol::ALL.into_iter().find(|it| it.name() == protocol),
    );
    match known.is_some_and(IpProtocol::has_ports) {
        true => rule["ports"] = port.text().unwrap_or_else(|| "any".to_owned()).into(),
        false => input.pass_over(&port),
    }
    input.pass_over(&unused);
    if known.is_none() || cidrs.is_empty() || !["in", "out"].contains(&direction.as_str()) {
        let help = "a rule needs a direction, a protocol that Hetzner knows, and addresses";
        item.warn(format!("{NO_EQUIVALENT}, and is left out"), help);
        return None;
    }
    Some(rule)
}
