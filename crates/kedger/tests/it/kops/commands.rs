//! kOps' commands and flags, and the ways in which they are written.

use std::fs;

use serde_json::json;

use super::{KEY, NAME, with_cluster};
use crate::operator::{Operator, Ran};
use crate::support::shared;

/// Those that kOps' list leaves out, since they are hidden or deprecated.
const OLD: &str = "\
create cluster\t--master-count --master-size --master-image --master-zones --master-volume-size \
--master-security-groups --master-tenancy --master-public-name --vpc --override --container-runtime
create sshpublickey\t--pubkey
create secret sshpublickey\t--pubkey
create ig\t--role
delete ig\t--yes
edit ig\t--set
export kubecfg\t--admin
get secret\t--type
get ssh\t--output
helpers kubectl-auth\t--cluster --lifetime --api-version
rolling-update cluster\t--master-interval --ig --instance-groups --role --roles --instance-group-role
version\t--config --state --name --logtostderr
";
const REFUSED: [&str; 4] = ["addons apply", "clusterapi", "enroll", "instance-selector"];

#[test]
fn every_command_and_flag_of_kops_is_known() {
    let Some(list) = shared("data/kops/commands.tsv") else {
        return;
    };
    let operator = Operator::new();
    let unknown = operator.kedger("get clusters --unheard-of=1 --help");
    unknown.fails_saying(&["unexpected argument"]);
    for line in (fs::read_to_string(list).unwrap() + OLD).lines() {
        let (command, flags) = line.split_once('\t').unwrap();
        if REFUSED
            .iter()
            .any(|it| command.starts_with(&format!("toolbox {it}")))
        {
            let ran = operator.kedger(&format!("{command} {flags}"));
            ran.fails_saying(&["is not supported", "reason"]);
            continue;
        }
        operator.kedger(&format!("{command} --help")).succeeds();
        for flag in flags.split_whitespace() {
            let ran = operator.kedger(&format!("{command} {flag}=1 --help"));
            let is_known = ran.status == Some(0) || ran.stderr.contains("invalid value");
            assert!(is_known, "{command} {flag}: {ran:?}");
        }
    }
}

#[test]
fn a_flag_for_another_cloud_is_refused_with_its_reason_unless_it_asks_for_nothing() {
    let operator = Operator::new();
    let create = |flags: &str| {
        operator.kedger(&format!(
            "create cluster {NAME} --cloud local --dry-run -oyaml {flags}"
        ))
    };
    create("--node-tenancy dedicated").fails_saying(&["--node-tenancy", "AWS"]);
    create("--ipv6").fails_saying(&["--ipv6", "IPv4"]);
    create("--container-runtime docker").fails_saying(&["containerd"]);
    let harmless =
        "--ipv6=false --project= --container-runtime containerd --instance-manager=cloudgroups";
    assert_eq!(create(harmless).succeeds(), create("").succeeds());
}

#[test]
fn gos_ways_of_writing_a_line_all_mean_the_same() {
    let operator = Operator::new();
    operator.write("keys/a.pub", KEY);
    let plain = "create cluster a.example --cloud hetzner --zones fsn1,nbg1 --node-size cx33,cx43 \
        --ssh-public-key keys/a.pub --kubernetes-feature-gates -A,+B --dry-run -o json";
    let gos = "-v 10 --name=a.example --dry-run=True create --zones=fsn1 --cloud local cluster \
        --cloud=hetzner --zones nbg1 --node-size=cx33 --node-size=cx43 --ssh-public-key=~/keys/a.pub \
        --yes=F --bastion=0 --image= --target '' --set= --kubernetes-feature-gates=-A \
        --kubernetes-feature-gates B --timeout 1h30m -ojson --logtostderr";
    let documents = operator.kedger(plain).json();
    assert_eq!(operator.kedger(gos).json(), documents);
    let gates = &documents[0]["spec"]["kubeProxy"]["featureGates"];
    assert_eq!(*gates, json!({ "A": "false", "B": "true" }));
    let policy = &documents[2]["spec"]["mixedInstancesPolicy"];
    assert_eq!(policy["instances"], json!(["cx33", "cx43"]));
}

