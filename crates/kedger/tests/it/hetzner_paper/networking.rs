//! How the API and the internet are reached, and the addresses that must last.

use serde_json::{Value, json};

use super::project::{NAME, Project, text};
use super::repairing::pretend_set_up;

fn public(resource: &Value) -> &str {
    text(&resource["public_net"]["ipv4"]["ip"])
}

fn lose(project: &mut Project, start: &str) {
    let server = project.find("servers", start);
    project.ask(&format!("DELETE /servers/{}", server["id"]), Value::Null);
}

#[test]
fn with_an_allow_list_the_load_balancer_is_public_and_sends_every_port_to_the_filter() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let flags = "--admin-access 192.0.2.0/24 --control-plane-count 3";
    project.build(
        NAME,
        &format!("{flags} --set spec.cloudConfig.hetzner.loadBalancerType=lb21"),
    );
    let balancer = project.find("load_balancers", "api.");
    assert_eq!(
        project.api(NAME)["external"],
        format!("{}:443", public(&balancer))
    );
    let service = &balancer["services"][0];
    let seen = [
        &service["proxyprotocol"],
        &service["destination_port"],
        &service["health_check"]["port"],
    ];
    assert_eq!(json!(seen), json!([true, 6446, 6448]));
    assert_eq!(balancer["load_balancer_type"]["name"], "lb21");
    assert_eq!(
        project.find("firewalls", "control-plane.")["rules"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    project.edit(NAME, "lb21", "lb99");
    project
        .apply(NAME)
        .fails_saying(&["loadBalancerType", "lb99", "lb11, lb21"]);
    project.edit(NAME, "lb99", "lb31");
    project.converge(NAME);
    let changed = project.find("load_balancers", "api.");
    assert_eq!(changed["load_balancer_type"]["name"], "lb31");
    assert_eq!(public(&changed), public(&balancer));
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn one_control_plane_needs_no_load_balancer_and_its_replacement_has_both_its_addresses() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "--api-loadbalancer-type none");
    assert_eq!(project.list("load_balancers"), [Value::Null; 0]);
    let (api, old) = (project.api(NAME), project.find("servers", "control-plane"));
    let addresses = [text(&old["private_net"][0]["ip"]), public(&old)];
    assert_eq!(
        [&api["internal"], &api["external"]].map(text),
        addresses.map(|it| format!("{it}:443"))
    );

    lose(&mut project, "control-plane");
    project.converge(NAME);
    assert_ne!(project.find("servers", "control-plane")["id"], old["id"]);
    assert_eq!(project.api(NAME), api);
    let add_one = |spec: &mut Value| spec["api"]["loadBalancer"]["type"] = json!("Public");
    (project.change("cluster", add_one))
        .fails_saying(&["spec.api.loadBalancer.type cannot change"]);
    let deleted = project.delete(NAME).succeeds();
    assert!(!deleted.contains("kept"), "{deleted}");
    project.ends_with(&[]);
}

#[test]
fn a_bastion_keeps_its_address_through_a_loss_and_through_a_spare_until_it_is_not_needed() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "--topology private");
    let first = project.find("servers", "bastions");
    lose(&mut project, "bastions");
    project.converge(NAME);
    assert_eq!(public(&project.find("servers", "bastions")), public(&first));

    // This is the spare that a rolling update orders, before it removes the bastion.
    pretend_set_up(&mut project);
    project
        .change("ig bastions", |spec| spec["machineType"] = json!("cx33"))
        .succeeds();
    let spare = json!({
        "name": "spare", "server_type": "cx33", "image": "debian-13", "location": "fsn1",
        "start_after_create": false, "public_net": {"enable_ipv4": false, "enable_ipv6": false},
        "labels": {"kedger/cluster-id": first["labels"]["kedger/cluster-id"], "kedger/spare-for": "bastions"},
    });
    let spare = project.ask("POST /servers", spare)["server"]["id"].clone();
    lose(&mut project, "bastions");
    project.converge(NAME);
    let rebuilt = project.find("servers", "bastions");
    assert_eq!((&rebuilt["id"], public(&rebuilt)), (&spare, public(&first)));
    assert_eq!(
        rebuilt["public_net"]["firewalls"].as_array().unwrap().len(),
        1
    );

    let resize = |size: u32| {
        move |spec: &mut Value| (spec["minSize"], spec["maxSize"]) = (json!(size), json!(size))
    };
    let addresses = project.list("primary_ips").len();
    for (size, more) in [(2, 1), (1, 0)] {
        project.change("ig bastions", resize(size)).succeeds();
        project.converge(NAME);
        assert_eq!(project.list("primary_ips").len(), addresses + more);
    }
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn an_address_that_the_operator_keeps_is_left_as_it_is() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "--topology private");
    let id = project.find("servers", "bastions")["public_net"]["ipv4"]["id"].clone();
    project.ask(
        &format!("PUT /primary_ips/{id}"),
        json!({"name": "mine", "labels": {}}),
    );
    project.converge(NAME);
    assert!(project.delete(NAME).succeeds().contains("mine"));
    project.ends_with(&["mine"]);
}

