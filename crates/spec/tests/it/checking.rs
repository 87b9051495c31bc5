use std::time::Duration;

use kedger_spec::*;

use crate::{CLUSTER, assert_problems, checked, edited, manifests, rules, with};

#[track_caller]
fn assert_refused(text: &str, part: &str) {
    let problems = checked(text).unwrap_err();
    assert!(
        problems.0.len() == 1 && problems.to_string().contains(part),
        "{part}\n{problems}"
    );
}

#[test]
fn defaults_fill_what_is_left_out() {
    let Checked { spec, warnings } = checked(CLUSTER).unwrap();
    assert_problems(&warnings, &[]);
    assert_eq!(spec.pod_cidr.to_string(), "100.96.0.0/11");
    assert_eq!(spec.dns_address().to_string(), "100.64.0.10");
    assert_eq!(spec.api_service_address().to_string(), "100.64.0.1");
    assert_eq!(
        (spec.networking, spec.api.balancer),
        (Networking::Kubenet, None)
    );
    assert_eq!(spec.join_window, Duration::from_secs(3600));
    assert_eq!(spec.etcd[0].members[0].volume_size_gb, 20);
    let cp = spec.group("cp").unwrap();
    assert_eq!(
        (cp.min_size, cp.max_size, cp.image.as_str()),
        (1, 1, "debian-13")
    );
    assert_eq!(
        (&cp.subnets, &cp.zones),
        (&vec!["front".into()], &vec!["z1".into()])
    );
    assert!(spec.has_workers());
}

#[test]
fn stored_defaults_win_over_the_clouds_current_ones() {
    let old = Defaults {
        etcd_volume_size_gb: 7,
        image: Some("old".into()),
        ..rules().defaults
    };
    let stored = serde_json::from_str(&serde_json::to_string(&old).unwrap()).unwrap();
    let spec = check(&manifests(CLUSTER), &rules(), &stored).unwrap().spec;
    assert_eq!(
        (
            spec.etcd[0].members[0].volume_size_gb,
            spec.groups[0].image.as_str()
        ),
        (7, "old")
    );
}

#[test]
fn fields_that_nobody_knows_get_a_warning() {
    let text =
        with("podCDIR: x\n  kubelet: {maxPods: 9}\n  cloudConfig: {local: {egress: true, x: 1}}");
    let Checked { spec, warnings } = checked(&text).unwrap();
    assert_eq!(spec.settings["cloudConfig.local.egress"], true);
    assert_problems(
        &warnings,
        &[
            "c.yaml:6: spec.podCDIR: is not a known field\n  help  did you mean podCIDR?",
            "c.yaml:8: spec.cloudConfig.local.x: is not a known field",
        ],
    );
}

#[test]
fn all_problems_come_at_once_and_none_causes_another() {
    let text = edited("1.34.3", "1.30")
        .replace("10.1.0.0/16", "[]")
        .replace("minSize: 3", "minSize: -1");
    assert_problems(
        &checked(&text.replace("role: Master", "rol: Master"))
            .unwrap_err()
            .0,
        &[
            "c.yaml:11: spec.kubernetesVersion: \"1.30\" has no patch number; give one, as in 1.30.0",
            "c.yaml:12: spec.networkCIDR: ",
            "c.yaml:21: spec.role: is required",
            "c.yaml:22: spec.rol: is not a known field\n  help  did you mean role?",
            "c.yaml:31: spec.minSize: \"-1\" is not a whole number",
        ],
    );
}

