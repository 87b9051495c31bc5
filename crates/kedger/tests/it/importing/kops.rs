//! `kedger import kops`

use crate::operator::Operator;

/// An operator whose store has kOps' files of a cluster, with more fields in it and in its groups.
fn with_store(cluster_fields: &str, group_fields: &str) -> Operator {
    let operator = Operator::new();
    let draft = "create cluster old.example --cloud hetzner --zones fsn1 --dry-run -o yaml";
    let manifests = operator.kedger(draft).succeeds();
    let files = [
        ("config", cluster_fields),
        ("instancegroup/a", group_fields),
        ("instancegroup/b", group_fields),
    ];
    for ((file, fields), text) in files.into_iter().zip(manifests.split("---")) {
        let text = text.replacen("spec:\n", &format!("spec:\n{fields}"), 1);
        operator.write(&format!("kops/old.example/{file}"), text);
    }
    operator
}

#[test]
fn what_kedger_refuses_is_left_out_with_a_warning() {
    let operator = with_store(
        "  additionalSans: [a.example, 'not a name', b.example]\n  karpenter: {enabled: true}\n",
        "  manager: Karpenter\n  kubelet: {allowPrivileged: true}\n",
    );
    operator.write("kops/old.example/pki/ssh/public/admin/00", "no key");
    let ran = operator.kedger("import kops --state kops");
    for field in [
        "spec.additionalSans[1]",
        "spec.kubelet.allowPrivileged",
        "admin/00",
    ] {
        let mut lines = ran.stderr.lines();
        assert!(
            lines.any(|it| it.contains(field) && it.ends_with("is left out")),
            "{field}: {ran:?}"
        );
    }
    assert!(!ran.stderr.contains("will be refused"), "{ran:?}");
    let printed = ran.succeeds();
    assert!(
        printed.contains("- a.example\n  - b.example\n"),
        "{printed}"
    );
    operator.write("new.yaml", printed);
    operator.kedger("create -f new.yaml").succeeds();
}

#[test]
fn a_field_that_shapes_the_cluster_is_never_left_out() {
    let operator = with_store("  podCIDR: nowhere\n", "");
    let ran = operator.kedger("import kops --state kops");
    assert!(ran.stdout.contains("podCIDR: nowhere"), "{ran:?}");
    ran.succeeds_saying(&["spec.podCIDR", "will be refused"]);
}
