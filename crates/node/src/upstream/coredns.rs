//! Cluster DNS.

use kedger_spec::{DnsPods, Role, Spec};
use serde_json::{Value, json};

use super::CONTROL_PLANE_ROLE;
use super::rbac::{binding, role};
use crate::quote::fill;

/// CoreDNS's objects, in the order in which to apply them.
pub fn coredns(spec: &Spec, image: &str) -> Vec<Value> {
    let rules = json!([
        { "apiGroups": [""], "resources": ["endpoints", "namespaces", "pods", "services"], "verbs": ["list", "watch"] },
        { "apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"] },
    ]);
    let account =
        json!({ "kind": "ServiceAccount", "name": "coredns", "namespace": "kube-system" });
    let upstream = match spec.components.upstream_resolvers.as_slice() {
        [] => "/etc/resolv.conf".to_owned(),
        own => own.join(" "),
    };
    let values = [("domain", &*spec.dns_domain), ("upstream", &*upstream)];
    let corefile = spec.components.corefile.clone();
    let corefile = corefile.unwrap_or_else(|| fill(include_str!("Corefile"), &values));
    vec![
        role("system:coredns", &rules),
        binding("system:coredns", "system:coredns", &account),
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata("coredns") }),
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("coredns"), "data": { "Corefile": corefile } }),
        service(spec),
        deployment(spec, image),
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": metadata("coredns"),
            "spec": { "maxUnavailable": 1, "selector": { "matchLabels": labels() } },
        }),
    ]
}

fn labels() -> Value {
    json!({ "k8s-app": "kube-dns" })
}

fn metadata(name: &str) -> Value {
    json!({ "name": name, "namespace": "kube-system", "labels": labels() })
}

fn service(spec: &Spec) -> Value {
    let ports = [
        ("dns", 53, "UDP"),
        ("dns-tcp", 53, "TCP"),
        ("metrics", 9153, "TCP"),
    ];
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata("kube-dns"),
        "spec": {
            "clusterIP": spec.dns_address(),
            "selector": labels(),
            "ports": ports.map(|(name, port, protocol)| json!({ "name": name, "port": port, "protocol": protocol })),
        },
    })
}

/// Two replicas on different machines. They may always use the control planes, so that DNS does
/// not depend on how the workers are tainted.
fn deployment(spec: &Spec, image: &str) -> Value {
    let control_planes = spec
        .groups
        .iter()
        .filter(|group| group.role == Role::ControlPlane);
    let own_taints = control_planes
        .flat_map(|group| &group.taints)
        .map(|taint| taint.key.as_str());
    let tolerated = [CONTROL_PLANE_ROLE, "CriticalAddonsOnly"]
        .into_iter()
        .chain(own_taints);
    let open = spec.groups.iter().filter(|group| {
        group.role == Role::ControlPlane || (group.role == Role::Node && group.taints.is_empty())
    });
    let own = &spec.components.dns_pods;
    let tolerations = tolerated.map(|key| json!({ "key": key, "operator": "Exists" }));
    let tolerations = Vec::from_iter(tolerations.chain(own.tolerations.iter().cloned()));
    let mut pod_metadata = json!({ "labels": labels() });
    if let Some(annotations) = &own.annotations {
        pod_metadata["annotations"] = annotations.clone();
    }
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata("coredns"),
        "spec": {
            "replicas": open.map(|group| group.min_size).sum::<u32>().min(2),
            "strategy": { "rollingUpdate": { "maxSurge": 0, "maxUnavailable": 1 } },
            "selector": { "matchLabels": labels() },
            "template": {
                "metadata": pod_metadata,
                "spec": {
                    "serviceAccountName": "coredns",
                    "priorityClassName": "system-cluster-critical",
                    "dnsPolicy": "Default",
                    "tolerations": tolerations,
                    "affinity": affinity(own),
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": 65532,
                        "sysctls": [{ "name": "net.ipv4.ip_unprivileged_port_start", "value": "53" }],
                    },
                    "volumes": [{ "name": "config", "configMap": { "name": "coredns" } }],
                    "containers": [container(own.image.as_deref().unwrap_or(image), own)],
                },
            },
        },
    })
}

/// The operator's own rules may leave only one node, so with them the replicas only prefer to be apart.
fn affinity(own: &DnsPods) -> Value {
    let apart = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": labels() } });
    let Some(mut affinity) = own.affinity.clone() else {
        return json!({ "podAntiAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": [apart] } });
    };
    if affinity["podAntiAffinity"].is_null() {
        let term = json!({ "weight": 100, "podAffinityTerm": apart });
        affinity["podAntiAffinity"] =
            json!({ "preferredDuringSchedulingIgnoredDuringExecution": [term] });
    }
    affinity
}

fn container(image: &str, own: &DnsPods) -> Value {
    let requests = json!({
        "cpu": own.cpu_request.as_deref().unwrap_or("100m"),
        "memory": own.memory_request.as_deref().unwrap_or(DnsPods::MEMORY_REQUEST),
    });
    let limits = json!({ "memory": own.memory_limit.as_deref().unwrap_or(DnsPods::MEMORY_LIMIT) });
    json!({
        "name": "coredns",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": ["-conf", "/etc/coredns/Corefile"],
        "volumeMounts": [{ "name": "config", "mountPath": "/etc/coredns", "readOnly": true }],
        "resources": { "requests": requests, "limits": limits },
        "readinessProbe": { "httpGet": { "path": "/ready", "port": 8181 }, "periodSeconds": 1, "timeoutSeconds": 3, "failureThreshold": 5 },
        "livenessProbe": { "httpGet": { "path": "/health", "port": 8080 }, "initialDelaySeconds": 60, "timeoutSeconds": 5, "failureThreshold": 5 },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            // The official binary carries this capability, and cannot be executed without it.
            "capabilities": { "drop": ["ALL"], "add": ["NET_BIND_SERVICE"] },
        },
    })
}
