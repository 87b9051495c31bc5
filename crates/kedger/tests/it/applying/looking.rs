use std::fs;

use serde_json::json;

use super::Checkout;
use crate::hetzner_paper::project::{NAME, Project};
use crate::operator::Operator;

#[test]
fn init_needs_no_credentials_and_its_manifests_pass_strict_without_a_warning() {
    let operator = Operator::new();
    let clouds = [
        "hetzner --zones fsn1,nbg1,hel1",
        "hetzner --zones fsn1,nbg1,hel1 --distribution k3s",
        "openstack --zones a,b,c",
        "local",
    ];
    for (index, cloud) in clouds.into_iter().enumerate() {
        for (flag, control_planes) in [("", 1), ("--production", 3)] {
            let text = operator
                .kedger(&format!("init {NAME} --cloud {cloud} {flag}"))
                .succeeds();
            assert_eq!(
                text.matches("role: Master").count(),
                control_planes,
                "{text}"
            );
            assert!(
                text.contains("\n  # ") && !text.contains("cpuRequest"),
                "{text}"
            );
            let is_private = control_planes == 3 && cloud != "local";
            assert_eq!(
                text.contains("type: Private") && text.contains("role: Bastion"),
                is_private
            );
            assert_eq!(text.contains("0.0.0.0/0"), control_planes == 1);
            operator.write("cluster.yaml", text);
            let stored = operator.kedger(&format!(
                "create -f cluster.yaml --strict --state s{index}{control_planes}"
            ));
            assert!(
                stored.status == Some(0) && !stored.stderr.contains("warning"),
                "{cloud}: {stored:?}"
            );
        }
    }
    operator
        .kedger(&format!("init {NAME} --cloud hetzner"))
        .fails_saying(&["get locations"]);
}

#[test]
fn the_catalogue_has_sizes_stock_and_prices_cheapest_first() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let types = project
        .run("kedger get machine-types --cloud hetzner --zones fsn1 -o json")
        .json();
    let types = types.as_array().unwrap();
    let cx33 = types.iter().find(|it| it["name"] == "cx33").unwrap();
    let facts = [
        "zone",
        "cores",
        "memoryGB",
        "diskGB",
        "architecture",
        "stock",
    ]
    .map(|key| &cx33[key]);
    assert_eq!(
        json!(facts),
        json!(["fsn1", 4, 8.0, 80, "amd64", "Available"])
    );
    assert!(types.is_sorted_by_key(|it| it["monthlyPrice"]["cents"].as_u64().unwrap()));
    assert!(
        project
            .run("kedger get server-types --cloud hetzner")
            .succeeds()
            .contains("arm64")
    );
    let unknown = project.run("kedger get machine-types --cloud hetzner --zones fns1");
    unknown.fails_saying(&["fns1", "nbg1"]);
    assert!(
        project
            .run("kedger get locations --cloud hetzner")
            .succeeds()
            .contains("eu-central")
    );
}

#[test]
fn the_status_of_all_shows_a_damaged_cluster_beside_the_others() {
    let Some(mut checkout) = Checkout::built() else {
        return;
    };
    let price = checkout.apply("-f git -o json").json()["monthlyCost"]["nowCents"].clone();
    let project = &mut checkout.project;
    project.create("b.k8s.local", "").succeeds();
    fs::write(
        project
            .operator
            .store()
            .join("b.k8s.local/cluster.record.json"),
        "{",
    )
    .unwrap();
    project
        .run(&format!(
            "kedger edit ig web --name {NAME} --set spec.machineType=cx33"
        ))
        .succeeds();

    let all = project.run("kedger status --all -o json").json();
    assert_eq!(
        [&all[0]["health"], &all[1]["health"]],
        ["NotBuilt", "Error"]
    );
    assert_eq!(all[0]["monthlyCost"]["cents"], price);
    assert_eq!(
        all[0]["waiting"]["fields"],
        json!(["InstanceGroup web spec.machineType"])
    );
    assert_eq!(
        all[0]["waiting"]["machinesToReplace"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert!(
        project
            .run("kedger status --all")
            .succeeds()
            .contains("cluster.record.json")
    );
    project
        .run("kedger status --all -o prometheus | promtool check metrics")
        .succeeds();
    project
        .run("kedger status b.k8s.local")
        .fails_saying(&["cluster.record.json"]);
}