#[test]
fn bad_cluster_fields_are_refused() {
    for (field, problem) in [
        (
            "podCIDR: 10.0.0.0/8",
            "the network 10.1.0.0/16 overlaps the pod range 10.0.0.0/8",
        ),
        (
            "podCIDR: 100.64.0.0/16",
            "spec.podCIDR: the pod range 100.64.0.0/16 overlaps the service",
        ),
        ("podCIDR: 10.2.0.0/23", "room for 2 machines, not 4"),
        ("podCIDR: 10.2.0.1/16", "host bits"),
        ("podCIDR: 169.254.0.0/16", "reserved"),
        ("nonMasqueradeCIDR: ::/0", "IPv6"),
        (
            "nonMasqueradeCIDR: 10.2.0.0/32",
            "spec.nonMasqueradeCIDR: the pod range",
        ),
        ("serviceClusterIPRange: 10.2.0.0/29", "a /12 to a /28"),
        ("sshAccess: [192.0.2.1]", "192.0.2.1/32"),
        ("sshAccess: 192.0.2.0/24", "must be a list"),
        ("api: public", "must be a mapping"),
        (
            "api: {loadBalancer: {type: Open}}",
            "not one of Public, Internal",
        ),
        ("networking: {weave: {}}", "use one of: kubenet, cni"),
        ("networking: {cni: {}, kubenet: {}}", "several kinds"),
        ("kubelet: {anonymousAuth: yes}", "can only be false"),
        (
            "additionalSans: [ok.test, '*.ok.test', '::1', 10.0.0.256]",
            "additionalSans[3]",
        ),
        ("clusterDNSDomain: $(x)", "not a valid DNS name"),
        ("joinWindow: 2h", "not from 1m to 1h"),
        ("assets: {fileRepository: mirror.test}", "https://"),
        (
            "assets: {fileRepository: 'https://a:b@mirror.test'}",
            "credentials",
        ),
    ] {
        assert_refused(&with(field), problem);
    }
}

#[test]
fn bad_edits_are_refused() {
    let subnet = "- {name: front, type: Public, zone: z1}";
    for (from, to, problem) in [
        ("1.34.3", "1.25.9", "use 1.26 to 1.37"),
        ("1.34.3", "v1.38.0", "use 1.26 to 1.37"),
        ("10.1.0.0/16", "10.1.0.0/29", "room for 0 machines, not 4"),
        ("local", "aws", "spec.cloudProvider: is \"aws\""),
        (
            "zone: z1",
            "zone: z1, cidr: 10.2.0.0/24",
            "not inside the network",
        ),
        (
            subnet,
            &format!("{subnet}\n  {subnet}"),
            "another subnet is named",
        ),
        (
            "name: main",
            "name: events",
            "needs an etcd cluster named main",
        ),
        (
            "\n    - {instanceGroup: cp, name: a}",
            " []",
            "etcdMembers: must not be empty",
        ),
        ("name: a}", "name: a, volumeSize: 0}", "from 1 to 10240"),
        (
            "instanceGroup: cp",
            "instanceGroup: web",
            "\"web\" is not a control plane",
        ),
        ("instanceGroup: cp", "instanceGroup: cq", "did you mean cp?"),
        (
            "role: Master",
            "{role: Master, maxSize: 3}",
            "spec.maxSize: a control-plane group",
        ),
        (
            "3\n  minSize: 3\n  role: Node",
            "1\n  role: Master",
            "has no member of etcd main",
        ),
        (
            "role: Node",
            "role: Bastion",
            "use one of: ControlPlane, Node",
        ),
        ("role: Node", "role: APIServer", "not supported"),
        ("minSize: 3", "minSize: 4", "4 is more than maxSize, 3"),
        ("minSize: 3", "minSize: 03", "octal"),
        ("maxSize: 3", "maxSize: 99999999999", "from 0 to 5000"),
        (
            "name: web",
            &format!("name: {}", "w".repeat(58)),
            "58 characters, at most 57",
        ),
        ("name: web", "name: web..1", "not a valid name"),
        ("[front]", "[back]", "no subnet \"back\""),
        (
            "subnets: [front]",
            "nodeLabels: {a b: c}",
            "not a valid key",
        ),
        (
            "subnets: [front]",
            "nodeLabels: {a: \"b\\nc\"}",
            "not a valid value",
        ),
        (
            "subnets: [front]",
            "taints: [a=b]",
            "must end in :NoSchedule",
        ),
        (
            "subnets: [front]",
            "taints: ['a:NoExecute', 'a=b:NoExecute']",
            "another taint",
        ),
    ] {
        assert_refused(&edited(from, to), problem);
    }
}

