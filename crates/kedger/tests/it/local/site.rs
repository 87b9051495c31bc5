//! A local cluster from behind: its machines' power switches and consoles.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use kedger_machines::{Host, Inventory, Stop};
use tokio::runtime::Runtime;

use crate::operator::{Operator, Ran};
use crate::support::eventually;

pub struct Site {
    id: String,
    host: Host,
    runtime: Runtime,
    /// Sorted, so control planes come first.
    pub machines: Vec<String>,
}

impl Site {
    pub fn of(operator: &Operator, cluster: &str) -> Self {
        let record = operator.record(cluster, "cluster");
        Self {
            id: record["id"].as_str().unwrap().to_owned(),
            host: Host::new(record["home"]["folder"].as_str().unwrap().into()),
            runtime: Runtime::new().unwrap(),
            machines: record["machines"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect(),
        }
    }

    /// The site itself, for what cannot block.
    pub fn inner(&self) -> kedger_machines::Site {
        self.host.site(&self.id)
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn inventory(&self) -> Inventory {
        self.runtime.block_on(self.inner().inventory()).unwrap()
    }

    pub fn run(&self, machine: &str, script: &str) -> Ran {
        match self.runtime.block_on(
            self.host
                .site(&self.id)
                .exec(machine, &["sh", "-ec", script]),
        ) {
            Ok(output) => output.into(),
            Err(error) => Ran {
                status: None,
                stdout: String::new(),
                stderr: error.to_string(),
            },
        }
    }

    pub fn user_data(&self, machine: &str) -> String {
        self.runtime
            .block_on(self.host.site(&self.id).user_data(machine))
            .unwrap()
    }

    /// The user data, with its compressed part unpacked so that it can be searched.
    pub fn readable_user_data(&self, machine: &str) -> String {
        let text = self.user_data(machine);
        let Some((_, part)) = text.split_once("Content-Type: application/gzip") else {
            return text;
        };
        let encoded = part.lines().skip_while(|line| !line.is_empty()).nth(1);
        let encoded = encoded.unwrap();
        let packed = BASE64_STANDARD.decode(encoded).unwrap();
        let unpacked = io::read_to_string(GzDecoder::new(&packed[..])).unwrap();
        text.replace(encoded, &unpacked)
    }

    pub fn cut_power(&self, machine: &str) {
        self.runtime
            .block_on(self.host.site(&self.id).stop_machine(machine, Stop::Cut))
            .unwrap();
    }

    pub fn remove(&self, machine: &str) {
        let site = self.host.site(&self.id);
        self.runtime.block_on(site.remove_machine(machine)).unwrap();
    }

    /// Removes a machine along with its volumes.
    pub fn destroy(&self, machine: &str) {
        self.cut_power(machine);
        self.remove_volumes(machine);
        self.remove(machine);
    }

    pub fn remove_volumes(&self, machine: &str) {
        let site = self.host.site(&self.id);
        for volume in self.runtime.block_on(site.inventory()).unwrap().volumes {
            if volume.attached_to.as_deref() == Some(machine) {
                self.runtime
                    .block_on(site.remove_volume(&volume.name))
                    .unwrap();
            }
        }
    }

    /// Removes each volume whose name holds that.
    pub fn remove_volume(&self, part: &str) {
        for volume in self
            .inventory()
            .volumes
            .iter()
            .filter(|it| it.name.contains(part))
        {
            self.runtime
                .block_on(self.inner().remove_volume(&volume.name))
                .unwrap();
        }
    }

    pub fn detach_a_volume(&self) {
        let site = self.host.site(&self.id);
        let volumes = self.inventory().volumes;
        self.runtime
            .block_on(site.detach_volume(&volumes[0].name))
            .unwrap();
    }

    /// Loses what a reboot of the host loses.
    pub fn halt(&self) {
        self.runtime
            .block_on(self.host.site(&self.id).halt())
            .unwrap();
    }

    /// Reboots a machine from inside, and gives its new boot ID.
    pub fn reboot(&self, machine: &str) -> String {
        let boot_id = || self.run(machine, "cat /proc/sys/kernel/random/boot_id");
        let before = boot_id().succeeds();
        self.run(machine, "systemctl reboot");
        eventually("a new boot", || {
            boot_id()
                .result()
                .ok()
                .filter(|id| *id != before)
                .ok_or(machine)
        })
        .trim()
        .to_owned()
    }

    /// What the host holds of it, by kind.
    pub fn traces(&self) -> Vec<&'static str> {
        let in_a_process = |file: &str| {
            // One that has ended and waits for init to collect it has no program.
            let processes = fs::read_dir("/proc")
                .unwrap()
                .flatten()
                .filter(|process| process.path().join("exe").read_link().is_ok());
            processes
                .filter_map(|process| fs::read_to_string(process.path().join(file)).ok())
                .any(|text| text.contains(&self.id))
        };
        let printed = |command: &mut Command| Ran::of(command).stdout.contains(&self.id);
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        let traces = [
            ("process", in_a_process("cgroup")),
            ("mount", in_a_process("mountinfo")),
            (
                "namespace",
                mounts
                    .lines()
                    .any(|mount| mount.contains(&self.id) && mount.contains("nsfs")),
            ),
            (
                "loop device",
                printed(Command::new("losetup").arg("--list")),
            ),
            (
                "cgroup",
                printed(Command::new("find").args(["/sys/fs/cgroup", "-type", "d"])),
            ),
            (
                "folder",
                [
                    self.host.data_dir().join("sites"),
                    Path::new("/run/kedger").into(),
                ]
                .iter()
                .any(|folder| folder.join(&self.id).exists()),
            ),
        ];
        traces
            .into_iter()
            .filter(|(_, found)| *found)
            .map(|(kind, _)| kind)
            .collect()
    }
}
