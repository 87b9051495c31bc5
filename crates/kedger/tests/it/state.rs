//! State in a bucket, its lock, its encryption, and moving it.

#[path = "../../../state/tests/it/minio.rs"]
mod minio;

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::operator::{Operator, Ran};
use crate::support::{eventually, has};
use minio::{Minio, SECRET};

const NAME: &str = "a.k8s.local";
const PASSPHRASE: &str = "a passphrase for tests";
/// A public key whose secret half nobody has.
const STRANGER: &str = "age1sek6nucuz6f7nmywdq8pj5trjs9yst0jda5wmxcfg5jvj22e2acq0fn2wg";

/// An operator who has a cluster's manifests at hand, and these variables set.
struct Shell {
    operator: Operator,
    variables: Vec<(&'static str, String)>,
}

impl Shell {
    fn new(variables: Vec<(&'static str, String)>) -> Self {
        let operator = Operator::new();
        let shell = Self {
            operator,
            variables,
        };
        let manifests = shell.kedger("create cluster --cloud local --dry-run -o yaml");
        shell.operator.write("cluster.yaml", manifests.succeeds());
        shell
    }

    fn in_bucket(minio: &Minio) -> (Self, String) {
        let store = minio.store("state");
        let mut shell = Self::new(minio.variables());
        shell.set("KOPS_STATE_STORE", &store);
        (shell, store)
    }

    fn set(&mut self, name: &'static str, value: &str) {
        self.variables.push((name, value.to_owned()));
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.operator.kedger_command(arguments);
        command
            .env("KOPS_CLUSTER_NAME", NAME)
            .envs(self.variables.clone());
        command
    }

    /// Runs at `-v 10`, and sees that no secret shows.
    fn kedger(&self, arguments: &str) -> Ran {
        let ran = Ran::of(&mut self.command(&format!("{arguments} -v 10")));
        let token = self
            .variables
            .iter()
            .filter(|(name, _)| ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].contains(name));
        let secrets = [
            SECRET,
            PASSPHRASE,
            "hunter2",
            "PRIVATE KEY",
            "AGE-SECRET-KEY",
        ];
        for secret in token.map(|(_, value)| &**value).chain(secrets) {
            assert!(
                !ran.stdout.contains(secret) && !ran.stderr.contains(secret),
                "{ran:?}"
            );
        }
        ran
    }
}

#[test]
fn a_missing_bucket_and_missing_or_wrong_credentials_are_refused_by_name() {
    let Some(minio) = Minio::shared() else { return };
    let (mut shell, store) = Shell::in_bucket(minio);
    shell
        .kedger("create -f cluster.yaml --state hos://absent")
        .fails_saying(&["bucket absent does not exist"]);
    shell.set("S3_SECRET_ACCESS_KEY", "hunter2");
    shell
        .kedger("create -f cluster.yaml")
        .fails_saying(&["secret key", "is wrong"]);
    shell.set("S3_SECRET_ACCESS_KEY", "");
    shell.set("S3_ACCESS_KEY_ID", "");
    shell
        .kedger("create -f cluster.yaml")
        .fails_saying(&["no credentials"]);
    shell
        .kedger("create cluster --cloud local --dry-run -o yaml")
        .succeeds();
    assert!(minio.names(&store).is_empty());
}

#[test]
fn a_read_only_credential_reads_and_previews_while_another_holds_the_lock() {
    let Some(minio) = Minio::shared() else { return };
    let (mut shell, store) = Shell::in_bucket(minio);
    shell.kedger("create -f cluster.yaml").succeeds();
    minio.put(&format!("{store}/{NAME}/.kedger-lock"), "unreadable");
    shell
        .kedger("delete cluster --yes")
        .fails_saying(&["is locked", "--lock-timeout"]);
    shell.set("S3_ENDPOINT", "");
    shell.variables.extend(minio.read_only());
    assert!(shell.kedger("get all").succeeds().contains(NAME));
    shell.kedger("delete cluster").succeeds();
    shell
        .kedger("update cluster --yes")
        .fails_saying(&["cannot write to", "denied access"]);
}

#[test]
fn the_store_is_reached_through_the_proxy_in_the_environment() {
    let Some(minio) = Minio::shared() else { return };
    let (mut shell, _) = Shell::in_bucket(minio);
    // Nothing listens on this port, and MinIO answers what is sent to it as to a proxy.
    shell.set("S3_ENDPOINT", "http://127.0.0.1:1");
    shell.set("HTTP_PROXY", &format!("http://{}", minio.address));
    shell.kedger("create -f cluster.yaml").succeeds();
    shell.set("NO_PROXY", "127.0.0.1");
    shell
        .kedger("get clusters")
        .fails_saying(&["no usable answer from http://127.0.0.1:1"]);
}

#[test]
fn of_two_updates_one_is_refused_or_waits_and_a_broken_lock_stops_its_holder() {
    let Some(minio) = Minio::shared() else { return };
    if !has(rustix::process::geteuid().is_root(), "root") {
        return;
    }
    // A mirror that never answers keeps an update waiting before it has made anything.
    let mirror = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut shell, store) = Shell::in_bucket(minio);
    let cache = shell.operator.path("cache");
    shell.set(
        "KEDGER_MIRROR",
        &format!("http://{}", mirror.local_addr().unwrap()),
    );
    shell.set("XDG_CACHE_HOME", cache.to_str().unwrap());
    shell.set("KEDGER_LOCK_LEASE", "12s");
    shell.kedger("create -f cluster.yaml").succeeds();
    let start = |arguments| {
        shell
            .command(arguments)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let holds_the_lock = |update: &Child| {
        eventually("the update hold the lock", || {
            let lock = minio
                .get(&format!("{store}/{NAME}/.kedger-lock"))
                .unwrap_or_default();
            let body: Value = serde_json::from_str(&lock).unwrap_or_default();
            (body["holder"]["pid"] == update.id())
                .then_some(())
                .ok_or(lock)
        });
        format!("(pid {}) for update cluster", update.id())
    };

    let first = start("update cluster --yes");
    let holder = holds_the_lock(&first);
    let mut patient = start("update cluster --yes --lock-timeout 5m");
    shell
        .kedger("update cluster --yes")
        .fails_saying(&[&holder]);
    shell
        .kedger("update cluster --yes --lock-timeout 1s")
        .fails_saying(&["note: waiting", &holder]);
    assert!(shell.kedger("delete lock").succeeds().contains(&holder));
    assert!(
        shell
            .kedger("delete lock --yes")
            .succeeds()
            .contains("Broke")
    );
    Ran::from(first.wait_with_output().unwrap()).fails_saying(&["stopped", "somebody broke it"]);

    holds_the_lock(&patient);
    patient.kill().unwrap();
    patient.wait().unwrap();
    shell.kedger("delete cluster --yes").succeeds();
    assert!(minio.names(&store).is_empty());
}

#[test]
fn a_cluster_is_encrypted_moved_to_a_bucket_and_back_and_decrypted() {
    let Some(minio) = Minio::shared() else { return };
    let (mut shell, store) = (Shell::new(minio.variables()), minio.store("state"));
    let created = shell.kedger("create -f cluster.yaml");
    assert!(!created.stderr.contains("only on this computer"));
    let keys = shell.operator.record(NAME, "keys");
    shell
        .kedger("encrypt state")
        .fails_saying(&["KEDGER_STATE_PASSPHRASE"]);
    shell.set("KEDGER_STATE_PASSPHRASE", PASSPHRASE);
    shell.kedger("encrypt state").succeeds();

    shell
        .kedger(&format!("move cluster --to {store}"))
        .succeeds();
    assert!(minio.names(&store).is_empty());
    shell
        .kedger(&format!("move cluster --to {store} --yes"))
        .succeeds();
    shell
        .kedger("get cluster")
        .fails_saying(&["there is no cluster"]);
    let stored = minio.get(&format!("{store}/{NAME}/keys.record.json"));
    assert!(stored.unwrap().starts_with("-----BEGIN AGE ENCRYPTED FILE"));
    let cluster = shell
        .kedger(&format!("get cluster -o json --state {store}"))
        .json();
    assert_eq!(cluster["spec"]["configBase"], format!("{store}/{NAME}"));

    shell
        .kedger(&format!(
            "move cluster --state {store} --to ~/.local/state/kedger --yes"
        ))
        .succeeds();
    shell.kedger("decrypt state").succeeds();
    assert_eq!(
        shell.kedger("get recipients -o json").json()["encryption"],
        "passphrase"
    );
    shell.kedger("decrypt state --yes").succeeds();
    assert_eq!(shell.operator.record(NAME, "keys"), keys);
}

#[test]
#[allow(deprecated, reason = "most people's age keys are X25519")]
fn recipients_are_added_listed_and_removed() {
    let mut shell = Shell::new(Vec::new());
    let secret = age::x25519::Identity::generate().to_string();
    let secret = age::secrecy::ExposeSecret::expose_secret(&secret);
    shell.operator.write("key.txt", secret);
    shell.set("KEDGER_STATE_IDENTITY_FILE", secret);
    shell
        .kedger("create -f cluster.yaml")
        .fails_saying(&["cannot read the file in"]);
    shell.set("KEDGER_STATE_IDENTITY_FILE", "~/key.txt");
    shell.kedger("create -f cluster.yaml").succeeds();
    let own = shell.kedger("get recipients").succeeds();
    shell
        .kedger(&format!("create recipient {secret}"))
        .fails_saying(&["not an age public key"]);
    shell
        .kedger(&format!("create recipient {STRANGER}"))
        .succeeds();
    assert!(shell.kedger("get recipients").succeeds().contains(STRANGER));
    let removed = shell.kedger(&format!("delete recipient {STRANGER}"));
    assert!(removed.stderr.contains("takes back nothing"));
    assert_eq!(shell.kedger("get recipients").succeeds(), own);
    shell
        .kedger(&format!("delete recipient {own}"))
        .fails_saying(&["lock everyone out"]);

    shell.set("KEDGER_STATE_IDENTITY_FILE", "");
    shell
        .kedger("get cluster")
        .fails_saying(&["is encrypted", "KEDGER_STATE_IDENTITY_FILE"]);
    shell.set("KOPS_CLUSTER_NAME", "");
    let listed = shell.kedger("get clusters");
    assert!(listed.stderr.contains("not shown") && listed.status == Some(0));
}

#[test]
fn only_a_real_cloud_in_the_default_store_gets_a_warning() {
    let shell = Shell::new(Vec::new());
    let manifests = shell.kedger("create cluster --cloud hetzner --zones fsn1 --dry-run -o yaml");
    shell.operator.write("cluster.yaml", manifests.succeeds());
    for (flags, is_warned) in [("--state ~/named", false), ("", true)] {
        let created = shell.kedger(&format!("create -f cluster.yaml {flags}"));
        assert_eq!(created.stderr.contains("only on this computer"), is_warned);
        created.succeeds();
    }
}

#[test]
fn a_bucket_that_anybody_can_read_takes_only_an_encrypted_state() {
    let Some(minio) = Minio::shared() else { return };
    let (mut shell, store) = (Shell::new(minio.variables()), minio.store("open"));
    shell.set("KOPS_STATE_STORE", &store);
    shell
        .kedger("create -f cluster.yaml")
        .fails_saying(&["anybody can read"]);
    assert!(
        minio
            .names(&store)
            .iter()
            .all(|name| !name.contains("keys"))
    );
    shell.set("KEDGER_STATE_PASSPHRASE", PASSPHRASE);
    shell.kedger("create -f cluster.yaml").succeeds();
}
