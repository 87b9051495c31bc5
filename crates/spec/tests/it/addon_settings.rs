//! The fields of kedger's own add-ons.

use crate::{checked, with};

#[track_caller]
fn assert_refused(text: &str, words: &str) {
    let problems = checked(text).unwrap_err().to_string();
    assert!(problems.contains(words), "{problems}");
}

#[test]
fn an_add_on_that_could_not_work_is_refused_at_its_field() {
    let chart = "charts: [{name: certs, repository: 'https://example.org', chart: cert-manager, version: 1.2.3}]";
    for (fields, words) in [
        (
            &*format!("certManager: {{enabled: true}}\n  {chart}"),
            "spec.certManager.enabled: would install cert-manager beside the chart certs",
        ),
        (
            "certManager: {nameservers: [dns.example]}",
            "is not an address",
        ),
        (
            "externalDns: {enabled: true}",
            "spec.externalDns.dnsProvider: is required",
        ),
        (
            "kubeDNS: {nodeLocalDNS: {localIP: 100.64.0.10}}",
            "is in the service range",
        ),
        (
            "kubeDNS: {nodeLocalDNS: {localIP: 169.254.169.254}}",
            "is reserved",
        ),
        (
            "nodeProblemDetector: {memoryLimit: much}",
            "is not a quantity",
        ),
        (
            "distribution: k3s\n  k3s: {enable: [traefik]}\n  ingressController: {enabled: true}",
            "beside k3s's own traefik",
        ),
        (
            "distribution: rke2\n  rke2: {enable: [rke2-traefik]}\n  ingressController: {enabled: true}",
            "beside rke2's own rke2-traefik",
        ),
    ] {
        assert_refused(&with(fields), words);
    }
    let old = with("snapshotController: {enabled: true}").replace("1.34.3", "v1.24.3+k3s1");
    assert_refused(&old, "needs Kubernetes 1.25");
}

#[test]
fn the_help_for_a_packaged_twin_works() {
    for block in ["k3s: {}", "k3s: {server: {disable: [traefik]}}"] {
        let fields =
            format!("distribution: k3s\n  {block}\n  ingressController: {{enabled: true}}");
        let text = with(&fields).replace("1.34.3", "v1.34.3+k3s1");
        let settings = checked(&text).unwrap().spec.addon_settings;
        assert_eq!(
            settings.enabled,
            [kedger_spec::OptionalAddon::Traefik].into()
        );
    }
}

#[test]
fn pods_ask_the_nodes_cache_first_and_coredns_next() {
    let servers = |fields| {
        let servers = checked(&with(fields)).unwrap().spec.pod_nameservers();
        Vec::from_iter(servers.iter().map(ToString::to_string))
    };
    let on = "kubeDNS: {nodeLocalDNS: {enabled: true}}";
    assert_eq!(servers(on), ["169.254.20.10", "100.64.0.10"]);
    let off = format!("{on}\n  addonOverrides: {{node-local-dns: {{enabled: false}}}}");
    assert_eq!(servers(&off), ["100.64.0.10"]);
}

#[test]
fn settings_with_which_a_component_would_not_start_are_refused() {
    let etcd =
        |field: &str| crate::edited("    name: main", &format!("    name: main\n    {field}"));
    for (text, words) in [
        (
            etcd("heartbeatInterval: 500ms"),
            "a heartbeat of 500ms and an election timeout of 1000ms",
        ),
        (etcd("leaderElectionTimeout: 1m"), "at most 50s"),
        (
            etcd("manager: {listenMetricsURLs: [':8081']}"),
            "is not a URL",
        ),
        (
            with("kubeDNS: {memoryRequest: 1Gi}"),
            "memoryRequest: leaves CoreDNS with a request above",
        ),
        (
            with("kubeDNS: {serverIP: 100.64.0.11}"),
            "serverIP: can only be 100.64.0.10",
        ),
        (
            with("kubeDNS: {tolerations: [{keys: a}]}"),
            "did you mean key?",
        ),
        (
            with("cloudControllerManager: {controllers: [service]}"),
            "leaves out cloud-node",
        ),
        (
            with("networking: {cilium: {enablePolicy: some}}"),
            "is not one of default",
        ),
        (
            with("networking: {calico: {bpfEnabled: true}}\n  kubeProxy: {enabled: true}"),
            "bpfEnabled: replaces kube-proxy",
        ),
    ] {
        assert_refused(&text, words);
    }
}

#[test]
fn the_cloud_controllers_list_is_read_as_its_flag_is() {
    for (list, running) in [
        ("[]", "cloud-node,cloud-node-lifecycle,service"),
        (
            "['*', -service-lb-controller]",
            "cloud-node,cloud-node-lifecycle",
        ),
        ("[cloud-node, route]", "cloud-node"),
    ] {
        let fields = format!("cloudControllerManager: {{controllers: {list}}}");
        let found = checked(&with(&fields)).unwrap();
        let controller = found.spec.addon_settings.cloud_controller;
        assert_eq!(controller.controllers().join(","), running);
        assert_eq!(found.warnings.len(), usize::from(list.contains("route")));
    }
}
