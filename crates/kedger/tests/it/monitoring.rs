//! A real Prometheus in a pod, configured as kube-prometheus-stack's ServiceMonitors would have it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::operator::Operator;
use crate::support::{eventually, workspace};
use crate::workload;

const JOBS: [&str; 4] = [
    "kube-controller-manager",
    "kube-etcd",
    "kube-proxy",
    "kube-scheduler",
];
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

fn scrape_config(job: &str) -> Value {
    let keep = |label: &str, regex: &str| json!({ "action": "keep", "source_labels": [format!("__meta_kubernetes_{label}")], "regex": regex });
    json!({
        "job_name": job,
        "scheme": if ["kube-etcd", "kube-proxy"].contains(&job) { "http" } else { "https" },
        "bearer_token_file": format!("{ACCOUNT}/token"),
        "tls_config": { "insecure_skip_verify": true },
        "kubernetes_sd_configs": [{ "role": "endpoints", "namespaces": { "names": ["kube-system"] } }],
        "relabel_configs": [
            keep("service_label_app", &format!("kube-prometheus-stack-{job}")),
            keep("service_label_release", "kube-prometheus-stack"),
            keep("service_label_jobLabel", job),
            keep("endpoint_port_name", "http-metrics"),
        ],
    })
}

fn deploy(operator: &Operator, cluster: &str, worker: &str) {
    let program = workspace().join("target/tools/bin/prometheus");
    let copy = format!(
        "scp --name {cluster} --sudo {} {worker}:/opt/prometheus",
        program.display()
    );
    operator.kedger(&copy).succeeds();
    let config =
        json!({ "global": { "scrape_interval": "3s" }, "scrape_configs": JOBS.map(scrape_config) });
    let script = r#"echo "$0" >/tmp/config; exec /opt/prometheus --config.file /tmp/config --storage.tsdb.path /tmp/data"#;
    // The image has no C library.
    let folders = [("opt", "/opt"), ("lib", "/lib"), ("lib64", "/lib64")];
    let metadata = json!({ "name": "prometheus" });
    let objects = json!({ "apiVersion": "v1", "kind": "List", "items": [
        { "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata },
        { "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": metadata, "rules": [
            { "apiGroups": [""], "resources": ["services", "endpoints", "pods"], "verbs": ["list", "watch"] },
            { "nonResourceURLs": ["/metrics"], "verbs": ["get"] },
        ] },
        { "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": metadata,
          "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "prometheus" },
          "subjects": [{ "kind": "ServiceAccount", "name": "prometheus", "namespace": "default" }] },
        { "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {
            "nodeName": worker, "serviceAccountName": "prometheus", "terminationGracePeriodSeconds": 0,
            "volumes": folders.map(|(name, path)| json!({ "name": name, "hostPath": { "path": path } })),
            "containers": [{
                "name": "prometheus", "image": workload::busybox(operator), "command": ["sh", "-c", script, config.to_string()],
                "volumeMounts": folders.map(|(name, path)| json!({ "name": name, "mountPath": path, "readOnly": true })),
            }],
        } },
    ] });
    operator.write("prometheus.json", objects.to_string());
    operator.kubectl("apply -f prometheus.json").succeeds();
}

/// Every component on every one of its machines is scraped, and only with a token where it can ask for one.
pub fn scrapes_all_components(
    operator: &Operator,
    cluster: &str,
    worker: &str,
    (control_planes, nodes): (usize, usize),
) {
    deploy(operator, cluster, worker);
    let count = |job| {
        if job == "kube-proxy" {
            nodes
        } else {
            control_planes
        }
    };
    let expected = BTreeMap::from(JOBS.map(|job| (job.to_owned(), count(job))));
    let targets = eventually("every target up", || {
        let ran = operator
            .kubectl("exec prometheus -- wget -qO- 127.0.0.1:9090/api/v1/targets?state=active");
        let answer = ran
            .result()
            .map_err(|ran| ran.stderr + &operator.kubectl("logs prometheus").stdout)?;
        let answer: Value = serde_json::from_str(&answer).unwrap();
        let (targets, mut up) = (
            answer["data"]["activeTargets"].as_array().unwrap(),
            BTreeMap::new(),
        );
        for target in targets.iter().filter(|it| it["health"] == "up") {
            *up.entry(target["scrapePool"].as_str().unwrap().to_owned())
                .or_default() += 1;
        }
        let errors = Vec::from_iter(targets.iter().map(|it| &it["lastError"]));
        (up == expected)
            .then(|| targets.clone())
            .ok_or(format!("{up:?} {errors:?}"))
    });
    // This Prometheus is too old to read EndpointSlices, so they are compared with its targets.
    for job in JOBS {
        let selector = format!("kubernetes.io/service-name=kedger-{job}");
        let list = format!("get endpointslices -n kube-system -l {selector} -o json");
        let slice = operator.kubectl(&list).json()["items"][0].take();
        assert_eq!(slice["ports"][0]["name"], "http-metrics");
        let endpoints = slice["endpoints"].as_array().unwrap().iter();
        let listed = BTreeSet::from_iter(endpoints.map(|it| {
            let address = it["addresses"][0].as_str().unwrap();
            format!("{address}:{}", slice["ports"][0]["port"])
        }));
        let scraped = targets.iter().filter(|it| it["scrapePool"] == job);
        let scraped = scraped.map(|it| it["labels"]["instance"].as_str().unwrap().to_owned());
        assert_eq!(listed, scraped.collect());
    }
    let urls = targets.iter().map(|it| it["scrapeUrl"].as_str().unwrap());
    for url in urls.filter(|url| url.starts_with("https")) {
        let ask = format!(
            "ssh --name {cluster} {worker} -- curl -sk --noproxy * -o /dev/null -w %{{http_code}} {url}"
        );
        assert_eq!(operator.kedger(&ask).succeeds(), "403", "{url}");
    }
    operator.kubectl("delete -f prometheus.json").succeeds();
}
