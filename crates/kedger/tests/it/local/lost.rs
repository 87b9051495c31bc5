//! Local clusters that have lost their state, or some of their parts.

use std::fs;

use super::site::Site;
use crate::operator::Operator;
use crate::support::machines;

#[test]
fn without_its_state_a_cluster_is_found_by_its_marks_and_deleted_unless_protected() {
    let Some(_turn) = machines() else { return };
    // Other runs of this test may share the host.
    let name = format!("lost-{}.k8s.local", std::process::id());
    let (owner, finder) = (Operator::new(), Operator::new());
    let update = format!("update cluster {name} --phase infrastructure --yes");
    owner
        .kedger(&format!(
            "create cluster {name} --cloud local --set spec.deletionProtection=true"
        ))
        .succeeds();
    let built = owner.kedger(&update);
    let external = format!("delete cluster --external --cloud local --name {name} --yes");
    let refused = finder.kedger(&external);

    // Nothing may fail before this, or the cluster would outlast the test.
    let text = fs::read_to_string(owner.store().join(&name).join("manifests.yaml")).unwrap();
    owner.write(
        "open.yaml",
        text.replace("deletionProtection: true", "deletionProtection: false"),
    );
    owner.kedger("replace -f open.yaml").succeeds();
    built.succeeds();
    refused.fails_saying(&["protected", "labels.json"]);
    owner.kedger(&update).succeeds();
    finder.kedger(&external).succeeds();
    assert_eq!(Site::of(&owner, &name).traces(), [""; 0]);
    finder
        .kedger(&external)
        .fails_saying(&["nothing is marked"]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_cluster_is_ready_again_after_losing_its_machines_a_volume_and_a_node() {
    let Some(_turn) = machines() else { return };
    let (operator, name) = (Operator::new(), "mended.k8s.local");
    operator
        .kedger(&format!(
            "create cluster {name} --cloud local --yes --timeout 3m"
        ))
        .succeeds();
    operator.kubectl("create configmap before").succeeds();
    let site = Site::of(&operator, name);
    let is_repaired = |planned: &str| {
        let plan = operator
            .kedger(&format!("update cluster {name}"))
            .succeeds();
        assert!(plan.contains(planned), "{plan}");
        operator
            .kedger(&format!("update cluster {name} --yes --timeout 3m"))
            .succeeds();
        operator.kubectl("get configmap before").succeeds();
        operator
            .kedger(&format!("update cluster {name} --detailed-exitcode"))
            .succeeds();
    };
    site.machines
        .iter()
        .for_each(|machine| site.remove(machine));
    is_repaired(&site.machines[1]);
    site.detach_a_volume();
    is_repaired("restart it");
    operator
        .kubectl(&format!("delete node {}", site.machines[1]))
        .succeeds();
    is_repaired(&site.machines[1]);
}
