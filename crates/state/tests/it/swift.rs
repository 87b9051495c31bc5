//! The store in a real Swift. That takes a while to start, so one start serves every check.

use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use kedger_engine::Failure;
use kedger_state::{ClusterStore, Entry, Error, Notice, Store, SwiftLogin, SwiftSession};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::sync::Notify;

use crate::simulated::{is_beside_swift, login, set};
use crate::{NAME, World, check, create, fails_saying, manifests, names, store};

#[tokio::test]
async fn a_state_in_swift_is_whole_and_locked_whatever_lags() {
    if !is_beside_swift() {
        return;
    }
    let user = User(login());
    a_cluster_that_no_listing_shows_moves_with_all_its_files(&user).await;
    a_removed_cluster_is_gone_although_it_is_still_listed(&user).await;
    a_replica_that_missed_writes_is_neither_read_nor_keeps_the_lock(&user).await;
    a_lock_names_its_holder_and_can_be_broken(&user).await;
    contenders_that_overlap_never_hold_the_lock_together(&user).await;
    unsafe_containers_are_refused_and_old_versions_are_mentioned(&user).await;
    a_token_that_swift_refuses_is_replaced(&user).await;
}

struct User(Arc<dyn SwiftLogin>);

impl User {
    /// As a new command would see it.
    fn store(&self, container: &str, variables: &[(&str, String)]) -> Store {
        store(&format!("swift://{container}"), variables).with_swift(self.0.clone())
    }

    fn cluster(&self, container: &str) -> ClusterStore {
        self.store(container, &[]).cluster(NAME).unwrap()
    }

    async fn ask(&self, method: Method, path: &str, header: (&str, &str), body: String) -> String {
        let SwiftSession { url, token, client } = self.0.session(None).await.unwrap();
        let request = (client.request(method, format!("{url}/{path}")))
            .header("x-auth-token", token.expose_secret())
            .header("content-length", body.len())
            .header(header.0, header.1);
        let response = request.body(body).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }

    async fn put(&self, path: &str, header: (&str, &str), body: &str) {
        self.ask(Method::PUT, path, header, body.to_owned()).await;
    }

    async fn listing(&self, container: &str) -> String {
        self.ask(Method::GET, container, PLAIN, String::new()).await
    }
}

const PLAIN: (&str, &str) = ("accept", "text/plain");

async fn a_cluster_that_no_listing_shows_moves_with_all_its_files(user: &User) {
    let secret = [("KEDGER_STATE_PASSPHRASE", "correct horse battery".into())];
    let open = || user.store("unlisted/a b+c", &secret).cluster(NAME).unwrap();
    assert!(!open().exists().await.unwrap());
    set(json!({ "listings_lag": true }));
    let locked = open().lock("create").await.unwrap();
    for record in ["keys", "cluster", "applied"] {
        locked.write(record, "hunter2").await.unwrap();
    }
    locked.write_manifests(&manifests(NAME)).await.unwrap();
    locked.release().await.unwrap();
    assert_eq!(user.listing("unlisted").await, "");
    let keys = format!("unlisted/a%20b+c/{NAME}/keys.record.json");
    let stored = user.ask(Method::GET, &keys, PLAIN, String::new()).await;
    assert!(!stored.is_empty() && !stored.contains("hunter2"));

    let world = World::new();
    let folder = store(&world.store.to_string(), &secret);
    open().move_to(&folder).await.unwrap();
    check(&folder.cluster(NAME).unwrap()).await.unwrap();
    assert_eq!(
        names(world.folder()).join(" "),
        "applied.record.json cluster.record.json format keyring.age keys.record.json manifests.yaml"
    );
    assert!(!open().has_files().await.unwrap());
    set(json!({}));
}

async fn a_removed_cluster_is_gone_although_it_is_still_listed(user: &User) {
    create(&user.cluster("removed")).await;
    assert_eq!(user.store("removed", &[]).clusters().await.unwrap(), [NAME]);
    let files = ["format", "keys.record.json", "manifests.yaml"];
    let listed = files.map(|file| format!("{NAME}/{file}\n")).concat();
    set(json!({ "listings_lag": true }));
    let locked = user.cluster("removed").lock("delete").await.unwrap();
    locked.remove().await.unwrap();
    assert_eq!(user.listing("removed").await, listed);
    assert!(!user.cluster("removed").has_files().await.unwrap());
    assert_eq!(
        user.store("removed", &[]).clusters().await.unwrap(),
        [""; 0]
    );

    user.put(&format!("removed/{NAME}/config"), PLAIN, "").await;
    fails_saying(user.cluster("removed").lock("create").await, "of kOps");
    set(json!({}));
}

async fn a_replica_that_missed_writes_is_neither_read_nor_keeps_the_lock(user: &User) {
    let cluster = user.cluster("stale");
    let locked = cluster.lock("create").await.unwrap();
    locked.write("keys", "former").await.unwrap();
    set(json!({ "disk_down": true }));
    locked.write("keys", "hunter2").await.unwrap();
    locked.write_manifests(&manifests(NAME)).await.unwrap();
    locked.release().await.unwrap();
    set(json!({}));
    // Swift picks a replica at random, unless it is asked for the newest.
    for _ in 0..12 {
        assert_eq!(
            cluster.read::<String>("keys").await.unwrap().unwrap(),
            "hunter2"
        );
    }
    let locked = cluster.lock("update").await.unwrap();
    locked.write("keys", "next").await.unwrap();
}

