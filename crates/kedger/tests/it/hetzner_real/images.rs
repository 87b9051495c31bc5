//! Clusters whose servers get no image from a registry, with a chart that names one of its own.

use std::fs;
use std::process::Child;

use kedger_release::{Arch, UpstreamChart};
use serde_json::{Value, json};

use super::{OPERATOR, Pools, Rehearsal, public};
use crate::addons::mirror::Mirror;
use crate::diagnosis;
use crate::simulation::Simulation;
use crate::support::{eventually, machines};

const NAME: &str = "gap.k8s.local";
const FIRST: &str = "kedger.invalid/metrics:1";

/// A simulation whose mirror also serves what is put into the folder.
fn start(overlay: &tempfile::TempDir) -> Option<(Rehearsal, Mirror)> {
    let (turn, mirror) = (machines()?, Mirror(overlay.path().to_owned()));
    let flags = format!(
        "--kubernetes-version=1.34.3 --overlay {}",
        mirror.0.display()
    );
    let rehearsal = Rehearsal {
        simulation: Simulation::start(&format!("hetzner {flags}")),
        proxy: None,
        _turn: turn,
    };
    Some((rehearsal, mirror))
}

fn needs_no_registry(version: &str) {
    let overlay = tempfile::tempdir().unwrap();
    let Some((rehearsal, mirror)) = start(&overlay) else {
        return;
    };
    let (operator, pools) = (&rehearsal.operator, Pools::of(&rehearsal, NAME));
    let kedger = |command: &str| operator.kedger(&format!("{command} --name {NAME}"));
    let update = || kedger("update cluster --yes --admin --timeout 8m");
    let on = |machine: &str, script: &str| {
        let command = shlex::try_join(["sudo", "sh", "-ec", script]).unwrap();
        operator.kedger(&format!("ssh --name {NAME} {machine} -- {command}"))
    };
    let rolled_out = || {
        let wait = "-n kube-system rollout status daemonset/metrics-server --timeout 4m";
        operator.kubectl(wait).succeeds();
    };
    // With these, a kubelet collects every unused image that is not pinned.
    let fields = "--set spec.kubelet.imageGCHighThresholdPercent=1 --set spec.kubelet.imageGCLowThresholdPercent=0 --set spec.metricsServer.enabled=true";
    let flags = "--cloud hetzner --zones fsn1 --node-count 0";
    kedger(&format!(
        "create cluster {flags} --kubernetes-version {version} {fields}"
    ))
    .succeeds();
    pools.enable();

    mirror.put_chart(
        UpstreamChart::METRICS_SERVER.pin(&version.parse().unwrap()),
        FIRST,
    );
    update().fails_saying(&["lacks the image", FIRST]);
    assert!(rehearsal.list("servers").is_empty() && rehearsal.list("networks").is_empty());
    mirror.put_image(FIRST, Arch::host().unwrap());
    update().succeeds();
    rehearsal.has_nothing_to_change(NAME);
    let early = pools.grow();
    rolled_out();

    let agents = || {
        on(
            &early,
            "grep -lx 'kubelet\\|containerd' /proc/[0-9]*/comm -s || true",
        )
        .succeeds()
    };
    let (before, second) = (
        agents(),
        mirror.put_image_by_digest("kedger.invalid/metrics:2"),
    );
    mirror.put_chart("9.0.0", &second);
    kedger("edit cluster --set spec.addonOverrides.metrics-server.version=9.0.0").succeeds();
    update().succeeds();
    rehearsal.has_nothing_to_change(NAME);
    assert!(
        before.lines().count() == 2 && agents() == before,
        "{before}"
    );
    pools.grow();
    rolled_out();

    on(&early, "systemctl reboot");
    // A kubelet collects every five minutes, which is longer than `eventually` waits.
    std::thread::sleep(std::time::Duration::from_secs(300));
    let list = ". /usr/local/lib/kedger/common; images ls -q";
    let left = eventually("the first image collected", || {
        let ran = on(&early, list);
        match ran.status == Some(0) && !ran.stdout.contains(FIRST) {
            true => Ok(ran.stdout),
            false => Err(ran),
        }
    });
    // No pod uses the probe's.
    for image in [
        "kedger.invalid/metrics@sha256:",
        &crate::workload::busybox(operator),
    ] {
        assert!(left.contains(image), "{left}");
    }
    kedger("validate cluster --wait 4m").succeeds();
    kedger("delete cluster --yes").succeeds();
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn upstream_kubernetes_needs_no_registry() {
    needs_no_registry("1.34.3");
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn k3s_needs_no_registry() {
    needs_no_registry("1.34.3+k3s1");
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn rke2_needs_no_registry() {
    needs_no_registry("1.34.3+rke2r1");
}

/// It is on the mirror's address, and admits the operator alone.
struct Registry(Child);

impl Registry {
    const HOST: &str = "198.51.100.1";

    fn start(rehearsal: &mut Rehearsal) -> Self {
        let (host, key) = (
            Self::HOST,
            "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes",
        );
        let names = format!("-subj /CN={host} -addext subjectAltName=IP:{host}");
        let files = "-addext basicConstraints=CA:FALSE -keyout registry.key -out registry.crt";
        rehearsal
            .sh(&format!("openssl req -x509 {key} {names} {files}"))
            .succeeds();
        let operator = &mut rehearsal.operator;
        let certificate = operator.path("registry.crt").display().to_string();
        operator
            .variables
            .push(("SSL_CERT_FILE".to_owned(), certificate));
        let mut command = operator.command("python3");
        command.args(["-c", include_str!("registry.py"), host, host, OPERATOR]);
        Self(command.spawn().unwrap())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn images_come_over_ssh_when_their_registry_refuses_a_node() {
    let overlay = tempfile::tempdir().unwrap();
    let Some((mut rehearsal, mirror)) = start(&overlay) else {
        return;
    };
    let _registry = Registry::start(&mut rehearsal);
    let operator = &rehearsal.operator;
    let kedger = |command: &str| operator.kedger(&format!("{command} --name {NAME}"));
    let [pause, dns, metrics] =
        ["pause", "coredns", "metrics"].map(|it| format!("{}/{it}:1", Registry::HOST));

    // The mirror has none of the three, and the registry has all.
    let cache = kedger_mirror::cache_folder().unwrap();
    let mut index: Value =
        serde_json::from_slice(&fs::read(cache.join("kedger-index.json")).unwrap()).unwrap();
    let mut releases = index["releases"].as_array_mut().unwrap().iter_mut();
    let images = &mut releases.find(|it| it["kubernetes"] == "1.34.3").unwrap()["images"];
    for (role, reference) in [("pause", &pause), ("coredns", &dns)] {
        let archive = fs::read(cache.join(images[role]["archive"]["path"].as_str().unwrap()));
        operator.write(
            &format!("images/{}/{role}/1/any.tar", Registry::HOST),
            archive.unwrap(),
        );
        images[role] = json!({ "reference": reference });
    }
    fs::write(mirror.0.join("kedger-index.json"), index.to_string()).unwrap();
    Mirror(operator.path("")).put_image(&metrics, Arch::host().unwrap());
    mirror.put_chart(
        UpstreamChart::METRICS_SERVER.pin(&"1.34.3".parse().unwrap()),
        &metrics,
    );

    let flags = "--cloud hetzner --zones fsn1 --node-count 0 --kubernetes-version 1.34.3";
    kedger(&format!(
        "create cluster {flags} --set spec.metricsServer.enabled=true"
    ))
    .succeeds();
    let mut group = kedger("get instancegroup control-plane-fsn1 -o json").json();
    let trusted = json!([{"path": "/etc/ssl/certs/registry.pem", "content": rehearsal.sh("cat registry.crt").succeeds()}]);
    let content = format!("#cloud-config\nwrite_files: {trusted}");
    group["spec"]["additionalUserData"] =
        json!([{"name": "trust", "type": "text/cloud-config", "content": content}]);
    operator.write("group.json", group.to_string());
    operator.kedger("replace -f group.json").succeeds();
    let update = |brought: &[&String]| {
        let ran = kedger("update cluster --yes --admin --timeout 12m");
        let says = |image: &&String| ran.stderr.contains(&format!("gets {image} over SSH"));
        assert!(ran.status == Some(0) && brought.iter().all(says), "{ran:?}");
    };
    update(&[&pause, &dns, &metrics]);

    // Without the sandbox's image, only events say why a pod does not start.
    let server = rehearsal.server("control-plane");
    let on = format!(
        "ssh --name {NAME} {} -- sudo",
        server["name"].as_str().unwrap()
    );
    let stages = operator
        .kedger(&format!("{on} cat /var/lib/kedger/stages"))
        .succeeds();
    assert!(
        stages.contains("it cannot pull") && stages.contains("403 Forbidden"),
        "{stages}"
    );
    operator
        .kedger(&format!("{on} ctr -n k8s.io images rm {pause}"))
        .succeeds();
    operator
        .kubectl("-n kube-system delete pods -l app=metrics-server")
        .succeeds();
    diagnosis::finds(operator, NAME, &["image-pull-failed"]);
    let ran = kedger("diagnose cluster");
    let asked = format!("it asked as {}", public(&server));
    let says = |words: &str| ran.stdout.contains(words) || ran.stderr.contains(words);
    assert!(
        [pause.as_str(), "403 Forbidden", &asked]
            .into_iter()
            .all(says),
        "{ran:?}"
    );
    update(&[&pause]);
    kedger("delete cluster --yes").succeeds();
}
