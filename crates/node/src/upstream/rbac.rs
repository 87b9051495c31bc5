//! The RBAC permissions that components need beyond Kubernetes' defaults.

use kedger_spec::Spec;
use serde_json::{Value, json};

use super::control_plane::{CONFINES_ANONYMOUS, HEALTH_PATHS, KUBELET_CLIENT};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Roles and bindings, in the order in which to apply them.
pub fn rbac(spec: &Spec) -> Vec<Value> {
    let nodes = subject("Group", "system:nodes");
    let mut objects = vec![
        binding(
            "kedger:kubelet-renewal",
            "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient",
            &nodes,
        ),
        binding(
            "kedger:kubelet-api",
            "system:kubelet-api-admin",
            &subject("User", KUBELET_CLIENT),
        ),
    ];
    objects.extend(
        spec.kube_proxy
            .then(|| binding("kedger:kube-proxy", "system:node-proxier", &nodes)),
    );
    if spec.kubernetes_version.minor < CONFINES_ANONYMOUS {
        objects.extend(confine_anonymous());
    }
    objects
}

/// By default anyone may also read `/version`.
fn confine_anonymous() -> [Value; 3] {
    let (health, public) = ("kedger:health", "system:public-info-viewer");
    let mut narrowed = binding(public, public, &subject("Group", "system:authenticated"));
    narrowed["metadata"]["annotations"] =
        json!({ "rbac.authorization.kubernetes.io/autoupdate": "false" });
    [
        role(
            health,
            &json!([{ "nonResourceURLs": HEALTH_PATHS, "verbs": ["get"] }]),
        ),
        binding(health, health, &subject("Group", "system:unauthenticated")),
        narrowed,
    ]
}

pub(super) fn subject(kind: &str, name: &str) -> Value {
    json!({ "apiGroup": GROUP, "kind": kind, "name": name })
}

pub(super) fn role(name: &str, rules: &Value) -> Value {
    json!({ "apiVersion": format!("{GROUP}/v1"), "kind": "ClusterRole", "metadata": { "name": name }, "rules": rules })
}

pub(super) fn binding(name: &str, role: &str, subject: &Value) -> Value {
    json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": { "name": name },
        "roleRef": { "apiGroup": GROUP, "kind": "ClusterRole", "name": role },
        "subjects": [subject],
    })
}
