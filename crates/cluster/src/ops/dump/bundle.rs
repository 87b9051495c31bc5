//! The files of a dump. Only what is listed here is read: no user data, key, kubeconfig or Secret.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use kedger_cloud::MachinePlan;
use kedger_distro::Shell;
use kedger_engine::Failure;
use kedger_node::setup::{REPORTS, UNIT};
use kedger_plan::state::ClusterRecord;
use kedger_remote::k8s_openapi::api::core::v1::{Event, Pod};
use kedger_remote::kube::ResourceExt;
use kedger_remote::kube::api::{Api, ListParams};
use kedger_remote::{Kube, KubeError};
use kedger_spec::Manifests;
use kedger_workloads::health::list_nodes;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Dump, Extent, Sink};
use crate::Kedger;
use crate::access::redactor::{Redactor, without_values};
use crate::access::ssh_pool::SshPool;
use crate::access::view::ClusterView;
use crate::diagnosis::{AT_ONCE, console};
use crate::ops::ssh::{Logs, journalctl};

const JOURNAL_LINES: u32 = 5000;
const COMMAND_LIMIT: Duration = Duration::from_secs(30);

const COMMANDS: [(&str, &[&str]); 10] = [
    ("stages.txt", &["cat", REPORTS]),
    (
        "cloud-init-output.log",
        &["cat", "/var/log/cloud-init-output.log"],
    ),
    (
        "units.txt",
        &["systemctl", "list-units", "--all", "--type=service"],
    ),
    ("addresses.txt", &["ip", "address"]),
    ("routes.txt", &["ip", "route"]),
    ("resolv.conf", &["cat", "/etc/resolv.conf"]),
    ("sockets.txt", &["ss", "-ltunp"]),
    ("iptables.txt", &["iptables-save"]),
    ("disks.txt", &["df", "-h"]),
    ("memory.txt", &["cat", "/proc/meminfo"]),
];

pub(super) struct Bundle<'a> {
    pub kedger: &'a Kedger,
    pub view: &'a ClusterView,
    pub redactor: &'a Redactor,
    pub sink: Sink<'a>,
    pub extent: Extent,
}

