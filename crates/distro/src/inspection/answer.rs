//! What a machine said about itself, as plain data.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::{SignedDuration, Timestamp};
use kedger_node::setup::Report;

/// One inspection of a machine. What could not be found out is absent.
#[derive(Clone, Debug, Default)]
pub struct Inspection {
    /// The time by its own clock.
    pub time: Timestamp,
    /// How far, at least, that is ahead of this computer's.
    pub skew: SignedDuration,
    /// A line for each interface that is not a pod's: its name, its state, its addresses.
    pub addresses: Vec<String>,
    /// Its default routes and its resolvers.
    pub egress_config: Vec<String>,
    /// The TCP ports on which something listens.
    pub listening: BTreeSet<u16>,
    /// cloud-init's errors, once it has ended.
    pub cloud_init: Option<Vec<String>>,
    /// The end of its set-up's record.
    pub reports: Vec<Report>,
    pub units: BTreeMap<String, UnitState>,
    pub programs: BTreeMap<String, ProgramState>,
    pub folders: BTreeMap<String, FreeSpace>,
    /// When the certificate in each file expires.
    pub certificates: BTreeMap<String, Timestamp>,
    /// Its etcd members that answer.
    pub etcd: BTreeMap<String, Member>,
    pub api: Option<Readiness>,
    /// The TCP connections that it tested, each with its error if it failed.
    pub port_checks: BTreeMap<SocketAddr, Result<(), String>>,
}

/// A unit, in systemd's words.
#[derive(Clone, Debug, Default)]
pub struct UnitState {
    /// Such as `active` or `failed`.
    pub state: String,
    /// Such as `running` or `auto-restart`.
    pub detail: String,
    /// How it last ended, such as `oom-kill`.
    pub result: String,
    pub restarts: u32,
    /// Whether systemd is about to start or stop it.
    pub has_job: bool,
    /// The time since it last began to start.
    pub age: Duration,
    pub journal: Vec<String>,
}

/// A program that systemd does not know of.
#[derive(Clone, Debug, Default)]
pub struct ProgramState {
    /// It does not run, although it has been started again and again.
    pub is_crashing: bool,
    pub log: Vec<String>,
}

/// What is left on a file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FreeSpace {
    pub bytes: u64,
    /// `None` where their number has no limit.
    pub inodes: Option<u64>,
}

/// An etcd member, by its own metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Member {
    pub has_leader: bool,
    /// How often it has synced its log, and how many seconds that took in all.
    pub syncs: f64,
    pub sync_seconds: f64,
}

/// An API server's answer about its readiness.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Readiness {
    /// The HTTP status, if there was an answer.
    pub status: Option<u16>,
    /// The checks that fail, or why there was no answer.
    pub words: Vec<String>,
}

impl Inspection {
    /// Reads the answer that a machine gave at some moment of `when`.
    pub fn parse(text: &str, when: RangeInclusive<Timestamp>) -> Self {
        let mut seen = Self {
            time: *when.start(),
            ..Self::default()
        };
        let mut uptime = Duration::ZERO;
        for line in text.lines() {
            match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
                ["uptime", _, value] => uptime = seconds(value).unwrap_or_default(),
                ["report", _, value] => seen.reports.extend(Report::parse(value)),
                // Control characters are removed, since this text reaches the operator's terminal.
                [topic, subject, value] => {
                    let [subject, value] =
                        [subject, value].map(|text| text.replace(char::is_control, " "));
                    seen.take(topic, subject, value.trim(), uptime);
                }
                _ => {}
            }
        }
        let nearest = seen.time.max(*when.start()).min(*when.end());
        seen.skew = seen.time.duration_since(nearest);
        seen
    }

    /// A line that cannot be parsed is skipped.
    fn take(&mut self, topic: &str, subject: String, value: &str, uptime: Duration) -> Option<()> {
        let words: Vec<_> = value.split_whitespace().collect();
        match topic {
            "time" => self.time = Timestamp::from_second(value.parse().ok()?).ok()?,
            "address" => self.addresses.push(words.join(" ")),
            "route" | "resolver" => self.egress_config.push(value.to_owned()),
            "listening" => {
                let port = words.get(3)?.rsplit(':').next()?;
                self.listening.insert(port.parse().ok()?);
            }
            "cloud-init" => self.cloud_init = Some(cloud_init_errors(value)),
            "unit" => self.units.entry(subject).or_default().read(&words, uptime),
            "journal" => (self.units.entry(subject).or_default().journal).push(value.to_owned()),
            "crashing" => self.programs.entry(subject).or_default().is_crashing = true,
            "log" => (self.programs.entry(subject).or_default().log).push(value.to_owned()),
            "folder" => self.folders.extend([(subject, FreeSpace::parse(&words)?)]),
            "certificate" => {
                let der = BASE64_STANDARD.decode(value.trim()).ok()?;
                self.certificates
                    .insert(subject, kedger_pki::expiry_of_der(&der)?);
            }
            "etcd" => {
                let (metric, number) = (words.first()?, words.get(1)?.parse().ok()?);
                self.etcd.entry(subject).or_default().read(metric, number);
            }
            "api" => self.api.get_or_insert_default().read(value),
            "connect" => {
                let outcome = (value == "open").then_some(()).ok_or(value.to_lowercase());
                self.port_checks.insert(subject.parse().ok()?, outcome);
            }
            _ => {}
        }
        Some(())
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.split(' ').next()?.parse().ok()?).ok()
}