#[test]
fn a_store_at_hetzner_names_the_cloud_and_a_file_of_settings_names_the_store() {
    let operator = Operator::new();
    operator.write(
        "settings.yaml",
        "\u{feff}kops_state_store: hos://bucket\r\n",
    );
    let line = "create cluster a.example --zones fsn1 --dry-run -o json --config";
    let cluster = &operator.kedger(&format!("{line} ~/settings.yaml")).json()[0];
    assert_eq!(cluster["spec"]["cloudProvider"], "hetzner");
    assert_eq!(cluster["spec"]["configBase"], "hos://bucket/a.example");
    (operator.kedger(&format!("{line} absent.yaml"))).fails_saying(&["absent.yaml"]);
}

#[test]
fn get_has_kops_columns_and_documents() {
    let operator = with_cluster("--set spec.assets.containerProxy=proxy.example/all");
    let words = |line: &str| -> Vec<_> {
        let text = operator.kedger(line).succeeds();
        text.split_whitespace().map(str::to_owned).collect()
    };
    (operator.kedger("get sshpublickeys")).fails_saying(&["no SSH public key"]);
    operator.write("a.pub", KEY);
    words("create secret sshpublickey admin -i a.pub");
    let theirs = Ran::of(
        operator
            .command("ssh-keygen")
            .args(["-lE", "md5", "-f", "a.pub"]),
    );
    let [heading, id] = <[_; 2]>::try_from(words(&format!("get ssh {NAME}"))).unwrap();
    assert!(heading == "ID" && theirs.stdout.contains(&format!("MD5:{id} ")));
    let keys = operator.kedger("get sshpublickeys -o json").json();
    assert_eq!(keys, json!([{ "id": id, "publicKey": KEY }]));

    let stored = operator.kedger("get cluster -o json").json();
    let full = operator.kedger("get cluster --full -o json").json();
    assert_eq!(stored["spec"]["podCIDR"], json!(null));
    assert_eq!(full["spec"]["podCIDR"], "100.96.0.0/11");
    operator.write("full.json", full.to_string());
    words("replace --strict -f full.json");

    assert_eq!(words("get assets")[..2], ["CANONICAL", "DOWNLOAD"]);
    let assets = operator.kedger("get assets -o json").json();
    let image = assets["images"][0]["download"].as_str().unwrap();
    assert!(image.starts_with("proxy.example/all/"), "{image}");
    assert_eq!(assets["files"][0]["sha"].as_str().unwrap().len(), 64);
    assert_eq!(words("version --server --short")[1], "none");
    assert_eq!(
        words("toolbox addons list"),
        ["NAME", "NAMESPACE", "OBJECTS", "VERSION", "HEALTH"]
    );
}

#[test]
fn a_secret_is_checked_stored_listed_and_deleted_and_never_printed() {
    let operator = with_cluster("--set spec.encryptionConfig=true");
    let run = |line: &str| {
        let ran = operator.kedger(line);
        assert!(!format!("{ran:?}").contains("hunter2"), "{ran:?}");
        ran
    };
    run("get secrets").fails_saying(&["no secrets found"]);
    run("toolbox render --out out").fails_saying(&["create secret encryptionconfig"]);
    operator.write(
        "logins.json",
        r#"{"auths": {"a.example": {"auth": "hunter2"}}}"#,
    );
    operator.write("keys.yaml", "resources:\n- resources: [secrets]\n  providers: [{aescbc: {keys: [{name: a, secret: hunter2}]}}]");
    run("create secret dockerconfig -f keys.yaml").fails_saying(&["keys.yaml", "auths"]);
    run("create secret ciliumpassword -f keys.yaml").fails_saying(&["keys:"]);
    run("create secret dockerconfig -f logins.json").succeeds();
    run("create secret dockerconfig -f logins.json").fails_saying(&["--force"]);
    run("create secret dockerconfig -f logins.json --force").succeeds();
    run("create secret encryptionconfig -f keys.yaml").succeeds();
    assert_eq!(
        run("get secrets").succeeds(),
        "NAME\ndockerconfig\nencryptionconfig\n"
    );
    run("get secrets -o plaintext").fails_saying(&["prints no secret"]);
    run("toolbox render --out out").succeeds();
    let leaks = Ran::of(operator.command("grep").args(["-rl", "hunter2", "out"]));
    assert_eq!(leaks.status, Some(1), "{leaks:?}");
    run("delete secret dockerconfig encryptionconfig").fails_saying(&["spec.encryptionConfig"]);
    run("delete secret dockerconfig").succeeds();
    assert_eq!(run("get secrets").succeeds(), "NAME\nencryptionconfig\n");
}

