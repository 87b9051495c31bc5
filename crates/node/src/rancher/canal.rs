//! The values of rke2's Canal chart, which would tunnel over the public interface.

use ipnet::Ipv4Net;
use kedger_spec::write_yaml;
use serde_json::json;

use super::Layout;
use crate::{File, Node};

const VXLAN_HEADER: u16 = 50;

pub(super) fn file(node: &Node) -> File {
    let values = json!({
        "flannel": { "regexIface": pattern(node.spec.network_cidr) },
        "calico": { "vethuMTU": node.mtu.saturating_sub(VXLAN_HEADER) },
    });
    let config = json!({
        "apiVersion": "helm.cattle.io/v1",
        "kind": "HelmChartConfig",
        "metadata": { "name": "rke2-canal", "namespace": "kube-system" },
        "spec": { "valuesContent": write_yaml(&values) },
    });
    let path = Layout::of(node).data("server/manifests/kedger-canal.yaml");
    File::plain(path, write_yaml(&config))
}

/// Matches the network's addresses, since interfaces' names differ from machine to machine. It is
/// empty, for the interface of the default route, if the range is not known.
fn pattern(network: Ipv4Net) -> String {
    if network.prefix_len() == 0 {
        return String::new();
    }
    let (first, last) = (network.network().octets(), network.broadcast().octets());
    let octets = first.into_iter().zip(last).map(|range| match range {
        (0, u8::MAX) => "[0-9]+".to_owned(),
        (first, last) if first == last => first.to_string(),
        (first, last) => {
            let each: Vec<_> = (first..=last).map(|one| one.to_string()).collect();
            format!("({})", each.join("|"))
        }
    });
    format!("^{}$", octets.collect::<Vec<_>>().join("[.]"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pattern_spells_out_the_network() {
        for (network, expected) in [
            ("10.0.0.0/16", "^10[.]0[.][0-9]+[.][0-9]+$"),
            ("192.168.4.0/22", "^192[.]168[.](4|5|6|7)[.][0-9]+$"),
            ("192.168.1.8/30", "^192[.]168[.]1[.](8|9|10|11)$"),
            ("0.0.0.0/0", ""),
        ] {
            assert_eq!(pattern(network.parse().unwrap()), expected);
        }
    }
}
