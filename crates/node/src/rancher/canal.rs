//! The values of rke2's Canal chart, which would tunnel over the public interface.

use ipnet::Ipv4Net;
use kedger_spec::write_yaml;
use semver::Version;
use serde_json::{Value, json};

use super::Layout;
use crate::{File, Node};

const VXLAN_HEADER: u16 = 50;

pub(super) fn file(node: &Node) -> File {
    let values = json!({
        "flannel": flannel(&node.spec.kubernetes_version, &pattern(node.spec.network_cidr)),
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

/// Older charts have no value for the pattern. Newer ones have more arguments, which a list would
/// replace.
fn flannel(version: &Version, pattern: &str) -> Value {
    let first_patch_with_value = match version.minor {
        24 => 17,
        25 => 13,
        26 => 8,
        27 => 5,
        _ => 0,
    };
    if version.patch >= first_patch_with_value || pattern.is_empty() {
        return json!({ "regexIface": pattern });
    }
    json!({ "args": ["--ip-masq", "--kube-subnet-mgr", format!("--iface-regex={pattern}")] })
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
    fn a_chart_that_has_no_value_for_the_pattern_gets_it_as_an_argument() {
        let values = |version: &str| flannel(&version.parse().unwrap(), "^10");
        for old in ["1.24.8+rke2r1", "1.27.4+rke2r1"] {
            assert_eq!(values(old)["args"][2], "--iface-regex=^10");
        }
        for new in ["1.24.17+rke2r1", "1.28.0+rke2r1"] {
            assert_eq!(values(new), json!({ "regexIface": "^10" }));
        }
    }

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
