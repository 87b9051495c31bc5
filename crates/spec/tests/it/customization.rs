//! Components' settings, and what goes on machines.

use kedger_spec::*;

use crate::{assert_problems, checked, with};

fn group(spec: &Spec, role: Role) -> &Group {
    spec.groups.iter().find(|group| group.role == role).unwrap()
}

#[test]
fn a_groups_settings_go_over_the_control_planes_and_those_over_the_clusters() {
    let text = with(
        "kubelet: {maxPods: 10, logLevel: 1, featureGates: {A: 'true', B: yes}, nodeLabels: {a: b}}
  masterKubelet: {maxPods: 20}
  sysctlParameters: [a.b = 1, a.c=1]
  fileAssets:
  - {name: all, content: cluster}
  - {path: /etc/plane, roles: [Master], content: //8, isBase64: true, mode: 0600}",
    );
    let own = "role: Node
  kubelet: {featureGates: {B: false}}
  sysctlParameters: [a.c=2]
  fileAssets: [{name: all, content: group}]";
    let spec = checked(&text.replace("role: Node", own)).unwrap().spec;
    let (plane, worker) = (group(&spec, Role::ControlPlane), group(&spec, Role::Node));
    assert_eq!(worker.labels["a"], "b");
    let (plane, worker) = (&plane.customization, &worker.customization);
    assert_eq!(
        plane.kubelet.words(),
        ["feature-gates=A=true,B=true", "max-pods=20", "v=1"]
    );
    assert_eq!(
        worker.kubelet.words(),
        ["feature-gates=A=true,B=false", "max-pods=10", "v=1"]
    );
    assert_eq!(Vec::from_iter(worker.sysctls.values()), ["1", "2"]);
    let all = "/srv/kubernetes/assets/all";
    assert_eq!(
        [plane.text_of(all), worker.text_of(all)],
        [Some("cluster"), Some("group")]
    );
    let binary = &plane.files["/etc/plane"];
    assert_eq!(
        (&*binary.content, binary.is_binary, binary.mode),
        ("//8=", true, 0o600)
    );
    assert_eq!(worker.files.len(), 1);
}

#[test]
fn what_keeps_the_cluster_safe_and_running_stays_among_the_api_servers_flags() {
    let text = with(
        "kubeAPIServer: {appendAdmissionPlugins: [A], serviceAccountIssuer: 'https://i', auditWebhookBatchThrottleQps: 3140m}",
    );
    assert_eq!(
        checked(&text).unwrap().spec.components.api_server.words(),
        [
            "audit-webhook-batch-throttle-qps=3.14",
            "enable-admission-plugins=A,NodeRestriction",
            "service-account-issuer=https://i",
            "service-account-issuer=https://kubernetes.default.svc.cluster.local",
        ]
    );
}

#[test]
fn a_schedulers_configuration_beside_a_cluster_becomes_part_of_it() {
    let config = "---\nkind: KubeSchedulerConfiguration\nparallelism: 4\n";
    let spec = checked(&(with("") + config)).unwrap().spec;
    assert_eq!(spec.components.scheduler_config.unwrap()["parallelism"], 4);
    let alone = read(&[crate::source(config)]).unwrap_err();
    assert_problems(&alone.0, &["c.yaml:2: a KubeSchedulerConfiguration needs"]);
}

#[test]
fn what_could_not_stay_text_or_would_not_work_is_refused_with_its_path() {
    for (fields, problem) in [
        ("packages: ['$(reboot)']", "packages[0]: "),
        ("packages: [curl-]", "packages[0]: "),
        ("packages: ['-oAPT::x=y']", "packages[0]: "),
        (
            r#"sysctlParameters: ["a.b=1\nc.d=2"]"#,
            "sysctlParameters[0]: ",
        ),
        ("sysctlParameters: [net/../../x=1]", "sysctlParameters[0]: "),
        ("fileAssets: [{path: /a/../b}]", "fileAssets[0].path: "),
        ("fileAssets: [{name: ../../x}]", "fileAssets[0].name: "),
        (
            "fileAssets: [{path: /etc/kedger/settings}]",
            "fileAssets[0].path: /etc/kedger/ is",
        ),
        ("fileAssets: [{path: /a, mode: rw}]", "fileAssets[0].mode: "),
        (
            "fileAssets: [{path: /a}, {path: /a, roles: [Node]}]",
            "fileAssets[1]: an earlier",
        ),
        (
            "fileAssets: [{path: /a, isBase64: true, content: '%'}]",
            "fileAssets[0].content: is not",
        ),
        ("hooks: [{name: a/b, manifest: x}]", "hooks[0].name: "),
        (
            "hooks: [{before: ['%h'], manifest: x}]",
            "hooks[0].before[0]: ",
        ),
        ("hooks: [{name: a}]", "hooks[0]: needs either"),
        (
            "hooks: [{name: a.timer, manifest: x}]",
            "hooks[0].name: only a hook",
        ),
        (
            "containerd: {registryMirrors: {../x: [a]}}",
            "containerd.registryMirrors[",
        ),
        (
            "containerd: {configOverride: 'a = '}",
            "containerd.configOverride: its line 1",
        ),
        (
            "assets: {containerProxy: 'https://a:b@c'}",
            "assets.containerProxy: must not hold",
        ),
        (
            "egressProxy: {httpProxy: {host: 'a\";'}}",
            "egressProxy.httpProxy.host: ",
        ),
        ("kubelet: {maxPods: many}", "kubelet.maxPods: "),
        (
            "kubelet: {featureGates: {A: 'true,B=false'}}",
            "kubelet.featureGates.A: ",
        ),
        (
            r#"kubelet: {evictionHard: "a\0"}"#,
            "kubelet.evictionHard: holds a NUL",
        ),
        ("kubeProxy: {proxyMode: userspace}", "kubeProxy.proxyMode: "),
        (
            "kubeAPIServer: {authorizationMode: RBAC}",
            "kubeAPIServer.authorizationMode: ",
        ),
        (
            "kubeAPIServer: {serviceNodePortRange: 9-1}",
            "kubeAPIServer.serviceNodePortRange: ",
        ),
        (
            "kubeAPIServer: {oidcClientID: a}",
            "kubeAPIServer.oidcIssuerURL: is required",
        ),
        (
            "kubeAPIServer: {authenticationConfigFile: /a}",
            "kubeAPIServer.authenticationConfigFile: ",
        ),
        (
            "kubeAPIServer: {disableAdmissionPlugins: [NodeRestriction]}",
            "kubeAPIServer.disable",
        ),
    ] {
        let found = checked(&with(fields)).unwrap_err();
        assert_problems(&found.0, &[&format!("c.yaml:6: spec.{problem}")]);
    }
}

#[test]
fn the_cluster_names_the_versions_of_containerd_runc_and_etcd() {
    let text = with("containerd: {version: v2.3.8, runc: {version: 1.4.5}}")
        .replace("    name: main\n", "    name: main\n    version: 3.6.16\n");
    let Checked { spec, warnings } = checked(&text).unwrap();
    assert_problems(&warnings, &[]);
    let ProgramVersions {
        containerd,
        runc,
        etcd,
    } = spec.program_versions;
    let versions = [containerd, runc, etcd].map(|it| it.unwrap().to_string());
    assert_eq!(versions, ["2.3.8", "1.4.5", "3.6.16"]);

    let in_group = "role: Node\n  containerd: {version: 2.3.8}";
    for (text, words) in [
        (text.replace("v2.3.8", "latest"), "is not a version such as"),
        (
            text.replace("1.4.5", "1.4.5/../x"),
            "is not a version such as",
        ),
        (text.replace("v2.3.8", "3.0.0"), "is not a version such as"),
        (
            text.replace("1.34.3", "1.34.3+k3s1"),
            "is not supported with k3s",
        ),
        (text.replace("role: Node", in_group), "is not supported"),
    ] {
        let problems = checked(&text).unwrap_err().to_string();
        assert!(problems.contains(words), "{problems}");
    }
}
