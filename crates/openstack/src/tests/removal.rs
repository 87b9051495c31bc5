use kedger_cloud::{DeleteOptions, Inventory};
use kedger_engine::Graph;

use super::*;
use crate::listing::list;
use crate::model::Backup;
use crate::removal::review_services;

/// The Services `kept` and `plain` have a load balancer each, and a deleted one has left its address.
fn with_services() -> Fixture {
    let mut fixture = Fixture::new();
    let address = |last: u8, port: &str| {
        let description = "Floating IP for Kubernetes external service shop/web from cluster c1";
        json!({ "id": format!("a{last}"), "floating_ip_address": format!("192.0.2.{last}"), "description": description, "port_id": port })
    };
    let balancer = |name| json!({ "id": name, "name": format!("kube_service_c1_shop_{name}"), "vip_port_id": name });
    fixture.replies["floatingips"] =
        json!([address(1, "kept"), address(2, "plain"), address(3, "")]);
    fixture.replies["loadbalancers"] = json!(["kept", "plain"].map(balancer));
    fixture
}

/// The floating IPs that a deletion releases, and those that it lists as kept.
async fn fates(fixture: &Fixture, services: Option<Vec<Value>>) -> [Vec<String>; 2] {
    let (project, _) = fixture.project().await;
    review_services(&project, Box::pin(async { services }))
        .await
        .unwrap();
    let inventory = OpenStackInventory::take(&project).await.unwrap();
    let mut graph = Graph::new();
    inventory.clear(&mut graph, DeleteOptions::default());
    let names = graph.plan().changes.into_iter().map(|change| change.name);
    let released = names
        .filter(|name| name.kind == "floating IP")
        .map(|name| name.name);
    let kept = inventory
        .kept(DeleteOptions::default())
        .into_iter()
        .map(|kept| kept.name);
    [released.collect(), kept.collect()]
}

#[tokio::test]
async fn a_services_address_is_released_only_once_it_is_known_not_to_be_wanted() {
    let mut fixture = with_services();
    let unknown = fates(&fixture, None).await;
    assert_eq!(unknown, [&[][..], &["192.0.2.1", "192.0.2.2", "192.0.2.3"]]);

    let service = |name, keep| {
        let annotations = json!({ "loadbalancer.openstack.org/keep-floatingip": keep });
        json!({ "metadata": { "namespace": "shop", "name": name, "annotations": annotations } })
    };
    let services = vec![service("kept", "true"), service("plain", "false")];
    let expected = [&["192.0.2.2"][..], &["192.0.2.1", "192.0.2.3"]];
    assert_eq!(fates(&fixture, Some(services)).await, expected);

    // A deletion that was interrupted has left neither Kubernetes nor the load balancers.
    fixture.replies["loadbalancers"] = json!([]);
    for index in 0..2 {
        fixture.replies["floatingips"][index]["port_id"] = Value::Null;
    }
    assert_eq!(fates(&fixture, None).await, expected);
}

#[tokio::test]
async fn the_drivers_backups_are_listed_as_kept_whatever_else_goes() {
    let mut fixture = Fixture::new();
    let backup = |cluster| json!({ "id": cluster, "metadata": { "cinder.csi.openstack.org/cluster": cluster } });
    fixture.replies["backups"] = json!(["c1", "c2"].map(backup));
    let (project, log) = fixture.project().await;
    let mut inventory = OpenStackInventory::take(&project).await.unwrap();
    inventory.backups = list::<Backup>(&project.client, &[]).await.unwrap();
    let kept = inventory.kept(DeleteOptions { volumes: true });
    assert_eq!(Vec::from_iter(kept.iter().map(|one| &one.name)), ["c1"]);
    let request = log.matching("GET /volume/v3/ab12/backups/detail").remove(0);
    assert_eq!(request.header("openstack-api-version"), Some("volume 3.43"));
}
