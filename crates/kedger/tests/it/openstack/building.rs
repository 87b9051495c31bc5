//! The resources of clusters of several shapes.

use serde_json::{Value, json};

use super::cloud::{Cloud, text};

const NAME: &str = "a.k8s.local";

pub fn pages_of_two_and_expiring_tokens_change_nothing(cloud: &Cloud) {
    cloud.limit(Some(2), Some(4));
    let shape = "--node-count 1 --etcd-clusters main,events,leases --topology private --bastion --api-loadbalancer-type public";
    cloud.create(NAME, shape).succeeds();
    let requests = cloud.requests(|| drop(cloud.apply(NAME).succeeds()));
    let count = |words: &str| requests.iter().filter(|line| line.contains(words)).count();
    assert!(count("/auth/tokens") > 1, "{requests:#?}");
    assert_eq!(cloud.list("servers").len(), 2, "the cloud pages");
    assert_eq!(cloud.changes(NAME), [""; 0]);
    cloud.delete(NAME).succeeds();
    cloud.limit(None, None);
}

pub fn two_zones_boot_volumes_annotations_and_an_internal_ovn_balancer(cloud: &Cloud) {
    let extra = cloud.make("security_group", json!({ "name": "extra" }));
    let flags = [
        "--zones zone-1,zone-2 --control-plane-zones zone-1 --node-count 3 --topology private",
        "--api-loadbalancer-type internal --os-octavia --os-octavia-provider ovn --admin-access 192.0.2.0/24",
        "--os-dns-servers 192.0.2.53 --os-ext-net int-net --os-ext-subnet int-subnet --node-security-groups extra",
        "--cloud-labels team=a",
    ];
    let created = cloud.create(NAME, &flags.join(" "));
    assert!(created.stderr.contains("internal"), "{}", created.stderr);
    created.succeeds();
    cloud.edit(NAME, Some("nodes-zone-2"), |group| {
        group["spec"]["machineType"] = json!("m1.diskless");
        group["metadata"]["annotations"] = json!({
            "openstack.kops.io/osVolumeSize": "25",
            "openstack.kops.io/allowedAddressPair/0": "192.0.2.7",
        });
    });
    cloud.edit(NAME, Some("nodes-zone-1"), |group| {
        group["metadata"]["annotations"] =
            json!({ "openstack.kops.io/serverGroupAffinity": "anti-affinity" });
    });
    cloud.converge(NAME);

    let (server, port) = (
        cloud.find("servers", "nodes-zone-2"),
        cloud.find("ports", "nodes-zone-2"),
    );
    let disk = cloud.find("volumes", "nodes-zone-2");
    let seen = [
        &server["OS-EXT-AZ:availability_zone"],
        &server["image"],
        &server["metadata"]["team"],
        &server["config_drive"],
    ];
    assert_eq!(seen, ["zone-2", "", "a", "True"]);
    assert_eq!(
        json!([
            disk["size"],
            disk["availability_zone"],
            disk["attachments"][0]["server_id"]
        ]),
        json!([25, "zone-1", server["id"]])
    );
    assert!(
        port["security_groups"].to_string().contains(&extra)
            && port["allowed_address_pairs"]
                .to_string()
                .contains("192.0.2.7")
    );
    let apart = cloud
        .list("servers")
        .into_iter()
        .filter(|one| text(&one["name"]).starts_with("nodes-zone-1"));
    let hosts: Vec<_> = apart.map(|one| one["hostId"].clone()).collect();
    assert!(hosts.len() == 2 && hosts[0] != hosts[1], "{hosts:?}");
    assert_eq!(
        cloud.find("subnets", "zone-2.")["dns_nameservers"],
        json!(["192.0.2.53"])
    );
    let balancer = cloud.find("loadbalancers", "api.");
    assert_eq!(
        [
            &balancer["provider"],
            &cloud.list("pools")[0]["lb_algorithm"]
        ],
        ["ovn", "SOURCE_IP_PORT"]
    );
    assert_eq!(cloud.list("floatingips"), [Value::Null; 0]);
    let record = cloud.operator().record(NAME, "cluster");
    for note in ["provider ovn", "zones differ"] {
        assert!(record["notes"].to_string().contains(note), "{note}");
    }
    assert_eq!(
        record["api"]["external"],
        format!("{}:443", text(&balancer["vip_address"]))
    );
    assert!(
        cloud
            .find("security_groups", "masters.")
            .to_string()
            .contains("192.0.2.0/24")
    );

    cloud.ask(
        &format!(
            "DELETE load-balancer/v2/lbaas/listeners/{}",
            cloud.id("listeners", "api.")
        ),
        Value::Null,
    );
    cloud.sees("loadbalancers", "api.", "provisioning_status", "ACTIVE");
    cloud.converge(NAME);
    let listeners = cloud.find("loadbalancers", "api.")["listeners"].clone();
    assert_eq!(
        (
            cloud.id("loadbalancers", "api."),
            listeners.as_array().unwrap().len(),
            cloud.list("pools").len()
        ),
        (text(&balancer["id"]).to_owned(), 1, 1)
    );

    // A balancer that is made again has the same address, and a group that shrinks gives its disks up.
    cloud.remove_balancer("api.");
    // Resolvers stay when the spec no longer names any.
    cloud.edit(NAME, None, |cluster| {
        cluster["spec"]["cloudConfig"]["openstack"]["router"]["dnsServers"] = json!("")
    });
    cloud.edit(NAME, Some("nodes-zone-2"), |group| {
        (group["spec"]["minSize"], group["spec"]["maxSize"]) = (json!(0), json!(0))
    });
    cloud.converge(NAME);
    assert_eq!(cloud.list("volumes").len(), 1);
    assert_eq!(
        cloud.find("subnets", "zone-2.")["dns_nameservers"],
        json!(["192.0.2.53"])
    );
    let successor = cloud.find("loadbalancers", "api.");
    assert!(
        successor["id"] != balancer["id"] && successor["vip_address"] == balancer["vip_address"],
        "{successor}"
    );
    cloud.delete(NAME).succeeds();
    cloud.ask(
        &format!("DELETE network/v2.0/security-groups/{extra}"),
        Value::Null,
    );
}

