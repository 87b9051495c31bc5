//! Manifests that users of kOps and its like have asked about in public.

use std::fs;

use kedger_spec::{OptionalAddon, Source, Spec};
use serde_json::{Value, json};

use crate::operator::{Operator, Ran};
use crate::support::shared;

/// A cluster that has been stored from one of those manifests.
struct Stored {
    operator: Operator,
    spec: Spec,
    warnings: String,
}

impl Stored {
    fn of(report: &str) -> Option<Self> {
        Self::edited(report, "", "")
    }

    fn edited(report: &str, from: &str, to: &str) -> Option<Self> {
        let text = fs::read_to_string(shared(&format!("cases/reports/{report}.yaml"))?).unwrap();
        let (operator, text) = (Operator::new(), text.replacen(from, to, 1));
        operator.write("given.yaml", &text);
        let ran = operator.kedger("create --strict -f given.yaml");
        let warnings = ran.stderr.clone();
        ran.succeeds();
        let (name, bytes) = (String::new(), text.into());
        let documents = kedger_spec::read(&[Source { name, bytes }]).unwrap();
        let manifests = kedger_spec::gather(documents, |_| None).unwrap();
        let mut rules = kedger_providers::ALL.iter().map(|it| it.rules());
        let rules = rules.find(|it| it.name == "hetzner").unwrap();
        let checked = kedger_spec::check(&manifests[0], &rules, &rules.defaults);
        Some(Self {
            operator,
            spec: checked.unwrap().spec,
            warnings,
        })
    }

    /// A file of each machine that has it.
    fn files(&self, path: &str) -> Vec<String> {
        let render = format!("toolbox render --name {} --out out", self.spec.name);
        // It downloads nothing, and refuses a mirror that a cloud's machines cannot reach.
        let mut command = self.operator.kedger_command(&render);
        let machines = Ran::of(command.env_remove("KEDGER_MIRROR")).succeeds();
        let files = machines.lines().map(|it| self.operator.path(it).join(path));
        files.filter_map(|it| fs::read_to_string(it).ok()).collect()
    }
}

#[test]
fn cert_manager_is_a_pinned_add_on() {
    let Some(stored) = Stored::of("cert-manager") else {
        return;
    };
    let enabled = &stored.spec.addon_settings.enabled;
    assert_eq!(*enabled, [OptionalAddon::CertManager].into());
    assert!(
        !stored.warnings.contains("certManager"),
        "{}",
        stored.warnings
    );
}

#[test]
fn kubelets_point_pods_at_the_nodes_dns_cache() {
    let Some(stored) = Stored::of("node-local-dns") else {
        return;
    };
    let configs = stored.files("etc/kubernetes/kubelet.json");
    let servers = |text: &String| serde_json::from_str::<Value>(text).unwrap()["clusterDNS"].take();
    let expected = json!(["169.254.20.10", "100.64.0.10"]);
    assert_eq!(
        Vec::from_iter(configs.iter().map(servers)),
        vec![expected; 2]
    );
}

#[test]
fn calicos_settings_reach_its_operator_and_felix() {
    let Some(stored) = Stored::of("calico-settings") else {
        return;
    };
    let settings = &stored.spec.addon_settings;
    let network = &settings.values["calico"]["installation"]["calicoNetwork"];
    assert_eq!(network["mtu"], 1350);
    assert_eq!(settings.felix["wireguardEnabled"], true);
    assert!(
        stored.warnings.contains("always runs Typha"),
        "{}",
        stored.warnings
    );
}

#[test]
fn hubble_comes_with_its_relay() {
    let Some(stored) = Stored::of("cilium-hubble") else {
        return;
    };
    let hubble = json!({"hubble": {"enabled": true, "relay": {"enabled": true}}});
    assert_eq!(stored.spec.addon_settings.values["cilium"], hubble);
}

const ETCD_UNIT: &str = "etc/systemd/system/etcd-main.service";
const ETCD_VARIABLES: &str = "etc/kedger/etcd-main.env";

