//! States that are behind their cluster or damaged, in a project whose servers do not boot.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::copy_folder;
use crate::hetzner_paper::KINDS;
use crate::hetzner_paper::project::{NAME, Project, apply};
use crate::operator::Ran;

const BEHIND: &[&str] = &["is behind its cluster", "kedger recover state"];
const WORKERS: &str = "edit ig nodes-fsn1 --set spec.minSize=2 --set spec.maxSize=2";

fn kedger(project: &mut Project, command: &str) -> Ran {
    project.run(&format!("kedger {command} --name {NAME}"))
}

fn save(project: &Project, copy: &str) {
    copy_folder(&project.operator.store(), &project.operator.path(copy));
}

fn put_back(project: &Project, copy: &str) {
    copy_folder(&project.operator.path(copy), &project.operator.store());
}

/// The flag that keeps backups apart from the state.
fn apart(project: &Project) -> String {
    let store = project.operator.path("kept");
    format!(
        "--set 'spec.etcdClusters[*].backups.backupStore={}'",
        store.display()
    )
}

fn resources(project: &mut Project) -> BTreeSet<u64> {
    let all = KINDS.iter().flat_map(|kind| project.list(kind));
    all.map(|one| one["id"].as_u64().unwrap()).collect()
}

#[test]
fn a_state_from_before_the_cluster_grew_changes_nothing_until_it_is_recovered() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, &apart(&project));
    save(&project, "old");
    for group in ["b", "c"] {
        kedger(
            &mut project,
            &format!("create ig {group} --role control-plane --edit=false"),
        )
        .succeeds();
    }
    project.converge(NAME);
    let (before, record) = (
        resources(&mut project),
        project.operator.record(NAME, "cluster"),
    );

    // It is the same whether the old copy is in another store or in the usual one.
    project
        .run(&format!("{} --state old", apply(NAME)))
        .fails_saying(BEHIND);
    put_back(&project, "old");
    project.preview(NAME).fails_saying(BEHIND);
    for command in [
        WORKERS,
        "create keypair ssh",
        "create backup",
        "update cluster --yes",
        "delete ig nodes-fsn1 --yes",
    ] {
        kedger(&mut project, command).fails_saying(BEHIND);
    }
    // Without the cloud, the backup store tells.
    project
        .run(&format!("HCLOUD_TOKEN= kedger {WORKERS} --name {NAME}"))
        .fails_saying(BEHIND);
    assert_eq!(resources(&mut project), before);

    kedger(&mut project, "recover state --yes").succeeds();
    assert_eq!(project.operator.record(NAME, "cluster"), record);
    assert_eq!(project.changes(NAME), [""; 0]);
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn a_machine_that_the_state_has_never_heard_of_stays_even_without_a_serial() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    save(&project, "old");
    kedger(&mut project, WORKERS).succeeds();
    project.converge(NAME);
    for mut volume in project.list("volumes") {
        volume["labels"]
            .as_object_mut()
            .unwrap()
            .remove("kedger/state-serial");
        let labels = serde_json::json!({ "labels": volume["labels"] });
        project.ask(&format!("PUT /volumes/{}", volume["id"]), labels);
    }
    put_back(&project, "old");
    project
        .apply(NAME)
        .fails_saying(&["never heard of them: machine nodes-fsn1"]);
    assert_eq!(project.list("servers").len(), 3);
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn delete_asks_the_cloud_from_any_state_and_heeds_its_protection() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.create(NAME, "").succeeds();
    save(&project, "unbuilt");
    kedger(
        &mut project,
        "edit cluster --set spec.deletionProtection=true",
    )
    .succeeds();
    project.converge(NAME);
    let (before, old) = (
        resources(&mut project),
        "delete cluster --yes --state unbuilt",
    );
    kedger(&mut project, old).fails_saying(&["is protected"]);
    project
        .run(&format!("HCLOUD_TOKEN= kedger {old} --name {NAME}"))
        .fails_saying(&["--unregister"]);
    assert_eq!(resources(&mut project), before);

    kedger(
        &mut project,
        "edit cluster --set spec.deletionProtection=false",
    )
    .succeeds();
    project.converge(NAME);
    kedger(&mut project, old).succeeds();
    project.ends_with(&[]);
}

