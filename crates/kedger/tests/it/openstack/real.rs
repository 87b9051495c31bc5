//! A kOps user's command line, on machines that boot.

use serde_json::{Value, json};

use super::cloud::{Cloud, text};
use super::sharing::act_as_cloud_controller;
use crate::day_two::anywhere::{grows_rolls_and_shrinks, rotates_its_ssh_key};
use crate::operator::Ran;
use crate::workload;

const NAME: &str = "calc.k8s.local";

pub fn a_kops_users_command_previews_word_for_word(cloud: &Cloud, arguments: &str) {
    let previewed = cloud.kedger(arguments);
    assert!(
        previewed.stderr.contains("one zone"),
        "{}",
        previewed.stderr
    );
    let plan = previewed.succeeds();
    let lines: Vec<_> = plan
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()).join(" "))
        .collect();
    let count = |start: &str| lines.iter().filter(|line| line.starts_with(start)).count();
    let counted = [
        "create machine",
        "create volume",
        "create balancer",
        "create floating IP",
        "servers 6 10",
    ];
    assert_eq!(counted.map(count), [6, 6, 1, 2, 1], "{plan}");
    cloud.delete(NAME).succeeds();
}

pub fn it_gives_five_ready_nodes_and_is_deleted_whole(cloud: &Cloud, arguments: &str) {
    let operator = cloud.operator();
    let arguments = arguments.trim().replace("calico", "kubenet");
    cloud
        .kedger(&format!("{arguments} --kubernetes-version 1.34.3"))
        .succeeds();
    cloud
        .kedger(&format!(
            "update cluster {NAME} --yes --admin --timeout 10m"
        ))
        .succeeds();
    assert_eq!(
        operator
            .kubectl("get nodes")
            .succeeds()
            .matches(" Ready ")
            .count(),
        5
    );
    workload::deploy(operator, &workload::busybox(operator), 2);
    workload::works(operator);
    assert_eq!(
        cloud
            .kedger(&format!("update cluster {NAME} --yes -o json"))
            .json()["changes"],
        json!([])
    );

    only_the_balancer_and_the_bastion_face_the_outside(cloud);
    let server = cloud.find("servers", "control-plane");
    let node = operator
        .kubectl(&format!("get node {} -o json", text(&server["name"])))
        .json();
    assert_eq!(
        node["spec"]["providerID"],
        format!("openstack:///{}", text(&server["id"]))
    );
    assert_eq!(
        node["metadata"]["labels"]["topology.kubernetes.io/zone"],
        "zone-1"
    );
    let volumes = cloud.list("volumes");
    let kinds: Vec<_> = volumes
        .iter()
        .map(|one| ["volume_type", "availability_zone", "status"].map(|key| text(&one[key])))
        .collect();
    assert_eq!(kinds, [["solidfire", "zone-1", "in-use"]; 6]);
    the_addons_log_in_as_the_cluster(cloud);
    only_control_planes_hold_the_login(cloud);
    a_ca_in_the_systems_store_is_passed_on_too(cloud);
    a_service_decides_whether_its_address_outlives_the_cluster(cloud);

    cloud.delete(NAME).succeeds();
    let kinds = [
        "server",
        "server group",
        "keypair",
        "volume",
        "router",
        "port",
        "floating ip",
        "loadbalancer",
        "application credential",
        "security group",
        "network",
        "subnet",
    ];
    // One client takes all the commands from its input, since each start of it takes seconds.
    operator.write(
        "commands",
        kinds.map(|kind| format!("{kind} list -f value\n")).concat(),
    );
    // Its exit status tells only that the input has ended.
    let listed = cloud.simulation.sh("openstack <commands");
    let names = listed
        .stdout
        .lines()
        .filter_map(|line| line.split(' ').nth(1));
    assert_eq!(
        (Vec::from_iter(names), listed.stderr.trim()),
        (vec!["default", "int-net", "int-subnet"], "")
    );
}

fn only_control_planes_hold_the_login(cloud: &Cloud) {
    let search =
        "sudo grep -rls application-credential-secret /etc /var/lib/kubelet /var/lib/cloud";
    let holds = |group| {
        let machine = cloud.find("servers", group)["name"].clone();
        let found = cloud.kedger(&format!("ssh --name {NAME} {machine} -- {search}"));
        found.stdout.contains("cloud.conf")
    };
    assert_eq!(["control-plane", "nodes"].map(holds), [true, false]);
}

