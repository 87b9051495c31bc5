//! Other versions of programs and charts, under the same Kubernetes.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;

use kedger_mirror::{Builds, Location};
use kedger_release::Platform;
use kedger_remote::helm::Helm;
use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::addons::mirror::Mirror;
use crate::operator::{Operator, Ran};

const VERSION: &str = "1.34.3";
const UPGRADE: &str = "upgrade cluster --kubernetes-version 1.34";

/// Its files are links into the cache, so they must be removed before they are written.
fn use_own_mirror(cluster: &mut Cluster) -> PathBuf {
    let Mirror(mirror) = Mirror::like_the_cache(&cluster.operator, "mirror");
    fs::create_dir(mirror.join("charts")).unwrap();
    let variable = ("KEDGER_MIRROR".to_owned(), mirror.display().to_string());
    cluster.operator.variables.extend([variable]);
    mirror
}

/// Packs a chart whose one ConfigMap holds its version.
fn pack_chart(operator: &Operator, version: &str, to: &str) {
    let chart = json!({"apiVersion": "v2", "name": "metrics-server", "version": version});
    operator.write("chart/Chart.yaml", chart.to_string());
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "chart"}, "data": {"version": version}});
    operator.write("chart/templates/map.yaml", map.to_string());
    Ran::of(operator.command("tar").args(["-czf", to, "chart"])).succeeds();
}

pub fn a_chart_follows_the_mirror_only_when_asked(cluster: &mut Cluster) {
    use_own_mirror(cluster);
    let publish = |version: &str| {
        let (operator, path) = (
            &cluster.operator,
            format!("mirror/charts/metrics-server-{version}.tgz"),
        );
        pack_chart(operator, version, &path);
        let sum = Ran::of(operator.command("sha256sum").arg(&path)).succeeds();
        operator.write(&format!("{path}.sha256"), sum);
    };
    let installed = || {
        let version = "-n kube-system get configmap chart -o jsonpath={.data.version}";
        cluster.kubectl(version).succeeds()
    };
    // It is before the pin, as in a mirror that an earlier kedger filled.
    publish("3.13.0");
    cluster
        .kedger("edit cluster --set spec.metricsServer.enabled=true")
        .succeeds();
    cluster.update();
    assert_eq!(installed(), "3.13.0");

    publish("3.13.4");
    publish("3.14.0");
    assert_eq!(
        cluster.kedger("update cluster -o json").json()["changes"],
        json!([])
    );
    let preview = cluster.kedger(UPGRADE).succeeds();
    assert!(preview.contains("3.13.0 -> 3.13.4"), "{preview}");
    cluster.kedger(&format!("{UPGRADE} --yes")).succeeds();
    assert_eq!(installed(), "3.13.4");
    assert_eq!(cluster.kedger(UPGRADE).succeeds(), "No upgrade required\n");
}

#[tokio::test]
async fn helm_finds_the_newest_patch_in_a_repositorys_index() {
    let (operator, cache) = (Operator::new(), kedger_mirror::cache_folder().unwrap());
    let (platform, own) = (Platform::host().unwrap(), Location::Folder(cache.clone()));
    let filling = kedger_mirror::fill_tool(
        &cache,
        kedger_release::Tool::Helm(platform),
        Some(&own),
        Builds::Auto,
        Arc::new(drop),
    );
    let (download, programs) = (filling.await.unwrap(), operator.path("programs"));
    kedger_mirror::unpack(&cache, &download, &programs)
        .await
        .unwrap();
    let helm = Helm::new(programs.join(&download.sha256).join("helm")).unwrap();

    pack_chart(&operator, "v3.13.10", "chart.tgz");
    let archive = fs::read(operator.path("chart.tgz")).unwrap();
    let entries = ["v3.14.0", "v3.13.11-rc.1", "v3.13.9", "v3.13.10"].map(|version| {
        let urls = [format!("v1/metrics-server-{version}.tgz")];
        json!({"apiVersion": "v2", "name": "metrics-server", "version": version, "urls": urls})
    });
    let index = json!({"apiVersion": "v1", "entries": {"metrics-server": entries}}).to_string();
    let router = axum::Router::new()
        .route("/index.yaml", axum::routing::get(async move || index))
        .fallback(async move || archive);
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .await
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });

    let newest = helm.newest_patch(&url, "metrics-server", "v3.13.1").await;
    assert_eq!(newest.unwrap(), "v3.13.10");
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn runc_changes_when_a_manifest_names_it_or_an_upgrade_finds_it_and_at_no_other_time() {
    let Some(mut cluster) = Cluster::create(1, 1, VERSION) else {
        return;
    };
    let mirror = use_own_mirror(&mut cluster);
    cluster.update();
    let index = fs::read(mirror.join("kedger-index.json")).unwrap();
    let mut index: Value = serde_json::from_slice(&index).unwrap();
    let mut releases = index["releases"].as_array().unwrap().iter();
    let at = releases.position(|it| it["kubernetes"] == VERSION).unwrap();
    let original = index["releases"][at]["files"]["runc"].clone();
    let arch = index["releases"][at]["arch"].as_str().unwrap().to_owned();
    // The same program, with its new version appended so that its sum tells it apart.
    let publish = |version: &str| {
        let folder = format!("opencontainers/runc/releases/download/v{version}");
        let path = format!("{folder}/runc.{arch}");
        let mut bytes = fs::read(mirror.join(original["path"].as_str().unwrap())).unwrap();
        bytes.extend(version.as_bytes());
        cluster.operator.write(&format!("mirror/{path}"), &bytes);
        let listing = Ran::of(
            cluster
                .operator
                .command("sha256sum")
                .arg(mirror.join(&path)),
        )
        .succeeds();
        (cluster.operator).write(&format!("mirror/{folder}/runc.sha256sum"), &listing);
        let url = format!("https://github.com/{path}");
        let file = json!({"version": version, "path": path, "officialUrl": url, "sha256": listing[..64], "origin": "official"});
        (file, bytes.len())
    };
    let runs = |file: &Value| {
        for machine in cluster.machines() {
            let sum = cluster.site.run(&machine, "sha256sum $(command -v runc)");
            assert_eq!(sum.succeeds()[..64], file["sha256"], "{machine}");
        }
        cluster.is_at_rest(1, 1);
    };

    let field = "spec.containerd.runc.version";
    cluster
        .kedger(&format!("edit cluster --set {field}=1.3.99"))
        .succeeds();
    (cluster.kedger("update cluster --yes")).fails_saying(&["no runc 1.3.99", "--runc-version"]);
    let (named, _) = publish("1.3.99");
    cluster.update();
    runs(&named);
    cluster
        .kedger(&format!("edit cluster --unset {field}"))
        .succeeds();
    cluster.update();
    runs(&original);

    let (newer, size) = publish("1.3.98");
    index["sizes"][newer["path"].as_str().unwrap()] = json!(size);
    index["releases"][at]["files"]["runc"] = newer.clone();
    fs::remove_file(mirror.join("kedger-index.json")).unwrap();
    (cluster.operator).write("mirror/kedger-index.json", index.to_string());
    cluster.update();
    runs(&original);
    let table = cluster.kedger(&format!("{UPGRADE} --yes")).succeeds();
    assert!(
        table.contains("runc") && table.contains("1.3.98"),
        "{table}"
    );
    runs(&newer);
    let backups = cluster.kedger("get backups").succeeds();
    assert_eq!(backups.matches("-upgrade").count(), 3, "{backups}");
}
