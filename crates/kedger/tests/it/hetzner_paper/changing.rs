//! Changes to the spec, and changes behind kedger's back.

use serde_json::{Value, json};

use super::project::{NAME, Project, text};

/// Who may reach a port of the control planes' public addresses.
fn allowed(project: &mut Project, port: &str) -> Value {
    let firewall = project.find("firewalls", "control-plane.");
    let rule = firewall["rules"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["port"] == port);
    rule.map_or(json!([]), |rule| rule["source_ips"].clone())
}

#[test]
fn without_the_filter_a_narrowed_allow_list_shuts_the_balancer_and_can_be_opened_again() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(
        NAME,
        "--admin-access 0.0.0.0/0 --ssh-access 198.51.100.1/32 --set spec.api.loadBalancer.proxyProtocol=false",
    );
    let endpoint = |thing: Value| format!("{}:443", text(&thing["public_net"]["ipv4"]["ip"]));
    let open = project.api(NAME);
    assert_eq!(
        open["external"],
        endpoint(project.find("load_balancers", "api."))
    );
    assert_eq!(allowed(&mut project, "443"), json!([]));

    project.edit(NAME, "0.0.0.0/0", "203.0.113.0/24");
    project.edit(NAME, "198.51.100.1/32", "198.51.100.2/32");
    assert_eq!(
        project.changes(NAME),
        [
            "update Primary IP",
            "update balancer",
            "update firewall",
            "update firewall"
        ]
    );
    project.converge(NAME);
    let narrow = project.api(NAME);
    assert_eq!(
        project.find("load_balancers", "api.")["public_net"]["enabled"],
        false
    );
    assert_eq!(
        narrow["external"],
        endpoint(project.find("servers", "control-plane"))
    );
    assert_eq!(allowed(&mut project, "443"), json!(["203.0.113.0/24"]));
    assert_eq!(allowed(&mut project, "22"), json!(["198.51.100.2/32"]));
    let address = text(&narrow["external"]).trim_end_matches(":443");
    assert!(
        open["alternatives"]
            .as_array()
            .unwrap()
            .contains(&json!(address))
    );

    project.edit(NAME, "203.0.113.0/24", "0.0.0.0/0");
    project.converge(NAME);
    assert_eq!(project.api(NAME), open);
    assert_eq!(allowed(&mut project, "443"), json!([]));
    project.report();
}

#[test]
fn drift_is_shown_and_repaired() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "--networking kubenet");
    let mut act = |kind: &str, start: &str, action: &str, body: &dyn Fn(&Value) -> Value| {
        let thing = project.find(kind, start);
        project.ask(
            &format!("POST /{kind}/{}/actions/{action}", thing["id"]),
            body(&thing),
        );
    };
    act("servers", "nodes", "poweroff", &|_| Value::Null);
    act("volumes", "", "detach", &|_| Value::Null);
    act(
        "firewalls",
        "nodes",
        "set_rules",
        &|_| json!({ "rules": [] }),
    );
    act(
        "firewalls",
        "control",
        "remove_from_resources",
        &|firewall| json!({ "remove_from": [{ "type": "server", "server": firewall["applied_to"][0]["server"] }] }),
    );
    act(
        "load_balancers",
        "api",
        "remove_target",
        &|balancer| json!({ "type": "label_selector", "label_selector": balancer["targets"][0]["label_selector"] }),
    );
    act(
        "load_balancers",
        "api",
        "delete_service",
        &|_| json!({ "listen_port": 443 }),
    );
    act("networks", NAME, "delete_route", &|network| {
        network["routes"][0].clone()
    });
    for destination in [
        "10.0.128.0/24",
        "10.0.129.0/24",
        "10.0.200.0/24",
        "192.168.0.0/24",
    ] {
        act("networks", NAME, "add_route", &|network| {
            let taken = network["routes"]
                .as_array()
                .unwrap()
                .iter()
                .any(|one| one["destination"] == destination);
            json!({ "destination": if taken { "10.0.201.0/24" } else { destination }, "gateway": "10.0.0.99" })
        });
    }
    let expected = [
        "create attachment",
        "delete route",
        "delete route",
        "update balancer",
        "update firewall",
        "update firewall",
        "update machine",
        "update route",
        "update targets",
    ];
    assert_eq!(project.changes(NAME), expected);
    project.converge(NAME);
    // Those of the two nodes, and the operator's own to somewhere else.
    assert_eq!(
        project.find("networks", NAME)["routes"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn what_is_deleted_comes_back_as_it_was_and_what_is_renamed_stays() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    let (api, volumes) = (
        project.api(NAME),
        project.find("servers", "control")["volumes"].clone(),
    );
    for (kind, start) in [("servers", "control"), ("load_balancers", "api")] {
        let id = project.find(kind, start)["id"].clone();
        project.ask(&format!("DELETE /{kind}/{id}"), Value::Null);
    }
    for kind in ["servers", "volumes", "firewalls", "networks"] {
        let id = project.find(kind, "")["id"].clone();
        project.ask(&format!("PUT /{kind}/{id}"), json!({ "name": "renamed" }));
    }
    let expected = [
        "create attachment",
        "create attachment",
        "create balancer",
        "create machine",
        "create targets",
    ];
    assert_eq!(project.changes(NAME), expected);
    project.converge(NAME);
    assert_eq!(project.api(NAME)["internal"], api["internal"]);
    assert_eq!(project.find("servers", "control")["volumes"], volumes);
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn a_retired_type_stops_only_a_group_that_needs_machines() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "--node-count 2");
    project.edit(NAME, "cx23", "cx22");
    let preview = project.preview(NAME);
    assert!(preview.stderr.contains("cx22 is retired"), "{preview:?}");
    assert_eq!(preview.json()["changes"], json!([]));
    project.edit(NAME, "Size: 2", "Size: 3");
    project
        .apply(NAME)
        .fails_saying(&["nodes-fsn1: server type cx22 is retired"]);
    project.report();
}

#[test]
fn the_range_of_node_ports_is_open_where_pods_run_to_those_who_may_use_it() {
    for (workers, firewall) in [(1, "nodes."), (0, "control-plane.")] {
        let Some(mut project) = Project::new() else {
            return;
        };
        let range = "--set spec.kubeAPIServer.serviceNodePortRange=20000-20010";
        project.build(
            NAME,
            &format!("--node-count {workers} {range} --set spec.nodePortAccess=192.0.2.0/24"),
        );
        let firewall = project.find("firewalls", firewall);
        let rules = firewall["rules"].as_array().unwrap().iter();
        let open = rules.filter(|rule| rule["source_ips"] == json!(["192.0.2.0/24"]));
        assert_eq!(
            Vec::from_iter(open.map(|rule| &rule["port"])),
            ["20000-20010"; 2]
        );
    }
}

#[test]
fn the_command_that_a_preview_suggests_does_no_more_than_the_preview() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.create(NAME, "").succeeds();
    let flags = "--phase infrastructure --create-kube-config=false --admin=60s";
    let preview = project.run(&format!("kedger update cluster {NAME} {flags}"));
    assert!(
        preview.stderr.contains(&format!("--yes {flags}")),
        "{preview:?}"
    );
    project.ends_with(&[]);
}