impl Bundle<'_> {
    pub async fn collect(
        &self,
        dump: &Dump,
        manifests: &Manifests,
        ssh_pool: Option<&SshPool<'_>>,
    ) -> Result<(), Failure> {
        let documents = manifests.documents();
        let documents: Vec<_> = documents
            .iter()
            .map(|document| without_values(document.value().clone()))
            .collect();
        self.write_json("dump.json", dump)?;
        self.write_json("manifests.json", &documents)?;
        let mut plans = self.view.machines(ssh_pool).await;
        plans.sort_by_key(|plan| plan.role);
        plans.truncate(self.extent.machines);
        let machines: Vec<_> = plans
            .iter()
            .filter_map(|plan| Some(self.machine_in_time(ssh_pool?, plan)))
            .collect();
        let machines = stream::iter(machines)
            .buffer_unordered(AT_ONCE)
            .try_collect::<()>();
        tokio::try_join!(machines, self.kubernetes()).map(drop)
    }

    async fn machine_in_time(
        &self,
        ssh_pool: &SshPool<'_>,
        plan: &MachinePlan,
    ) -> Result<(), Failure> {
        let patience = self.extent.patience;
        let outcome = timeout(patience, self.machine(ssh_pool, plan)).await;
        outcome.unwrap_or_else(|_| {
            let late = Failure::permanent(format!("it took more than {patience:?}"));
            self.leave_out(&plan.name, &late)
        })
    }

    async fn machine(&self, ssh_pool: &SshPool<'_>, plan: &MachinePlan) -> Result<(), Failure> {
        let name = &plan.name;
        let (shell, console) =
            tokio::join!(self.view.enter(ssh_pool, plan), console(ssh_pool, name));
        if !console.is_empty() {
            self.write(&format!("{name}/console.log"), &console)?;
        }
        let shell = match shell {
            Ok(shell) => shell,
            Err(failure) => return self.leave_out(name, &failure),
        };
        for (file, command) in self.commands(plan) {
            match output(&shell, &command).await {
                Ok(text) => self.write(&format!("{name}/{file}"), &text)?,
                Err(failure) => return self.leave_out(name, &failure),
            }
        }
        Ok(())
    }

    fn commands(&self, plan: &MachinePlan) -> Vec<(String, Vec<String>)> {
        let unit_layout = (self.view.cluster).unit_layout_of(plan, &self.view.state, None);
        let logs = (unit_layout.programs.iter()).map(|program| {
            (
                format!("{}.log", program.name),
                program.tail(JOURNAL_LINES, false),
            )
        });
        let units = unit_layout
            .units
            .into_iter()
            .map(|(unit, _)| unit)
            .chain([UNIT.to_owned()]);
        let journals = units.map(Some).chain([None]).map(|unit| {
            let file = format!("{}.log", unit.as_deref().unwrap_or("journal"));
            (
                file,
                journalctl(&Logs {
                    unit,
                    lines: JOURNAL_LINES,
                    follow: false,
                }),
            )
        });
        let fixed = COMMANDS.map(|(file, words)| {
            (
                file.to_owned(),
                words.iter().map(ToString::to_string).collect(),
            )
        });
        fixed.into_iter().chain(journals).chain(logs).collect()
    }

    async fn kubernetes(&self) -> Result<(), Failure> {
        if !self.extent.kubernetes {
            return Ok(());
        }
        let cluster = &self.view.cluster;
        let reading = async {
            let kube = cluster.kube(&cluster.api(&self.view.state.read(ClusterRecord::clone))?)?;
            objects(&kube).await.map_err(Failure::permanent)
        };
        match reading.await {
            Ok(lists) => lists
                .iter()
                .try_for_each(|(file, list)| self.write_json(&format!("kubernetes/{file}"), list)),
            Err(failure) => self.leave_out("kubernetes", &failure),
        }
    }

    fn leave_out(&self, folder: &str, failure: &Failure) -> Result<(), Failure> {
        self.kedger.note(format!(
            "{folder} is not in the bundle, or not in full: {}",
            failure.message
        ));
        self.write(&format!("{folder}/error.txt"), &format!("{failure}\n"))
    }

    fn write_json(&self, path: &str, value: &impl Serialize) -> Result<(), Failure> {
        let mut value = serde_json::to_value(value).map_err(Failure::permanent)?;
        self.redactor.clean_strings(&mut value);
        (self.sink)(path, &format!("{value:#}\n"))
    }

    fn write(&self, path: &str, text: &str) -> Result<(), Failure> {
        (self.sink)(path, &self.redactor.clean(text))
    }
}

/// A command's stdout and stderr.
async fn output(shell: &Shell, command: &[String]) -> Result<String, Failure> {
    let words: Vec<_> = command.iter().map(String::as_str).collect();
    let late = |_| {
        Failure::permanent(format!(
            "`{}` did not end in {COMMAND_LIMIT:?}",
            words.join(" ")
        ))
    };
    let output = timeout(COMMAND_LIMIT, shell.attempt(&words, tokio::io::empty()))
        .await
        .map_err(late)??;
    Ok(output.stdout + &output.stderr)
}

/// Of a pod only the status is taken, since its arguments and variables may be secrets.
async fn objects(kube: &Kube) -> Result<[(&'static str, Vec<Value>); 3], KubeError> {
    let nodes = list_nodes(kube).await?;
    let pods = Api::<Pod>::all(kube.client())
        .list(&ListParams::default())
        .await?;
    let events = Api::<Event>::all(kube.client())
        .list(&ListParams::default())
        .await?;
    let nodes = nodes.iter().map(|(name, node)| json!({ "name": name, "labels": node.labels(), "spec": node.spec, "status": node.status }));
    let pods = pods.iter().map(|pod| {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        json!({ "namespace": pod.namespace(), "name": pod.name_any(), "node": node, "status": pod.status })
    });
    let events = events.iter().map(|event| {
        json!({ "time": event.last_timestamp, "type": event.type_, "reason": event.reason, "object": event.involved_object, "message": event.message, "count": event.count })
    });
    Ok([
        ("nodes.json", nodes.collect()),
        ("pods.json", pods.collect()),
        ("events.json", events.collect()),
    ])
}