async fn a_lock_names_its_holder_and_can_be_broken(user: &User) {
    set(json!({ "listings_lag": true }));
    let (first, second) = (user.cluster("locked"), user.cluster("locked"));
    let locked = first.lock("the first").await.unwrap();
    fails_saying(second.lock("the second").await, "for the first");
    assert_eq!(second.holders().await.unwrap()[0].purpose, "the first");
    second.break_lock().await.unwrap();
    fails_saying(locked.write("keys", "late").await, "somebody broke it");
    assert_eq!(second.read::<String>("keys").await.unwrap(), None);
    set(json!({}));
}

/// A login that holds one request back, as a slow network would.
struct Stalling {
    login: Arc<dyn SwiftLogin>,
    requests_before: AtomicI32,
    has_stalled: Notify,
    may_go_on: Notify,
}

#[async_trait]
impl SwiftLogin for Stalling {
    async fn session(&self, refused: Option<&SecretString>) -> Result<SwiftSession, Failure> {
        if self.requests_before.fetch_sub(1, Ordering::Relaxed) == 0 {
            self.has_stalled.notify_one();
            self.may_go_on.notified().await;
        }
        self.login.session(refused).await
    }

    async fn entry(&self) -> Result<Entry, Failure> {
        self.login.entry().await
    }
}

/// Taking over an expired lock is the hard case, since Swift has no condition for that write.
async fn contenders_that_overlap_never_hold_the_lock_together(user: &User) {
    // After the probe's three requests: its announcement, its write of the lock, and the read-back.
    let stalls = [4, 6, 7];
    let holder = json!({"user": "u", "host": "h", "pid": 1, "purpose": "p", "since": "2026-01-01T00:00:00Z"});
    let expired = json!({"token": "t", "holder": holder, "leaseSeconds": 0, "renewals": 0});
    user.put("race", PLAIN, "").await;
    for stall in stalls {
        let lock = format!("race/{stall}/{NAME}/.kedger-lock");
        user.put(&lock, PLAIN, &expired.to_string()).await;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    let mut has_displaced = false;
    for stall in stalls {
        has_displaced |= overlap(user, stall).await;
    }
    assert!(has_displaced);
}

/// One contender stalls while another takes the lock. It returns whether both got it in turn.
async fn overlap(user: &User, stall: i32) -> bool {
    let (container, lease) = (
        format!("race/{stall}"),
        [("KEDGER_LOCK_LEASE", "6s".into())],
    );
    let stalling = Arc::new(Stalling {
        login: user.0.clone(),
        requests_before: AtomicI32::new(-1),
        has_stalled: Notify::new(),
        may_go_on: Notify::new(),
    });
    let open = |user: &User| user.store(&container, &lease).cluster(NAME).unwrap();
    let (slow, quick) = (open(&User(stalling.clone())), open(user));
    assert!(!slow.exists().await.unwrap());
    stalling.requests_before.store(stall, Ordering::Relaxed);
    let (slow, quick) = tokio::join!(slow.lock("slow"), async {
        stalling.has_stalled.notified().await;
        let locked = quick.lock("quick").await;
        stalling.may_go_on.notify_one();
        locked
    });
    match (slow, quick) {
        (Ok(slow), Ok(quick)) => {
            let ended = async {
                tokio::select! { _ = slow.lost() => (), _ = quick.lost() => () }
            };
            let ended = tokio::time::timeout(Duration::ZERO, ended).await;
            assert!(ended.is_ok(), "both hold the lock after a stall at {stall}");
            true
        }
        (Ok(_), Err(Error::Locked { .. })) | (Err(Error::Locked { .. }), Ok(_)) => false,
        outcomes => panic!("{outcomes:?}"),
    }
}

async fn unsafe_containers_are_refused_and_old_versions_are_mentioned(user: &User) {
    user.put("public", ("x-container-read", ".r:*"), "").await;
    let locked = user.cluster("public").lock("create").await.unwrap();
    fails_saying(locked.write("keys", "hunter2").await, "anybody can read");

    user.put("versions", PLAIN, "").await;
    user.put("stack", ("x-versions-location", "versions"), "")
        .await;
    fails_saying(
        user.cluster("stack").lock("create").await,
        "X-Versions-Location",
    );

    user.put("history", ("x-history-location", "versions"), "")
        .await;
    let said = Arc::new(Mutex::new(Vec::new()));
    let heard = said.clone();
    let store = user.store("history", &[]);
    let store = store.with_listener(move |notice| heard.lock().unwrap().push(notice));
    let locked = store.cluster(NAME).unwrap().lock("delete").await.unwrap();
    locked.remove().await.unwrap();
    let said = said.lock().unwrap();
    assert!(matches!(&said[..], [Notice::Warning(text)] if text.contains("old versions")));
}

/// A login whose token is no longer valid until Swift has refused it.
struct Lapsed(Arc<dyn SwiftLogin>);

#[async_trait]
impl SwiftLogin for Lapsed {
    async fn session(&self, refused: Option<&SecretString>) -> Result<SwiftSession, Failure> {
        let mut session = self.0.session(None).await?;
        if refused.is_none() {
            session.token = "lapsed".into();
        }
        Ok(session)
    }

    async fn entry(&self) -> Result<Entry, Failure> {
        self.0.entry().await
    }
}

async fn a_token_that_swift_refuses_is_replaced(user: &User) {
    let cluster = User(Arc::new(Lapsed(user.0.clone()))).cluster("stale");
    assert!(cluster.exists().await.unwrap());
}
