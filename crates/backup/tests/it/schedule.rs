//! What control planes run, on this computer, with a script in place of etcd.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use jiff::SignedDuration;
use kedger_backup::{BackupCredentials, MANAGE_SCRIPT, Name, Reason, Schedule, Target, sha256};
use kedger_state::{Change, Place};

use crate::{ID, NAME, PASSPHRASE, World, ago, content, minio, says, snapshot};

const AGE: &str = "usr/local/lib/kedger-backup/age";
const ETCD: &str = r#"#!/bin/sh
case $1 in
leads) [ ! -e follower ] ;;
take) cat database ;;
esac
"#;

/// A control plane, whose files are in a folder.
pub struct Plane(PathBuf);

impl Plane {
    pub async fn new(world: &World, name: &str) -> Self {
        let (state, _) = world.keep_state().await;
        let target = match world.archive.blob_store().place() {
            Place::Folder(folder) => Target::Folder(folder.display().to_string()),
            Place::Bucket { bucket, prefix }
            | Place::Container {
                container: bucket,
                prefix,
            } => {
                let backup_credentials =
                    BackupCredentials::choose(&world.store, &world.address, None).await;
                Target::Bucket {
                    bucket,
                    prefix,
                    backup_credentials: Box::new(backup_credentials.unwrap().unwrap()),
                }
            }
        };
        let schedule = Schedule {
            cluster: NAME.to_owned(),
            cluster_id: ID.to_owned(),
            kubernetes_version: "1.34.3".parse().unwrap(),
            etcd: vec!["main".to_owned(), "events".to_owned()],
            interval: Duration::from_secs(900),
            retention_days: 30,
            generation: state.generation,
            public_key: state.public_key,
            age_version: "1.3.1".parse().unwrap(),
            address: world.archive.address(),
            target: Some(target),
            proxy_variables: ["https_proxy", "no_proxy"]
                .into_iter()
                .filter_map(|name| Some((name.to_owned(), world.store.variable(name)?)))
                .collect(),
            snapshot_script: ETCD,
        };
        let plane = Self(world.home.path().join(name));
        for file in schedule.files(name).unwrap() {
            let path = plane.0.join(&file.path[1..]);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            // A program that this process has open for writing, as another thread forks, cannot be run.
            fs::write(plane.0.join("next"), file.expose()).unwrap();
            assert!(
                Command::new("cp")
                    .arg(plane.0.join("next"))
                    .arg(&path)
                    .status()
                    .unwrap()
                    .success()
            );
            fs::set_permissions(path, PermissionsExt::from_mode(file.mode)).unwrap();
            assert!(!file.masked().expose().contains(minio::SECRET));
        }
        let path = std::env::var_os("PATH").unwrap();
        let mut candidates = std::env::split_paths(&path).map(|folder| folder.join("age"));
        let age = candidates.find(|program| program.is_file());
        symlink(
            age.expect("age is not installed; scripts/test installs it"),
            plane.0.join(AGE),
        )
        .unwrap();
        plane.write("database", snapshot(100));
        // Its schedule began long ago.
        plane.write("newest", "0");
        plane
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.join(file), content).unwrap();
    }

    pub fn set_bucket_setting(&self, name: &str, value: &str) {
        let file = "etc/kedger-backup/bucket.json";
        let settings = fs::read(self.0.join(file)).unwrap();
        let mut settings: serde_json::Value = serde_json::from_slice(&settings).unwrap();
        *settings.get_mut(name).unwrap() = value.into();
        self.write(file, settings.to_string());
    }

    /// Runs it once, and gives the failure that it leaves on record.
    pub fn tick(&self) -> Option<String> {
        let output = Command::new(self.0.join("usr/local/lib/kedger-backup/run"))
            .env_clear()
            .env("CONFIGURATION_DIRECTORY", self.0.join("etc/kedger-backup"))
            .env("STATE_DIRECTORY", &self.0)
            .output()
            .unwrap();
        let failure = fs::read_to_string(self.0.join("failure")).ok();
        assert_eq!(output.status.success(), failure.is_none(), "{output:?}");
        failure
    }
}

