//! What reaches running machines in place, on the oldest Kubernetes that is supported.

use kedger_pki::Keys;

use super::cluster::{Cluster, NAME};
use crate::operator::Ran;
use crate::support::eventually;

const VERSION: &str = "1.29.4";
/// Nothing listens there. An API server starts without its provider, and keeps asking for it.
const ISSUER: &str = "https://127.0.0.1:9443";

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn certificates_are_renewed_even_when_expired_and_settings_reach_machines_in_place() {
    let Some(cluster) = Cluster::create(1, 1, VERSION) else {
        return;
    };
    cluster.runs(VERSION);
    let boots = cluster.boots();
    cluster.kubectl("create configmap before").succeeds();
    certificates_near_their_end_fail_validation_and_are_renewed(&cluster);
    expired_certificates_are_renewed_with_the_api_down(&cluster);
    settings_reach_the_machines(&cluster);
    cluster.kubectl("get configmap before").succeeds();
    cluster.is_at_rest(1, 1);
    assert_eq!(cluster.boots(), boots, "no machine is new, or has rebooted");
}

fn on_control_plane(cluster: &Cluster, script: &str) -> Ran {
    cluster.site.run(&cluster.control_planes()[0], script)
}

/// Makes the control plane's certificates end then, and gives their paths.
fn reissue(cluster: &Cluster, end: &str) -> Vec<String> {
    let keys: Keys = serde_json::from_value(cluster.operator.record(NAME, "keys")).unwrap();
    let files = [keys.kubernetes, keys.aggregator, keys.etcd].map(|ca| {
        let pair = ca.primary();
        let pem = format!("{}\n{}", pair.certificate, pair.key.expose());
        let script = include_str!("reissue.sh");
        let command = shlex::try_join(["sh", "-c", script, "reissue", end, &pem]).unwrap();
        let files = on_control_plane(cluster, &command).succeeds();
        assert_ne!(files, "", "a CA has issued nothing");
        files
    });
    files.concat().lines().map(str::to_owned).collect()
}

#[track_caller]
fn last_five_years(cluster: &Cluster, files: &[String]) {
    for file in files {
        let check = format!(
            "openssl x509 -noout -checkend {} -in {file}",
            5 * 366 * 86400
        );
        assert_eq!(on_control_plane(cluster, &check).status, Some(0), "{file}");
    }
}

fn certificates_near_their_end_fail_validation_and_are_renewed(cluster: &Cluster) {
    let fails = || {
        let ran = cluster.kedger("validate cluster --wait 1m");
        let is_said = ran.stdout.contains("will expire");
        assert_eq!(ran.status != Some(0), is_said, "{ran:?}");
        is_said
    };
    let files = reissue(cluster, "1 week");
    assert!(fails());
    cluster.update();
    last_five_years(cluster, &files);
    assert!(!fails());
}

fn expired_certificates_are_renewed_with_the_api_down(cluster: &Cluster) {
    let files = reissue(cluster, "1 day ago");
    let restart = "systemctl --no-block restart etcd-main etcd-events kube-apiserver";
    on_control_plane(cluster, restart).succeeds();
    eventually("the API go down", || {
        let ran = cluster.kubectl("get --raw /readyz --request-timeout 2s");
        ran.result().err().ok_or("it is ready")
    });
    cluster.update();
    last_five_years(cluster, &files);
}

fn settings_reach_the_machines(cluster: &Cluster) {
    let keygen = ["-q", "-t", "ed25519", "-N", "", "-f", "new"];
    Ran::of(cluster.operator.command("ssh-keygen").args(keygen)).succeeds();
    let updates = "apt-config dump --format %v APT::Periodic::Unattended-Upgrade";
    let by_name = "get --raw /readyz --tls-server-name api.example.test";
    let all_have_them = |expected: bool| {
        for machine in cluster.machines() {
            let admits = cluster.log_in("kedger", &machine, "new").result().is_ok();
            let is_external = cluster.site.run(&machine, updates).succeeds() == "0";
            assert_eq!([admits, is_external], [expected; 2], "{machine}");
        }
        assert_eq!(cluster.kubectl(by_name).result().is_ok(), expected);
    };
    all_have_them(false);

    cluster.kedger("create sshpublickey -i new.pub").succeeds();
    let settings = [
        "updatePolicy=external",
        "additionalSans=api.example.test",
        &format!("kubeAPIServer.oidcIssuerURL={ISSUER}"),
        "kubeAPIServer.oidcClientID=kubernetes",
        "kubeAPIServer.oidcGroupsClaim=groups",
    ];
    let flags = settings.map(|setting| format!(" --set spec.{setting}"));
    (cluster.kedger(&format!("edit cluster{}", flags.concat()))).succeeds();
    let plan = cluster.kedger("update cluster").succeeds();
    assert!(
        plan.contains("in place") && !plan.contains("replac"),
        "{plan}"
    );
    cluster.update();

    all_have_them(true);
    let asks = format!("journalctl -u kube-apiserver | grep -F {ISSUER}/.well-known");
    eventually("the API server ask for its provider", || {
        on_control_plane(cluster, &asks).result()
    });
}
