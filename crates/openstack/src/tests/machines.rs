use super::*;
use crate::model::Resource;

#[tokio::test]
async fn a_diskless_flavor_or_a_size_gives_a_boot_volume() {
    for (flavor, size, expected) in [
        ("medium", None, None),
        ("diskless", None, Some(20)),
        ("medium", Some(60), Some(60)),
    ] {
        let mut fixture = Fixture::new();
        fixture.web["machineType"] = json!(flavor);
        fixture.web["rootVolumeSize"] = json!(size);
        assert_eq!(fixture.layout().await.groups["web"].boot_gb(), expected);
    }
}

#[test]
fn the_new_defaults_outdate_no_server_of_the_first_release() {
    let mut fixture = Fixture::new();
    fixture.web["rootVolumeSize"] = json!(60);
    let settings = |fixture: &Fixture| {
        let spec = fixture.spec();
        crate::changes::of_machine(&spec, spec.group("web").unwrap(), "z1")
    };
    let now = settings(&fixture);
    assert_eq!(
        [&now["root volume"], &now["configDrive"]],
        [&Value::Null, &json!(false)]
    );
    fixture.web["rootVolumeSize"] = json!(80);
    assert_ne!(settings(&fixture), now);
}

#[tokio::test]
async fn alternatives_that_are_gone_or_do_not_fit_are_skipped() {
    let mut fixture = Fixture::new();
    fixture.web["mixedInstancesPolicy"] = json!({ "instances": ["retired", "diskless", "large"] });
    let layout = fixture.layout().await;
    let web = &layout.groups["web"];
    let names = web
        .flavor
        .iter()
        .chain(&web.alternatives)
        .map(Resource::name);
    assert_eq!(Vec::from_iter(names), ["medium", "large"]);
    fixture.assert_noted("no flavor \"retired\"").await;
    fixture.web["machineType"] = json!("mediun");
    fixture.assert_refused("no flavor \"mediun\"").await;
}

#[tokio::test]
async fn what_cannot_make_a_node_is_refused() {
    let mut rocky = Fixture::new();
    rocky.replies["images"][0]["os_distro"] = json!("rocky");
    rocky.assert_refused("neither Debian nor Ubuntu").await;

    let mut narrow = Fixture::new();
    narrow.cluster["distribution"] = json!("rke2");
    narrow.cluster["kubernetesVersion"] = json!("v1.34.3+rke2r1");
    narrow.cp["machineType"] = json!("narrow");
    narrow.assert_refused("has 1 vCPU, and cp needs 2").await;
}

#[tokio::test]
async fn a_roll_is_kept_from_servers_whose_successors_could_not_be_made() {
    async fn obstacles(fixture: &Fixture) -> Vec<String> {
        let obstacles = fixture.preflight().await.unwrap().0.obstacles.into_iter();
        obstacles
            .map(|(group, failure)| format!("{group}: {}", failure.message))
            .collect()
    }
    let mut fixture = Fixture::built();
    let cores =
        |most| json!({ "limits": { "absolute": { "maxTotalCores": most, "totalCoresUsed": 4 } } });
    fixture.web["machineType"] = json!("large");
    fixture.replies["limits"] = cores(10);
    assert_eq!(obstacles(&fixture).await, [""; 0]);
    fixture.replies["limits"] = cores(9);
    assert_eq!(
        obstacles(&fixture).await,
        ["web: the quota of cores is too small to replace the servers: 6 more needed, 5 free"]
    );

    let mut fixture = Fixture::built();
    fixture.cluster["sshKeyName"] = json!("lost");
    let expected = ["cp", "web"].map(|group| format!("{group}: the cloud has no keypair \"lost\""));
    assert_eq!(obstacles(&fixture).await, expected);
}

#[tokio::test]
async fn a_later_group_in_a_zone_without_storage_leaves_the_drivers_topology_on() {
    let mut fixture = Fixture::built();
    fixture.web["zones"] = json!(["z2"]);
    assert!(fixture.layout().await.zones_differ);
    fixture.note("zones match");
    assert!(!fixture.layout().await.zones_differ);
    fixture.assert_noted("Cinder has no zone z2").await;
}

#[tokio::test]
async fn a_driver_that_would_not_find_cinder_is_refused() {
    let mut fixture = Fixture::new();
    fixture.cluster["kubernetesVersion"] = json!("1.33.5");
    fixture.layout().await;
    fixture.renamed = Some(("volumev3", "block-storage"));
    fixture.assert_refused("only under the type volumev3").await;
    fixture.cluster["kubernetesVersion"] = json!("1.34.3");
    fixture.layout().await;
}

#[test]
fn a_backup_store_in_swift_is_applied() {
    let mut fixture = Fixture::new();
    fixture.cluster["etcdClusters"][0]["backups"] = json!({ "backupStore": "swift://b/etcd" });
    assert_eq!(fixture.spec().backups.store.unwrap(), "swift://b/etcd");
}
