//! Backups in a real Swift, whose listings show none of them.

use std::process::Command;
use std::sync::Arc;

use kedger_backup::{Archive, BackupCredentials, Reason, search};
use kedger_cloud::Environment;
use kedger_openstack::api::Swift;
use kedger_state::{Change, Store};
use serde_json::{Value, json};

use crate::schedule::Plane;
use crate::simulated::{is_beside_swift, set};
use crate::{ID, NAME, PASSPHRASE, World, says, snapshot, store};

const KEY: [&str; 2] = [
    "KEDGER_BACKUP_OS_APPLICATION_CREDENTIAL_ID",
    "KEDGER_BACKUP_OS_APPLICATION_CREDENTIAL_SECRET",
];

#[tokio::test]
async fn backups_in_swift_are_taken_scheduled_and_found_whatever_lags() {
    if !is_beside_swift() {
        return;
    }
    let credential = application_credential();
    let key = ["id", "secret"].map(|field| credential[field].as_str().unwrap());
    let variables = [(KEY[0], key[0]), (KEY[1], key[1]), PASSPHRASE];
    let world = World::new(Some("swift://kept/planes".into()), &variables).await;
    a_schedule_stores_and_prunes(&world).await;
    the_operators_login_is_never_handed_out(&world, key).await;
    set(json!({ "listings_lag": true }));
    a_schedule_works_before_its_files_are_listed_and_stops_at_a_new_key(&variables).await;
    kedgers_own_backups_are_restored_moved_and_deleted().await;
}

/// With the access rules that the manual gives.
fn application_credential() -> Value {
    let rule = |method, path| json!({"service": "object-store", "method": method, "path": path});
    let below = ["HEAD", "PUT", "DELETE"].map(|method| rule(method, "/v1/*/kept/planes/**"));
    let rules = json!([&[rule("GET", "/v1/*/kept")], &below[..]].concat());
    let output = Command::new("openstack")
        .args([
            "application",
            "credential",
            "create",
            "backups",
            "-f",
            "json",
        ])
        .args(["--access-rules", &rules.to_string()])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let fields: serde_json::Map<_, _> = serde_json::from_slice(&output.stdout).unwrap();
    Value::from_iter((fields.into_iter()).map(|(name, value)| (name.to_lowercase(), value)))
}

async fn a_schedule_stores_and_prunes(world: &World) {
    let expired = world.back_up(&snapshot(10), 40 * 24).await;
    let plane = Plane::new(world, "plane").await;
    assert_eq!(plane.tick(), None);
    let opened = world.fetch(None).await.unwrap();
    assert_eq!(opened.backup.reason, Reason::Scheduled);
    assert_eq!(crate::content(&opened.snapshots["main"]), snapshot(100));
    let files = world.files().await;
    assert!(
        files.len() == 3 && !files.concat().contains(&expired.id),
        "{files:?}"
    );

    for (setting, value, cause) in [
        ("prefix", "elsewhere", "access rules"),
        ("secret", "hunter2", "401 for the application credential"),
        ("authorities", "", "CERTIFICATE_VERIFY_FAILED"),
    ] {
        plane.write("due", "0");
        plane.set_bucket_setting(setting, value);
        let failure = plane.tick().unwrap();
        says(&failure, cause);
        assert!(!failure.contains("hunter2"));
    }
}

async fn the_operators_login_is_never_handed_out(world: &World, key: [&str; 2]) {
    let choose =
        async |store, stored| BackupCredentials::choose(&store, &world.address, stored).await;
    let s3_key = crate::MACHINES_KEY;
    let refusal = choose(world.with(&s3_key), None)
        .await
        .unwrap()
        .unwrap_err();
    says(&refusal.to_string(), KEY[0]);

    let named = choose(world.store.clone(), None).await.unwrap().unwrap();
    let password = json!(std::env::var("OS_PASSWORD").unwrap()).to_string();
    assert!(!json!(named).to_string().contains(&password));
    let kept = choose(world.with(&[]), Some(named.clone())).await.unwrap();
    assert_eq!(kept.unwrap(), named);
    let for_s3 = BackupCredentials::choose(&world.store, "s3://kept", Some(named)).await;
    says(&for_s3.unwrap().unwrap_err().to_string(), s3_key[0].0);

    let own = [
        ("OS_AUTH_TYPE", "v3applicationcredential"),
        ("OS_APPLICATION_CREDENTIAL_ID", key[0]),
        ("OS_APPLICATION_CREDENTIAL_SECRET", key[1]),
    ];
    let own = own.map(|(name, value)| (name.to_owned(), value.into()));
    let login = Swift::new(Environment::of_this_process().with(own.into()));
    let variables = KEY.into_iter().zip(key).collect();
    let store = Store::locate_with(Some("/nonexistent"), variables).unwrap();
    let refusal = choose(store.with_swift(Arc::new(login)), None)
        .await
        .unwrap_err();
    says(&refusal.to_string(), "that you log in with");
}

async fn a_schedule_works_before_its_files_are_listed_and_stops_at_a_new_key(
    variables: &[(&str, &str)],
) {
    let world = World::new(Some("swift://kept/planes/new".into()), variables).await;
    let plane = Plane::new(&world, "plane").await;
    assert_eq!(plane.tick(), None);

    let cluster = world.store.cluster(NAME).unwrap();
    cluster.change_encryption(&Change::Encrypt).await.unwrap();
    world.keep_state().await;
    plane.write("due", "0");
    says(&plane.tick().unwrap(), "it lacks readers.");
}

async fn kedgers_own_backups_are_restored_moved_and_deleted() {
    let world = World::new(Some("swift://own/a b+c".into()), &[]).await;
    world.back_up(&snapshot(10), 2).await;
    let large = snapshot(3 << 20);
    world.back_up(&large, 1).await;
    assert!(world.database(None).await == large);
    let operator = store("/nonexistent", &[]);
    let found = search(&operator, &world.archive.address(), "--from").await;
    assert_eq!(found.unwrap()[0].0.cluster, NAME);

    let folder = world.home.path().join("moved").display().to_string();
    let moved = Archive::new(operator.blob_store(&folder, "test").unwrap(), ID);
    world.archive.copy_to(&moved).await.unwrap();
    let copied = moved.catalogue().await.unwrap();
    assert!(copied.has_state() && copied.complete.len() == 2);
    world.archive.clear().await.unwrap();
    assert!(world.archive.state().await.unwrap().is_none());
    assert_eq!(world.files().await, [""; 0]);
}
