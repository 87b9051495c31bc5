//! k3s and rke2: their versions, and what passes through to them.

use std::collections::BTreeSet;

use kedger_spec::*;
use serde_json::json;

use crate::reference::shared_text;
use crate::{assert_problems, checked, edited, rules};

/// The cluster with these fields in place of its version, on line 11.
fn with(fields: &str) -> String {
    edited("kubernetesVersion: 1.34.3", &fields.replace('\n', "\n  "))
}

fn k3s(cluster: &str, worker: &str) -> String {
    let cluster = with(&format!("distribution: k3s\nk3s: {{{cluster}}}"));
    format!("{cluster}  k3s: {{{worker}}}\n")
}

#[track_caller]
fn refusal(text: &str) -> String {
    let problems = checked(text).unwrap_err().0;
    assert_eq!(problems.len(), 1, "{problems:#?}");
    format!("{} / {:?}", problems[0], problems[0].help)
}

#[test]
fn the_version_or_the_field_chooses_the_distribution_and_its_network() {
    use {Distro::*, Networking::*};
    for (fields, expected) in [
        (
            "kubernetesVersion: 1.34.3",
            (Kubernetes, "1.34.3", None, Kubenet),
        ),
        (
            "kubernetesVersion: v1.24.8+rke2r1",
            (Rke2, "1.24.8+rke2r1", None, Canal),
        ),
        (
            "kubernetesVersion: v1.36.4-rc1+k3s2",
            (K3s, "1.36.4-rc1+k3s2", None, Flannel),
        ),
        (
            "distribution: K3S",
            (K3s, "1.36.3+k3s1", Some("stable"), Flannel),
        ),
        (
            "distribution: rke2\nkubernetesVersion: 1.30",
            (Rke2, "1.30.0+rke2r1", Some("v1.30"), Canal),
        ),
        (
            "distribution: rke2\nkubernetesVersion: latest\nnetworking: {kubenet: {}}",
            (Rke2, "1.36.3+rke2r1", Some("latest"), Kubenet),
        ),
    ] {
        let Checked { spec, warnings } = checked(&with(fields)).unwrap();
        let version = spec.kubernetes_version.to_string();
        let found = (
            spec.distribution,
            version.as_str(),
            spec.channel.as_deref(),
            spec.networking,
        );
        assert_eq!((found, warnings.len()), (expected, 0), "{fields}");
    }
}

#[test]
fn a_version_that_does_not_fit_is_refused_with_one_that_would() {
    for (fields, words) in [
        (
            "distribution: rke2\nkubernetesVersion: v1.24.3+k3s1",
            "of k3s, and the distribution is rke2; give one such as v1.24.3+rke2r1",
        ),
        (
            "distribution: k3s\nkubernetesVersion: 1.33.4",
            "v1.33.4+k3s1, or the channel v1.33",
        ),
        (
            "distribution: kubernetes\nkubernetesVersion: 1.33.4+k3s1",
            "the distribution is kubernetes",
        ),
        (
            "kubernetesVersion: v1.23.17+k3s1",
            "k3s 1.23.17+k3s1 is not supported; use 1.24 to",
        ),
        (
            "kubernetesVersion: 1.24.8",
            "Kubernetes 1.24.8 is not supported; use 1.26 to",
        ),
        (
            "kubernetesVersion: stable",
            "only k3s and rke2 have channels",
        ),
        ("kubernetesVersion: 1.33.4+k3s", "is not a version"),
        (
            "distribution: k3s\nkubernetesVersion: v1.23",
            "is not supported",
        ),
        (
            "distribution: k3s\nkubernetesVersion: ../x",
            "nor a channel",
        ),
        (
            "distribution: k3s\nkubernetesVersion: testing",
            "nor a channel",
        ),
        ("distribution: k0s", "is not one of kubernetes, k3s, rke2"),
        (
            "distribution: k3s\nnetworking: {canal: {}}",
            "except with rke2",
        ),
        (
            "distribution: k3s\nrke2: {server: {}}",
            "is for rke2, and the distribution is k3s",
        ),
    ] {
        let said = refusal(&with(fields));
        assert!(said.contains(words), "{fields}: {said}");
    }
}

