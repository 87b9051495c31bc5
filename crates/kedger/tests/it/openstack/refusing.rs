//! What is refused, and how.

use serde_json::{Value, json};

use super::cloud::{Cloud, IMAGE, text};
use crate::operator::Ran;

const NAME: &str = "refused.k8s.local";

/// Runs `work`, in which nothing may be made or stored.
#[track_caller]
fn makes_nothing(cloud: &Cloud, work: impl FnOnce()) {
    let mut requests = cloud.requests(work);
    requests.retain(|line| !line.starts_with("GET ") && !line.contains("/auth/tokens"));
    assert_eq!(requests, [""; 0]);
    cloud
        .kedger("get clusters")
        .succeeds_saying(&["no clusters"]);
}

pub fn wrong_logins_are_named(cloud: &Cloud) {
    let with = |name, value| {
        let mut command = cloud
            .operator()
            .kedger_command(&Cloud::creation(NAME, "--yes"));
        Ran::of(command.env(name, value))
    };
    makes_nothing(cloud, || {
        let said = with("OS_PASSWORD", "not-the-one").fails_saying(&["password", "OS_*"]);
        assert!(!said.contains("not-the-one"), "{said}");
        with("OS_PROJECT_NAME", "projekt").fails_saying(&["projekt", "project"]);
        with("OS_REGION_NAME", "RegionTwo").fails_saying(&["RegionTwo", "RegionOne"]);
        with("OS_CACERT", "").fails_saying(&["certificate", "198.51.100.1", "OS_CACERT"]);
    });
    let without_ca = |arguments: &str| {
        Ran::of(
            cloud
                .operator()
                .kedger_command(arguments)
                .env_remove("OS_CACERT"),
        )
    };
    without_ca(&Cloud::creation(
        NAME,
        "--set spec.cloudConfig.openstack.insecureSkipVerify=true",
    ))
    .succeeds();
    cloud.delete(NAME).succeeds();
}

pub fn what_the_cloud_lacks_is_named_with_what_it_has(cloud: &Cloud) {
    makes_nothing(cloud, || {
        let flags = "--yes --zones zone-9 --node-size m1.mediu --etcd-storage-type ssd --image debian-10 --os-ext-net ext";
        cloud.create(NAME, flags).fails_saying(&[
            "no zone \"zone-9\"",
            "zone-1, zone-2",
            "no flavor \"m1.mediu\"",
            "m1.medium",
            "no volume type \"ssd\"",
            "solidfire",
            "no image \"debian-10\"",
            IMAGE,
            "no external network \"ext\"",
            "int-net",
        ]);
    });

    cloud.operator().write("disk.raw", "not empty");
    let upload = "openstack image create --property os_distro=rocky --file disk.raw base";
    cloud.simulation.sh(upload).succeeds();
    makes_nothing(cloud, || {
        cloud
            .create(NAME, "--yes --image base")
            .fails_saying(&["image base is neither Debian nor Ubuntu", "rocky"]);
    });
    let rocky = cloud.id("images", "base");
    cloud.ask(&format!("DELETE image/v2/images/{rocky}"), Value::Null);

    let twin = json!({ "name": IMAGE, "visibility": "public" });
    let twin = cloud.administer("POST image/v2/images", twin);
    let services = cloud.administer("GET identity/services?type=load-balancer", Value::Null);
    let octavia = format!(
        "PATCH identity/services/{}",
        text(&services["services"][0]["id"])
    );
    let images = cloud.list("images");
    cloud.administer(&octavia, json!({ "service": { "enabled": false } }));
    makes_nothing(cloud, || {
        let mut words = vec!["2 images are named", "no Octavia"];
        words.extend(
            images
                .iter()
                .filter(|image| image["name"] == IMAGE)
                .map(|image| text(&image["id"])),
        );
        cloud
            .create(
                NAME,
                "--yes --topology private --api-loadbalancer-type public",
            )
            .fails_saying(&words);
    });
    cloud.administer(&octavia, json!({ "service": { "enabled": true } }));
    cloud.administer(
        &format!("DELETE image/v2/images/{}", text(&twin["id"])),
        Value::Null,
    );
}

pub fn what_will_not_fit_the_quota_is_refused(cloud: &Cloud) {
    let project = cloud.project_id();
    let set = |floating: i32, volumes: i32, balancers: i32| {
        cloud.administer(
            &format!("PUT network/v2.0/quotas/{project}"),
            json!({ "quota": { "floatingip": floating } }),
        );
        cloud.administer(
            &format!("PUT volumev3/os-quota-sets/{project}"),
            json!({ "quota_set": { "volumes_solidfire": volumes } }),
        );
        cloud.administer(
            &format!("PUT load-balancer/v2/lbaas/quotas/{project}"),
            json!({ "quota": { "load_balancer": balancers } }),
        );
    };
    set(1, 2, 0);
    makes_nothing(cloud, || {
        let shape = "--control-plane-count 3 --node-count 8 --topology private --bastion";
        let flags =
            format!("--yes {shape} --etcd-storage-type solidfire --api-loadbalancer-type public");
        cloud.create(NAME, &flags).fails_saying(&[
            "servers is too small: 12 needed, 10 free",
            "cores is too small: 23 needed, 20 free",
            "floating IPs is too small: 2 needed, 1 free",
            "solidfire volumes is too small: 3 needed, 2 free",
            "balancers is too small: 1 needed, 0 free",
        ]);
    });
    set(50, -1, -1);
}

pub fn a_server_in_error_is_reported_with_novas_reason_or_gets_another_flavor(cloud: &Cloud) {
    // No host has a disk of this size, and no quota counts it.
    let flavor =
        json!({ "flavor": { "name": "vast", "vcpus": 1, "ram": 4096, "disk": 100_000_000 } });
    cloud.administer("POST compute/flavors", flavor);
    cloud
        .create(
            NAME,
            "--control-plane-size vast --node-count 0 --networking cni",
        )
        .succeeds();
    cloud.apply(NAME).fails_saying(&[
        "control-plane-zone-1",
        "ERROR",
        "No valid host",
        "vast in zone-1",
    ]);
    // Nova may keep the volume reserved until the server is gone.
    let mut changes = cloud.changes(NAME);
    changes.retain(|change| change != "update volume");
    assert_eq!(changes, ["create machine", "delete machine"]);

    // No host has a GPU either. This flavor's servers need a boot volume at each attempt.
    let flavor =
        json!({ "flavor": { "id": "gpu", "name": "gpu", "vcpus": 1, "ram": 4096, "disk": 0 } });
    cloud.administer("POST compute/flavors", flavor);
    let devices = json!({ "extra_specs": { "resources:VGPU": "1" } });
    cloud.administer("POST compute/flavors/gpu/os-extra_specs", devices);
    cloud.edit(NAME, Some("control-plane-zone-1"), |group| {
        group["spec"]["machineType"] = json!("gpu");
        group["spec"]["mixedInstancesPolicy"] = json!({ "instances": ["m1.diskless"] });
    });
    cloud.converge(NAME);
    let servers = cloud.list("servers");
    let flavors = servers.iter().map(|one| &one["flavor"]["original_name"]);
    assert_eq!(Vec::from_iter(flavors), ["m1.diskless"]);
    let volumes = cloud.list("volumes");
    assert_eq!(
        Vec::from_iter(volumes.iter().map(|one| &one["status"])),
        ["in-use"; 2]
    );
    cloud.delete(NAME).succeeds();
}
