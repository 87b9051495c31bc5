//! Workers' data volumes, in the cloud.

use serde_json::{Value, json};

use super::project::{NAME, Project, text};

const WORKERS: &str = "ig nodes-fsn1";

/// The data volumes in the order of their names, each with its ID, size and server.
fn volumes(project: &mut Project) -> Vec<Value> {
    let mut all = project.list("volumes");
    all.retain(|it| text(&it["name"]).starts_with("data."));
    all.sort_by_key(|it| it["name"].to_string());
    Vec::from_iter(
        all.iter()
            .map(|it| json!([it["id"], it["size"], it["server"]])),
    )
}

fn resize(project: &mut Project, size: u32) {
    let change = |spec: &mut Value| (spec["minSize"], spec["maxSize"]) = (json!(size), json!(size));
    project.change(WORKERS, change).succeeds();
    project.converge(NAME);
}

fn built() -> Option<Project> {
    let mut project = Project::new()?;
    project.create(NAME, "--node-count 2").succeeds();
    let add = |spec: &mut Value| {
        spec["volumes"] = json!([{"device": "/dev/xvdd", "size": 20}]);
        spec["volumeMounts"] =
            json!([{"device": "/dev/xvdd", "filesystem": "ext4", "path": "/data"}]);
    };
    project.change(WORKERS, add).succeeds();
    project.converge(NAME);
    Some(project)
}

#[test]
fn a_volume_follows_its_machine_grows_and_outlives_its_group_and_its_cluster() {
    let Some(mut project) = built() else { return };
    let first = volumes(&mut project);
    assert!(
        first.len() == 2 && first[0][2].is_u64() && first[0][2] != first[1][2],
        "{first:?}"
    );

    project.ask(&format!("DELETE /servers/{}", first[0][2]), Value::Null);
    project
        .change(WORKERS, |spec| spec["volumes"][0]["size"] = json!(30))
        .succeeds();
    project.converge(NAME);
    let grown = volumes(&mut project);
    assert_eq!(grown[1], json!([first[1][0], 30, first[1][2]]));
    assert!(
        grown[0][0] == first[0][0] && grown[0][2].is_u64() && grown[0][2] != first[0][2],
        "{grown:?}"
    );
    (project.change(WORKERS, |spec| spec["volumes"][0]["size"] = json!(25))).fails_saying(&[
        "spec.volumes of nodes-fsn1",
        "cannot shrink, from 30 GB to 25 GB",
    ]);

    let [volume, other] = [&grown[0][0], &grown[1][2]];
    project.ask(
        &format!("POST /volumes/{volume}/actions/detach"),
        Value::Null,
    );
    project.ask(
        &format!("POST /volumes/{volume}/actions/attach"),
        json!({"server": other}),
    );
    project
        .apply(NAME)
        .fails_saying(&["is attached to nodes-fsn1-", "unmount it there"]);
    project.ask(
        &format!("POST /volumes/{volume}/actions/detach"),
        Value::Null,
    );

    resize(&mut project, 1);
    assert_eq!(volumes(&mut project)[1], json!([first[1][0], 30, null]));
    resize(&mut project, 2);
    let back = volumes(&mut project);
    assert!(back.len() == 2 && back[1][2].is_u64(), "{back:?}");

    let deleted = project.delete(NAME).succeeds();
    assert!(
        deleted.contains("data.0.xvdd.nodes-fsn1") && deleted.contains("the data of a worker"),
        "{deleted}"
    );
    assert_eq!(volumes(&mut project).len(), 2);
    assert_eq!(project.report()["left"].as_array().unwrap().len(), 2);
}

#[test]
fn volumes_that_cannot_work_are_refused_and_a_flag_deletes_the_others() {
    let Some(mut project) = built() else { return };
    for (key, value, said) in [
        (
            "device",
            "/dev/nvme1n1",
            "volumeMounts[0].device: is not among spec.volumes",
        ),
        ("path", "/var/lib", "overlaps /var/lib/containerd"),
        ("path", "/data/../etc", "is not an absolute path"),
        ("filesystem", "xfs", "cannot change its filesystem"),
    ] {
        (project.change(WORKERS, |spec| spec["volumeMounts"][0][key] = json!(value)))
            .fails_saying(&[said]);
    }
    project
        .change("cluster", |spec| {
            spec["clusterAutoscaler"] = json!({"enabled": true})
        })
        .succeeds();
    project
        .change(WORKERS, |spec| spec["maxSize"] = json!(3))
        .succeeds();
    project
        .apply(NAME)
        .fails_saying(&["spec.volumes of nodes-fsn1", "autoscaler"]);
    project
        .run(&format!(
            "kedger delete cluster {NAME} --yes --delete-volumes"
        ))
        .succeeds();
    project.ends_with(&[]);
}
