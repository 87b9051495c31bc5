//! Wrong input gets one clear answer, and nothing is stored.

use std::fs;

use crate::operator::{Operator, Ran};
use crate::support::has;

const CREATE: &str = "create cluster a.k8s.local --cloud local";

#[track_caller]
fn refused(operator: &Operator, arguments: &str, words: &[&str]) {
    operator.kedger(arguments).fails_saying(words);
    assert!(!operator.store().exists(), "`{arguments}` stored something");
}

fn line_of(text: &str, needle: &str) -> usize {
    text.lines().position(|line| line.contains(needle)).unwrap() + 1
}

#[test]
fn wrong_flags_are_named() {
    let operator = Operator::new();
    for (flags, words) in [
        ("--node-cuont 2", &["--node-cuont", "--node-count"][..]),
        ("--node-count many", &["--node-count", "many"]),
        ("--node-count -1", &["--node-count", "-1"]),
        (
            "--kubernetes-version 1.25.0",
            &["--kubernetes-version", "1.26"],
        ),
        ("--networking weave", &["--networking", "kubenet"]),
        (
            "--ssh-public-key ~/absent.pub",
            &["--ssh-public-key", "absent.pub"],
        ),
        (
            "--os-ext-network public",
            &["--os-ext-network", "'--os-ext-net'"],
        ),
        (
            "--os-octavia=False --subnets a --node-volume-size 9",
            &[
                "--os-octavia: the local cloud has no",
                "--subnets:",
                "--node-volume-size:",
            ],
        ),
        ("--timeout soon", &["--timeout", "soon"]),
        (
            "--set spec.cloudConfig.local.egress=maybe",
            &["egress", "true or false"],
        ),
        ("--dry-run", &["-o yaml"]),
    ] {
        refused(&operator, &format!("{CREATE} --yes {flags}"), words);
    }
    refused(
        &operator,
        "create cluster a.k8s.local --cloud aws",
        &["--cloud", "aws", "local"],
    );
    refused(
        &operator,
        "create cluster --cloud local",
        &["no cluster is named"],
    );
    refused(&operator, "create cluster ../a --cloud local", &["../a"]);
    refused(
        &operator,
        &format!("{CREATE} --name b.k8s.local"),
        &["a.k8s.local", "b.k8s.local"],
    );
}

#[test]
fn all_wrong_flags_are_named_at_once() {
    let long = "a".repeat(70);
    let arguments = format!(
        "create cluster {long}.local --cloud local --control-plane-count 2 --network-cidr 100.64.0.0/16 --yes"
    );
    refused(
        &Operator::new(),
        &arguments,
        &["63", "--control-plane-count", "--network-cidr", "overlaps"],
    );
}

#[test]
fn all_problems_of_a_manifest_are_named_at_once_with_their_lines() {
    let operator = Operator::new();
    let text = operator
        .kedger(&format!("{CREATE} --dry-run -o yaml"))
        .succeeds();
    let text = text
        .replace("networkCIDR: 172.28.0.0/16", "networkCIDR: 100.64.0.0/16")
        .replace("role: Node", "role: Worker");
    operator.write("cluster.yaml", &text);
    let places = ["networkCIDR", "role: Worker"]
        .map(|field| format!("cluster.yaml:{}: ", line_of(&text, field)));
    refused(
        &operator,
        "create -f cluster.yaml",
        &[&places[0], &places[1], "overlaps"],
    );
}

#[test]
fn files_that_cannot_be_read_are_named() {
    let operator = Operator::new();
    operator.write(
        "broken.yaml",
        "kind: Cluster\nspec:\n\tnetworkCIDR: 10.0.0.0/16\n",
    );
    refused(&operator, "create -f broken.yaml", &["broken.yaml:3"]);
    refused(
        &operator,
        "create -f absent.yaml",
        &["cannot read absent.yaml"],
    );
    operator.write("empty.yaml", "# nothing\n");
    refused(&operator, "create -f empty.yaml", &["empty.yaml"]);
}

#[test]
fn one_wrong_cluster_keeps_the_others_from_being_stored() {
    let operator = Operator::new();
    let good = operator
        .kedger(&format!("{CREATE} --dry-run -o yaml"))
        .succeeds();
    operator.write("all/good.yaml", &good);
    operator.write(
        "all/wrong.yaml",
        good.replace("a.k8s.local", "b.k8s.local")
            .replace("minSize: 1", "minSize: 9"),
    );
    refused(&operator, "create -f all", &["wrong.yaml"]);
}