/// etcd does not start with both a flag and a variable for one setting.
#[test]
fn etcds_metrics_url_is_a_flag_and_its_other_settings_are_variables() {
    let timings = "name: main\n    heartbeatInterval: 250ms\n    leaderElectionTimeout: 2.5s";
    for (report, variable) in [
        ("etcd-metrics", "ETCD_ELECTION_TIMEOUT=2500"),
        ("etcd-env-dropped", "ETCD_QUOTA_BACKEND_BYTES=6442450944"),
    ] {
        let Some(stored) = Stored::edited(report, "name: main", timings) else {
            return;
        };
        let unit = stored.files(ETCD_UNIT).concat();
        assert!(
            unit.contains("--listen-metrics-urls=http://0.0.0.0:8081"),
            "{unit}"
        );
        let variables = stored
            .files(ETCD_VARIABLES)
            .concat()
            .replace(['"', '\''], "");
        assert!(variables.contains(variable), "{variables}");
        assert!(variables.contains("ETCD_HEARTBEAT_INTERVAL=250\n"));
        assert!(!variables.contains("METRICS_URLS"));
    }
}

#[test]
fn prometheus_can_reach_the_controller_manager_and_the_scheduler_by_default() {
    let Some(stored) = Stored::of("control-plane-metrics") else {
        return;
    };
    let services = json!(kedger_node::metrics::services(&stored.spec)).to_string();
    for (component, port) in [
        ("kube-controller-manager", 10257),
        ("kube-scheduler", 10259),
    ] {
        assert!(
            services.contains(&format!("kedger-{component}")),
            "{services}"
        );
        assert!(
            services.contains(&format!(r#""port":{port}"#)),
            "{services}"
        );
    }
}

#[test]
fn corednss_fields_reach_its_pods() {
    let fields = "nodeLocalDNS: {}
    coreDNSImage: example.org/dns:1
    memoryLimit: 1Gi
    podAnnotations: {a: b}
    tolerations: [{operator: Exists}]
    affinity: {nodeAffinity: {}}";
    let Some(stored) = Stored::edited("node-local-dns", "nodeLocalDNS: {enabled: true}", fields)
    else {
        return;
    };
    let objects = kedger_node::upstream::coredns(&stored.spec, "usual");
    let deployment = objects
        .iter()
        .find(|it| it["kind"] == "Deployment")
        .unwrap();
    let template = &deployment["spec"]["template"];
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    assert_eq!(template["metadata"]["annotations"], json!({"a": "b"}));
    assert_eq!(container["image"], "example.org/dns:1");
    assert_eq!(container["resources"]["limits"]["memory"], "1Gi");
    assert_eq!(pod["tolerations"][2], json!({"operator": "Exists"}));
    assert_eq!(pod["affinity"]["nodeAffinity"], json!({}));
    assert!(!pod["affinity"].to_string().contains("required"));
}

#[test]
fn a_groups_name_can_have_dots_and_its_machines_get_dashes() {
    let Some(stored) = Stored::of("group-name-with-dots") else {
        return;
    };
    let group = stored.spec.group("workers-1.34.3").unwrap();
    assert_eq!(group.name_prefix(), "workers-1-34-3");
}

#[test]
fn what_is_for_aws_is_left_out_with_a_warning() {
    let fields = "cloudProvider: hetzner
  authentication: {aws: {}}
  cloudLabels:
    team: a
    owner: Jane Doe <jane@example.org>
    k8s.io/cluster-autoscaler/enabled: ''";
    let Some(stored) = Stored::edited("control-plane-metrics", "cloudProvider: hetzner", fields)
    else {
        return;
    };
    let warnings = &stored.warnings;
    assert_eq!(warnings.matches("is left out").count(), 2, "{warnings}");
    assert!(
        warnings.contains("authentication.aws: has no meaning"),
        "{warnings}"
    );
}