fn a_ca_in_the_systems_store_is_passed_on_too(cloud: &Cloud) {
    let mut command = cloud
        .operator()
        .kedger_command(&format!("update cluster {NAME} -o json"));
    command.env_remove("OS_CACERT");
    command.env("SSL_CERT_FILE", cloud.simulation.variable("OS_CACERT"));
    // Without the CA, the add-ons' Secret would change.
    assert_eq!(Ran::of(&mut command).json()["changes"], json!([]));
}

fn a_service_decides_whether_its_address_outlives_the_cluster(cloud: &Cloud) {
    let (operator, address) = (cloud.operator(), act_as_cloud_controller(cloud, NAME));
    let kept = || {
        cloud
            .kedger(&format!("delete cluster {NAME} --delete-backups -o json"))
            .json()["kept"]
            .take()
    };
    for command in [
        "create namespace shop",
        "-n shop create service clusterip web --tcp 80",
        "-n shop annotate service web loadbalancer.openstack.org/keep-floatingip=true",
    ] {
        operator.kubectl(command).succeeds();
    }
    assert_eq!(kept()[0]["name"], address["floating_ip_address"]);
    operator
        .kubectl("-n shop annotate service web loadbalancer.openstack.org/keep-floatingip-")
        .succeeds();
    assert_eq!(kept()[0], Value::Null);
}

fn only_the_balancer_and_the_bastion_face_the_outside(cloud: &Cloud) {
    let addresses = cloud.list("floatingips");
    let on = |port: &Value| {
        text(
            &addresses
                .iter()
                .find(|one| one["port_id"] == *port)
                .unwrap()["floating_ip_address"],
        )
    };
    let front = on(&cloud.find("loadbalancers", "api.")["vip_port_id"]);
    let bastion_ip = on(&cloud.find("ports", "bastions")["id"]);
    assert_eq!(addresses.len(), 2);
    assert!(
        cloud
            .operator()
            .kubectl("config view --minify")
            .succeeds()
            .contains(&format!("https://{front}"))
    );
    // The bastion would pass the port on, were it not for its security group.
    let admits = |address| {
        cloud
            .simulation
            .sh(&format!("curl -fsk --max-time 3 https://{address}/readyz"))
            .status
            == Some(0)
    };
    assert_eq!([front, bastion_ip].map(admits), [true, false]);
}

/// The stand-ins log in nowhere, so this does what the real ones would with what they are given.
fn the_addons_log_in_as_the_cluster(cloud: &Cloud) {
    let read = |key| {
        format!(
            "kubectl -n kube-system get secret cloud-config -o 'go-template={{{{index .data \"{key}\" | base64decode}}}}'"
        )
    };
    let configuration = cloud.simulation.sh(&read("cloud.conf")).succeeds();
    cloud
        .simulation
        .sh(&format!("{} >given.pem", read("ca.crt")))
        .succeeds();
    let value = |key: &str| {
        let line = configuration
            .lines()
            .find_map(|line| line.strip_prefix(key)?.trim_start().strip_prefix('='));
        line.unwrap_or_else(|| panic!("cloud.conf has no {key}"))
            .trim()
            .trim_matches('"')
    };
    assert!(!configuration.contains("password"));
    let login = json!({ "auth": { "identity": { "methods": ["application_credential"], "application_credential": {
        "name": value("application-credential-name"),
        "secret": value("application-credential-secret"),
        "user": { "id": value("user-id") },
    } } } });
    cloud.operator().write("login.json", login.to_string());
    let script = format!(
        "curl -fsS --cacert given.pem -H 'Content-Type: application/json' -d @login.json {}/auth/tokens",
        value("auth-url").trim_end_matches('/')
    );
    assert_eq!(
        cloud.simulation.sh(&script).json()["token"]["project"]["id"],
        cloud.project_id()
    );
}

pub fn with_calico_and_no_balancer_it_outlives_its_only_control_plane(cloud: &Cloud) {
    let operator = cloud.operator();
    cloud
        .create(
            NAME,
            "--networking calico --topology private --bastion --yes --timeout 8m",
        )
        .succeeds();
    operator.kubectl("create namespace before").succeeds();
    let lost = cloud.id("servers", "control-plane");
    cloud.ask(&format!("DELETE compute/servers/{lost}"), Value::Null);
    cloud.sees("volumes", "", "status", "available");
    let diagnosed = cloud.kedger(&format!("diagnose cluster {NAME} -o json"));
    let diagnosis: Value = serde_json::from_str(&diagnosed.stdout).unwrap();
    assert_eq!(
        diagnosis["findings"][0]["cause"], "machine-missing",
        "{diagnosis:#}"
    );

    cloud
        .kedger(&format!("update cluster {NAME} --yes --timeout 8m"))
        .succeeds();
    operator.kubectl("get namespace before").succeeds();
    assert_eq!(
        cloud
            .kedger(&format!("update cluster {NAME} -o json"))
            .json()["changes"],
        json!([])
    );
    cloud.delete(NAME).succeeds();
}