#[test]
fn bash_completes_commands_and_every_shell_gets_a_script() {
    let operator = Operator::new();
    operator.write("kedger.bash", operator.kedger("completion bash").succeeds());
    let script = ". ./kedger.bash; COMP_WORDS=(kedger get inst); COMP_CWORD=2; _kedger kedger inst get; echo ${COMPREPLY[@]}";
    let offered = Ran::of(operator.command("bash").args(["-c", script])).succeeds();
    assert_eq!(offered, "instancegroups instances\n");
    for shell in ["fish", "powershell", "zsh"] {
        let describes = |flag| {
            let script = operator.kedger(&format!("completion {shell} {flag}"));
            script
                .succeeds()
                .contains("Tools for debugging and maintenance")
        };
        assert!(describes("") && !describes("--no-descriptions"), "{shell}");
    }
}

#[test]
fn a_cluster_of_kops_in_the_store_is_never_changed_and_can_be_printed() {
    let operator = with_cluster("");
    let theirs = fs::read_to_string(operator.path("cluster.yaml")).unwrap();
    let theirs = theirs.replace(NAME, "old.example").replace(
        "  channel:",
        "  containerd: {nvidiaGPU: {enabled: true}}\n  channel:",
    );
    let folder = ".local/state/kedger/old.example";
    let files = ["config", "instancegroup/a", "instancegroup/b"];
    for (file, text) in files.iter().zip(theirs.split("---")) {
        operator.write(&format!("{folder}/{file}"), text);
    }
    operator.write(&format!("{folder}/pki/ssh/public/admin/00"), KEY);
    operator.write(&format!("{folder}/secrets/admin"), "hunter2");
    let listing =
        || Ran::of(operator.command("ls").args(["-lR", "--full-time", folder])).succeeds();
    let before = listing();
    let operator_line = |line: &str| {
        Ran::of(
            operator
                .kedger_command(line)
                .env_remove("KOPS_CLUSTER_NAME"),
        )
    };
    for line in [
        "create cluster old.example --cloud local",
        "update cluster old.example --yes",
        "delete cluster old.example --yes",
        "delete cluster old.example --yes --unregister",
        "edit cluster old.example --set spec.channel=alpha",
        "create secret dockerconfig old.example -f logins.json",
    ] {
        operator.write("logins.json", r#"{"auths": {"a": {"auth": "b"}}}"#);
        operator_line(line).fails_saying(&["a cluster of kOps", "import kops"]);
    }
    assert!(
        !operator_line("get clusters")
            .succeeds()
            .contains("old.example")
    );
    operator_line(&format!("import kops {NAME}")).fails_saying(&["kOps has no cluster"]);
    let imported = operator_line("import kops");
    assert!(
        imported.stderr.contains("spec.containerd.nvidiaGPU"),
        "{imported:?}"
    );
    let imported = imported.succeeds();
    assert!(imported.contains(KEY) && !imported.contains("hunter2"));
    let repaired = imported
        .replace("old.example", "new.example")
        .replace("enabled: true", "enabled: false");
    operator.write("new.yaml", repaired);
    assert_eq!(
        operator_line("create -f new.yaml")
            .succeeds()
            .lines()
            .count(),
        4
    );
    assert_eq!(listing(), before);
}

#[test]
fn kops_spellings_of_a_pod_network_are_accepted() {
    let operator = Operator::new();
    for (spelling, network, warning) in [
        ("cilium-eni", "cilium", "`eni`: has no meaning"),
        ("cilium-etcd", "cilium", "`etcd`: has no meaning"),
        ("external", "cni", ""),
        ("flannel-udp", "flannel", "always VXLAN"),
        ("flannel-vxlan", "flannel", ""),
    ] {
        let flags = format!("--cloud hetzner --zones fsn1 --networking {spelling}");
        let ran = operator.kedger(&format!("create cluster {NAME} {flags} --dry-run -o json"));
        assert!(ran.stderr.contains(warning), "{ran:?}");
        assert!(ran.json()[0]["spec"]["networking"][network].is_object());
    }
}
