//! What needs no machine to boot.

use rustix::process::Signal;

use super::desk::{Desk, TERRAFORM, TOFU};

const NETWORK: &str = "network_id   = var.network_id";
const THIRD_MASTER: &str = r#"3 = { type = "cx23", location = "fsn1", tags = {} }"#;

/// Plans the configuration with one change, and takes that back.
pub(super) fn plan_with(desk: &Desk, from: &str, to: &str) -> crate::operator::Ran {
    let text = desk.read("main.tf");
    desk.edit(from, to);
    let ran = desk.run("plan");
    desk.write("main.tf", &text);
    ran
}

#[test]
fn bad_input_is_refused_by_the_plan_which_names_it() {
    let Some(desk) = Desk::paper(TOFU) else {
        return;
    };
    desk.borrow_network("10.0.0.0/16", &["10.0.1.0/24"]);
    desk.configure_as_reported();
    let token = "hcloud_token = var.hcloud_token";
    #[rustfmt::skip]
    let refusals: [(_, _, &[&str]); 10] = [
        (token, "", &["hcloud_token", "is required"]),
        (token, r#"hcloud_token = """#, &["There is no token", "hcloud_token"]),
        (token, r#"hcloud_token = "wrong""#, &["token in hcloud_token"]),
        (NETWORK, r#"network_id = "404""#, &["no network 404", "set network_id"]),
        (THIRD_MASTER, "", &["masters must be odd", "is 2"]),
        ("min_size = 2", "min_size = 6", &["min_size is above max_size for: pool1"]),
        ("min_size = 2", "min_size = 1.5", &[r#"node_pools["pool1"]"#, "min_size"]),
        ("+rke2r1", "+k3s1", &["version_", "is a version of k3s"]),
        ("tags = {}", r#"extra_args = ["-v"]"#, &["extra_args", "these masters: 1"]),
        ("tags = {}", r#"extra_args = ["--debgu"]"#, &[r#"masters["1"]"#, "did you mean debug?"]),
    ];
    for (from, to, words) in refusals {
        plan_with(&desk, from, to).fails_saying(words);
    }
    assert_eq!(desk.end(), ["network theirs"]);
}

#[test]
fn every_shape_of_network_and_every_input_can_be_planned() {
    let Some(desk) = Desk::paper(TOFU) else {
        return;
    };
    desk.borrow_network("192.168.1.0/24", &["192.168.1.0/24"]);
    desk.configure_as_reported();
    let rich = r#"3 = {
        type = "cx23", location = "hel1", tags = { team = "a" }, labels = { disk = "fast" }
        taints = { busy = "yes:NoSchedule" }
        extra_args = ["--kubelet-arg max-pods=77", "--kubelet-arg='v=2'", "--debug"]
    }"#;
    let registries = r#"zone = "eu-central"
        channel = "latest"
        packaged_addons = ["rke2-traefik"]
        pods_cidr = "10.42.0.0/16"
        registries = { "docker.io" = { endpoint = "https://example.org", username = "u", password = "not-to-be-shown" } }"#;
    let pool = r#"pool1 = { type = "cx23", location = "fsn1", min_size = 2, max_size = 5 }"#;
    for (from, to, shown) in [
        (THIRD_MASTER, rich, "- \"max-pods=77\""),
        // With no network, the cluster has its own.
        (
            NETWORK,
            registries,
            "\"cluster\"               = (sensitive value)",
        ),
        (
            NETWORK,
            r#"registries = { "docker.io" = { endpoint = "https://u:not-to-be-shown@example.org" } }"#,
            "\"cluster\"               = (sensitive value)",
        ),
        (pool, "", "\"enabled\": false"),
    ] {
        let plan = plan_with(&desk, from, to).succeeds();
        assert!(plan.contains("3 to add") && plan.contains(shown), "{plan}");
        assert!(
            !plan.contains("not-to-be-shown") && !plan.contains("not a known field"),
            "{plan}"
        );
        // Any of these would be a change for a cluster that was applied with masters.
        for field in [
            "client_certificate",
            "scheduleOnControlPlanes",
            "serviceClusterIPRange",
            "sshKeyName",
        ] {
            assert!(!plan.contains(field), "{plan}");
        }
    }
    no_plan_shows_a_masters_secrets(&desk);
    assert_eq!(desk.end(), ["network theirs"]);
}

/// One secret hides its whole manifest, so each master has one kind.
fn no_plan_shows_a_masters_secrets(desk: &Desk) {
    let text = desk.read("main.tf");
    let shared = r#"extra_args = ["--etcd-s3-secret-key=not-to-be-shown"]"#;
    for inputs in [
        [
            r#"extra_envs = { WORD = "not-to-be-shown $b" }"#,
            r#"pre_create_user_data = "echo not-to-be-shown""#,
            r#"post_create_user_data = "echo not-to-be-shown""#,
        ],
        [shared; 3],
        [shared, "labels = {}", "labels = {}"],
        [r#"extra_args = [sensitive("--kubelet-arg=not-to-be-shown")]"#; 3],
    ] {
        for input in inputs {
            desk.edit("tags = {}", input);
        }
        let plan = desk.run("plan").succeeds();
        let is_quiet = !plan.contains("not-to-be-shown") && !plan.contains("sensitive values");
        assert!(plan.contains("3 to add") && is_quiet, "{plan}");
        desk.write("main.tf", &text);
    }
}

#[test]
fn what_a_killed_terraform_made_is_destroyed_from_another_computer() {
    is_killed_and_destroyed(TERRAFORM);
}

#[test]
fn what_a_killed_opentofu_made_is_destroyed_from_another_computer() {
    is_killed_and_destroyed(TOFU);
}

fn is_killed_and_destroyed(program: &'static str) {
    let Some(mut desk) = Desk::paper(program) else {
        return;
    };
    // The network has no subnet, and its ID is not known until the apply.
    desk.borrow_network("172.16.0.0/16", &[]);
    desk.configure_as_reported();
    desk.edit(NETWORK, "network_id = terraform_data.network.output");
    let late = "resource \"terraform_data\" \"network\" { input = var.network_id }\nmodule";
    desk.edit("module", late);
    desk.cut_apply(Signal::KILL, || desk.servers("").len() == 5);
    assert_eq!(desk.subnets(), ["172.16.0.0/24"]);
    desk.move_on();
    desk.run("destroy -auto-approve").succeeds();
    assert_eq!(desk.subnets(), [""; 0]);
    assert_eq!(desk.end(), ["network theirs"]);
}

#[test]
fn a_stored_cluster_is_handed_over_and_its_drift_is_repaired() {
    let Some(desk) = Desk::paper(TERRAFORM) else {
        return;
    };
    let create = "create cluster harbour --cloud hetzner --zones fsn1 --kubernetes-version 1.34.3";
    // Were it ever taken for HCL, no plan could be made.
    let hostile = r#"--set 'spec.fileAssets[0].content=${no.such} %{ if } "\' --set spec.fileAssets[0].name=a"#;
    desk.kedger(&format!("{create} {hostile}")).succeeds();
    let write = "update cluster harbour --target terraform --out .";
    desk.write("kubernetes.tf", "# mine");
    (desk.kedger(write)).fails_saying(&["kubernetes.tf exists"]);
    desk.sh("rm kubernetes.tf").succeeds();
    desk.kedger(write).succeeds();
    desk.sh("test ! -e import.tf").succeeds();
    (desk.kedger("update cluster harbour --phase infrastructure --yes")).succeeds();
    desk.kedger(write).succeeds();
    desk.stop_at_infrastructure();
    desk.run("init").succeeds();
    desk.run("fmt -check").succeeds();

    let before = desk.server_ids();
    assert!(desk.apply().contains("2 imported"));
    assert_eq!(desk.server_ids(), before);
    desk.sh("rm import.tf").succeeds();
    let blob_store = ".local/state/kedger-terraform";
    desk.sh(&format!(
        "mkdir -p {blob_store} && cp -r .local/state/kedger/harbour/backups {blob_store}/harbour"
    ))
    .succeeds();
    (desk.kedger("delete cluster harbour --unregister --yes")).succeeds();
    desk.has_nothing_to_change();

    // Both states keep their backups in that one folder.
    let shelved = || {
        desk.sh(&format!("find {blob_store} -type f | sort"))
            .succeeds()
    };
    let backups = shelved();
    assert!(!backups.is_empty());
    desk.write(
        "other.tfstate",
        r#"{"version": 4, "serial": 1, "lineage": "a", "resources": []}"#,
    );
    let swapped = "move cluster harbour --state other.tfstate --to terraform.tfstate --yes";
    desk.kedger(swapped).fails_saying(&["harbour"]);
    assert_eq!(shelved(), backups);

    let worker = desk.servers("nodes-").remove(0);
    desk.ask(&format!("DELETE servers/{}", worker["id"]));
    let plan = desk.apply();
    let line = format!("create machine {}", worker["name"].as_str().unwrap());
    assert!(
        plan.contains(&line) && plan.contains("1 to change"),
        "{plan}"
    );
    assert_eq!(desk.server_ids().len(), before.len());

    desk.sh("sed -i s/10.0.0.0/10.9.0.0/ manifests/cluster.yaml")
        .succeeds();
    (desk.run("plan")).fails_saying(&["cluster.yaml:", "spec.networkCIDR cannot change"]);
    desk.sh("sed -i s/10.9.0.0/10.0.0.0/ manifests/cluster.yaml")
        .succeeds();
    let backups = "sed -i '/^    name: main/a\\    backups: {backupStore: '$PWD/kept'}' manifests/cluster.yaml";
    desk.sh(backups).succeeds();
    let plan = desk.run("plan").succeeds();
    assert!(
        plan.contains("1 to change") && !plan.contains("/kept}"),
        "{plan}"
    );
    desk.sh("test ! -e kept").succeeds();
    let plan = desk.run("plan -replace kedger_identity.this").succeeds();
    assert!(
        plan.contains("3 to add, 0 to change, 3 to destroy"),
        "{plan}"
    );
    let piped =
        "terraform state pull | kedger get instancegroups --name harbour --state /dev/stdin";
    assert!(desk.sh(piped).succeeds().contains("nodes-fsn1"));
    desk.run("destroy -auto-approve").succeeds();
    assert_eq!(desk.end(), [""; 0]);
}

/// Hetzner's provider cannot be had without a registry, so the network's module gets no further.
#[test]
fn the_modules_parse_and_are_formatted() {
    let Some(desk) = Desk::paper(TOFU) else {
        return;
    };
    let modules = crate::support::workspace().join("terraform/modules");
    let modules = shlex::try_quote(modules.to_str().unwrap()).unwrap();
    desk.run(&format!("fmt -check -diff -recursive {modules}"))
        .succeeds();
    desk.write(
        "main.tf",
        &format!("module \"network\" {{ source = \"{modules}/hcloud-network\" }}\n"),
    );
    desk.run("get").succeeds();
}