#[test]
fn etcd_members_are_distinct_and_odd_in_number() {
    let member = "- {instanceGroup: cp, name: a}";
    assert_problems(
        &checked(&edited(member, &format!("{member}\n    {member}")))
            .unwrap_err()
            .0,
        &[
            "c.yaml:8: spec.etcdClusters[0].etcdMembers: etcd needs an odd number of members, not 2",
            "c.yaml:10: spec.etcdClusters[0].etcdMembers[1].name: another member is named",
            "c.yaml:10: spec.etcdClusters[0].etcdMembers[1].instanceGroup: another member is on",
        ],
    );
}

#[test]
fn a_cluster_may_be_stored_before_its_groups_but_not_built() {
    let defaults = rules().defaults;
    let mut cluster = manifests(CLUSTER);
    cluster.groups.remove(0);
    assert_eq!(check_partial(&cluster, &rules(), &defaults), Ok(vec![]));
    cluster.groups.clear();
    assert_eq!(check_partial(&cluster, &rules(), &defaults), Ok(vec![]));
    let problems = check(&cluster, &rules(), &defaults).unwrap_err();
    assert_problems(
        &problems.0,
        &["c.yaml:5: spec: the cluster has no instance groups"],
    );
    assert!(check_partial(&manifests(&with("joinWindow: 1s")), &rules(), &defaults).is_err());
}

#[test]
fn cluster_names_are_short_dns_names() {
    assert_eq!(check_cluster_name(&"a".repeat(63)), Ok(()));
    for name in [
        "",
        "A.test",
        "a..b",
        "..",
        "-a",
        "a/b",
        "a_b",
        "a.",
        &"a".repeat(64),
    ] {
        assert!(check_cluster_name(name).is_err(), "{name}");
    }
}

#[test]
fn protection_is_read_even_from_manifests_that_do_not_check() {
    assert!(
        checked(&with("deletionProtection: yes"))
            .unwrap()
            .spec
            .deletion_protection
    );
    for (value, protected) in [
        ("true", true),
        ("'On'", true),
        ("ture", true),
        ("no", false),
        ("''", false),
        ("", false),
    ] {
        let text = with(&format!("deletionProtection: {value}\n  podCIDR: wrong"));
        assert!(checked(&text).is_err());
        assert_eq!(crate::manifests(&text).is_protected(), protected, "{value}");
    }
}

#[test]
fn each_variable_for_etcd_is_passed_on_or_is_reported() {
    let with_env = |items: &str| {
        let manager = format!("name: main\n    manager: {{env: [{items}]}}");
        checked(&edited("name: main", &manager))
    };
    let env = "c.yaml:11: spec.etcdClusters[0].manager.env";
    let checked = with_env(
        "{name: ETCD_METRICS, value: extensive}, {name: ETCD_DATA_DIR, value: /a}, \
         {name: ETCD_MANAGER_DAILY_BACKUPS_RETENTION, value: 1y}, {name: S3_REGION, value: a}, \
         {name: ETCD_QUOTA_BACKEND_BYTES, value: 20000000000}",
    )
    .unwrap();
    assert_eq!(
        Vec::from_iter(checked.spec.etcd[0].variables.keys()),
        ["ETCD_METRICS", "ETCD_QUOTA_BACKEND_BYTES"]
    );
    assert_problems(
        &checked.warnings,
        &[
            &format!("{env}[1].name: \"ETCD_DATA_DIR\" has no effect"),
            &format!("{env}[2].name: \"ETCD_MANAGER_DAILY_BACKUPS_RETENTION\" has no effect"),
            &format!("{env}[3].name: \"S3_REGION\" has no effect"),
            &format!("{env}[4].value: is more than half of a volume of 20 GB"),
        ],
    );
    let refused = with_env(
        "{name: ETCD_QUOTA_BACKEND_BYTES, value: 8Gi}, {name: ETCD_LISTEN_METRICS_URLS, value: ':80'}",
    );
    assert_problems(
        &refused.unwrap_err().0,
        &[
            &format!("{env}[0].value: \"8Gi\" is not a number of bytes"),
            &format!("{env}[1].value: \":80\" is not a URL"),
        ],
    );
}
