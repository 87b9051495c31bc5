//! What the first release has stored and built.
//!
//! Commit c84587c wrote the stores in `tests/released`, for a cluster in the simulator. Their keys
//! open nothing. They must never be written anew by a later build.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::copy_folder;
use crate::day_two::narration::Running;
use crate::hetzner_paper::project::Project;
use crate::local::production::{KUBERNETES_CERTIFICATES, lasting_certificates};
use crate::operator::Ran;
use crate::simulation::Simulation;
use crate::support::{has, machines, workspace};
use crate::terraform::desk::{Desk, TOFU};

const NAME: &str = "old.k8s.local";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/released")
        .join(name)
}

/// Whether `new` says all that `old` does.
fn includes(new: &Value, old: &Value) -> bool {
    match old {
        Value::Object(fields) => fields.iter().all(|(key, old)| includes(&new[key], old)),
        old => new == old,
    }
}

fn open(project: &mut Project, store: &str) {
    copy_folder(&fixture(store), &project.operator.store());
}

fn kedger(project: &mut Project, command: &str) -> Ran {
    project.run(&format!("kedger {command} --name {NAME}"))
}

#[test]
fn every_released_store_opens_and_loses_nothing_when_it_is_written_again() {
    let Some(mut project) = Project::new() else {
        return;
    };
    for store in ["plain", "backed-up", "mid-roll", "mid-rotation"] {
        open(&mut project, store);
        let records =
            |project: &Project| ["cluster", "keys"].map(|it| project.operator.record(NAME, it));
        let [record, keys] = records(&project);
        let manifests = fs::read_to_string(fixture(store).join(NAME).join("manifests.yaml"));
        assert_eq!(
            kedger(&mut project, "get all -o yaml").succeeds(),
            manifests.unwrap()
        );
        for command in [
            "get keypairs",
            "export kubeconfig --admin",
            "toolbox render --out rendered",
        ] {
            kedger(&mut project, command).succeeds();
        }
        project.run("rm -r rendered").succeeds();
        // Both records are read and written for this.
        let rotation = match store {
            "mid-rotation" => "distrust keypair etcd-ca",
            _ => "create keypair etcd-ca",
        };
        let rotated = kedger(&mut project, rotation);
        if store == "mid-rotation" {
            rotated.fails_saying(&["kedger update cluster"]);
            continue;
        }
        rotated.succeeds();
        let [new_record, mut new_keys] = records(&project);
        new_keys["etcd"] = keys["etcd"].clone();
        assert!(
            includes(&new_record, &record) && new_keys == keys,
            "{store}"
        );
    }
    project.ends_with(&[]);
}

#[test]
fn a_released_encrypted_state_and_its_copy_open_with_the_passphrase() {
    let Some(mut project) = Project::new() else {
        return;
    };
    open(&mut project, "encrypted");
    kedger(&mut project, "get keypairs").fails_saying(&["no passphrase"]);
    let script = format!(
        "export KEDGER_STATE_PASSPHRASE='correct horse battery' KOPS_CLUSTER_NAME={NAME}
        kedger recover state --from .local/state/kedger --state copy --yes &&
        kedger decrypt state --yes && kedger decrypt state --yes --state copy"
    );
    project.run(&script).succeeds();
    for file in ["cluster.record.json", "keys.record.json"] {
        let stores = [
            fixture("plain"),
            project.operator.store(),
            project.operator.path("copy"),
        ];
        let [plain, decrypted, copy] = stores.map(|it| fs::read(it.join(NAME).join(file)).unwrap());
        assert!(decrypted == plain && copy == plain, "{file}");
    }
}

#[test]
fn a_released_backup_is_listed_and_passes_the_checks_of_a_restore() {
    let Some(mut project) = Project::new() else {
        return;
    };
    open(&mut project, "backed-up");
    let id = kedger(&mut project, "get backups -o json").json()[0]["id"].take();
    // It gets no further, since the cluster was in another project.
    let intact = format!("backup {} is intact", id.as_str().unwrap());
    kedger(&mut project, "restore cluster").fails_saying(&[&intact, "another project"]);
    project.ends_with(&[]);
}

