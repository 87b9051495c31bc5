//! A state store that fills up or goes away in mid-run loses no key, and opens afterwards.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::project::NAME;
use super::served::{BORROWED_NETWORK, Model, Served, Trial, create};
use crate::cutting::{Drill, Moment, Point, for_each, points, watch};
use crate::operator::{Operator, Ran};
use crate::support::{eventually, has};

const PAGE: u64 = 4096;

/// A small file system in a mount namespace of its own, where the operator's store then is.
struct Disk {
    holder: Child,
    root: PathBuf,
}

impl Disk {
    fn under_store_of(operator: &Operator) -> Self {
        let mount = "mkdir disk; mount -t tmpfs -o size=512k none disk; echo; exec cat";
        let mut holder = operator
            .command("unshare")
            .args(["--mount", "sh", "-ec", mount])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut said = BufReader::new(holder.stdout.take().unwrap()).lines();
        said.next().expect("the disk is mounted").unwrap();
        let root = PathBuf::from(format!("/proc/{}/cwd/disk", holder.id()));
        fs::create_dir_all(operator.store()).unwrap();
        Ran::of(
            operator
                .command("mv")
                .arg(operator.store())
                .arg(root.join("store")),
        )
        .succeeds();
        std::os::unix::fs::symlink(root.join("store"), operator.store()).unwrap();
        Self { holder, root }
    }

    /// Leaves room for so many pages.
    fn fill(&self, free: u64) {
        let mut sync = File::create(self.root.join("filler")).unwrap();
        while sync.write_all(&[1; PAGE as usize]).is_ok() {}
        sync.set_len(sync.metadata().unwrap().len() - free * PAGE)
            .unwrap();
    }

