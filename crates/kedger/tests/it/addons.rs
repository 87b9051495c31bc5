//! Add-ons in a real cluster, with real Helm and a chart repository on loopback.

pub mod mirror;
mod optional;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kedger_release::Arch;
use serde_json::{Value, json};

use self::mirror::Mirror;
use crate::local::site::Site;
use crate::operator::{Operator, Ran};
use crate::support::machines;
use crate::workload::busybox;

const NAME: &str = "addons.k8s.local";
const SHEEP: &str = include_str!("addons/sheep.yaml");
const EXTRA: &str = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}\n";
const METRICS: &str = "charts/metrics-server-3.13.1.tgz";

struct Demo {
    operator: Operator,
    /// A web server that is both a chart repository and a mirror.
    url: String,
    requests: Arc<AtomicUsize>,
    /// The cluster's manifest as it was created.
    plain: Value,
    image: String,
}

#[test]
fn add_ons_are_installed_upgraded_repaired_and_removed() {
    let Some(_turn) = machines() else { return };
    let demo = Demo::start();
    let mut spec = demo.all_kinds_are_installed_and_then_left_alone();
    demo.bad_input_is_refused_and_changes_nothing(&spec);
    demo.changes_are_planned_and_made(&mut spec);
    demo.a_killed_run_and_a_lost_workload_are_repaired();
    demo.a_chart_that_cannot_run_ends_the_wait_and_fails_validation(&spec);
    demo.only_what_kedger_brought_is_removed(&spec);
    demo.the_maintainers_check_sees_a_chart_that_ignores_kedgers_values();
    demo.a_mirrors_images_are_checked_and_then_imported_in_place(&spec);
}

impl Demo {
    fn start() -> Self {
        let operator = Operator::new();
        let flags = "--cloud local --node-count 0 --networking cni --yes --timeout 8m";
        operator
            .kedger(&format!("create cluster {NAME} {flags}"))
            .succeeds();
        operator.kubectl("create configmap theirs").succeeds();
        let (url, requests) = serve(operator.path("www"));
        let demo = Self {
            plain: operator
                .kedger(&format!("get cluster {NAME} -o json"))
                .json(),
            image: busybox(&operator),
            operator,
            url,
            requests,
        };
        let entry = |version: &str| {
            let file = format!("web-{version}.tgz");
            demo.publish(&file, "web", version);
            json!({"apiVersion": "v2", "name": "web", "version": version, "urls": [file]})
        };
        let index =
            json!({"apiVersion": "v1", "entries": {"web": [entry("1.1.0"), entry("1.0.0")]}});
        demo.operator.write("www/index.yaml", index.to_string());
        demo.publish(METRICS, "metrics-server", "3.13.1");
        let sum = Ran::of(
            demo.operator
                .command("sha256sum")
                .arg(format!("www/{METRICS}")),
        );
        demo.operator
            .write(&format!("www/{METRICS}.sha256"), sum.succeeds());
        demo
    }

    fn publish(&self, path: &str, name: &str, version: &str) {
        let operator = &self.operator;
        let chart = json!({"apiVersion": "v2", "name": name, "version": version});
        operator.write("chart/Chart.yaml", chart.to_string());
        operator.write(
            "chart/values.yaml",
            json!({"image": self.image}).to_string(),
        );
        operator.write(
            "chart/templates/all.yaml",
            include_str!("addons/template.yaml"),
        );
        fs::create_dir_all(operator.path("www/charts")).unwrap();
        Ran::of(
            operator
                .command("tar")
                .args(["-czf", &format!("www/{path}"), "chart"]),
        )
        .succeeds();
    }

    fn kedger(&self, arguments: &str) -> Ran {
        let mut command = self
            .operator
            .kedger_command(&format!("{arguments} --name {NAME}"));
        // Helm must not follow the operator's own settings to another cluster.
        command.env("HELM_KUBEAPISERVER", &self.url);
        command
            .env("KEDGER_MIRROR", &self.url)
            .env("TMPDIR", self.operator.path("tmp"));
        fs::create_dir_all(self.operator.path("tmp")).unwrap();
        let ran = Ran::of(&mut command);
        assert_eq!(fs::read_dir(self.operator.path("tmp")).unwrap().count(), 0);
        assert!(!format!("{ran:?}").contains("swordfish"));
        ran
    }

    fn store(&self, fields: &Value) {
        let mut cluster = self.plain.clone();
        let spec = cluster["spec"].as_object_mut().unwrap();
        spec.extend(fields.as_object().unwrap().clone());
        self.operator.write("cluster.json", cluster.to_string());
        self.operator.kedger("replace -f cluster.json").succeeds();
    }

    fn planned(&self) -> Vec<String> {
        let plan = self.kedger("update cluster -o json").json();
        let line = |change: &Value| {
            ["action", "name", "detail"]
                .map(|key| change[key].as_str().unwrap())
                .join(" ")
        };
        plan["changes"]
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .collect()
    }

