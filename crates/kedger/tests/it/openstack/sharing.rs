//! Clusters among other people's things.

use serde_json::{Value, json};

use super::cloud::{Cloud, text};
use crate::operator::Ran;
use crate::support::eventually;

/// A department's network, with a router that has a route of its own.
struct Borrowed {
    network: String,
    subnet: String,
    router: String,
}

impl Borrowed {
    fn new(cloud: &Cloud) -> Self {
        let network = cloud.make("network", json!({ "name": "theirs" }));
        let subnet = json!({
            "name": "theirs", "network_id": network, "ip_version": 4, "cidr": "10.55.36.0/22", "dns_nameservers": ["192.0.2.53"],
        });
        let subnet = cloud.make("subnet", subnet);
        let gateway = json!({ "network_id": cloud.id("networks", "int-net") });
        let router = cloud.make(
            "router",
            json!({ "name": "theirs", "external_gateway_info": gateway }),
        );
        let borrowed = Self {
            network,
            subnet,
            router,
        };
        borrowed.change_router(
            cloud,
            "/add_router_interface",
            json!({ "subnet_id": borrowed.subnet }),
        );
        let routes = json!([{ "destination": "192.168.0.0/16", "nexthop": "10.55.39.250" }]);
        borrowed.change_router(cloud, "", json!({ "router": { "routes": routes } }));
        borrowed
    }

    fn change_router(&self, cloud: &Cloud, action: &str, body: Value) {
        cloud.ask(
            &format!("PUT network/v2.0/routers/{}{action}", self.router),
            body,
        );
    }

    fn look(&self, cloud: &Cloud) -> [Value; 3] {
        let [network, subnet, router] =
            ["networks", "subnets", "routers"].map(|kind| cloud.find(kind, "theirs"));
        [network, subnet, router["routes"].clone()]
    }

    fn remove(self, cloud: &Cloud) {
        self.change_router(cloud, "", json!({ "router": { "routes": [] } }));
        self.change_router(
            cloud,
            "/remove_router_interface",
            json!({ "subnet_id": self.subnet }),
        );
        cloud.ask(
            &format!("DELETE network/v2.0/routers/{}", self.router),
            Value::Null,
        );
        cloud.ask(
            &format!("DELETE network/v2.0/networks/{}", self.network),
            Value::Null,
        );
    }
}

pub fn an_application_credential_builds_on_a_borrowed_subnet_and_leaves_it_as_it_was(
    cloud: &Cloud,
) {
    const NAME: &str = "annex.k8s.local";
    let borrowed = Borrowed::new(cloud);
    let before = borrowed.look(cloud);
    let credentials = format!("identity/users/{}/application_credentials", cloud.user_id());
    let made = cloud.ask(
        &format!("POST {credentials}"),
        json!({ "application_credential": { "name": "mine" } }),
    );
    let (id, secret) = (
        &made["application_credential"]["id"],
        &made["application_credential"]["secret"],
    );
    let entry = json!({
        "auth_type": "v3applicationcredential",
        "auth": { "auth_url": cloud.simulation.variable("OS_AUTH_URL"), "application_credential_id": id },
    });
    let operator = cloud.operator();
    operator.write(
        ".config/openstack/clouds.yaml",
        json!({ "clouds": { "dept": entry } }).to_string(),
    );
    let hidden =
        json!({ "clouds": { "dept": { "auth": { "application_credential_secret": secret } } } });
    operator.write(".config/openstack/secure.yaml", hidden.to_string());
    let kedger = |arguments: &str| {
        let mut command = operator.kedger_command(arguments);
        for (name, _) in operator
            .variables
            .iter()
            .filter(|(name, _)| name.starts_with("OS_"))
        {
            command.env_remove(name);
        }
        Ran::of(command.env("OS_CLOUD", "dept"))
    };

    // That credential is restricted, so it can make none for the cluster, and is not handed on unasked.
    let creation = Cloud::creation(
        NAME,
        &format!("--subnets {} --os-ext-net int-net", borrowed.subnet),
    );
    kedger(&creation).fails_saying(&["KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_ID"]);
    kedger(&format!(
        "{creation} --set spec.cloudConfig.openstack.applicationCredential=false"
    ))
    .succeeds();
    kedger(&format!(
        "update cluster {NAME} --yes --phase infrastructure"
    ))
    .succeeds();
    let again = kedger(&format!(
        "update cluster {NAME} --phase infrastructure -o json"
    ));
    assert_eq!(again.json()["changes"], json!([]));
    let counts =
        ["networks", "routers", "servers", "floatingips"].map(|kind| cloud.list(kind).len());
    let during = borrowed.look(cloud);
    assert_eq!(
        (counts, &during[..2], during[2].as_array().unwrap().len()),
        ([2, 1, 2, 2], &before[..2], 3)
    );

    // Another cluster's routes would take the first one's pods' traffic.
    let second = cloud.create(
        "second.k8s.local",
        &format!("--subnets {}", borrowed.subnet),
    );
    second.fails_saying(&["router theirs has a route to 100.96.", "spec.podCIDR"]);
    kedger(&format!("delete cluster {NAME} --yes")).succeeds();
    assert_eq!(borrowed.look(cloud), before);
    borrowed.remove(cloud);
    cloud.ask(&format!("DELETE {credentials}/{}", text(id)), Value::Null);
}

