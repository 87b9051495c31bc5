//! The program, with commands that run in its namespace.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::needs;

/// A folder that is the program's cache, temporary folder and working directory.
struct Scene(TempDir);

impl Scene {
    fn new() -> Option<Self> {
        needs::root().map(|()| Self(tempfile::tempdir().unwrap()))
    }

    fn simulator(&self, options: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kedger-sim"));
        command.args(["hetzner", "--kubernetes-version=none", "--report=report"]);
        command.args(options).arg("--").current_dir(&self.0);
        command
            .env("XDG_CACHE_HOME", self.0.path())
            .env("TMPDIR", self.0.path());
        command
    }

    fn shell(&self, options: &[&str], script: &str) -> Command {
        let mut command = self.simulator(&[&["--machines=paper"], options].concat());
        command.args(["sh", "-ec", script]);
        command
    }

    fn python(&self, machines: &str, script: &str) -> Option<Command> {
        let mut command = self.simulator(&["--machines", machines]);
        command.envs(needs::openapi().map(|path| ("KEDGER_SIM_OPENAPI", path)));
        let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it");
        command.arg(needs::python()?).arg(tests.join(script));
        Some(command)
    }

    fn put(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join("report")).unwrap()).unwrap()
    }
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn has_processes(namespace: &str) -> bool {
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|it| fs::read_link(it.path().join("ns/net")).is_ok_and(|it| it == *namespace))
}

#[test]
fn a_project_has_as_many_requests_as_its_rate_limit() {
    let Some(scene) = Scene::new() else { return };
    let script = r#"for _ in 1 2 3; do
        curl -so /dev/null -w '%{http_code} ' -H "Authorization: Bearer $HCLOUD_TOKEN" "$HCLOUD_ENDPOINT/servers"
    done"#;
    let output = scene.shell(&["--rate-limit=2"], script).output().unwrap();
    assert_eq!(str::from_utf8(&output.stdout).unwrap(), "200 200 429 ");
}

#[test]
fn the_status_is_the_commands() {
    let Some(scene) = Scene::new() else { return };
    let status = |mut command: Command| command.output().unwrap().status.code();
    assert_eq!(status(scene.shell(&[], "exit 7")), Some(7));
    assert_eq!(status(scene.shell(&[], "kill -9 $$")), Some(137));
    assert_eq!(
        status(scene.shell(&["--openapi=absent"], "true")),
        Some(125)
    );
    let mut absent = scene.simulator(&["--machines=paper"]);
    absent.arg("./absent");
    assert_eq!(status(absent), Some(127));
}

#[test]
fn the_command_has_no_way_out_and_no_real_credentials() {
    let Some(scene) = Scene::new() else { return };
    let mut command = scene.shell(&[], "ip route show default; ip -brief link show up; env");
    for name in [
        "HCLOUD_TOKEN",
        "AWS_SECRET_ACCESS_KEY",
        "OS_PASSWORD",
        "https_proxy",
    ] {
        command.env(name, "from-outside");
    }
    let output = printed(command.env("OTHER", "kept"));
    let lines: Vec<_> = output.lines().collect();
    assert!(lines[0].starts_with("lo ") && lines[1].contains('='));
    assert!(!output.contains("from-outside"));
    assert!(lines.contains(&"OTHER=kept"));
}

#[test]
fn the_report_lists_what_is_left_and_what_broke_the_specification() {
    let Some(scene) = Scene::new() else { return };
    let script = r#"for range in 10.0.0.0/16 8.0.0.0/16; do
        curl -s --oauth2-bearer "$HCLOUD_TOKEN" "$HCLOUD_ENDPOINT/networks" \
            --json '{"name": "mine", "ip_range": "'$range'"}'
    done"#;
    printed(&mut scene.shell(&[], script));
    let violation =
        "POST /v1/networks: invalid input in field 'ip_range': must be a private range of RFC 1918";
    let left = json!([{"kind": "network", "name": "mine"}]);
    let report = scene.report();
    assert_eq!(
        ["requests", "left", "violations", "real"].map(|key| &report[key]),
        [&json!(2), &left, &json!([violation]), &json!([])]
    );
}

#[test]
fn a_cached_chart_is_served_in_place_of_its_stand_in_and_the_report_says_so() {
    let Some(scene) = Scene::new() else { return };
    scene.put("flannel/Chart.yaml", "description: upstream");
    // A stand-in that has found its way into the cache is still one.
    let fill = r#"mkdir -p kedger/mirror/charts && cd kedger/mirror/charts
        tar -czf flannel-v0.28.9.tgz -C ../../.. flannel
        curl -fsSO "$KEDGER_MIRROR/charts/cluster-autoscaler-9.59.0.tgz""#;
    printed(&mut scene.shell(&[], fill));
    let fetch =
        r#"curl -fsS "$KEDGER_MIRROR/charts/flannel-v0.28.9.tgz" | tar -xzO flannel/Chart.yaml"#;
    assert_eq!(
        printed(&mut scene.shell(&[], fetch)),
        "description: upstream"
    );
    let report = scene.report();
    assert_eq!(report["real"], json!(["flannel"]));
    let stand_ins = report["standIns"].as_array().unwrap();
    let has = |name: &str| stand_ins.contains(&json!(name));
    assert_eq!(
        ["calico", "cluster-autoscaler", "k3s", "flannel"].map(has),
        [true, true, true, false]
    );

    assert!(printed(&mut scene.shell(&["--stand-in-add-ons"], fetch)).contains("STAND-IN"));
    assert_eq!(scene.report()["real"], json!([]));
}