#[test]
fn a_state_with_a_file_missing_or_halved_is_never_overwritten_and_is_recovered() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    let folder = project.operator.store().join(NAME);
    let manifests = kedger(&mut project, "get all -o yaml").succeeds();
    project.operator.write("same.yaml", &manifests);
    project.create("b.k8s.local", "").succeeds();
    for file in ["manifests.yaml", "keys.record.json", "cluster.record.json"] {
        let (path, whole) = (folder.join(file), fs::read(folder.join(file)).unwrap());
        for is_missing in [true, false] {
            match is_missing {
                true => fs::remove_file(&path).unwrap(),
                false => fs::write(&path, [&whole[..whole.len() / 2], b"\n\t]"].concat()).unwrap(),
            }
            project
                .run("kedger create -f same.yaml")
                .fails_saying(&["kedger recover state"]);
            assert!(
                project
                    .run("kedger get clusters")
                    .succeeds()
                    .contains("b.k8s.local")
            );
            kedger(&mut project, "recover state --yes").succeeds();
            assert!(fs::read(&path).unwrap() == whole, "{file}");
        }
    }
    fs::remove_file(folder.join("format")).unwrap();
    assert_eq!(project.changes(NAME), [""; 0]);
    fs::remove_file(folder.join("manifests.yaml")).unwrap();
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn creating_a_cluster_again_names_the_command_that_carries_on() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    let said = project
        .create(NAME, "--yes")
        .fails_saying(&["kedger update cluster"]);
    assert!(!said.contains("delete"), "{said}");
    let said = project
        .create(NAME, "--state other")
        .fails_saying(&["kedger recover state"]);
    assert!(!said.contains("delete"), "{said}");
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn a_removal_is_refused_while_a_new_key_is_waiting() {
    let Some(mut project) = Project::new() else {
        return;
    };
    project.build(NAME, "");
    kedger(&mut project, "delete ig nodes-fsn1").succeeds();
    kedger(&mut project, "create keypair etcd-ca").succeeds();
    let worker = project.find("servers", "nodes")["name"].clone();
    for removal in ["ig nodes-fsn1", &format!("instance {worker} --cloudonly")] {
        kedger(&mut project, &format!("delete {removal} --yes")).fails_saying(&["keys or secrets"]);
    }
    project.apply(NAME).succeeds();
    kedger(&mut project, "delete ig nodes-fsn1").succeeds();
}

/// The keys in the copy of the state that is among the backups.
fn recoverable_keys(project: &mut Project) -> Value {
    let recover = "rm -rf spare; kedger recover state --from kept --state spare --yes >&2";
    project
        .run(&format!("{recover}; cat spare/*/keys.record.json"))
        .json()
}

fn an_old_state_harms_nothing(seed: u64) {
    let Some(mut project) = Project::new() else {
        return;
    };
    let mut random = fastrand::Rng::with_seed(seed);
    project.create(NAME, &apart(&project)).succeeds();
    let mut story = Vec::new();
    for moment in 0..4 {
        save(&project, &format!("moment-{moment}"));
        let size = 1 + (moment + seed) % 3;
        let step = match random.u8(..5) {
            0 => format!("create ig more-{moment} --edit=false"),
            1 => format!("edit ig nodes-fsn1 --set spec.minSize={size} --set spec.maxSize={size}"),
            2 => format!(
                "create keypair {}",
                ["secrets-encryption", "etcd-ca", "service-account", "ssh"][moment as usize]
            ),
            3 => format!(
                "create ig plane-{moment} --role control-plane --edit=false --name {NAME} && kedger create ig other-{moment} --role control-plane --edit=false"
            ),
            _ => format!("edit cluster --set spec.sshAccess=192.0.2.{moment}/32"),
        };
        // Control planes are added to a cluster that is built.
        if moment > 0 || !step.contains("plane") {
            kedger(&mut project, &step).succeeds();
        }
        // An update that finds nothing to do leaves no older state behind.
        kedger(
            &mut project,
            &format!("edit cluster --set spec.cloudLabels=moment={moment}"),
        )
        .succeeds();
        project.apply(NAME).succeeds();
        story.push(step);
    }
    let (before, keys) = (
        resources(&mut project),
        project.operator.record(NAME, "keys"),
    );
    let commands = [
        "update cluster --yes",
        "update cluster --phase infrastructure --yes",
        "reconcile cluster --yes",
        "rolling-update cluster --force --cloudonly --yes",
        "upgrade cluster --kubernetes-version 1.35.0 --yes",
        "restore cluster --yes",
        "delete ig nodes-fsn1 --yes",
        "edit cluster --set spec.additionalSans=a.example.test",
        "create keypair aggregator-ca",
        "move cluster --to moved --yes",
    ];
    for _ in 0..6 {
        let (moment, command) = (random.u8(..4), random.choice(commands).unwrap());
        put_back(&project, &format!("moment-{moment}"));
        let ran = project.run(&format!("rm -rf moved; kedger {command} --name {NAME}"));
        let context =
            format!("seed {seed}: {story:?}, then {command:?} from moment {moment}: {ran:?}");
        assert!(
            ran.status == Some(1) || command.starts_with("move"),
            "{context}"
        );
        assert_eq!(resources(&mut project), before, "{context}");
        assert!(recoverable_keys(&mut project) == keys, "{context}");
    }
    put_back(&project, &format!("moment-{}", random.u8(..4)));
    project.delete(NAME).succeeds();
    project.ends_with(&[]);
}

#[test]
fn no_command_from_an_old_state_deletes_a_resource_or_loses_a_key() {
    crate::cutting::for_each(&[1, 2, 3], 3, |seed| an_old_state_harms_nothing(*seed));
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn the_same_holds_for_forty_more_seeds() {
    crate::cutting::for_each(&Vec::from_iter(4..44), 8, |seed| {
        an_old_state_harms_nothing(*seed)
    });
}
