//! Documents that take the place of stored ones.

use kedger_spec::*;
use serde_json::json;

use crate::{CLUSTER, assert_problems, edited, manifests, source};

fn stored() -> Manifests {
    let mut stored = manifests(CLUSTER);
    for document in stored.groups.iter_mut().chain([&mut stored.cluster]) {
        document.set_creation_timestamp("2020-01-01T00:00:00Z");
        document.set_config_base("file:///state/demo.test");
    }
    stored
}

fn replaced(text: &str, force: bool) -> Result<Manifests, Problems> {
    let stored = |name: &str| (name == "demo.test").then(stored);
    replace(read(&[source(text)]).unwrap(), stored, force).map(|mut all| all.remove(0))
}

#[test]
fn the_same_manifests_change_nothing() {
    assert_eq!(replaced(CLUSTER, false), Ok(stored()));
    let elsewhere = edited(
        "spec:\n",
        "  generation: 7\nspec:\n  configBase: s3://other\n",
    );
    assert_eq!(replaced(&elsewhere, false), Ok(stored()));
}

#[test]
fn a_changed_document_gets_the_next_generation_and_the_others_stay() {
    let text = edited("maxSize: 3", "maxSize: 4");
    let new = replaced(text.rsplit("---\n").next().unwrap(), false).unwrap();
    assert_eq!(
        (&new.cluster, &new.groups[0]),
        (&stored().cluster, &stored().groups[0])
    );
    let web = new.groups[1].value();
    assert_eq!(web["spec"]["maxSize"], 4);
    assert_eq!(web["metadata"]["generation"], json!(1));
    assert_eq!(web["metadata"]["creationTimestamp"], "2020-01-01T00:00:00Z");
}

#[test]
fn only_force_creates() {
    let group = edited("name: web", "name: batch");
    let cluster = CLUSTER.replace("demo.test", "new.test");
    let problems = |text| replaced(text, false).unwrap_err().0;
    assert_problems(
        &problems(&group),
        &["c.yaml:28: InstanceGroup \"batch\" does not exist"],
    );
    assert_problems(
        &problems(&cluster),
        &["c.yaml:4: Cluster \"new.test\" does not exist"],
    );
    assert_eq!(replaced(&group, true).unwrap().groups.len(), 3);
    assert_eq!(replaced(&cluster, true), Ok(manifests(&cluster)));
}
