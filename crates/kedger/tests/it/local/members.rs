//! Control planes that come, go, and lose their machines, their volumes or their data.

use super::site::Site;
use crate::operator::Operator;
use crate::support::{eventually, machines};

pub const NAME: &str = "members.k8s.local";

/// A cluster that holds a ConfigMap and a Secret, both named `kept`.
pub fn build(control_planes: u32, workers: u32) -> (Operator, Site) {
    let operator = Operator::new();
    let shape = format!("--control-plane-count {control_planes} --node-count {workers}");
    operator
        .kedger(&format!(
            "create cluster {NAME} --cloud local {shape} --yes --timeout 4m"
        ))
        .succeeds();
    operator.kubectl("create configmap kept").succeeds();
    operator
        .kubectl("create secret generic kept --from-literal=word=hush")
        .succeeds();
    let site = Site::of(&operator, NAME);
    (operator, site)
}

pub fn update() -> String {
    format!("update cluster {NAME} --yes --timeout 4m")
}

/// Every control plane votes in each etcd cluster, and serves what the cluster was built with.
pub fn is_whole(operator: &Operator, control_planes: usize) {
    let site = Site::of(operator, NAME);
    for machine in &site.machines[..control_planes] {
        for port in [4001, 4002] {
            let list = format!(
                "cd /etc/kubernetes/pki; etcdctl --endpoints=https://127.0.0.1:{port} --cacert=etcd-ca.crt \
                 --cert=etcd-client.pem --key=etcd-client.pem member list"
            );
            let members = site.run(machine, &list).succeeds();
            let is_voter = |line: &&str| line.contains(" started,") && line.ends_with("false");
            assert_eq!(members.lines().count(), control_planes, "{members}");
            assert!(members.lines().all(|line| is_voter(&line)), "{members}");
        }
        site.run(machine, "curl -fsSk https://127.0.0.1/readyz")
            .succeeds();
    }
    operator.kubectl("get configmap kept").succeeds();
    let word = operator.kubectl("get secret kept -o jsonpath={.data.word}");
    assert_eq!(word.succeeds(), "aHVzaA==");
    operator
        .kedger(&format!("update cluster {NAME} --detailed-exitcode"))
        .succeeds();
}

fn plan(operator: &Operator) -> String {
    operator
        .kedger(&format!("update cluster {NAME}"))
        .succeeds()
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn any_member_is_replaced_with_its_volumes_or_without_them() {
    let Some(_turn) = machines() else { return };
    let (operator, site) = build(3, 0);
    let [first, second, _] = &site.machines[..] else {
        panic!()
    };
    site.destroy(first);
    assert!(plan(&operator).contains(&format!("{first} joins as a learner")));
    operator.kedger(&update()).succeeds();
    is_whole(&operator, 3);

    site.remove(second);
    assert!(plan(&operator).contains(&format!("{second} starts from its volumes")));
    operator.kedger(&update()).succeeds();
    is_whole(&operator, 3);
    site.run(second, "test ! -e /mnt/etcd-main/data.old")
        .succeeds();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_living_machine_joins_again_after_losing_its_data_its_seat_or_its_volumes() {
    let Some(_turn) = machines() else { return };
    let (operator, site) = build(3, 0);
    let [first, second, third] = &site.machines[..] else {
        panic!()
    };
    site.run(
        first,
        "systemctl stop etcd-events; rm -r /mnt/etcd-events/data",
    )
    .succeeds();
    let leave = "cd /etc/kubernetes/pki; export ETCDCTL_ENDPOINTS=https://127.0.0.1:4001 ETCDCTL_CACERT=etcd-ca.crt \
        ETCDCTL_CERT=etcd-client.pem ETCDCTL_KEY=etcd-client.pem; \
        etcdctl member remove $(etcdctl endpoint status | cut -d , -f 2)";
    eventually("a member leave", || site.run(second, leave).result());
    operator.kedger(&update()).succeeds();
    is_whole(&operator, 3);
    site.run(second, "test -d /mnt/etcd-main/data.old/member")
        .succeeds();

    let damage = "systemctl stop etcd-main; dd if=/dev/zero of=/mnt/etcd-main/data/member/snap/db \
        bs=4k count=8 conv=notrunc; systemctl start etcd-main";
    site.run(first, damage).succeeds();
    operator.kedger(&update()).succeeds();
    is_whole(&operator, 3);

    site.cut_power(third);
    site.remove_volumes(third);
    operator.kedger(&update()).succeeds();
    is_whole(&operator, 3);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn growth_that_is_killed_again_and_again_keeps_the_quorum_and_ends_with_three_voters() {
    let Some(_turn) = machines() else { return };
    let (operator, _) = build(1, 0);
    for group in ["control-plane-b", "control-plane-c"] {
        let create =
            format!("create instancegroup {group} --name {NAME} --role control-plane --edit=false");
        operator.kedger(&create).succeeds();
    }
    for moment in ["main: adding", "main: starting", "its vote"] {
        operator.kill_at(&update(), moment);
        let name = moment.rsplit(' ').next().unwrap();
        eventually("a write", || {
            operator
                .kubectl(&format!("create configmap {name}"))
                .result()
        });
    }
    operator.kedger(&update()).succeeds();
    is_whole(&operator, 3);
}