#[tokio::test]
async fn kedger_opens_what_a_machine_has_encrypted_and_uploaded_once_for_all() {
    let Some(world) = World::in_bucket(&[PASSPHRASE]).await else {
        return;
    };
    let (first, second) = (
        Plane::new(&world, "first").await,
        Plane::new(&world, "second").await,
    );
    first.write("follower", "");
    assert_eq!((first.tick(), world.files().await.len()), (None, 0));

    second.write("database", snapshot(200_000));
    assert_eq!(second.tick(), None);
    let opened = world.fetch(None).await.unwrap();
    let backup = &opened.backup;
    assert_eq!(
        (backup.reason, backup.encrypted, backup.machine.as_str()),
        (Reason::Scheduled, true, "second")
    );
    assert_eq!(opened.snapshots["events"].metadata().unwrap().nlink(), 0);
    assert!(content(&opened.snapshots["events"]) == snapshot(200_000));

    fs::remove_file(first.0.join("follower")).unwrap();
    assert_eq!(
        (first.tick(), second.tick(), world.files().await.len()),
        (None, None, 3)
    );
}

#[tokio::test]
async fn a_machine_needs_age_only_to_encrypt_and_stores_nothing_without_it() {
    for (variables, is_encrypted) in [(&[][..], false), (&[PASSPHRASE], true)] {
        let world = World::in_folder(variables).await;
        let plane = Plane::new(&world, "cp").await;
        fs::remove_file(plane.0.join(AGE)).unwrap();
        let failure = plane.tick();
        assert_eq!(failure.is_some(), is_encrypted, "{failure:?}");
        assert_eq!(world.files().await.is_empty(), is_encrypted);
    }
}

#[test]
fn an_uploaded_age_replaces_the_present_one_only_if_it_is_intact_and_runs() {
    let folder = tempfile::tempdir().unwrap();
    let script = MANAGE_SCRIPT.replace("/usr/local/lib", folder.path().to_str().unwrap());
    let manage = |verb: &str, expected: &str, sent: &str| {
        let input = folder.path().join("input");
        fs::write(&input, sent).unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", &script, "manage", verb, &sha256(expected.as_bytes())]);
        command.stdin(fs::File::open(input).unwrap());
        command.output().unwrap().status.success()
    };
    let (good, broken) = ("#!/bin/sh\ntrue\n", "#!/bin/sh\nfalse\n");
    assert!(!manage("has-age", good, ""));
    assert!(manage("put-age", good, good));
    assert!(!manage("put-age", good, "#!/bin/sh\n"));
    assert!(!manage("put-age", broken, broken));
    assert!(manage("has-age", good, ""));
    assert!(!manage("has-age", broken, ""));
}

#[tokio::test]
async fn a_machine_thins_and_prunes_only_after_a_backup_that_worked() {
    let bucket = World::in_bucket(&[]).await;
    for world in [World::in_folder(&[]).await].into_iter().chain(bucket) {
        let plane = Plane::new(&world, "cp").await;
        let midnight = ago(0).as_second() / 86_400 * 86_400;
        let file = |days: i64, minutes: i64, reason, suffix| {
            let taken = jiff::Timestamp::from_second(midnight - days * 86_400).unwrap();
            let taken = taken + SignedDuration::from_mins(minutes);
            format!("{}.{suffix}", Name { taken, reason })
        };
        let whole = |days, minutes, reason| {
            ["json", "main.db.gz"].map(|suffix| file(days, minutes, reason, suffix))
        };
        let scheduled = |days, minutes| whole(days, minutes, Reason::Scheduled);
        let mut stay = [
            scheduled(10, 0),
            whole(10, 5, Reason::Asked),
            scheduled(3, 0),
            scheduled(3, 60),
        ]
        .concat();
        stay.push("notes.txt".to_owned());
        let mut go = [
            whole(40, 0, Reason::Asked),
            scheduled(10, 600),
            scheduled(3, 15),
        ]
        .concat();
        go.push(file(5, 0, Reason::Scheduled, "main.db.gz"));
        for file in stay.iter().chain(&go) {
            world
                .archive
                .blob_store()
                .write(file, Vec::new())
                .await
                .unwrap();
        }

        fs::remove_file(plane.0.join("database")).unwrap();
        says(&plane.tick().unwrap(), "database");
        assert_eq!(world.files().await.len(), stay.len() + go.len());

        plane.write("database", snapshot(100));
        assert_eq!(plane.tick(), None);
        let newest = world.fetch(None).await.unwrap().backup.id;
        let mut left = world.files().await;
        left.retain(|file| !file.starts_with(&newest));
        stay.sort();
        assert_eq!(left, stay);
    }
}

