//! Manifests that users of kOps and its like have asked about in public.

use std::fs;

use kedger_spec::{OptionalAddon, Source, Spec};
use serde_json::{Value, json};

use crate::operator::Operator;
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
        let machines = self.operator.kedger(&render).succeeds();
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