#[test]
fn flags_give_one_etcd_and_a_second_is_left_out_with_a_warning() {
    let options = |etcd: &[&str]| Options {
        name: "a.test".into(),
        kubernetes_version: Some("v1.33.4+rke2r1".into()),
        etcd_clusters: etcd.iter().map(|name| (*name).to_owned()).collect(),
        ..Options::default()
    };
    for (etcd, warnings) in [
        (&[][..], &[][..]),
        (&["main", "events"], &["--etcd-clusters: is left out"]),
    ] {
        let manifests = new_cluster(&options(etcd), &rules()).unwrap();
        assert_eq!(manifests.cluster.value()["spec"]["distribution"], "rke2");
        let checked = check(&manifests, &rules(), &rules().defaults).unwrap();
        assert_eq!(checked.spec.etcd.len(), 1);
        assert_problems(&checked.warnings, warnings);
    }
}

#[test]
fn settings_pass_through_and_are_never_shown() {
    let cluster = "server: {kubelet-arg+: [max-pods=50], debug: true, etcd-snapshot-retention: 7}, \
        registries: {mirrors: {'*': {}}, configs: {r.test: {auth: {username: me, password: hunter2}}}}";
    let spec = checked(&k3s(
        cluster,
        "environment: {A: hunter2}, before: [echo hunter2]",
    ))
    .unwrap()
    .spec;
    assert_eq!(
        json!(spec.distro_config.server),
        json!({ "debug": true, "etcd-snapshot-retention": "7", "kubelet-arg": ["max-pods=50"] })
    );
    let login = json!({ "auth": { "username": "me", "password": "hunter2" } });
    assert_eq!(
        spec.distro_config.registries,
        Some(json!({ "mirrors": { "*": {} }, "configs": { "r.test": login } }))
    );
    assert_eq!(
        spec.group("web").unwrap().distro_config.before,
        ["echo hunter2"]
    );
    assert!(!format!("{spec:?}").contains("hunter2"));
}

#[test]
fn a_setting_that_would_be_skipped_or_would_break_the_cluster_is_refused() {
    for (cluster, worker, words) in [
        ("server: {tls-sans: [a]}", "", "did you mean tls-san?"),
        (
            "server: {cni: calico}",
            "",
            "is not a setting of `k3s server`",
        ),
        ("agent: {tls-san: [a]}", "", "only for the other role"),
        (
            "",
            "config: {disable: [traefik]}",
            "is not a setting of `k3s agent`",
        ),
        ("server: {cluster-init: true}", "", "is set by kedger"),
        (
            "server: {cluster-cidr: 10.42.0.0/16}",
            "",
            "set spec.podCIDR",
        ),
        (
            "server: {flannel-backend: host-gw}",
            "",
            "vxlan or wireguard-native",
        ),
        ("server: {flannel-backend: none}", "", "set spec.networking"),
        ("server: {debug: {a: b}}", "", "must be a single value"),
        ("server: {v: 1, v+: 2}", "", "repeats v"),
        ("enable: [coredns]", "", "is not one of local-storage, "),
        (
            "enable: [traefik], server: {disable: 'a, traefik'}",
            "",
            "traefik is also in server.disable",
        ),
        ("servers: {}", "", "did you mean server?"),
        (
            "registries: {mirrors: {a: {endpoints: [b]}}}",
            "",
            "did you mean endpoint?",
        ),
        ("", "environment: {K3S_URL: x}", "is set by kedger"),
        ("", "environment: {A B: x}", "is not the name of"),
    ] {
        let said = refusal(&k3s(cluster, worker));
        assert!(said.contains(words), "{cluster}{worker}: {said}");
    }
    let own = k3s("", "").replace(
        "role: Master",
        "role: Master\n  k3s: {config: {secrets-encryption: false}}",
    );
    assert!(refusal(&own).contains("must be the same on all control planes"));
}

