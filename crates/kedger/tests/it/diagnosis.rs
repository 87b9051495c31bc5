//! Checks of `diagnose`, `ssh`, `logs` and `toolbox dump`, for the clusters that other tests boot.

use std::fs;

use serde_json::{Value, json};

use crate::operator::{Operator, Ran};
use crate::support::eventually;

/// Waits until the findings are exactly these causes, and gives the first.
#[track_caller]
pub fn finds(operator: &Operator, cluster: &str, causes: &[&str]) -> Value {
    eventually("the findings", || {
        let ran = operator.kedger(&format!("diagnose cluster {cluster} -o json"));
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        let findings = report["findings"].as_array().unwrap();
        assert_eq!(ran.status, Some(i32::from(!findings.is_empty())));
        match findings.iter().map(|finding| &finding["cause"]).eq(causes) {
            true => Ok(report["findings"][0].clone()),
            false => Err(report),
        }
    })
}

#[track_caller]
pub fn finds_nothing(operator: &Operator, cluster: &str) {
    let ran = operator.kedger(&format!("diagnose cluster {cluster} -o json"));
    assert_eq!(ran.json(), json!({ "findings": [] }));
}

/// `machine` is the beginning of one machine's name.
pub fn ssh_and_logs_work(operator: &Operator, cluster: &str, machine: &str) {
    let ssh = format!("ssh --name {cluster} {machine}");
    let ran = operator.kedger(&format!(
        "{ssh} -- sh -c 'hostname; echo \"a  b\" >&2; exit 7'"
    ));
    assert!(ran.stdout.starts_with(machine), "{ran:?}");
    assert_eq!((ran.status, ran.stderr.as_str()), (Some(7), "a  b\n"));
    let shell = |script: String| Ran::of(operator.command("sh").args(["-c", &script])).succeeds();
    assert_eq!(
        shell(format!("echo in | kedger {ssh} -- 'tr a-z A-Z'")),
        "IN\n"
    );
    let typed = format!(
        "echo 'stty size; exit' | script -qec 'stty rows 31 cols 97; kedger {ssh}' /dev/null"
    );
    assert!(
        shell(typed).contains("31 97"),
        "a shell gets a terminal of the operator's size"
    );

    let logs = format!("logs --name {cluster} {machine}");
    let stages = operator
        .kedger(&format!("{logs} kedger-setup --lines 50"))
        .succeeds();
    assert!(stages.contains("| download | 4 of "), "{stages}");
    operator
        .kedger(&format!("{logs} kublet"))
        .fails_saying(&["has no unit kublet"]);
    operator
        .kedger(&format!("logs --name {cluster} nobody"))
        .fails_saying(&["has no machine nobody", machine]);
}

/// Has a machine print every secret into its journal, and searches the bundle for them.
pub fn a_dump_has_logs_and_no_secret(
    operator: &Operator,
    cluster: &str,
    machine: &str,
    mut secrets: Vec<String>,
) {
    let on_machine = |line: &str| {
        let line = shlex::try_quote(line).unwrap();
        operator
            .kedger(&format!("ssh --name {cluster} {machine} -- {line}"))
            .succeeds()
    };
    // A control plane holds the CA's key and keys of its own, whose lines have nothing else in common.
    let keys = on_machine(
        "sudo sh -c 'cat /etc/kubernetes/pki/*' | sed -n '/BEGIN.*PRIVATE/,/END/p' | tee >(logger -t leak)",
    );
    secrets.extend(
        keys.lines()
            .filter(|line| line.len() == 64)
            .map(str::to_owned),
    );
    assert!(secrets.len() > 10);
    on_machine(&format!(
        "logger -t leak canary {} {}; sudo journalctl --sync",
        secrets[0], secrets[1]
    ));

    let dump = operator
        .kedger(&format!("toolbox dump {cluster} --dir bundle -o json"))
        .json();
    let name = dump["instances"]
        .as_array()
        .unwrap()
        .iter()
        .find_map(|instance| {
            instance["name"]
                .as_str()
                .filter(|name| name.starts_with(machine))
        });
    let read = |file: &str| fs::read_to_string(operator.path(&format!("bundle/{file}"))).unwrap();
    let name = name.unwrap();
    assert!(read(&format!("{name}/journal.log")).contains("canary (secret) (secret)"));
    assert!(
        read(&format!("{name}/stages.txt")).contains("complete")
            && read("kubernetes/pods.json").contains("coredns")
    );
    let everything = Ran::of(operator.command("grep").args(["-rh", "", "bundle"])).succeeds()
        + &dump.to_string();
    for secret in secrets {
        assert!(!everything.contains(&secret), "the bundle holds {secret}");
    }
}

/// The lines of the keys in a cluster's state.
pub fn stored_secrets(keys: &Value) -> Vec<String> {
    let text = keys.to_string();
    let private = text.split("PRIVATE KEY-----\\n").skip(1).step_by(2);
    let lines = private
        .flat_map(|key| key.split("\\n"))
        .filter(|line| line.len() >= 64);
    let symmetric = keys["secretsKey"].as_str().unwrap();
    [symmetric]
        .into_iter()
        .chain(lines)
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_cluster_that_is_only_stored_is_diagnosed_in_every_format() {
    let operator = Operator::new();
    let manifests = operator.kedger("create cluster a.k8s.local --cloud local --dry-run -o yaml");
    operator.write("cluster.yaml", manifests.succeeds());
    operator.kedger("create -f cluster.yaml").succeeds();
    let finding = finds(&operator, "a.k8s.local", &["not-built"]);
    let fields = [
        "link", "cause", "machines", "stage", "message", "evidence", "help",
    ];
    assert!(
        fields.iter().all(|field| finding.get(field).is_some()),
        "{finding}"
    );
    for (format, words) in [
        ("yaml", "cause: not-built"),
        ("table", "cause     not-built"),
    ] {
        let ran = operator.kedger(&format!("diagnose cluster a.k8s.local -o {format}"));
        assert!(
            ran.status == Some(1) && ran.stdout.contains(words),
            "{ran:?}"
        );
    }
    operator
        .kedger("ssh --name a.k8s.local nodes -- true")
        .fails_saying(&["does not exist", "machine-missing"]);
}