#[test]
fn a_released_terraform_state_is_planned_without_a_new_identity_and_serves_as_a_store() {
    let Some(desk) = Desk::paper(TOFU) else {
        return;
    };
    desk.sh(&format!("cp -r '{}'/. .", fixture("terraform").display()))
        .succeeds();
    desk.run("init").succeeds();
    let state: Value = serde_json::from_str(&desk.read("terraform.tfstate")).unwrap();
    desk.run("plan -refresh=false -out plan").succeeds();
    let plan = desk.run("show -json plan").json();
    for (index, change) in plan["resource_changes"]
        .as_array()
        .unwrap()
        .iter()
        .enumerate()
    {
        let stored = &state["resources"][index]["instances"][0]["attributes"];
        assert!(
            includes(&change["change"]["before"], stored),
            "{}",
            change["address"]
        );
        let actions = change["change"]["actions"].as_array().unwrap();
        assert!(!actions.contains(&json!("delete")), "{}", change["address"]);
    }
    let keypairs = desk.kedger(&format!(
        "get keypairs --name {NAME} --state terraform.tfstate"
    ));
    assert!(keypairs.succeeds().contains("kubernetes-ca"));
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_running_cluster_of_the_first_release_is_updated_rolled_restored_and_deleted() {
    let program = workspace().join("target/tools/released/kedger");
    let turn = has(
        program.exists(),
        "the first release, which scripts/drills builds",
    )
    .then(machines);
    let Some(Some(_turn)) = turn else { return };
    let mut simulation = Simulation::start("hetzner --s3 --public-s3 --kubernetes-version=1.34.3");
    (simulation.operator.variables).push(("KOPS_CLUSTER_NAME".into(), NAME.into()));
    let operator = &simulation.operator;
    let old = |arguments: &str| Ran::of(operator.command(&program).args(arguments.split(' ')));
    let new = |arguments: &str| Running::start(operator, arguments).wait();
    let ids = || {
        operator
            .kubectl("get nodes -o jsonpath={.items[*].spec.providerID}")
            .succeeds()
    };
    let on = |machine: &str, script: &str| {
        new(&shlex::try_join(["ssh", machine, "--", "sudo", "sh", "-c", script]).unwrap()).stdout
    };
    old("create cluster --cloud hetzner --zones fsn1 --networking kubenet --kubernetes-version 1.34.3 --yes").succeeds();
    operator
        .kubectl("create secret generic before --from-literal=word=hush")
        .succeeds();
    let backup = old("create backup -o json").json()["id"].take();
    operator.kubectl("create configmap later").succeeds();

    // That release has given the operator's key to the control plane, the state and its copies.
    let secret = simulation.variable("S3_SECRET_ACCESS_KEY");
    let holders = || {
        let recover =
            "rm -rf copy; kedger recover state --from $KOPS_STATE_STORE --state copy --yes >&2";
        let decode = "import base64, json, sys; [print(base64.b64decode(text)) for path in sys.argv[1:] for text in json.load(open(path))['files'].values()]";
        let stored = simulation.sh(&format!(
            "{recover}; python3 -c \"{decode}\" copy/*/backups/*/state*.json"
        ));
        [
            on("control-plane", "cat /etc/kedger-backup/*"),
            stored.succeeds(),
        ]
        .map(|text| text.contains(secret))
    };
    assert_eq!(holders(), [true; 2]);

    let before = ids();
    let updated = new("update cluster --yes --admin --timeout 8m");
    assert!(updated.stderr.contains("KEDGER_BACKUP_ACCESS_KEY_ID"));
    updated.succeeds();
    assert_eq!((ids(), holders()), (before.clone(), [false; 2]));
    for machine in ["control-plane", "nodes"] {
        assert!(lasting_certificates(&on(machine, KUBERNETES_CERTIFICATES)) >= 2);
    }
    assert_eq!(new("update cluster -o json").json()["changes"], json!([]));
    new("rolling-update cluster --yes").succeeds();
    assert_eq!(ids(), before);

    new("rolling-update cluster --yes --force --validation-timeout 4m").succeeds();
    assert!(ids().split(' ').all(|id| !before.contains(id)));
    new(&format!("restore cluster --yes --backup {backup}")).succeeds();
    let word = operator.kubectl("get secret before -o jsonpath={.data.word}");
    assert_eq!(word.succeeds(), "aHVzaA==");
    operator
        .kubectl("get configmap later")
        .fails_saying(&["NotFound"]);
    new("validate cluster --wait 2m").succeeds();
    new("delete cluster --yes").succeeds();
    assert_eq!(simulation.end(), [""; 0]);
}
