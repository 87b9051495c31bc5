use super::*;

/// A cluster whose API has an amphora in that state.
fn behind_a_balancer(status: &str) -> Fixture {
    let mut fixture = Fixture::built();
    fixture.cluster["api"] = json!({ "loadBalancer": { "type": "Public" } });
    fixture.cluster["cloudConfig"] =
        json!({ "openstack": { "loadbalancer": { "useOctavia": true } } });
    let replies = &mut fixture.replies;
    replies["ports"] = json!([{ "id": "vip", "description": mark("api") }]);
    replies["loadbalancers"] = json!([{
        "id": "lb1", "description": mark("api"), "provider": "amphora", "provisioning_status": status, "vip_port_id": "vip",
    }]);
    replies["listeners"] = json!([{ "id": "l1", "protocol_port": 443, "default_pool_id": "p1" }]);
    replies["pools"] = json!([{ "id": "p1", "lb_algorithm": "ROUND_ROBIN" }]);
    fixture
}

async fn stays(fixture: &Fixture) -> bool {
    let (_, _, inventory) = fixture.preflight().await.unwrap();
    inventory.api_balancer(443).is_some()
}

#[tokio::test]
async fn a_balancer_in_error_is_replaced_only_if_it_cannot_be_serving() {
    let serving = behind_a_balancer("ERROR");
    assert!(stays(&serving).await);
    serving
        .assert_noted("openstack loadbalancer delete --cascade lb1")
        .await;

    let never_active = behind_a_balancer("ERROR");
    never_active.note("balancer new");
    let mut without_listener = behind_a_balancer("ERROR");
    without_listener.replies["listeners"] = json!([]);
    for fixture in [
        never_active,
        without_listener,
        behind_a_balancer("PENDING_DELETE"),
    ] {
        assert!(!stays(&fixture).await);
    }
}

#[tokio::test]
async fn another_provider_or_flavor_leaves_the_apis_balancer_serving() {
    for wish in [json!({ "provider": "ovn" }), json!({ "flavorID": "big" })] {
        let mut fixture = behind_a_balancer("ACTIVE");
        fixture.replies["lbaas/flavors"] = json!([{ "id": "big" }]);
        fixture.cluster["cloudConfig"]["openstack"]["loadbalancer"] = wish;
        assert!(stays(&fixture).await);
        fixture.assert_noted("keeps its provider and flavor").await;
        let balancer = fixture.layout().await.balancer.unwrap();
        assert_eq!(
            [balancer.provider, balancer.method],
            ["amphora", "ROUND_ROBIN"]
        );
    }
}

#[tokio::test]
async fn an_unknown_flavor_is_refused_before_a_balancer_is_made() {
    let mut fixture = behind_a_balancer("PENDING_DELETE");
    fixture.replies["lbaas/flavors"] = json!([{ "id": "b1", "name": "big" }]);
    fixture.cluster["cloudConfig"]["openstack"]["loadbalancer"] = json!({ "flavorID": "big" });
    fixture.assert_refused("b1 (big)").await;
}

#[tokio::test]
async fn a_provider_that_nobody_named_is_one_on_offer_and_is_chosen_once() {
    let named = |provider| json!({ "openstack": { "loadbalancer": { "provider": provider } } });
    let mut only_ovn = Fixture::new();
    only_ovn.replies["providers"] = json!([{ "name": "ovn" }]);
    only_ovn.cluster["cloudConfig"] = named("octavia");
    assert_eq!(only_ovn.layout().await.service_provider.unwrap(), "ovn");
    only_ovn.cluster["cloudConfig"] = named("amphora");
    only_ovn
        .assert_refused("no balancer provider \"amphora\"")
        .await;

    let both = Fixture::built();
    assert_eq!(both.layout().await.service_provider.unwrap(), "amphora");
    both.note("provider ovn");
    assert_eq!(both.layout().await.service_provider.unwrap(), "ovn");
}

#[tokio::test]
async fn a_login_that_octavia_refuses_cannot_turn_services_balancers_off() {
    let refused = || {
        let mut fixture = Fixture::built();
        fixture.replies["providers"] = json!(403);
        fixture.replies["loadbalancers"] = json!(403);
        fixture
    };
    assert!(!refused().layout().await.has_service_balancers);

    let mut noted = refused();
    noted.note("provider amphora");
    let mut in_use = refused();
    let description = "Floating IP for Kubernetes external service shop/web from cluster c1";
    in_use.replies["floatingips"] =
        json!([{ "id": "a1", "description": description, "port_id": "vip" }]);
    for fixture in [&noted, &in_use] {
        fixture.assert_refused("load-balancer_member").await;
    }

    noted.renamed = Some(("load-balancer", "other"));
    let layout = noted.layout().await;
    assert!(layout.has_service_balancers && layout.service_provider.is_none());
}