/// Invalid JSON is a result that was truncated, which happens only when it is full of errors.
fn cloud_init_errors(result: &str) -> Vec<String> {
    let Ok(result) = serde_json::from_str::<serde_json::Value>(result) else {
        return vec![result.to_owned()];
    };
    let errors = result["v1"]["errors"].as_array().into_iter().flatten();
    errors
        .filter_map(|error| Some(error.as_str()?.replace(char::is_control, " ")))
        .collect()
}

impl UnitState {
    pub fn is_crashing(&self) -> bool {
        /// A unit that has often restarted counts as crashing until it has run this long.
        const SETTLING: Duration = Duration::from_secs(8);
        self.state == "failed"
            || self.detail.contains("auto-restart")
            || (self.restarts >= 3 && self.age < SETTLING)
    }

    /// Whether it does not run, and systemd is not about to start it.
    pub fn is_stopped(&self) -> bool {
        self.state == "inactive" && !self.has_job
    }

    fn read(&mut self, properties: &[&str], uptime: Duration) {
        for (key, value) in properties.iter().filter_map(|word| word.split_once('=')) {
            match key {
                "ActiveState" => value.clone_into(&mut self.state),
                "SubState" => value.clone_into(&mut self.detail),
                "Result" => value.clone_into(&mut self.result),
                "NRestarts" => self.restarts = value.parse().unwrap_or(0),
                "Job" => self.has_job = !matches!(value, "" | "0"),
                "InactiveExitTimestampMonotonic" => {
                    let started = Duration::from_micros(value.parse().unwrap_or(0));
                    self.age = uptime.saturating_sub(started);
                }
                _ => {}
            }
        }
    }
}

impl FreeSpace {
    fn parse(words: &[&str]) -> Option<Self> {
        let numbers: Option<Vec<u64>> = words.iter().map(|word| word.parse().ok()).collect();
        let [blocks, size, free_inodes, inodes] = numbers?[..] else {
            return None;
        };
        Some(Self {
            bytes: blocks.saturating_mul(size),
            inodes: (inodes > 0).then_some(free_inodes),
        })
    }
}

impl Member {
    fn read(&mut self, metric: &str, number: f64) {
        match metric {
            "etcd_server_has_leader" => self.has_leader = number > 0.0,
            "etcd_disk_wal_fsync_duration_seconds_count" => self.syncs = number,
            "etcd_disk_wal_fsync_duration_seconds_sum" => self.sync_seconds = number,
            _ => {}
        }
    }
}

impl Readiness {
    pub fn is_ready(&self) -> bool {
        self.status == Some(200)
    }

    fn read(&mut self, line: &str) {
        match line.strip_prefix("status ") {
            Some(code) => self.status = code.parse().ok().filter(|&code| code != 0),
            None if line.is_empty() => {}
            None => self.words.push(line.to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Inspection {
        let at = |second| Timestamp::from_second(second).unwrap();
        Inspection::parse(text, at(1000)..=at(1004))
    }

    #[test]
    fn a_slow_answer_is_no_skew() {
        assert_eq!(parse("time\t\t1003").skew.as_secs(), 0);
        assert_eq!(parse("time\t\t1104").skew.as_secs(), 100);
        assert_eq!(parse("time\t\t900").skew.as_secs(), -100);
    }

    #[test]
    fn an_answer_is_read_whatever_the_order_of_its_jobs_and_nonsense_is_left_out() {
        let seen = parse(
            "uptime\t\t100.50 7.00\n\
             journal\tkubelet\tboom \x1b[2J\n\
             api\t\t[-]etcd failed\n\
             unit\tkubelet\tResult=exit-code NRestarts=4 ActiveState=activating Job= InactiveExitTimestampMonotonic=98500000\n\
             listening\t\tLISTEN 0 4096 [::]:22 [::]:*\n\
             folder\t/\t10 4096 0 0\n\
             folder\t/mnt\tten\n\
             certificate\t/a.pem\tnonsense\n\
             etcd\tetcd-main\tetcd_server_has_leader 1\n\
             connect\t192.0.2.1:2380\tConnection refused\n\
             api\t\tstatus 500\n\
             half a line",
        );
        let kubelet = &seen.units["kubelet"];
        assert_eq!((kubelet.restarts, kubelet.age.as_secs()), (4, 2));
        assert!(!kubelet.has_job && kubelet.journal == ["boom  [2J"]);
        assert_eq!(seen.listening, [22].into());
        let room = FreeSpace {
            bytes: 40_960,
            inodes: None,
        };
        assert_eq!(seen.folders, [("/".to_owned(), room)].into());
        assert!(seen.certificates.is_empty() && seen.etcd["etcd-main"].has_leader);
        let refused = Err("connection refused".to_owned());
        assert_eq!(
            seen.port_checks.into_values().collect::<Vec<_>>(),
            [refused]
        );
        let api = seen.api.unwrap();
        assert!(api.status == Some(500) && api.words == ["[-]etcd failed"]);
    }
}