#[test]
fn packaged_addons_are_off_unless_enabled_whatever_disable_names() {
    let off = |block: &str, expected: &[&str], warnings: &[&str]| {
        let checked = checked(&k3s(block, "")).unwrap();
        assert_eq!(checked.spec.distro_config.disabled, expected);
        assert_problems(&checked.warnings, warnings);
    };
    let all = [
        "coredns",
        "local-storage",
        "metrics-server",
        "servicelb",
        "traefik",
    ];
    off("", &all, &[]);
    off("server: {disable: runtimes}", &all, &[]);
    off(
        "server: {disable: [traefik]}",
        &all[..4],
        &["c.yaml:12: spec.k3s.server.disable: need not name traefik"],
    );
    off("enable: [servicelb, traefik]", &all[..3], &[]);
    off("enable: 'servicelb,traefik'", &all[..3], &[]);
    for own in [
        "metricsServer: {enabled: true}",
        "addonOverrides: {metrics-server: {enabled: true}}",
    ] {
        let both = format!("distribution: k3s\nk3s: {{enable: [metrics-server]}}\n{own}");
        assert!(refusal(&with(&both)).contains("the metrics-server that kedger installs"));
    }
}

#[test]
fn rke2s_addons_come_with_their_crds_and_a_built_cluster_keeps_its_snapshots() {
    let distro_config = |block: &str, defaults: &Defaults| {
        let manifests = crate::manifests(&with(&format!("distribution: rke2\nrke2: {{{block}}}")));
        check(&manifests, &rules(), defaults)
            .unwrap()
            .spec
            .distro_config
    };
    let count = |distro_config: &DistroConfig, word: &str| {
        let names = distro_config.disabled.iter();
        names.filter(|name| name.contains(word)).count()
    };
    let new = rules().defaults;
    let plain = distro_config("", &new);
    assert_eq!(
        (count(&plain, "snapshot"), count(&plain, "traefik")),
        (3, 2)
    );
    let chosen = distro_config("enable: [rke2-snapshot-controller, rke2-traefik]", &new);
    assert_eq!(
        (count(&chosen, "snapshot"), count(&chosen, "traefik")),
        (0, 0)
    );
    assert_eq!(chosen.server["ingress-controller"], json!(["traefik"]));
    let by_key = distro_config("server: {ingress-controller: ingress-nginx}", &new);
    assert_eq!(count(&by_key, "nginx"), 0);

    let mut stored = json!(new);
    stored.as_object_mut().unwrap().remove("disablesRke2Extras");
    let built = distro_config("", &serde_json::from_value(stored).unwrap());
    assert_eq!(
        (count(&built, "snapshot"), count(&built, "traefik")),
        (0, 2)
    );
}

#[test]
fn the_keys_are_those_of_the_upstream() {
    for distro in [Distro::K3s, Distro::Rke2] {
        for role in ["server", "agent"] {
            let Some(theirs) = shared_text(&format!("data/k3s/{distro}-{role}.keys")) else {
                return;
            };
            let ours: BTreeSet<_> = config_keys(distro, role == "server").collect();
            assert_eq!(ours, theirs.lines().collect(), "{distro} {role}");
        }
    }
}

#[test]
fn a_taint_that_would_keep_canal_off_every_control_plane_is_refused() {
    let tainted = |taint: &str, more: &str| {
        with(&format!(
            "distribution: rke2\nrke2: {{server: {{node-taint: ['{taint}']}}}}{more}"
        ))
    };
    let refused = refusal(&tainted("mine=yes:NoSchedule", ""));
    assert!(refused.contains("installs Canal"), "{refused}");
    for (taint, more) in [
        ("mine=yes:NoSchedule", "\nnetworking: {kubenet: {}}"),
        ("mine:PreferNoSchedule", ""),
        ("CriticalAddonsOnly=true:NoExecute", ""),
    ] {
        checked(&tainted(taint, more)).unwrap();
    }
}
