use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use kedger_pki::kubeconfig::{Access, current_cluster, merge, remove};
use kedger_pki::{CertificateAuthority, Error};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const THEIRS: &str = include_str!("theirs.yaml");

fn access(name: &str) -> Access {
    let ca = CertificateAuthority::new("ca", crate::now()).unwrap();
    Access {
        name: name.into(),
        server: "https://192.0.2.1".into(),
        ca: ca.bundle(),
        client: Some(ca.issue(&crate::request("admin")).unwrap()),
        ..Access::default()
    }
}

fn files<const N: usize>(texts: [&str; N]) -> (TempDir, [PathBuf; N]) {
    let folder = tempdir().unwrap();
    let paths = std::array::from_fn(|index| folder.path().join(index.to_string()));
    paths
        .iter()
        .zip(texts)
        .for_each(|(path, text)| fs::write(path, text).unwrap());
    (folder, paths)
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn tree(path: &Path) -> Value {
    serde_saphyr::from_str(&text(path)).unwrap()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

#[test]
fn the_rest_keeps_its_meaning_and_order_through_merge_and_remove() {
    let (_folder, paths) = files([THEIRS]);
    let (mut before, ours) = (tree(&paths[0]), access("demo"));
    merge(&paths, &ours).unwrap();
    assert_eq!(current_cluster(&paths).unwrap().unwrap(), "demo");
    assert!(remove(&paths, "demo", &ours.ca).unwrap());
    before["current-context"] = json!("");
    assert_eq!(tree(&paths[0]), before);
    assert!(text(&paths[0]).starts_with("kind: Config\nzebra:"));
    assert_eq!(current_cluster(&paths).unwrap(), None);
}

#[test]
fn a_number_with_a_leading_zero_stays_octal() {
    let (_folder, paths) = files(["modes: [0644, '0644', 0, 10]"]);
    merge(&paths, &access("demo")).unwrap();
    assert_eq!(tree(&paths[0])["modes"], json!([420, "0644", 0, 10]));
}

#[test]
fn kubectl_reads_the_same_strings_afterwards() {
    let bare = "inf, nan, tRue, yEs, nULL, 12e45678, 0x, 0xfffffffffffffffff, 1e, 0+1";
    let (_folder, paths) = files([&THEIRS.replace("BARE", bare)]);
    let view = || {
        let arguments = ["config", "view", "--raw", "-o", "json", "--kubeconfig"];
        let output = Command::new("kubectl")
            .args(arguments)
            .arg(&paths[0])
            .output()
            .ok()?;
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Some(serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let Some(before) = view() else {
        assert!(std::env::var_os("CI").is_none(), "kubectl is not installed");
        return eprintln!("skipped: kubectl is not installed");
    };
    merge(&paths, &access("123")).unwrap();
    let after = view().unwrap();
    assert_eq!(after["users"][0], before["users"][0]);
    assert_eq!(after["current-context"], "123");
}

#[test]
fn every_spelling_of_a_kubeconfig_is_taken() {
    let crlf = format!("\u{feff}{}", THEIRS.replace('\n', "\r\n"));
    let json = "{\n\t\"kind\": \"Config\",\n\t\"clusters\": null\n}";
    for spelling in [
        "",
        "# nothing\n",
        "---\n",
        "users:\ncontexts: null\n",
        json,
        &crlf,
    ] {
        let (_folder, paths) = files([spelling]);
        merge(&paths, &access("demo")).unwrap();
        assert_eq!(current_cluster(&paths).unwrap().unwrap(), "demo");
    }
}

#[test]
fn a_broken_file_is_named_but_neither_quoted_nor_changed() {
    for (broken, place) in [
        ("a: 1\ntoken: hunter2: x\n", ":2:"),
        ("users: hunter2", ":"),
        ("hunter2", ":"),
        ("a: 1\n---\nb: 2", ":"),
    ] {
        let (_folder, paths) = files([broken]);
        let error = merge(&paths, &access("demo")).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("{}{place}", paths[0].display())),
            "{error}"
        );
        assert!(!error.contains("hunter2"));
        assert_eq!(text(&paths[0]), broken);
    }
}

#[test]
fn renewal_keeps_the_namespace_and_without_a_client_the_user() {
    let old = "contexts: [{name: demo, context: {namespace: shop}}]\nusers: [{name: demo, user: {token: t}}]";
    let (_folder, paths) = files([old]);
    let ours = access("demo");
    merge(
        &paths,
        &Access {
            client: None,
            ..ours.clone()
        },
    )
    .unwrap();
    assert_eq!(tree(&paths[0])["users"][0]["user"], json!({"token": "t"}));
    merge(&paths, &ours).unwrap();
    let new = tree(&paths[0]);
    assert_eq!(
        new["contexts"][0]["context"],
        json!({"namespace": "shop", "cluster": "demo", "user": "demo"})
    );
    assert!(new["users"][0]["user"]["token"].is_null());
}

#[test]
fn entries_change_where_they_are_and_new_ones_go_to_the_first_file_that_exists() {
    let (folder, [first, second, third]) = files(["", "clusters: [{name: demo}]", THEIRS]);
    let missing = folder.path().join("missing/config");
    let paths = [
        missing.clone(),
        first.clone(),
        second.clone(),
        third.clone(),
        first.clone(),
    ];
    let ours = access("demo");
    assert_eq!(merge(&paths, &ours).unwrap(), first);
    assert_eq!(
        tree(&second)["clusters"][0]["cluster"]["server"],
        ours.server
    );
    assert!(tree(&first)["clusters"].is_null());
    assert_eq!(current_cluster(&paths).unwrap().unwrap(), "demo");
    assert!(remove(&paths, "demo", &ours.ca).unwrap());
    assert!(!(text(&first) + &text(&second)).contains("demo"));
    assert_eq!(text(&third), THEIRS);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn another_cluster_of_the_same_name_stays() {
    let (ours, theirs) = (access("demo"), access("demo").to_yaml());
    let (_folder, paths) = files([theirs.expose(), ours.to_yaml().expose()]);
    assert!(matches!(
        merge(&paths[..1], &ours),
        Err(Error::ForeignEntry { .. })
    ));
    assert!(!remove(&paths[..1], "demo", &ours.ca).unwrap());
    assert!(remove(&paths, "demo", &ours.ca).unwrap());
    assert_eq!(text(&paths[0]), theirs.expose());
    assert_eq!(tree(&paths[1])["users"], json!([]));
}

#[test]
fn a_user_that_serves_another_cluster_stays() {
    for (cluster, users_left) in [("work", 1), ("demo", 0)] {
        let context = json!({"contexts": [{"name": "mine", "context": {"cluster": cluster, "user": "demo"}}]});
        let (_folder, paths) = files([&context.to_string()]);
        let ours = access("demo");
        assert_eq!(merge(&paths, &ours).is_ok(), cluster == "demo");
        merge(
            &paths,
            &Access {
                client: None,
                ..ours.clone()
            },
        )
        .unwrap();
        merge(&paths, &ours).unwrap();
        remove(&paths, "demo", &ours.ca).unwrap();
        let left = tree(&paths[0]);
        assert_eq!(left["users"].as_array().unwrap().len(), users_left);
        assert_eq!(left["contexts"], context["contexts"]);
    }
}

#[test]
fn a_file_becomes_private_when_it_gets_a_key() {
    let (_folder, paths) = files([THEIRS]);
    fs::set_permissions(&paths[0], Permissions::from_mode(0o644)).unwrap();
    let ours = access("demo");
    merge(
        &paths,
        &Access {
            client: None,
            ..ours.clone()
        },
    )
    .unwrap();
    assert_eq!(mode(&paths[0]), 0o644);
    merge(&paths, &ours).unwrap();
    assert_eq!(mode(&paths[0]), 0o600);
}

#[test]
fn new_files_are_private_and_belong_to_the_folders_owner() {
    let home = tempdir().unwrap();
    if fs::metadata(&home).unwrap().uid() == 0 {
        chown(&home, Some(4242), Some(4242)).unwrap();
    }
    let paths = [home.path().join(".kube/config")];
    merge(&paths, &access("first")).unwrap();
    merge(&paths, &access("second")).unwrap();
    let folder = home.path().join(".kube");
    assert_eq!((mode(&folder), mode(&paths[0])), (0o700, 0o600));
    let owner = |path: &Path| fs::metadata(path).unwrap().uid();
    assert_eq!([owner(&folder), owner(&paths[0])], [owner(home.path()); 2]);
}

#[test]
fn a_link_is_written_through_even_if_it_leads_nowhere_yet() {
    let folder = tempdir().unwrap();
    let paths = [folder.path().join("link")];
    symlink("real", &paths[0]).unwrap();
    merge(&paths, &access("first")).unwrap();
    merge(&paths, &access("second")).unwrap();
    assert!(paths[0].is_symlink());
    assert_eq!(
        tree(&folder.path().join("real"))["clusters"][1]["name"],
        "second"
    );
}

#[test]
fn kubectls_lock_is_honoured() {
    let (_folder, paths) = files([THEIRS]);
    let lock = paths[0].with_extension("lock");
    fs::write(&lock, "").unwrap();
    assert!(matches!(
        merge(&paths, &access("demo")),
        Err(Error::KubeconfigLocked { .. })
    ));
    assert!(lock.exists());
    assert_eq!(text(&paths[0]), THEIRS);
}

#[test]
fn merges_at_the_same_time_lose_nothing() {
    let (_folder, paths) = files([""]);
    std::thread::scope(|scope| {
        for name in ["a", "b", "c"] {
            scope.spawn(|| merge(&paths, &access(name)).unwrap());
        }
    });
    assert_eq!(tree(&paths[0])["users"].as_array().unwrap().len(), 3);
}