    fn update(&self) {
        self.kedger("update cluster --yes --timeout 4m -v 10")
            .succeeds();
        assert_eq!(self.planned(), [""; 0]);
    }

    fn has(&self, object: &str) -> bool {
        let found = self
            .operator
            .kubectl(&format!("get {object} --ignore-not-found -o name"));
        !found.succeeds().is_empty()
    }

    fn all_kinds_are_installed_and_then_left_alone(&self) -> Value {
        let network = include_str!("addons/network.yaml").replace("IMAGE", &self.image);
        self.operator.write("sheep.yaml", format!("{SHEEP}{EXTRA}"));
        let values = json!({"password": "swordfish", "big": 1e21, "count": 2, "unset": null});
        let spec = json!({
            "metricsServer": {"enabled": true},
            "charts": [{
                "name": "web", "repository": self.url, "chart": "web", "version": "1.0.0",
                "namespace": "shop", "values": values,
            }],
            "addons": [
                {"name": "network", "inline": network},
                {"name": "sheep", "manifest": self.operator.path("sheep.yaml")},
            ],
        });
        self.store(&spec);
        let planned = self.planned();
        let starts = [
            "metrics-server metrics-server 3.13.1",
            "web web 1.0.0",
            "network 1 object",
            "sheep 5 objects",
        ];
        assert_eq!(planned.len(), starts.len(), "{planned:?}");
        for (line, start) in planned.iter().zip(starts) {
            assert!(line.starts_with(&format!("create {start}")), "{line}");
        }
        assert_eq!(
            self.requests.load(Ordering::SeqCst),
            0,
            "a preview fetches no chart"
        );

        self.update();
        let ready = "-n shop get deployment web -o jsonpath={.status.readyReplicas}";
        assert_eq!(self.operator.kubectl(ready).succeeds(), "1");
        assert!(self.has("flock dolly") && self.has("-n kube-system deployment metrics-server"));

        // Nothing is fetched, and Helm makes no new revision.
        let before = self.requests.load(Ordering::SeqCst);
        self.update();
        assert_eq!(self.requests.load(Ordering::SeqCst), before);
        assert!(!self.has("-n shop secret sh.helm.release.v1.web.v2"));
        spec
    }

    fn bad_input_is_refused_and_changes_nothing(&self, good: &Value) {
        let misspelt = "{apiVersion: v1, kind: ConfigMap, metadata: {name: odd}, dta: {}}";
        for (pointer, value, words) in [
            (
                "/charts/0/version",
                json!("9.9.9"),
                &["cannot fetch the chart web 9.9.9"][..],
            ),
            (
                "/charts/0/name",
                json!("coredns"),
                &["coredns", "kedger's own"],
            ),
            (
                "/addons/1/manifest",
                json!(format!("{}/no.yaml", self.url)),
                &["sheep", "does not exist"],
            ),
        ] {
            let mut spec = good.clone();
            *spec.pointer_mut(pointer).unwrap() = value;
            self.store(&spec);
            self.kedger("update cluster --yes").fails_saying(words);
        }
        let mut spec = good.clone();
        spec["addons"]
            .as_array_mut()
            .unwrap()
            .push(json!({"name": "odd", "inline": misspelt}));
        self.store(&spec);
        self.kedger("update cluster --yes")
            .fails_saying(&["ConfigMap odd", "dta"]);
        let last = spec["addons"].as_array_mut().unwrap().last_mut().unwrap();
        last["inline"] = json!(misspelt.replace("ConfigMap", "ConfgMap"));
        self.store(&spec);
        self.kedger("update cluster --yes")
            .fails_saying(&["no kind ConfgMap in v1", "did you mean ConfigMap?"]);
        self.store(good);
        assert_eq!(self.planned(), ["delete odd ConfigMap odd, ConfgMap odd"]);
        self.update();
    }

    fn changes_are_planned_and_made(&self, spec: &mut Value) {
        spec["charts"][0]["version"] = json!("1.1.0");
        spec["charts"][0]["values"]["count"] = json!(3);
        self.operator
            .write("sheep.yaml", SHEEP.replace("added:", "other:"));
        self.store(spec);
        let expected = [
            "update web web 1.0.0 -> 1.1.0; changes count",
            "update sheep applies ConfigMap theirs; removes ConfigMap extra",
        ];
        assert_eq!(self.planned(), expected);
        self.update();
        assert!(self.has("-n shop pods -l version=1.1.0") && !self.has("configmap extra"));
    }