pub fn on_another_projects_network_a_lost_port_comes_back_with_another_address(cloud: &Cloud) {
    const NAME: &str = "guest.k8s.local";
    let network = json!({ "network": { "name": "campus", "shared": true } });
    let network = cloud.administer("POST network/v2.0/networks", network);
    let network = text(&network["network"]["id"]);
    let subnet =
        json!({ "subnet": { "network_id": network, "ip_version": 4, "cidr": "10.66.0.0/24" } });
    let subnet = cloud.administer("POST network/v2.0/subnets", subnet);
    let flags = format!(
        "--subnets {} --networking calico --node-count 0 --topology private --api-loadbalancer-type internal",
        text(&subnet["subnet"]["id"])
    );
    cloud.create(NAME, &flags).succeeds();
    cloud.converge(NAME);
    let port = cloud.id("ports", "control-plane");
    cloud.ask(&format!("DELETE network/v2.0/ports/{port}"), Value::Null);
    let requests = cloud.requests(|| cloud.converge(NAME));
    assert!(
        requests.iter().any(|line| line.ends_with("/ports 403")),
        "{requests:#?}"
    );
    assert_eq!(
        cloud.find("ports", "control-plane")["device_id"],
        cloud.id("servers", "control-plane")
    );
    cloud.delete(NAME).succeeds();
    cloud.administer(
        &format!("DELETE network/v2.0/networks/{network}"),
        Value::Null,
    );
}

/// From the mark on its subnet, since its state may be in a bucket.
fn cluster_id(cloud: &Cloud, name: &str) -> String {
    let subnet = cloud.find("subnets", &format!("zone-1.{name}"));
    let (owner, _) = text(&subnet["description"]).split_once(": ").unwrap();
    owner.rsplit(' ').next().unwrap().to_owned()
}

/// Does what the cloud controller does for the Service `shop/web`. Gives the floating IP.
pub fn act_as_cloud_controller(cloud: &Cloud, name: &str) -> Value {
    let id = cluster_id(cloud, name);
    let service = format!("kube_service_{id}_shop_web");
    let subnet = cloud.id("subnets", &format!("zone-1.{name}"));
    let fields =
        json!({ "loadbalancer": { "name": service, "tags": [service], "vip_subnet_id": subnet } });
    let balancer = cloud.ask("POST load-balancer/v2/lbaas/loadbalancers", fields);
    let address = cloud.make("floatingip", json!({
        "floating_network_id": cloud.id("networks", "int-net"),
        "port_id": balancer["loadbalancer"]["vip_port_id"],
        "description": format!("Floating IP for Kubernetes external service shop/web from cluster {id}"),
    }));
    let description = format!("Security Group for shop/web Service LoadBalancer in cluster {id}");
    cloud.make(
        "security_group",
        json!({ "name": format!("lb-sg-{id}-shop-web"), "description": description }),
    );
    cloud.sees("loadbalancers", &service, "provisioning_status", "ACTIVE");
    cloud.ask(
        &format!("GET network/v2.0/floatingips/{address}"),
        Value::Null,
    )["floatingip"]
        .take()
}

/// Does what the CSI driver does for a PersistentVolumeClaim.
fn act_as_csi_driver(cloud: &Cloud, name: &str) {
    let metadata = json!({ "cinder.csi.openstack.org/cluster": cluster_id(cloud, name) });
    cloud.ask(
        "POST volumev3/volumes",
        json!({ "volume": { "name": format!("pvc-{name}"), "size": 1, "metadata": metadata } }),
    );
}

