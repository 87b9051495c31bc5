//! kOps' fields for the pod networks, as their charts' values.

use kedger_addons::PinnedVersions;
use serde_json::{Value, json};

use crate::choosing::{choose, spec, values_of};

fn of(network: &str, fields: &str) -> Value {
    values_of(network, &format!("networking: {{{network}: {{{fields}}}}}"))
}

#[test]
fn fields_become_values() {
    let network = "/installation/calicoNetwork";
    #[rustfmt::skip]
    let cases = [
        ("calico", "mtu: 1350", format!("{network}/mtu"), json!(1350)),
        ("calico", "wireguardEnabled: true", format!("{network}/mtu"), json!(1390)),
        ("calico", "ipv4AutoDetectionMethod: interface=eth1", format!("{network}/nodeAddressAutodetectionV4"), json!({"interface": "eth1"})),
        ("calico", "bpfEnabled: true", format!("{network}/linuxDataplane"), json!("BPF")),
        ("calico", "bpfEnabled: true", "/kubernetesServiceEndpoint".into(), json!({"host": "10.1.0.9", "port": "443"})),
        ("calico", "prometheusMetricsEnabled: true", "/installation/nodeMetricsPort".into(), json!(9091)),
        ("calico", "registry: example.org", "/installation/registry".into(), json!("example.org/")),
        ("cilium", "hubble: {}", "/hubble".into(), json!({"enabled": true, "relay": {"enabled": true}})),
        ("cilium", "hubble: {enabled: no}", "/hubble".into(), json!({"enabled": false})),
        ("cilium", "bpfLBMapMax: '9'", "/bpf".into(), json!({"hostLegacyRouting": true, "lbMapMax": 9})),
        ("cilium", "enableEncryption: true, encryptionType: WireGuard", "/encryption".into(), json!({"enabled": true, "type": "wireguard"})),
        ("cilium", "enableL7Proxy: false", "/l7Proxy".into(), json!(false)),
        ("flannel", "iptablesResyncSeconds: 360", "/flannel/args/3".into(), json!("--iptables-resync=360")),
    ];
    for (network, fields, pointer, value) in cases {
        assert_eq!(
            of(network, fields).pointer(&pointer),
            Some(&value),
            "{fields}"
        );
    }
}

#[test]
fn fields_that_repeat_the_defaults_change_no_release() {
    let cilium =
        "debug: false, enableL7Proxy: true, enablePolicy: default, ingress: {enabled: false}";
    assert_eq!(of("cilium", cilium), of("cilium", ""));
    let calico = "bpfEnabled: false, wireguardEnabled: false";
    assert_eq!(of("calico", calico), of("calico", ""));
    for is_on in [true, false] {
        let spec = spec(&format!(
            "networking: {{calico: {{wireguardEnabled: {is_on}}}}}"
        ));
        let addons = choose(&spec, &PinnedVersions::default()).unwrap();
        let undoing = Vec::from_iter(addons.iter().map(kedger_addons::only_undoes));
        assert_eq!(undoing, [false, !is_on, false]);
    }
}

#[test]
fn felixs_settings_are_an_object_beside_the_chart() {
    let spec = spec("networking: {calico: {wireguardEnabled: true, logSeverityScreen: debug}}");
    let addons = choose(&spec, &PinnedVersions::default()).unwrap();
    let settings = json!({"wireguardEnabled": true, "logSeverityScreen": "Debug"});
    assert_eq!(addons[1].objects[0]["spec"], settings);
}

#[test]
fn a_version_chooses_the_chart_unless_it_is_too_old() {
    let version = |fields: &str| {
        let addons = choose(&spec(fields), &PinnedVersions::default()).unwrap();
        addons[0].chart.clone().unwrap().version
    };
    assert_eq!(
        version("networking: {cilium: {version: v1.18.2}}"),
        "1.18.2"
    );
    assert_eq!(
        version("networking: {calico: {version: 3.30.1}}"),
        "v3.30.1"
    );
    let pinned = version("networking: {cilium: {}}");
    assert_eq!(version("networking: {cilium: {version: v1.9.0}}"), pinned);
}

#[test]
fn what_the_network_or_the_version_cannot_carry_is_refused() {
    for (fields, words) in [
        ("mtu: 8981", "at most 1400 bytes"),
        (
            "nftablesMode: Enabled, version: v3.28.5",
            "needs Calico 3.29",
        ),
    ] {
        let spec = spec(&format!("networking: {{calico: {{{fields}}}}}"));
        let refusal = choose(&spec, &PinnedVersions::default()).unwrap_err();
        assert!(refusal.to_string().contains(words), "{refusal}");
    }
}