    fn free(&self) {
        fs::remove_file(self.root.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    /// Waiting closes the holder's input, which ends it.
    fn drop(&mut self) {
        let _ = self.holder.wait();
    }
}

fn can_mount() -> bool {
    has(rustix::process::geteuid().is_root(), "root")
}

/// Whether a run succeeded. If not, it must have blamed the disk.
fn had_room(ran: Ran) -> bool {
    ran.result()
        .map_err(|ran| ran.fails_saying(&["No space left", "free some space"]))
        .is_ok()
}

/// The moments at which a run is about to change something.
fn writes(mut points: Vec<Point>) -> Vec<Point> {
    points.retain(|point| point.writes() && point.moment == Moment::Before);
    points
}

#[test]
fn a_disk_that_fills_during_an_update_or_a_deletion_loses_nothing() {
    if !can_mount() {
        return;
    }
    let model = Model::new(BORROWED_NETWORK);
    let [creating, deleting] = model.copy().survey().map(writes);
    let cases: Vec<_> = creating.iter().zip(deleting.iter().cycle()).collect();
    let has_failed = AtomicBool::new(false);
    for_each(&cases, 8, |(creating, deleting)| {
        let trial = model.copy();
        let operator = trial.operator();
        let disk = Disk::under_store_of(operator);
        let run = |arguments: String, at: &Point| {
            let ran = watch(operator, &arguments, |point, _| {
                if point == at {
                    disk.fill(0);
                }
                true
            });
            disk.free();
            if !had_room(ran) {
                has_failed.store(true, Ordering::SeqCst);
                assert_eq!(operator.record(NAME, "keys"), model.keys());
                operator.kedger(&arguments).succeeds();
            }
        };
        run(trial.create(), creating);
        trial.is_whole();
        trial.add_controllers_things();
        run(trial.delete(), deleting);
        trial.is_gone();
    });
    assert!(has_failed.into_inner());
}

#[test]
#[allow(deprecated, reason = "most people's age keys are X25519")]
fn a_disk_that_fills_while_keys_are_stored_or_encrypted_loses_none() {
    if !can_mount() {
        return;
    }
    let identity = age::x25519::Identity::generate().to_string();
    let identity = age::secrecy::ExposeSecret::expose_secret(&identity);
    for_each(&[0, 1, 2, 3, 4, 5, 6, 8], 4, |&free| {
        let mut project = Served::calm();
        let disk = Disk::under_store_of(&project.operator);
        let run = |operator: &Operator, arguments: &str| {
            disk.fill(free);
            let succeeded = had_room(operator.kedger(arguments));
            disk.free();
            assert!(free > 0 || !succeeded);
            if !succeeded {
                operator.kedger(arguments).succeeds();
            }
        };
        let operator = &mut project.operator;
        run(operator, &create(""));
        let keys = operator.record(NAME, "keys");
        operator.write("key.txt", identity);
        operator.variables.push((
            "KEDGER_STATE_IDENTITY_FILE".to_owned(),
            "key.txt".to_owned(),
        ));
        run(operator, &format!("encrypt state --name {NAME}"));
        run(operator, &format!("decrypt state --name {NAME} --yes"));
        assert_eq!(operator.record(NAME, "keys"), keys);
    });
}

/// A MinIO that can be killed, and started again on the same data.
struct Minio {
    home: Operator,
    address: SocketAddr,
    process: Mutex<Option<Child>>,
    stores: AtomicU32,
}

impl Minio {
    const LOGIN: &str = "test-login";

    fn new() -> Option<Self> {
        let home = Operator::new();
        has(
            home.command("minio").arg("--version").output().is_ok(),
            "minio",
        )
        .then_some(())?;
        fs::create_dir_all(home.path("data/state")).unwrap();
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .unwrap()
            .local_addr()
            .unwrap();
        let minio = Self {
            home,
            address,
            process: Mutex::default(),
            stores: AtomicU32::new(0),
        };
        minio.start();
        Some(minio)
    }

    fn start(&self) {
        let process = (self.home.command("minio"))
            .args([
                "server",
                "--quiet",
                "--address",
                &self.address.to_string(),
                "data",
            ])
            .envs([
                ("MINIO_ROOT_USER", Self::LOGIN),
                ("MINIO_ROOT_PASSWORD", Self::LOGIN),
            ])
            .envs([
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
                ("MINIO_CI_CD", "on"),
            ])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        *self.process.lock().unwrap() = Some(process.unwrap());
        let health = format!("http://{}/minio/health/cluster", self.address);
        eventually("MinIO start", || {
            Ran::of(self.home.command("curl").args(["-fs", &health])).result()
        });
    }

    fn kill(&self) {
        if let Some(mut process) = self.process.lock().unwrap().take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// A life of the model's cluster whose state is here.
    fn adopt<'a>(&self, model: &'a Model) -> Trial<'a> {
        let mut trial = model.copy();
        let operator = &mut trial.project.operator;
        // Being a number, it leaves the requests of all trials alike.
        let store = format!("s3://state/{}", self.stores.fetch_add(1, Ordering::SeqCst));
        let variables = [
            ("S3_ENDPOINT", format!("http://{}", self.address)),
            ("S3_ACCESS_KEY_ID", Self::LOGIN.to_owned()),
            ("S3_SECRET_ACCESS_KEY", Self::LOGIN.to_owned()),
        ];
        operator
            .variables
            .extend(variables.map(|(name, value)| (name.to_owned(), value)));
        operator
            .kedger(&format!("move cluster --name {NAME} --to {store} --yes"))
            .succeeds();
        operator
            .variables
            .push(("KEDGER_STATE_STORE".to_owned(), store));
        trial
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What the operator does once the store is back, rather than wait for the failed run's lock.
fn carry_on(model: &Model, trial: &Trial) {
    let operator = trial.operator();
    operator
        .kedger(&format!("delete lock --name {NAME} --yes"))
        .succeeds();
    trial.creates_despite(&[]);
    let folder = operator.store().display().to_string();
    operator
        .kedger(&format!("move cluster --name {NAME} --to {folder} --yes"))
        .succeeds();
    assert_eq!(operator.record(NAME, "keys"), model.keys());
    operator
        .kedger(&format!("{} --state {folder}", trial.delete()))
        .succeeds();
    trial.is_gone();
}

#[test]
fn a_bucket_that_goes_away_during_an_update_loses_nothing() {
    let Some(minio) = Minio::new() else { return };
    let model = Model::new(BORROWED_NETWORK);
    let is_record =
        |point: &Point| point.writes() && point.request.ends_with("cluster.record.json");
    let survey = minio.adopt(&model);
    let mut cases = points(survey.operator(), &survey.create());
    // Writes that coincide are stored as one, so the last few need not come.
    cases.retain(|point| is_record(point) && point.nth <= 6);
    for_each(&cases, 12, |at| {
        let (trial, is_away) = (minio.adopt(&model), AtomicBool::new(false));
        let ran = watch(trial.operator(), &trial.create(), |point, _| {
            is_away.fetch_or(point == at, Ordering::SeqCst);
            point.request.contains(" /v1/") || !is_away.load(Ordering::SeqCst)
        });
        ran.fails_saying(&["s3://state"]);
        carry_on(&model, &trial);
    });

    let trial = minio.adopt(&model);
    let ran = watch(trial.operator(), &trial.create(), |point, _| {
        if *point == Point::new(Moment::After, "POST /v1/servers", 1) {
            minio.kill();
        }
        true
    });
    ran.fails_saying(&["s3://state"]);
    minio.start();
    carry_on(&model, &trial);
}
