//! The add-ons that a field switches on.

use kedger_addons::{PinnedVersions, refuse_clashes, users_chart};
use serde_json::json;

use crate::choosing::{choose, spec, values_of};

#[test]
fn each_switch_adds_its_own_add_on_and_no_other() {
    for (fields, added) in [
        ("certManager: {enabled: true}", &["cert-manager"][..]),
        ("certManager: {enabled: true, managed: false}", &[]),
        (
            "externalDns: {enabled: true, dnsProvider: cloudflare}",
            &["external-dns"],
        ),
        ("externalDns: {provider: external-dns}", &[]),
        ("ingressController: {enabled: true}", &["traefik"]),
        (
            "kubeDNS: {nodeLocalDNS: {enabled: true}}",
            &["node-local-dns"],
        ),
        (
            "nodeProblemDetector: {enabled: true}",
            &["node-problem-detector"],
        ),
        (
            "snapshotController: {enabled: true}",
            &["snapshot-controller"],
        ),
        ("addonOverrides: {traefik: {enabled: true}}", &["traefik"]),
        ("addonOverrides: {traefik: {values: {a: b}}}", &[]),
    ] {
        let addons = choose(&spec(fields), &PinnedVersions::default()).unwrap();
        let names = Vec::from_iter(addons.iter().map(|addon| addon.name.as_str()));
        assert_eq!(names, [&["calico", "driver"], added].concat(), "{fields}");
    }
}

#[test]
fn an_operators_own_cert_manager_stays_theirs_while_the_switch_is_off() {
    let own = "{name: cert-manager, repository: 'https://example.org', chart: cert-manager, version: v1.2.3}";
    let spec = spec(&format!("charts: [{own}]"));
    let mut addons = choose(&spec, &PinnedVersions::default()).unwrap();
    addons.push(users_chart(&spec.charts[0]));
    refuse_clashes(&addons).unwrap();
    assert_eq!(addons.len(), 3);
}

#[test]
fn fields_lie_over_kedgers_values_and_under_the_overrides() {
    let fields = "certManager: {enabled: true, defaultIssuer: acme, nameservers: [192.0.2.53],
    featureGates: {One: true, Two: no}, image: 'example.org/controller:v1'}
  addonOverrides: {cert-manager: {values: {image: {tag: v2}}}}";
    let values = values_of("cert-manager", fields);
    assert_eq!(values["crds"]["enabled"], true);
    assert_eq!(values["ingressShim"]["defaultIssuerName"], "acme");
    assert_eq!(values["podDnsConfig"]["nameservers"], json!(["192.0.2.53"]));
    assert_eq!(values["featureGates"], "One=true,Two=false");
    let image = json!({"repository": "example.org/controller", "tag": "v2"});
    assert_eq!(values["image"], image);
}

#[test]
fn the_cache_sends_the_clusters_names_to_coredns_and_others_where_the_fields_say() {
    let corefile = |outer: &str, inner: &str| {
        let fields = format!("kubeDNS: {{{outer} nodeLocalDNS: {{enabled: true, {inner}}}}}");
        let values = values_of("node-local-dns", &fields);
        values["config"]["customConfig"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let upstreams = |text: String| {
        let lines = text.lines().map(str::trim);
        let rests = lines.filter_map(|line| line.strip_prefix("forward . "));
        Vec::from_iter(rests.map(|rest| rest.trim_end_matches(" {").to_owned()))
    };
    let coredns = "100.64.0.10";
    assert_eq!(upstreams(corefile("", "")), [coredns, "/etc/resolv.conf"]);
    let own = corefile("upstreamNameservers: [192.0.2.53],", "");
    assert_eq!(upstreams(own), [coredns, "192.0.2.53"]);
    assert_eq!(
        upstreams(corefile("", "forwardToKubeDNS: true")),
        [coredns; 2]
    );
    assert!(corefile("", "localIP: 169.254.1.1").contains("bind 169.254.1.1\n"));
    assert!(corefile("", "additionalConfig: 'more {}'").ends_with("}\nmore {}"));
    let verbatim = corefile("", "externalCoreFile: '{{ .Name }}'");
    assert_eq!(verbatim, r#"{{ "{{" }} .Name }}"#);
}
