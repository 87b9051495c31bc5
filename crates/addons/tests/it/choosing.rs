use kedger_addons::{PinnedVersions, Setting};
use kedger_cloud::{Addon, Chart};
use kedger_engine::Failure;
use kedger_release::UpstreamChart;
use kedger_spec::{CloudRules, Defaults, Distro, Networking, Role, Source, Spec};
use serde_json::json;

/// A cluster with Calico and these further lines in its spec.
pub fn spec(fields: &str) -> Spec {
    let mut text = include_str!("cluster.yaml").to_owned();
    if fields.starts_with("networking:") {
        text = text.replace("  networking: {calico: {}}\n", "");
    }
    let text = text.replacen("spec:\n", &format!("spec:\n  {fields}\n"), 1);
    let rules = CloudRules {
        defaults: Defaults::kops(),
        default_zone: None,
        networking: Networking::COMMON.into(),
        roles: vec![Role::ControlPlane],
        needs_gateway: false,
        ..CloudRules::basic("any")
    };
    let source = Source {
        name: "cluster.yaml".into(),
        bytes: text.into(),
    };
    let manifests = kedger_spec::gather(kedger_spec::read(&[source]).unwrap(), |_| None).unwrap();
    kedger_spec::check(&manifests[0], &rules, &rules.defaults)
        .unwrap()
        .spec
}

fn setting<'a>(spec: &'a Spec, pinned: &'a PinnedVersions) -> Setting<'a> {
    Setting {
        spec,
        mtu: Some(1450),
        api: ([10, 1, 0, 9], 443).into(),
        pinned,
    }
}

/// The add-ons on a cloud that has a driver.
pub fn choose(spec: &Spec, pinned: &PinnedVersions) -> Result<Vec<Addon>, Failure> {
    let driver = Addon {
        name: "driver".to_owned(),
        summary: String::new(),
        objects: Vec::new(),
        chart: Some(Chart::pinned(
            UpstreamChart::HCLOUD_CSI,
            spec,
            "kube-system",
            json!({}),
        )),
    };
    setting(spec, pinned).choose(&[driver])
}

fn charts(spec: &Spec, pinned: &PinnedVersions) -> Vec<Chart> {
    let addons = choose(spec, pinned).unwrap().into_iter();
    addons.filter_map(|addon| addon.chart).collect()
}

/// The values of one add-on of a cluster with these fields.
pub fn values_of(addon: &str, fields: &str) -> serde_json::Value {
    let addons = choose(&spec(fields), &PinnedVersions::default()).unwrap();
    let addon = addons.into_iter().find(|it| it.name == addon).unwrap();
    addon.chart.unwrap().values
}

fn pinned(minor: u64) -> PinnedVersions {
    let versions = json!({"tigera-operator": "v3.29.0", "hcloud-csi": "2.0.0"});
    serde_json::from_value(json!({"minor": minor, "versions": versions})).unwrap()
}

#[test]
fn a_frozen_version_lasts_until_kubernetes_moves_or_the_cloud_outgrows_it() {
    let spec = spec("");
    let pin = |upstream: UpstreamChart| upstream.pin(&spec.kubernetes_version);
    let kept = charts(&spec, &pinned(34));
    assert_eq!(kept[0].version, "v3.29.0");
    assert!(
        kept[0].values.get("whisker").is_none(),
        "the values are for that version"
    );
    assert_eq!(kept[1].version, pin(UpstreamChart::HCLOUD_CSI));
    assert_eq!(
        charts(&spec, &pinned(33))[0].version,
        pin(UpstreamChart::CALICO)
    );
}

#[test]
fn a_patch_later_than_the_pin_outlasts_an_upgrade_of_kubernetes() {
    let mut pinned = pinned(33);
    pinned.set(UpstreamChart::CALICO, "v3.31.99");
    assert_eq!(charts(&spec(""), &pinned)[0].version, "v3.31.99");
}

#[test]
fn an_override_changes_the_chart_but_is_not_frozen() {
    let changes = "{version: v3.32.1, values: {installation: {calicoNetwork: {mtu: 1300}}}}";
    let (spec, pinned) = (
        spec(&format!("addonOverrides: {{calico: {changes}}}")),
        pinned(34),
    );
    let calico = charts(&spec, &pinned).remove(0);
    let network = &calico.values["installation"]["calicoNetwork"];
    assert_eq!(calico.version, "v3.32.1");
    assert_eq!(
        (&network["mtu"], &network["bgp"]),
        (&json!(1300), &json!("Disabled"))
    );
    let next = setting(&spec, &pinned).freeze(&choose(&spec, &pinned).unwrap());
    assert_eq!(json!(next)["versions"]["tigera-operator"], "v3.29.0");
}

#[test]
fn add_ons_are_switched_on_and_off_by_the_spec() {
    for (fields, names) in [
        ("", &["calico", "driver"][..]),
        (
            "metricsServer: {enabled: true}",
            &["calico", "driver", "metrics-server"],
        ),
        ("addonOverrides: {driver: {enabled: false}}", &["calico"]),
    ] {
        let addons = choose(&spec(fields), &PinnedVersions::default()).unwrap();
        assert_eq!(
            Vec::from_iter(addons.iter().map(|addon| &addon.name)),
            names
        );
    }
}

#[test]
fn an_override_of_nothing_or_below_the_clouds_floor_is_refused() {
    for (changes, reason) in [
        (
            "{cilium: {enabled: true}}",
            "calico, driver, metrics-server",
        ),
        ("{driver: {version: 2.18.1}}", "2.20.2 or later"),
    ] {
        let spec = spec(&format!("addonOverrides: {changes}"));
        let refusal = choose(&spec, &PinnedVersions::default())
            .unwrap_err()
            .to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn cilium_is_told_the_apis_address_only_without_kube_proxy() {
    for (kube_proxy, host) in [(true, json!(null)), (false, json!("10.1.0.9"))] {
        let spec = Spec {
            networking: Networking::Cilium,
            kube_proxy,
            ..spec("")
        };
        assert_eq!(
            charts(&spec, &PinnedVersions::default())[0].values["k8sServiceHost"],
            host
        );
    }
}

#[test]
fn a_driver_that_no_version_serves_and_a_built_in_network_get_no_chart() {
    for (version, networking, names) in [
        (
            "1.24.8+rke2r1",
            Networking::Calico,
            &["tigera-operator"][..],
        ),
        ("1.25.3+rke2r1", Networking::Canal, &["hcloud-csi"]),
        (
            "1.25.3+rke2r1",
            Networking::Flannel,
            &["flannel", "hcloud-csi"],
        ),
        ("1.24.3+k3s1", Networking::Flannel, &[]),
    ] {
        let kubernetes_version = version.parse().unwrap();
        let spec = Spec {
            distribution: Distro::of(&kubernetes_version).unwrap(),
            kubernetes_version,
            networking,
            ..spec("addonOverrides: {driver: {values: {a: 1}}}")
        };
        let charts = charts(&spec, &PinnedVersions::default());
        assert_eq!(
            Vec::from_iter(charts.iter().map(|chart| &chart.name)),
            names
        );
    }
}
