//! Other people's changes to a cluster's resources, and the operator's own to its spec.

use serde_json::{Value, json};

use super::cloud::{Cloud, text};
use crate::support::eventually;

const NAME: &str = "a.k8s.local";

pub fn drift_is_shown_and_repaired_and_addresses_stay(cloud: &Cloud) {
    let shape =
        "--control-plane-count 3 --node-count 2 --topology private --api-loadbalancer-type public";
    cloud.create(NAME, shape).succeeds();
    cloud.converge(NAME);
    let addresses = || {
        let ports =
            (1..=3).map(|index| cloud.find("ports", &format!("control-plane-zone-1-{index}")));
        let ports: Vec<_> = ports
            .map(|port| port["fixed_ips"][0]["ip_address"].clone())
            .collect();
        (
            ports,
            cloud.operator().record(NAME, "cluster")["api"].clone(),
        )
    };
    let before = addresses();
    let delete = |path: String| drop(cloud.ask(&format!("DELETE {path}"), Value::Null));
    let is_gone = |kind, id: &str| {
        eventually("it go", || {
            cloud
                .list(kind)
                .iter()
                .all(|one| one["id"] != id)
                .then_some(())
                .ok_or(id)
        });
    };

    let lost = cloud.id("servers", "control-plane-zone-1-1");
    delete(format!("compute/servers/{lost}"));
    cloud.ask(
        &format!(
            "POST compute/servers/{}/action",
            cloud.id("servers", "nodes")
        ),
        json!({ "os-stop": null }),
    );
    let holder = cloud.find("servers", "control-plane-zone-1-2");
    let volume = text(&holder["os-extended-volumes:volumes_attached"][0]["id"]);
    delete(format!(
        "compute/servers/{}/os-volume_attachments/{volume}",
        text(&holder["id"])
    ));
    let open = json!({ "security_group_id": cloud.id("security_groups", "masters."), "direction": "ingress" });
    cloud.make("security_group_rule", open);
    let pool = format!("load-balancer/v2/lbaas/pools/{}", cloud.id("pools", "api."));
    delete(format!(
        "{pool}/members/{}",
        text(&cloud.list("pools")[0]["members"][0]["id"])
    ));
    cloud.ask(
        &format!("PUT network/v2.0/routers/{}", cloud.id("routers", "a-")),
        json!({ "router": { "routes": [] } }),
    );
    let floating = format!(
        "PUT network/v2.0/floatingips/{}",
        text(&cloud.list("floatingips")[0]["id"])
    );
    cloud.ask(&floating, json!({ "floatingip": { "port_id": null } }));
    let bare = json!({ "port": { "security_groups": [], "allowed_address_pairs": [], "name": "renamed" } });
    cloud.ask(
        &format!("PUT network/v2.0/ports/{}", cloud.id("ports", "nodes")),
        bare,
    );
    is_gone("servers", &lost);
    delete(format!(
        "network/v2.0/ports/{}",
        cloud.id("ports", "control-plane-zone-1-1")
    ));
    cloud.sees("servers", "nodes", "status", "SHUTOFF");
    eventually("two free volumes", || {
        let volumes = cloud.list("volumes");
        (volumes
            .iter()
            .filter(|one| one["status"] == "available")
            .count()
            == 2)
            .then_some(())
            .ok_or(volumes)
    });
    cloud.sees("loadbalancers", "api.", "provisioning_status", "ACTIVE");
    let expected = [
        "create attachment",
        "create machine",
        "create port",
        "create routes",
        "update balancer",
        "update floating IP",
        "update machine",
        "update port",
        "update rules",
    ];
    assert_eq!(cloud.changes(NAME), expected);
    cloud.converge(NAME);
    assert_eq!(addresses(), before);

    delete(format!(
        "load-balancer/v2/lbaas/listeners/{}",
        cloud.id("listeners", "api.")
    ));
    cloud.sees("loadbalancers", "api.", "provisioning_status", "ACTIVE");
    delete(pool);
    cloud.sees("loadbalancers", "api.", "provisioning_status", "ACTIVE");
    let balancer = cloud.id("loadbalancers", "api.");
    cloud.edit(NAME, Some("nodes-zone-1"), |group| {
        (group["spec"]["minSize"], group["spec"]["maxSize"]) = (json!(1), json!(1))
    });
    assert_eq!(
        cloud.changes(NAME),
        [
            "delete machine",
            "delete port",
            "delete routes",
            "update balancer"
        ]
    );
    cloud.converge(NAME);
    assert_eq!(
        (
            addresses(),
            cloud.list("routers")[0]["routes"].as_array().unwrap().len()
        ),
        (before.clone(), 4)
    );
    assert_eq!(cloud.id("loadbalancers", "api."), balancer);
    assert_eq!(
        cloud.list("pools")[0]["members"].as_array().unwrap().len(),
        3
    );
    assert_eq!(cloud.list("healthmonitors").len(), 1);

    cloud.remove_balancer("api.");
    cloud.converge(NAME);
    assert_eq!(addresses(), before);

    // As a restored backup would be, a copy of etcd's volume is named and left.
    let original = cloud.find("volumes", "etcd-1.");
    let copy = json!({ "volume": { "name": original["name"], "size": 1, "metadata": original["metadata"] } });
    let copy = cloud.ask("POST volumev3/volumes", copy);
    let applied = cloud.apply(NAME);
    assert!(
        applied.stderr.contains(text(&copy["volume"]["id"])),
        "{}",
        applied.stderr
    );
    assert!(applied.succeeds().contains("nothing to change"));

    for (access, is_narrow) in [("192.0.2.0/24", true), ("0.0.0.0/0", false)] {
        cloud.edit(NAME, None, |cluster| {
            cluster["spec"]["kubernetesApiAccess"] = json!([access])
        });
        cloud.converge(NAME);
        let allowed = cloud.list("listeners")[0]["allowed_cidrs"].to_string();
        assert_eq!(allowed.contains("192.0.2.0/24"), is_narrow, "{allowed}");
    }
    cloud.delete(NAME).succeeds();
}