pub fn of_two_clusters_on_one_network_deleting_one_leaves_all_of_the_other(cloud: &Cloud) {
    let network = cloud.make("network", json!({ "name": "theirs" }));
    let kinds = [
        "servers",
        "ports",
        "subnets",
        "routers",
        "floatingips",
        "loadbalancers",
        "security_groups",
        "volumes",
        "server_groups",
        "application_credentials",
    ];
    let everything = || {
        kinds.map(|kind| {
            Vec::from_iter(
                cloud
                    .list(kind)
                    .iter()
                    .map(|one| text(&one["id"]).to_owned()),
            )
        })
    };
    let build = |name: &str, range: &str| {
        cloud
            .create(
                name,
                &format!("--os-network theirs --network-cidr {range} --node-count 0"),
            )
            .succeeds();
        cloud.converge(name);
        act_as_csi_driver(cloud, name);
        act_as_cloud_controller(cloud, name)
    };
    let release = |address: &Value| {
        cloud.ask(
            &format!("DELETE network/v2.0/floatingips/{}", text(&address["id"])),
            Value::Null,
        )
    };
    // One name ends in the other, which is enough to confuse a search by name.
    let first = build("prod.a.k8s.local", "10.1.0.0/16");
    let before = everything();
    let second = build("a.k8s.local", "10.2.0.0/16");

    let subnet = cloud.id("subnets", "zone-1.a.k8s.local");
    let stranger = cloud.make(
        "port",
        json!({ "name": "printer", "network_id": network, "fixed_ips": [{ "subnet_id": subnet }] }),
    );
    // As an older OVN provider leaves it.
    let monitor = json!({ "device_owner": "ovn-lb-hm:distributed", "network_id": network, "fixed_ips": [{ "subnet_id": subnet }] });
    cloud.make("port", monitor);
    cloud
        .delete("a.k8s.local")
        .fails_saying(&["subnet zone-1.a.k8s.local", "port printer"]);
    assert_eq!(cloud.list("servers").len(), 1);
    cloud.ask(
        &format!("DELETE network/v2.0/ports/{stranger}"),
        Value::Null,
    );
    let deleted = cloud.delete("a.k8s.local").succeeds();
    assert!(
        deleted.contains("pvc-a.k8s.local") && !deleted.contains("pvc-prod"),
        "{deleted}"
    );
    // Paper machines serve no API that could say whether its Service wants to keep it.
    assert!(
        deleted.contains(text(&second["floating_ip_address"])),
        "{deleted}"
    );
    release(&second);
    let claim = cloud.id("volumes", "pvc-a.");
    cloud.ask(&format!("DELETE volumev3/volumes/{claim}"), Value::Null);
    eventually("only the other's things", || {
        let now = everything();
        if now == before {
            Ok(())
        } else {
            Err(now.to_vec())
        }
    });
    assert_eq!(cloud.changes("prod.a.k8s.local"), [""; 0]);

    cloud.edit("prod.a.k8s.local", None, |cluster| {
        cluster["spec"]["deletionProtection"] = json!(true)
    });
    cloud.converge("prod.a.k8s.local");
    std::fs::remove_dir_all(cloud.operator().store()).unwrap();
    let external =
        "delete cluster prod.a.k8s.local --external --cloud openstack --delete-volumes --yes";
    let refusal = cloud.kedger(external).fails_saying(&["protected"]);
    let mut advice = refusal
        .split('`')
        .filter(|text| text.starts_with("openstack "));
    cloud.simulation.sh(advice.next().unwrap()).succeeds();
    cloud.kedger(external).succeeds();
    release(&first);
    cloud.ask(
        &format!("DELETE network/v2.0/networks/{network}"),
        Value::Null,
    );
}

pub fn a_colleague_takes_a_cluster_over(cloud: &Cloud) {
    const NAME: &str = "ours.k8s.local";
    let user = json!({ "user": { "name": "colleague", "password": "throw-away", "domain_id": "default" } });
    let user = cloud.administer("POST identity/users", user);
    let member = cloud.administer("GET identity/roles?name=member", Value::Null);
    let (user, member) = (text(&user["user"]["id"]), text(&member["roles"][0]["id"]));
    let role = format!(
        "identity/projects/{}/users/{user}/roles/{member}",
        cloud.project_id()
    );
    cloud.administer(&format!("PUT {role}"), Value::Null);
    let colleague = |arguments: &str| {
        let mut command = cloud.operator().kedger_command(arguments);
        Ran::of(command.envs([("OS_USERNAME", "colleague"), ("OS_PASSWORD", "throw-away")]))
    };
    colleague(&Cloud::creation(NAME, "--node-count 0")).succeeds();
    colleague(&format!(
        "update cluster {NAME} --yes --phase infrastructure"
    ))
    .succeeds();
    assert_eq!(cloud.changes(NAME), [""; 0]);
    let preview = cloud.kedger(&format!("delete cluster {NAME}")).succeeds();
    assert!(
        preview.contains(&format!("only its user, {user}")),
        "{preview}"
    );

    cloud.administer(&format!("DELETE identity/users/{user}"), Value::Null);
    assert_eq!(cloud.changes(NAME), ["create application credential"]);
    cloud.converge(NAME);
    cloud.delete(NAME).succeeds();
}
