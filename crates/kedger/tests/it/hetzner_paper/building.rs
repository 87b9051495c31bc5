//! What a cluster is made of, and what that takes.

use std::fs;

use serde_json::{Value, json};

use super::project::{NAME, PUBLIC_KEY, Project, apply, text};
use crate::support::shared;

#[test]
fn a_cluster_is_priced_built_and_deleted_without_showing_the_token() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.operator.write(".ssh/trial_cloud.pub", PUBLIC_KEY);
    let Some(file) = shared("cases/operators/hetzner-minimal.args") else {
        return;
    };
    let arguments = fs::read_to_string(file);
    project
        .run(&format!("kedger {}", arguments.unwrap().trim()))
        .succeeds();
    let name = "shop.trial.k8s.local";

    let pricing = project.ask("GET /pricing", Value::Null)["pricing"].clone();
    let amount = |price: &Value| text(&price["net"]).parse::<f64>().unwrap();
    let monthly = |list: &str, key: &str, name: &str| {
        let item = pricing[list]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one[key] == name);
        let mut prices = item.unwrap()["prices"].as_array().unwrap().iter();
        amount(&prices.find(|one| one["location"] == "fsn1").unwrap()["price_monthly"])
    };
    let total = 2.0
        * (monthly("server_types", "name", "cx23") + monthly("primary_ips", "type", "ipv4"))
        + monthly("load_balancer_types", "name", "lb11")
        + 40.0 * amount(&pricing["volume"]["price_per_gb_month"]);
    let cents = (total * 100.0).round() as u64;
    let cost = |now| json!({ "currency": "EUR", "nowCents": now, "plannedCents": cents });
    assert_eq!(project.preview(name).json()["monthlyCost"], cost(0));

    let token = project.run("printf %s $HCLOUD_TOKEN").succeeds();
    let built = project
        .run(&format!("{} -v 10 2>&1", apply(name)))
        .succeeds();
    assert!(built.contains("POST /servers") && !built.contains(&token));
    let stored = project.run("grep -rl $HCLOUD_TOKEN .local/state");
    assert_eq!((stored.status, stored.stdout.as_str()), (Some(1), ""));
    let plan = project.preview(name).json();
    assert_eq!(
        (&plan["changes"], &plan["monthlyCost"]),
        (&json!([]), &cost(cents))
    );

    let control_plane = project.find("servers", "control-plane-fsn1");
    assert_eq!(control_plane["volumes"].as_array().unwrap().len(), 2);
    assert!(control_plane["labels"].get("kops.k8s.io/cluster").is_none());
    let target = &project.find("load_balancers", "api.")["targets"][0];
    assert_eq!(target["targets"].as_array().unwrap().len(), 1);
    assert_eq!(target["targets"][0]["server"]["id"], control_plane["id"]);
    project.delete(name).succeeds();
    project.ends_with(&[]);
}

#[test]
fn a_big_pool_is_spread_in_tens_beside_arm_machines_in_other_locations() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let Some(manifest) = shared("cases/operators/hetzner-big-pool-labels.yaml") else {
        return;
    };
    project
        .run(&format!("kedger create -f '{}'", manifest.display()))
        .succeeds();
    let name = "mill.k8s.local";
    project.converge(name);
    let sizes = |project: &mut Project| {
        let groups = project.list("placement_groups");
        let mut sizes: Vec<_> = groups
            .iter()
            .map(|one| one["servers"].as_array().unwrap().len())
            .collect();
        sizes.sort_unstable();
        sizes
    };
    assert_eq!(sizes(&mut project), [2, 2, 3, 10]);
    assert_eq!(
        project.find("servers", "batch-arm")["image"]["architecture"],
        "arm"
    );
    for location in ["fsn1", "nbg1", "hel1"] {
        let server = project.find("servers", &format!("control-plane-{location}"));
        assert_eq!(server["location"]["name"], location);
    }
    project.edit(name, "Size: 12", "Size: 21");
    project.converge(name);
    assert_eq!(sizes(&mut project), [1, 2, 3, 10, 10]);
    project.edit(name, "Size: 21", "Size: 4");
    project.converge(name);
    assert_eq!(sizes(&mut project), [2, 3, 4]);
    project.delete(name).succeeds();
    project.ends_with(&[]);
}

#[test]
fn private_machines_have_no_public_address_and_leave_through_the_bastion() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let flags = "--topology private --networking kubenet --api-loadbalancer-type internal";
    project.build(NAME, flags);
    let mut public = project.list("servers");
    public
        .retain(|one| !one["public_net"]["ipv4"].is_null() || !one["public_net"]["ipv6"].is_null());
    let bastion = project.find("servers", "bastion");
    assert_eq!(public, std::slice::from_ref(&bastion));
    let routes = project.find("networks", NAME)["routes"]
        .as_array()
        .unwrap()
        .clone();
    let nat_route =
        json!({ "destination": "0.0.0.0/0", "gateway": bastion["private_net"][0]["ip"] });
    assert!(
        routes.len() == 3 && routes.contains(&nat_route),
        "{routes:?}"
    );
    let address = text(&bastion["public_net"]["ipv4"]["ip"]);
    assert_eq!(project.api(NAME)["external"], format!("{address}:443"));
    assert!(project.preview(NAME).stderr.contains("single NAT gateway"));
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn the_longest_names_are_shortened_to_fit() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let name = format!("{}.k8s.local", "a".repeat(53));
    project.build(&name, "");
    project.delete(&name).succeeds();
    project.ends_with(&[]);
}

#[test]
fn building_and_checking_take_few_requests() {
    for (workers, most) in [(3, 100), (90, 300)] {
        let Some(mut project) = Project::new() else {
            return;
        };
        let flags = format!("--control-plane-count 3 --node-count {workers} --networking cni");
        project.create(NAME, &flags).succeeds();
        project.apply(NAME).succeeds();
        let again = project
            .run(&format!("{} -v 10 2>&1", apply(NAME)))
            .succeeds();
        let checking = again.matches("Hetzner: ").count() as u64;
        assert!(
            again.contains("nothing to change") && (1..=20).contains(&checking),
            "{again}"
        );
        let building = project.report()["requests"].as_u64().unwrap() - checking;
        assert!(
            building <= most,
            "{building} requests for {workers} workers"
        );
    }
}

#[test]
fn the_critical_path_is_a_path_of_the_plans_graph() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.create(NAME, "").succeeds();
    let drawing = project.run(&format!("kedger toolbox graph {NAME} -o mermaid"));
    let drawing = drawing.succeeds();
    let update = format!("{} --timings", apply(NAME));
    let said = project.run(&update).stderr;
    let rows = said.split_once("STEP\n").unwrap().1.lines();
    let steps = rows.filter_map(|row| Some(row.rsplit_once("s  ")?.1.trim()));
    let ids: Vec<_> = steps
        .filter_map(|step| {
            let line = drawing
                .lines()
                .find(|it| it.contains(&format!("\"{step}\"")))?;
            line.trim().split(['[', '(']).next()
        })
        .collect();
    let is_edge = |pair: &[&str]| drawing.contains(&format!("  {} --> {}\n", pair[0], pair[1]));
    // The downloads are a run of their own, and in no plan.
    assert!(
        ids.len() > 2 && ids.windows(2).all(is_edge),
        "{said}\n{drawing}"
    );
}
