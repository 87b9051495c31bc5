//! Control planes that come and go.

use super::cluster::Cluster;
use super::load::Load;

const ETCDCTL: &str = "cd /etc/kubernetes/pki; etcdctl --cacert etcd-ca.crt --cert etcd-client.pem --key etcd-client.pem";

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn one_control_plane_becomes_three_then_five_then_one_without_losing_a_write() {
    let Some(cluster) = Cluster::create(1, 1, "1.34.3") else {
        return;
    };
    let load = Load::start(&cluster.operator);

    add(&cluster, ["control-plane-b", "control-plane-c"]);
    has_members(&cluster, 3);
    let to_three = load.lap();

    add(&cluster, ["control-plane-d", "control-plane-e"]);
    has_members(&cluster, 5);
    // The one that founded the cluster is no different from the others.
    remove(&cluster, ["control-plane-local", "control-plane-e"]);
    has_members(&cluster, 3);
    let with_three = load.lap();

    remove(&cluster, ["control-plane-b", "control-plane-d"]);
    has_members(&cluster, 1);
    let to_one = load.finish();

    to_three.are_short_for_the_service();
    with_three.are_short();
    to_one.are_short_for_the_service();
}

fn add(cluster: &Cluster, groups: [&str; 2]) {
    for group in groups {
        let create = format!("create instancegroup {group} --role control-plane --edit=false");
        cluster.kedger(&create).succeeds();
    }
    cluster.update();
}

fn remove(cluster: &Cluster, groups: [&str; 2]) {
    for group in groups {
        let delete = format!("delete instancegroup {group} --yes");
        cluster.kedger(&delete).succeeds();
    }
}

/// Each control plane sees the same voting members in each etcd cluster, and no other has a volume.
#[track_caller]
fn has_members(cluster: &Cluster, count: usize) {
    cluster.is_at_rest(count, 1);
    assert_eq!(cluster.site.inventory().volumes.len(), 2 * count);
    for port in [4001, 4002] {
        let list = format!("{ETCDCTL} --endpoints 127.0.0.1:{port} member list");
        let planes = cluster.control_planes().into_iter();
        let mut lists = planes.map(|machine| cluster.site.run(&machine, &list).succeeds());
        let first = lists.next().unwrap();
        // The last column says whether it is a learner.
        let votes = |row: &str| row.contains(", started,") && row.ends_with("false");
        assert!(
            first.lines().count() == count && first.lines().all(votes),
            "{first}"
        );
        lists.for_each(|list| assert_eq!(list, first));
    }
}