#[test]
fn a_signal_reaches_the_command_and_nothing_stays_behind() {
    let Some(scene) = Scene::new() else { return };
    let script = "trap 'exit 3' INT; trap 'exit 4' TERM
        setsid sleep 600 & readlink /proc/self/ns/net; wait";
    for (signal, expected) in [(Signal::INT, 3), (Signal::TERM, 4)] {
        let mut command = scene.shell(&[], script);
        // Away from any terminal, which would be expected to deliver SIGINT itself.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let namespace = lines.next().unwrap().unwrap();
        // While this is open, no other namespace can get the same number.
        let _held = fs::File::open(format!("/proc/{}/ns/net", child.id())).unwrap();
        assert!(has_processes(&namespace));
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(expected));
        assert!(!has_processes(&namespace));
        assert_eq!(scene.report()["requests"], 0);
    }
}

#[test]
fn the_mirror_serves_the_overlay_before_the_cache() {
    let Some(scene) = Scene::new() else { return };
    scene.put("kedger/mirror/both", "cache ");
    scene.put("kedger/mirror/deep/below", "below ");
    scene.put("over/both", "overlay ");
    let script = r#"for path in both deep/below absent; do
        curl -s -w '%{http_code} ' "$KEDGER_MIRROR/$path"
    done"#;
    let output = printed(&mut scene.shell(&["--overlay=over"], script));
    assert_eq!(output, "overlay 200 below 200 404 ");
}

#[test]
fn the_bucket_takes_objects_and_goes_with_the_run() {
    let (Some(scene), Some(_)) = (Scene::new(), needs::minio()) else {
        return;
    };
    let script = r#"s3() {
        curl -fsS --aws-sigv4 "aws:amz:$S3_REGION:s3" -u "$S3_ACCESS_KEY_ID:$S3_SECRET_ACCESS_KEY" \
            -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$S3_ENDPOINT/${KOPS_STATE_STORE#s3://}/a" "$@"
    }
    s3 -X PUT -d stored; s3; echo "$KEDGER_STATE_STORE""#;
    let mut command = scene.shell(&["--s3"], script);
    assert_eq!(
        printed(command.env("KEDGER_STATE_STORE", "/other")),
        "stored\n"
    );
    assert_eq!(
        fs::read_dir(&scene.0).unwrap().count(),
        1,
        "only the report stays"
    );
}

fn passes_cleanly(machines: &str, script: &str) -> Option<Value> {
    let scene = Scene::new()?;
    printed(&mut scene.python(machines, script)?);
    let mut report = scene.report();
    assert_eq!(report["violations"], json!([]));
    Some(report["left"].take())
}

#[test]
fn hetzners_own_client_goes_through_a_whole_life_cycle() {
    let Some(left) = passes_cleanly("paper", "life_cycle.py") else {
        return;
    };
    assert_eq!(left, json!([]));
}

#[test]
fn a_real_server_boots_behind_its_firewall_and_its_balancer() {
    let Some(left) = passes_cleanly("real", "real_server.py") else {
        return;
    };
    assert_eq!(left.as_array().unwrap().len(), 5, "{left}");
}

#[test]
fn a_fault_that_has_nothing_to_strike_is_refused() {
    let Some(scene) = Scene::new() else { return };
    for (fault, complaint) in [
        ("--fault=disk-ful", "disk-full"),
        ("--fault=disk-full", "needs real machines"),
        ("--fault=no-octavia", "does not occur on hetzner"),
        ("--fault=store-down", "add --s3"),
    ] {
        let output = scene.shell(&[fault], "echo ran").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(said.contains(complaint), "{said}");
    }
}

#[test]
fn a_lost_reply_is_a_connection_that_closes_without_a_word() {
    let Some(scene) = Scene::new() else { return };
    let script = r#"curl -si --json '{"name": "a"}' -H "Authorization: Bearer $HCLOUD_TOKEN" \
        "$HCLOUD_ENDPOINT/firewalls" || echo $?"#;
    const EMPTY_REPLY: &str = "52\n";
    let mut command = scene.shell(&["--fault=lost-reply"], script);
    assert_eq!(printed(&mut command), EMPTY_REPLY);
    assert_eq!(scene.report()["left"][0]["name"], "a");
}