#[test]
fn commands_on_a_cluster_that_does_not_exist_say_so() {
    let operator = Operator::new();
    for command in [
        "update cluster --yes",
        "validate cluster",
        "delete cluster --yes",
        "export kubeconfig",
        "get all",
        "toolbox render --out out",
    ] {
        refused(
            &operator,
            &format!("{command} --name a.k8s.local"),
            &["a.k8s.local"],
        );
    }
}

#[test]
fn extra_args_take_no_flag_that_has_a_field_or_that_kedger_depends_on() {
    let operator = Operator::new();
    for (assignment, words) in [
        ("kubelet.extraArgs.max-pods=9", "set kubelet.maxPods"),
        (
            "kubeAPIServer.extraArgs.authorization-mode=AlwaysAllow",
            "has a field",
        ),
        (
            "kubeAPIServer.extraArgs.anonymous-auth=true",
            "not supported",
        ),
        ("kubeAPIServer.extraArgs.etcd-cafile=/x", "not supported"),
        (
            "kubeScheduler.extraArgs.bind-address=0.0.0.0",
            "not supported",
        ),
        ("kubeProxy.extraArgs.--v=2", "leading dashes"),
        ("etcdClusters[0].extraArgs.data-dir=/x", "not supported"),
    ] {
        let draft =
            format!("create cluster a.b --cloud local --dry-run -o yaml --set spec.{assignment}");
        operator.kedger(&draft).fails_saying(&[words]);
    }
}

#[test]
fn with_json_output_an_error_has_a_code_and_a_subject() {
    let operator = Operator::new();
    let error = |arguments: &str| {
        let ran = operator.kedger(&format!("{arguments} -o json"));
        assert!(
            ran.status == Some(1) && ran.stderr.starts_with("error: "),
            "{ran:?}"
        );
        serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["errors"][0].take()
    };
    for command in ["update cluster", "validate cluster", "get cluster"] {
        let missing = error(&format!("{command} a.k8s.local"));
        assert_eq!(missing["code"], "not-found", "{command}");
        assert_eq!(missing["subjects"][0], "a.k8s.local", "{command}");
    }
    let wrong = error(&format!("{CREATE} --dry-run --kubernetes-version 1.25.0"));
    assert_eq!(wrong["code"], "invalid-input");
    assert!(
        wrong["subjects"][0]
            .as_str()
            .unwrap()
            .contains("--kubernetes-version")
    );
    assert_eq!(operator.kedger("update cluster a.k8s.local").stdout, "");
}

#[test]
fn an_image_without_systemd_is_named_before_anything_is_made() {
    let operator = Operator::new();
    operator.write("rootfs/etc/os-release", "");
    refused(
        &operator,
        &format!(
            "{CREATE} --yes --image {}",
            operator.path("rootfs").display()
        ),
        &["rootfs", "systemd"],
    );
}

#[test]
fn a_host_that_lacks_a_program_is_told_how_to_install_it() {
    if !has(
        rustix::process::geteuid().is_root(),
        "root, to hide a program",
    ) {
        return;
    }
    let operator = Operator::new();
    let script = format!("mount --bind /dev/null $(command -v runc) && kedger {CREATE}");
    Ran::of(
        operator
            .command("unshare")
            .args(["--mount", "sh", "-c", &script]),
    )
    .fails_saying(&["runc", "install"]);
    assert!(!operator.store().exists());
}

#[test]
fn without_root_the_operator_is_told_to_use_sudo() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::CommandExt;
    if !has(rustix::process::geteuid().is_root(), "root, to give it up") {
        return;
    }
    let operator = Operator::new();
    // The build folder need not be open to other users.
    fs::copy(crate::operator::KEDGER, operator.path("kedger")).unwrap();
    fs::set_permissions(operator.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    let mut command = operator.command(operator.path("kedger"));
    command.args(CREATE.split(' ')).uid(65534).gid(65534);
    // A process that another test is starting may still hold the copy open for writing.
    let ran: Ran = crate::support::eventually("it start", || command.output()).into();
    ran.fails_saying(&["root", "sudo"]);
    assert!(!operator.store().exists());
}