#[tokio::test]
async fn a_follower_keeps_its_own_newest_backups_and_the_first_of_each_recent_day() {
    let world = World::in_folder(&[]).await;
    let plane = Plane::new(&world, "cp").await;
    plane.write("follower", "");
    let midnight = ago(0).as_second() / 86_400 * 86_400;
    let id = |(days, minutes): (i64, i64)| {
        let taken = jiff::Timestamp::from_second(midnight - days * 86_400 + minutes * 60).unwrap();
        Name {
            taken,
            reason: Reason::Scheduled,
        }
        .to_string()
    };
    let stay = [(2, 0), (1, 0), (1, 30), (1, 45), (1, 60)].map(id);
    let go = [(9, 0), (2, 15), (1, 15)].map(id);
    fs::create_dir(plane.0.join("snapshots")).unwrap();
    for id in stay.iter().chain(&go) {
        plane.write(&format!("snapshots/{id}.json"), "");
        plane.write(&format!("snapshots/{id}.main.db.gz"), "");
    }

    assert_eq!((plane.tick(), world.files().await.len()), (None, 0));
    let files = fs::read_dir(plane.0.join("snapshots")).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut left: Vec<_> = names
        .filter_map(|name| Some(name.strip_suffix(".main.db.gz")?.to_owned()))
        .collect();
    left.sort();
    let newest = fs::read(
        plane
            .0
            .join(format!("snapshots/{}.json", left.pop().unwrap())),
    );
    assert_eq!(
        kedger_backup::Backup::parse(&newest.unwrap())
            .unwrap()
            .machine,
        "cp"
    );
    assert_eq!(left, stay);
}

#[tokio::test]
async fn a_machine_with_a_former_key_stores_nothing() {
    let world = World::in_folder(&[PASSPHRASE]).await;
    let plane = Plane::new(&world, "cp").await;
    let state = world.store.cluster(NAME).unwrap();
    state.change_encryption(&Change::Encrypt).await.unwrap();
    world.keep_state().await;
    says(&plane.tick().unwrap(), "this schedule is out of date");
    assert_eq!(world.files().await, [""; 0]);
}

#[tokio::test]
async fn a_store_that_refuses_or_is_unavailable_is_named_without_the_secret() {
    let wrong = [
        ("KEDGER_BACKUP_ACCESS_KEY_ID", minio::KEY),
        ("KEDGER_BACKUP_SECRET_ACCESS_KEY", "hunter2"),
    ];
    let closed = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let closed = format!("http://{closed}");
    let away = [("KEDGER_BACKUP_ENDPOINT", closed.as_str())];
    for (variables, cause) in [
        (&wrong[..], "403 SignatureDoesNotMatch"),
        (&away, "Connection refused"),
    ] {
        let Some(world) = World::in_bucket(variables).await else {
            return;
        };
        let failure = Plane::new(&world, "cp").await.tick().unwrap();
        says(&failure, cause);
        assert!(!failure.contains("hunter2") && !failure.contains(minio::SECRET));
    }
}