    fn a_killed_run_and_a_lost_workload_are_repaired(&self) {
        // A first install that got no further: Helm's record says so twice, and this is the one
        // that kedger reads.
        let label = "-n kube-system label --overwrite secret sh.helm.release.v1.metrics-server.v1";
        self.operator
            .kubectl(&format!("{label} status=pending-install"))
            .succeeds();
        self.operator
            .kubectl("-n shop delete deployment web")
            .succeeds();
        let expected = [
            "update metrics-server repairs a release that did not finish",
            "update web restores Deployment shop/web",
        ];
        assert_eq!(self.planned(), expected);
        self.update();
        assert!(self.has("-n shop deployment web"));
    }

    fn a_chart_that_cannot_run_ends_the_wait_and_fails_validation(&self, good: &Value) {
        let mut spec = good.clone();
        spec["charts"][0]["values"]["image"] = json!("kedger.invalid/absent:1");
        self.store(&spec);
        self.kedger("update cluster --yes --timeout 4m")
            .fails_saying(&["image-pull-failed", "kedger.invalid/absent:1"]);
        let ran = self.kedger("validate cluster");
        let names_it = ["shop/web", "ErrImageNeverPull"]
            .iter()
            .all(|word| ran.stdout.contains(word));
        assert!(ran.status == Some(1) && names_it, "{ran:?}");
    }

    fn the_maintainers_check_sees_a_chart_that_ignores_kedgers_values(&self) {
        let faults = [
            "metrics-server 3.13.1 does not pass",
            "the value /tolerations/0/key has no effect",
            "no Deployment has",
            "neither flannel-",
        ];
        self.kedger("toolbox check-addons --charts www/charts")
            .fails_saying(&faults);
    }

    fn a_mirrors_images_are_checked_and_then_imported_in_place(&self, spec: &Value) {
        const IMAGE: &str = "kedger.invalid/metrics:1";
        let mirror = Mirror::like_the_cache(&self.operator, "mirror");
        let update = |flags: &str| {
            let mut command =
                (self.operator).kedger_command(&format!("update cluster {NAME} {flags}"));
            Ran::of(command.env("KEDGER_MIRROR", &mirror.0))
        };
        let apply = || update("--yes --timeout 4m");
        let site = Site::of(&self.operator, NAME);
        let run = |script| site.run(&site.machines[0], script).succeeds();
        let processes = || run("systemctl show -P MainPID containerd kubelet kube-apiserver");
        let before = processes();
        let mut spec = json!({"addons": [spec["addons"][0]], "metricsServer": {"enabled": true}});
        self.store(&spec);

        mirror.put_chart("3.13.1", IMAGE);
        apply().fails_saying(&["lacks the image", IMAGE]);
        let other = Arch::ALL.into_iter().find(|it| Some(*it) != Arch::host());
        mirror.put_image(IMAGE, other.unwrap());
        apply().fails_saying(&[IMAGE, &format!("it is for linux/{}", other.unwrap())]);
        let pinned = mirror.put_image_by_digest(IMAGE);
        mirror.put_chart("3.13.1", &format!("{IMAGE}@sha256:{}", "0".repeat(64)));
        apply().fails_saying(&["wrong archive", IMAGE]);
        assert!(!self.has("-n kube-system daemonset metrics-server"));

        // Its pod may not pull, and the update waits for it.
        mirror.put_chart("3.13.1", &pinned);
        apply().succeeds();
        let pins =
            || run("ctr -n k8s.io images ls -q 'labels.\"io.cri-containerd.pinned\"==pinned'");
        assert!(pins().contains("kedger.invalid/metrics@sha256:"));
        fs::remove_dir_all(mirror.0.join("charts")).unwrap();
        apply().succeeds();
        assert_eq!(update("-o json").json()["changes"], json!([]));

        spec["metricsServer"]["enabled"] = json!(false);
        self.store(&spec);
        apply().succeeds();
        assert!(!pins().contains("metrics") && pins().contains(&self.image));
        assert_eq!(processes(), before);
    }

    fn only_what_kedger_brought_is_removed(&self, spec: &Value) {
        self.store(&json!({"addons": [spec["addons"][0]]}));
        let planned = self.planned();
        assert_eq!(planned.len(), 3, "{planned:?}");
        assert!(planned.iter().all(|line| line.starts_with("delete ")));
        self.update();
        for gone in [
            "-n shop deployment web",
            "-n kube-system deployment metrics-server",
            "secret word",
        ] {
            assert!(!self.has(gone), "{gone}");
        }
        assert!(self.has("configmap theirs") && self.has("crd flock.farm.test"));
    }
}

/// Serves a folder for as long as the tests run, and counts the requests.
fn serve(folder: PathBuf) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&requests);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            count.fetch_add(1, Ordering::SeqCst);
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let path = head.first().and_then(|line| line.split(' ').nth(1));
            let body =
                path.and_then(|path| fs::read(folder.join(path.trim_start_matches('/'))).ok());
            let status = if body.is_some() {
                "200 OK"
            } else {
                "404 Not Found"
            };
            let body = body.unwrap_or_default();
            let head = format!(
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    (url, requests)
}
