use kedger_spec::*;

use crate::{CLUSTER, assert_problems, manifests, source};

fn documents(text: &str) -> Vec<Document> {
    read(&[source(text)]).unwrap()
}

fn stored(name: &str) -> Option<Manifests> {
    assert!(
        check_cluster_name(name).is_ok(),
        "{name} must not reach a store"
    );
    (name == "demo.test").then(|| manifests(CLUSTER))
}

#[test]
fn documents_in_any_order_find_their_cluster() {
    let other = CLUSTER.replace("demo.test", "other.test");
    let mut all = [documents(CLUSTER), documents(&other)].concat();
    all.reverse();
    assert_eq!(
        Vec::from_iter(cluster_names(&all)),
        ["demo.test", "other.test"]
    );
    assert_eq!(
        gather(all, |_| None).unwrap(),
        [manifests(CLUSTER), manifests(&other)]
    );
}

#[test]
fn a_new_group_joins_a_stored_cluster() {
    let group = documents(&CLUSTER.replace("web", "batch")).split_off(2);
    let cluster = gather(group, stored).unwrap().remove(0);
    assert_eq!(
        Vec::from_iter(cluster.groups.iter().map(Document::name)),
        ["batch", "cp", "web"]
    );
}

#[test]
fn nothing_stored_is_replaced() {
    let problems = gather(documents(CLUSTER), stored).unwrap_err();
    assert_problems(
        &problems.0,
        &["c.yaml:4: Cluster \"demo.test\" already exists"],
    );
    let problems = gather(documents(CLUSTER).split_off(2), stored).unwrap_err();
    assert_problems(
        &problems.0,
        &["c.yaml:28: InstanceGroup \"web\" already exists"],
    );
}

#[test]
fn repeats_and_strays_are_refused() {
    let problems = gather(documents(&CLUSTER.replace("web", "cp")), |_| None).unwrap_err();
    assert_problems(
        &problems.0,
        &["c.yaml:28: InstanceGroup \"cp\" is given twice, first at c.yaml:20"],
    );

    let strays = CLUSTER
        .replacen("kops.k8s.io/cluster: demo.test", "", 1)
        .replace("demo.test}", "../x}");
    let strays = documents(&strays).split_off(1);
    assert!(cluster_names(&strays).is_empty());
    assert_problems(
        &gather(strays, stored).unwrap_err().0,
        &[
            "c.yaml:20: InstanceGroup \"cp\" does not say which cluster",
            "c.yaml:27: metadata.labels[\"kops.k8s.io/cluster\"]: there is no cluster \"../x\"",
        ],
    );
}