pub fn it_grows_rolls_and_shrinks_behind_a_balancer(cloud: &Cloud) {
    let shape = "--node-count 1 --topology private --bastion --api-loadbalancer-type public";
    cloud.create(NAME, shape).succeeds();
    grows_rolls_and_shrinks(cloud.operator(), NAME, || cloud.list("volumes").len());

    a_roll_removes_nothing_without_room_for_the_successor(cloud);

    let old = cloud.list("application_credentials");
    rotates_its_ssh_key(cloud.operator(), NAME);
    let new = cloud.list("application_credentials");
    assert!(
        new.len() == 1 && old.len() == 1 && new[0]["name"] != old[0]["name"],
        "{new:?}"
    );
    let config = "-n kube-system get secret cloud-config -o 'go-template={{range .data}}{{base64decode .}}{{end}}'";
    let config = cloud.operator().kubectl(config).succeeds();
    assert!(config.contains(new[0]["name"].as_str().unwrap()));
    a_named_credential_stays_until_it_is_revoked_and_another_is_named(cloud);
    cloud.delete(NAME).succeeds();
}

fn a_named_credential_stays_until_it_is_revoked_and_another_is_named(cloud: &Cloud) {
    let path = format!("identity/users/{}/application_credentials", cloud.user_id());
    let name_one = |name: &str| {
        let body = json!({ "application_credential": { "name": name } });
        let made = cloud.ask(&format!("POST {path}"), body)["application_credential"].take();
        let mut command = cloud
            .operator()
            .kedger_command(&format!("update cluster {NAME} --yes"));
        command.env(
            "KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_ID",
            text(&made["id"]),
        );
        command.env(
            "KEDGER_CLUSTER_OS_APPLICATION_CREDENTIAL_SECRET",
            text(&made["secret"]),
        );
        Ran::of(&mut command).succeeds();
        format!("DELETE {path}/{}", text(&made["id"]))
    };
    let revocation = name_one("first");
    assert_eq!(cloud.list("application_credentials").len(), 1);
    let plan = cloud
        .kedger(&format!("update cluster {NAME} -o json"))
        .json();
    assert_eq!(plan["changes"], json!([]));
    cloud.ask(&revocation, Value::Null);
    let invalid = cloud.kedger(&format!("validate cluster {NAME}"));
    assert!(
        invalid.status != Some(0) && invalid.stdout.contains("cannot log in"),
        "{invalid:?}"
    );
    let revocation = name_one("second");
    cloud
        .kedger(&format!("validate cluster {NAME} --wait 2m"))
        .succeeds();
    cloud.ask(&revocation, Value::Null);
}

fn a_roll_removes_nothing_without_room_for_the_successor(cloud: &Cloud) {
    // No host has a disk of this size, and no quota counts it.
    let flavor = json!({ "name": "vast", "vcpus": 2, "ram": 4096, "disk": 100_000_000 });
    cloud.administer("POST compute/flavors", json!({ "flavor": flavor }));
    let servers = || Vec::from_iter(cloud.list("servers").iter().map(|one| one["id"].clone()));
    let set_flavor = |flavor: &str| {
        cloud.edit(NAME, Some("control-plane-zone-1"), |group| {
            group["spec"]["machineType"] = json!(flavor);
        });
    };
    let before = servers();
    set_flavor("vast");
    (cloud.kedger(&format!("rolling-update cluster {NAME} --yes"))).fails_saying(&[
        "No valid host",
        "a spare",
        "maxUnavailable",
    ]);
    assert_eq!(servers(), before);
    cloud.operator().kubectl("get configmap before").succeeds();
    set_flavor("m1.medium");
}

pub fn it_runs(cloud: &Cloud, product: &str) {
    let shape = "--node-count 1 --topology private --bastion --api-loadbalancer-type public";
    let flags =
        format!("{shape} --distribution {product} --kubernetes-version latest --yes --timeout 8m");
    cloud.create(NAME, &flags).succeeds();
    let nodes = cloud.operator().kubectl("get nodes").succeeds();
    assert_eq!(nodes.matches(&format!("+{product}")).count(), 2, "{nodes}");
    let plan = cloud
        .kedger(&format!("update cluster {NAME} -o json"))
        .json();
    assert_eq!(plan["changes"], json!([]));
    cloud.delete(NAME).succeeds();
}
