//! Replacing every lasting key, as after the loss of a laptop.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::cluster::{Cluster, NAME};
use super::load::Load;
use crate::operator::Ran;

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn every_key_is_rotated_while_serving_and_the_old_ones_open_nothing() {
    let Some(cluster) = Cluster::create(3, 2, "1.34.3") else {
        return;
    };
    let secret = "create secret generic word --from-literal=word=swordfish";
    cluster.kubectl(secret).succeeds();
    let laptop = Laptop::of(&cluster);
    for (_, attempt) in laptop.try_everything() {
        attempt.succeeds();
    }
    let (load, boots) = (Load::start(&cluster.operator), cluster.boots());

    let laps = ["create", "promote", "distrust"].map(|step| {
        cluster.kedger(&format!("{step} keypair all")).succeeds();
        cluster.update();
        load.lap()
    });
    load.finish();

    for (refusal, attempt) in laptop.try_everything() {
        let is_refused = attempt.status != Some(0) && attempt.stderr.contains(refusal);
        assert!(is_refused, "{attempt:?}");
    }
    let read = "get secret word -o 'go-template={{.data.word | base64decode}}'";
    assert_eq!(cluster.kubectl(read).succeeds(), "swordfish");
    a_named_user_has_her_groups_and_no_rights(&cluster);
    cluster.is_at_rest(3, 2);
    assert_eq!(cluster.boots(), boots, "no machine is new, or has rebooted");
    laps.iter().for_each(|gaps| gaps.are_short());
}

/// Copies of the credentials that an operator had.
struct Laptop<'a> {
    cluster: &'a Cluster,
    token: String,
}

impl<'a> Laptop<'a> {
    fn of(cluster: &'a Cluster) -> Self {
        let operator = &cluster.operator;
        let ssh = &operator.record(NAME, "keys")["ssh"];
        let [private, public] = ["private", "public"].map(|part| ssh[part].as_str().unwrap());
        operator.write("old/ssh", private);
        fs::set_permissions(operator.path("old/ssh"), Permissions::from_mode(0o600)).unwrap();
        fs::copy(operator.path(".kube/config"), operator.path("old/config")).unwrap();
        // Public clouds give the key that a server is made with to root as well.
        let admit = format!("mkdir -p /root/.ssh; echo '{public}' >>/root/.ssh/authorized_keys");
        for machine in cluster.machines() {
            cluster.site.run(&machine, &admit).succeeds();
        }
        let token = cluster.kubectl("create token default --duration 2h");
        Self {
            token: token.succeeds().trim().to_owned(),
            cluster,
        }
    }

    /// Each attempt comes with the words in which it would be refused.
    fn try_everything(&self) -> Vec<(&'static str, Ran)> {
        let cluster = self.cluster;
        let server = cluster.kubectl("config view -o jsonpath={.clusters[0].cluster.server}");
        // It is the server that must refuse, so the client does not check it.
        let get = format!(
            "get --raw /api --insecure-skip-tls-verify -s {}",
            server.succeeds()
        );
        let logins = [
            "--kubeconfig old/config".to_owned(),
            format!("--kubeconfig /dev/null --token {}", self.token),
        ];
        let at_api = logins.map(|login| ("logged in", cluster.kubectl(&format!("{get} {login}"))));
        let at_machines = cluster.machines().into_iter().flat_map(|machine| {
            let log_in = |user| cluster.log_in(user, &machine, "old/ssh");
            ["kedger", "root"].map(|user| ("Permission denied", log_in(user)))
        });
        at_api.into_iter().chain(at_machines).collect()
    }
}

fn a_named_user_has_her_groups_and_no_rights(cluster: &Cluster) {
    let user = "--as ann --as-group a --as-group b --as-group c";
    (cluster.kedger(&format!("export kubeconfig {user} --kubeconfig ann"))).succeeds();
    let review = cluster
        .kubectl("--kubeconfig ann auth whoami -o json")
        .json();
    let user = &review["status"]["userInfo"];
    assert_eq!(user["username"], "ann");
    assert_eq!(
        user["groups"],
        json!(["a", "b", "c", "system:authenticated"])
    );
    (cluster.kubectl("--kubeconfig ann get secrets")).fails_saying(&["Forbidden"]);
}