pub fn without_a_balancer_the_api_is_reached_through_the_bastion(cloud: &Cloud) {
    let created = cloud.create(
        NAME,
        "--topology private --bastion --node-count 0 --api-loadbalancer-type= --os-octavia=False",
    );
    assert!(
        created.stderr.contains("not highly available")
            && created.stderr.contains("through the bastion"),
        "{}",
        created.stderr
    );
    created.succeeds();
    cloud.converge(NAME);
    assert_eq!(cloud.list("loadbalancers"), [Value::Null; 0]);
    let (floating, port) = (
        cloud.list("floatingips").remove(0),
        cloud.find("ports", "control-plane"),
    );
    let api = &cloud.operator().record(NAME, "cluster")["api"];
    let addresses = [
        &port["fixed_ips"][0]["ip_address"],
        &floating["floating_ip_address"],
    ];
    assert_eq!(
        [&api["internal"], &api["external"]].map(text),
        addresses.map(|one| format!("{}:443", text(one)))
    );

    let mut cluster = cloud.kedger(&format!("get cluster {NAME} -o json")).json();
    cluster["spec"]["api"] = json!({ "loadBalancer": { "type": "Public" } });
    cluster["spec"]["cloudConfig"]["openstack"]["loadbalancer"] = json!({ "useOctavia": true });
    cloud.operator().write("edited.json", cluster.to_string());
    let replaced = cloud.kedger("replace -f edited.json");
    replaced.fails_saying(&["spec.api.loadBalancer cannot change"]);
    cloud.delete(NAME).succeeds();
}
