//! The timer and scripts with which control planes take backups by themselves. Nothing here does I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use kedger_engine::Failure;
use kedger_node::File;
use kedger_node::quote::{fill, shell_variables};
use kedger_pki::Secret;
use semver::Version;
use serde_json::json;

use crate::state_copy::{generation_file, readers_file};
use crate::{BackupCredentials, FORMAT, Reason, Result, sha256};

/// A script for a control plane. `install` takes [`Schedule::files`] as an archive, `report` prints a
/// [`Report`], and `list` the indexes in [`OWN_SNAPSHOTS`]. `has-age` and `put-age` manage the age program.
pub const MANAGE_SCRIPT: &str = include_str!("manage.sh");

/// Where a control plane keeps its own backups.
pub const OWN_SNAPSHOTS: &str = "/var/lib/kedger-backup/snapshots";

const PROGRAMS: &str = "/usr/local/lib/kedger-backup";
const SETTINGS: &str = "/etc/kedger-backup";
const UNITS: &str = "/etc/systemd/system";
/// The longest time between two checks of whether a backup is due.
const LONGEST_TICK: Duration = Duration::from_secs(60);

/// The backup schedule of a cluster's control planes.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub cluster: String,
    pub cluster_id: String,
    pub kubernetes_version: Version,
    /// The names of its etcd clusters.
    pub etcd: Vec<String>,
    pub interval: Duration,
    pub retention_days: u32,
    pub generation: String,
    /// What to encrypt to, if anything.
    pub public_key: Option<String>,
    /// The pinned version of age, which is uploaded separately from [`Schedule::files`].
    pub age_version: Version,
    /// The archive, as the operator knows it.
    pub address: String,
    /// Without one, backups stay on the control planes.
    pub target: Option<Target>,
    /// `https_proxy` and `no_proxy`, if machines reach the internet through a proxy.
    pub proxy_variables: BTreeMap<String, String>,
    /// The distribution's script for taking a snapshot.
    pub snapshot_script: &'static str,
}

/// The archive, as a machine reaches it.
#[derive(Clone, Debug)]
pub enum Target {
    Folder(String),
    /// Or a container, if the credentials are for Swift.
    Bucket {
        bucket: String,
        prefix: String,
        backup_credentials: Box<BackupCredentials>,
    },
}

impl Schedule {
    /// The files that a control plane gets.
    pub fn files(&self, machine: &str) -> Result<Vec<File>> {
        let program = |name, text| File::script(format!("{PROGRAMS}/{name}"), text);
        let tick = (self.interval / 5).min(LONGEST_TICK).as_secs().max(1);
        let timer = fill(
            include_str!("kedger-backup.timer"),
            &[("seconds", &tick.to_string())],
        );
        let mut files = vec![
            program("run", include_str!("run.sh")),
            program("snapshot", self.snapshot_script),
            File::plain(format!("{PROGRAMS}/prune.awk"), include_str!("prune.awk")),
            File::plain(format!("{SETTINGS}/settings"), self.settings(machine)?),
            File::plain(
                format!("{UNITS}/kedger-backup.service"),
                include_str!("kedger-backup.service"),
            ),
            File::plain(format!("{UNITS}/kedger-backup.timer"), timer),
        ];
        match &self.target {
            None => {}
            Some(Target::Folder(_)) => files.push(program("folder", include_str!("folder.sh"))),
            Some(Target::Bucket {
                bucket,
                prefix,
                backup_credentials,
            }) => {
                let options = &backup_credentials.options;
                let mut settings = json!({
                    "bucket": bucket,
                    "prefix": prefix,
                    "endpoint": backup_credentials.endpoint_for_machines().unwrap_or_default(),
                    "region": backup_credentials.region,
                    "authorities": backup_credentials.ca_bundle.as_deref().unwrap_or_default(),
                    "addressingStyle": if options.virtual_hosted { "virtual" } else { "path" },
                    "encryption": options.server_side_encryption.as_deref().unwrap_or_default(),
                    "kmsKeyId": options.kms_key_id.as_deref().unwrap_or_default(),
                    "proxy": self.proxy_variables.get("https_proxy").map_or("", String::as_str),
                    "noProxy": self.proxy_variables.get("no_proxy").map_or("", String::as_str),
                    "keyId": backup_credentials.key_id,
                    "secret": backup_credentials.secret,
                });
                let client = match &backup_credentials.keystone {
                    None => include_str!("bucket.py"),
                    Some(keystone) => {
                        settings["authUrl"] = keystone.auth_url.as_str().into();
                        settings["insecure"] = if keystone.insecure { "true" } else { "" }.into();
                        include_str!("container.py")
                    }
                };
                files.push(program("bucket", client));
                files.push(File::plain(
                    format!("{PROGRAMS}/remote_store.py"),
                    include_str!("remote_store.py"),
                ));
                files.push(File::secret(
                    format!("{SETTINGS}/bucket.json"),
                    Secret::new(settings.to_string()),
                ));
            }
        }
        Ok(files)
    }

    /// Changes whenever a control plane needs new files.
    pub fn fingerprint(&self, machine: &str) -> Result<String> {
        let files = self.files(machine)?;
        let age = self
            .public_key
            .as_ref()
            .map(|_| self.age_version.to_string());
        let parts = files
            .iter()
            .flat_map(|file| [file.path.as_str(), file.expose()])
            .chain(age.as_deref());
        Ok(sha256(parts.collect::<Vec<_>>().join("\0").as_bytes()))
    }

    fn settings(&self, machine: &str) -> Result<String> {
        let index = json!({
            "format": FORMAT,
            "reason": Reason::Scheduled,
            "cluster": self.cluster,
            "clusterId": self.cluster_id,
            "kubernetesVersion": self.kubernetes_version,
            "machine": machine,
            "encrypted": self.public_key.is_some(),
            "generation": self.generation,
        });
        let (address, folder) = match &self.target {
            None => ("", ""),
            Some(Target::Folder(path)) => (&*self.address, &**path),
            Some(Target::Bucket { .. }) => (&*self.address, ""),
        };
        // The first holds the keys that a restore needs. The second shows that the public key is current,
        // so that a removed recipient cannot read the snapshot.
        let needs = [
            generation_file(&self.generation),
            readers_file(self.public_key.as_deref()),
        ];
        let variables = shell_variables(&[
            ("ADDRESS", address.to_owned()),
            ("FOLDER", folder.to_owned()),
            ("ETCD", self.etcd.join(" ")),
            ("INTERVAL", self.interval.as_secs().to_string()),
            ("RETENTION_DAYS", self.retention_days.to_string()),
            ("RECIPIENT", self.public_key.clone().unwrap_or_default()),
            ("NEEDS", needs.join(" ")),
            ("INDEX", index.to_string()),
        ]);
        variables.map_err(Failure::permanent)
    }
}

/// How one control plane's schedule is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub is_running: bool,
    /// The time since the newest backup that it knows of, or else since the schedule started.
    pub idle: Option<Duration>,
    /// Why its last attempt failed.
    pub failure: Option<String>,
}

impl Report {
    /// Reads what [`MANAGE_SCRIPT`] printed.
    pub fn parse(text: &str) -> Self {
        let mut lines = text.lines();
        Self {
            is_running: lines.next() == Some("active"),
            idle: lines
                .next()
                .and_then(|line| line.parse().ok())
                .map(Duration::from_secs),
            failure: lines.next().map(|line| line.trim().to_owned()),
        }
    }
}