/// Stores a private cluster without a bastion on the network `theirs`.
fn store_without_bastion(project: &mut Project) {
    let flags =
        "--topology private --network-id theirs --api-loadbalancer-type internal --dry-run -o yaml";
    let manifests = project.create(NAME, flags).succeeds();
    let kept = manifests
        .split("---\n")
        .filter(|it| !it.contains("role: Bastion"));
    project
        .operator
        .write("private.yaml", Vec::from_iter(kept).join("---\n"));
    project.run("kedger create -f private.yaml").succeeds();
}

fn set_egress(project: &mut Project, egress: &str) {
    project
        .change("cluster", |spec| {
            spec["subnets"][0]["egress"] = json!(egress)
        })
        .succeeds();
}

#[test]
fn a_private_cluster_keeps_the_default_route_of_its_network_and_needs_no_bastion() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let route = json!([{"destination": "0.0.0.0/0", "gateway": "10.0.0.2"}]);
    let network = project.foreign_network(&["10.0.0.0/24"], route.clone());
    project.foreign_server("gateway", network);
    store_without_bastion(&mut project);
    set_egress(&mut project, "10.0.0.9");
    project
        .apply(NAME)
        .fails_saying(&["egress is 10.0.0.9", "leads to 10.0.0.2"]);
    set_egress(&mut project, "External");
    project.converge(NAME);
    let api = project.api(NAME);
    assert_eq!(api["external"], api["internal"]);
    let servers = project.list("servers");
    let exposed = servers
        .iter()
        .filter(|it| !it["public_net"]["ipv4"].is_null());
    assert_eq!(
        Vec::from_iter(exposed.map(|it| text(&it["name"]))),
        ["gateway"]
    );
    project.delete(NAME).succeeds();
    assert_eq!(project.find("networks", "theirs")["routes"], route);
}

#[test]
fn a_gateway_that_the_manifest_names_must_be_on_the_network_and_gets_the_default_route() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let network = project.foreign_network(&["10.0.0.0/24"], json!([]));
    project.foreign_server("gateway", network);
    store_without_bastion(&mut project);
    project
        .apply(NAME)
        .fails_saying(&["network theirs has no default route"]);
    set_egress(&mut project, "10.0.0.9");
    project.apply(NAME).fails_saying(&[
        "spec.subnets[].egress is 10.0.0.9",
        "no server of network theirs",
    ]);
    assert_eq!(project.list("servers").len(), 1);
    set_egress(&mut project, "10.0.0.2");
    project.converge(NAME);
    let route = json!([{"destination": "0.0.0.0/0", "gateway": "10.0.0.2"}]);
    assert_eq!(project.find("networks", "theirs")["routes"], route);
    project.delete(NAME).succeeds();
    assert_eq!(project.find("networks", "theirs")["routes"], json!([]));
}

#[test]
fn a_private_cluster_without_a_load_balancer_is_reached_at_its_bastion() {
    let Some(mut project) = Project::new() else {
        return;
    };
    let key = json!({"name": "theirs", "public_key": super::project::PUBLIC_KEY});
    let key = project.ask("POST /ssh_keys", key)["ssh_key"]["id"].clone();
    let flags = "--topology private --api-loadbalancer-type none";
    project.build(NAME, &format!("{flags} --set spec.sshKeyName={key}"));
    let bastion = project.find("servers", "bastions");
    let api = project.api(NAME);
    assert_eq!(api["external"], format!("{}:443", public(&bastion)));
    project.delete(NAME).succeeds();
    project.ends_with(&["theirs"]);
}

#[test]
fn a_new_network_has_room_for_the_subnet_that_a_built_cluster_gains() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    let more = json!({"name": "more", "zone": "nbg1", "type": "Public", "cidr": "10.0.8.0/22"});
    project
        .change("cluster", |spec| {
            spec["subnets"].as_array_mut().unwrap().push(more)
        })
        .succeeds();
    assert_eq!(project.changes(NAME), ["create subnet"]);
    project.converge(NAME);
    let subnets = project.find("networks", NAME)["subnets"].clone();
    let ranges = subnets
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["ip_range"]));
    assert_eq!(Vec::from_iter(ranges), ["10.0.0.0/24", "10.0.8.0/22"]);
    project.report();
}
