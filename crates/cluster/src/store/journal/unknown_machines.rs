//! Machines that carry the cluster's ID, and were created by a run that did not record them.

use std::time::Duration;

use futures::future::try_join_all;
use kedger_cloud::{Cloud, CloudInstance};
use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, MachineRecord};
use tokio::time::Instant;

use super::read_back::{Answer, ask, own_machines};
use crate::cluster::Cluster;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

/// How long a newly created machine may take to accept an SSH login.
const BOOT_PATIENCE: Duration = Duration::from_secs(240);
/// Long enough that OpenSSH's penalties for rejected logins do not add up to a ban.
const PAUSE: Duration = Duration::from_secs(6);

impl Kedger {
    /// Has the control planes keep the journal from now on, and removes the unknown machines, so
    /// that the first reconciliation creates them again. Their volumes stay.
    pub(crate) async fn take_over(
        &self,
        cluster: &Cluster,
        cloud: &dyn Cloud,
        state: &StateWriter,
        deadline: Instant,
    ) -> Result<(), Error> {
        let record = state.read(ClusterRecord::clone);
        if record.journal.is_none() {
            return Ok(());
        }
        let deadline = deadline.min(crate::deadline(BOOT_PATIENCE));
        let verifying = async { Ok(verify_unknown(cluster, cloud, &record, deadline).await?) };
        let (mut unknown_machines, answers) = self.unless_interrupted(verifying).await?;
        for answer in answers
            .iter()
            .filter(|one| !unknown_machines.contains(&one.machine))
        {
            if let Ok(reply) = &answer.outcome {
                state.add_journal_host(&reply.shell, reply.jump_host.as_ref());
            }
        }
        // Every reconciliation removes the machines that have no entry in the record.
        unknown_machines.retain(|name| record.machines.contains_key(name));
        if !unknown_machines.is_empty() {
            self.note(format!(
                "a run that was cut off never set up these machines, which are created again: {}",
                unknown_machines.join(", ")
            ));
        }
        let removing = try_join_all(
            unknown_machines
                .iter()
                .map(|name| cloud.remove_machine(name)),
        );
        self.unless_interrupted(async { Ok(removing.await?) })
            .await?;
        for name in &unknown_machines {
            state.stage(|record| record.machine(name, MachineRecord::reset_for_replacement));
        }
        Ok(())
    }
}

/// Returns the unknown machines, after checking that no possible control plane has a later journal than
/// the record. Such a machine might hold etcd's data, and its replacement would start an empty cluster.
async fn verify_unknown(
    cluster: &Cluster,
    cloud: &dyn Cloud,
    record: &ClusterRecord,
    deadline: Instant,
) -> Result<(Vec<String>, Vec<Answer>), Failure> {
    loop {
        let instances = own_machines(cloud).await?;
        let answers = ask(cloud, &cluster.keys, record, &instances).await?;
        let unknown_machines = instances.iter().filter(|seen| is_unknown(record, seen));
        let unknown_machines: Vec<_> = unknown_machines.map(|seen| seen.name.clone()).collect();
        let mut silent = None;
        let stopped = instances.iter().filter(|seen| !seen.running);
        for seen in
            stopped.filter(|seen| unknown_machines.contains(&seen.name) && seen.machine.is_some())
        {
            // The cloud may still be busy with the interrupted run's request.
            if let Err(failure) = cloud.start_machine(&seen.name).await {
                tracing::debug!("{} was not started: {failure}", seen.name);
            }
        }
        for Answer { machine, outcome } in &answers {
            match outcome {
                Ok(reply) if reply.later.is_some() => return Err(knows_more(machine)),
                Err(cause) if unknown_machines.contains(machine) => silent = Some((machine, cause)),
                _ => {}
            }
        }
        match silent {
            None => return Ok((unknown_machines, answers)),
            Some((machine, cause)) if Instant::now() + PAUSE > deadline => {
                return Err(cannot_verify(machine, cause));
            }
            Some(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}

/// Whether the record does not know that the machine was created, or knows only an earlier one of its name.
pub(crate) fn is_unknown(record: &ClusterRecord, seen: &CloudInstance) -> bool {
    let id = seen
        .machine
        .as_ref()
        .and_then(|one| one.provider_id.as_ref());
    record.machines.get(&seen.name).is_none_or(|entry| {
        let mut ids = entry.provider_id.iter().zip(id);
        entry.endpoints.is_none() || ids.any(|(noted, id)| noted != id)
    })
}

fn knows_more(machine: &str) -> Failure {
    Failure::permanent(format!(
        "{machine} knows of later changes than the state does"
    ))
    .help("if nobody else is at work on the cluster, run this again")
}

fn cannot_verify(machine: &str, cause: &str) -> Failure {
    Failure::permanent(format!(
        "a run that was cut off made {machine}, which cannot be asked how far that got"
    ))
    .with("evidence", cause)
    .help("start it and run this again; if it is of no use, delete it in the cloud, or destroy the cluster")
}

#[cfg(test)]
mod tests {
    use kedger_cloud::{BootstrapEndpoints, Machine, Provider};

    use super::*;

    #[test]
    fn a_machine_is_unknown_unless_the_record_has_its_creation() {
        let seen = CloudInstance {
            name: "a".to_owned(),
            id: "2".to_owned(),
            machine_type: None,
            machine: Some(Machine {
                address: [10, 0, 0, 2].into(),
                public: None,
                other_public: Vec::new(),
                provider_id: Some("cloud://2".to_owned()),
                labels: Default::default(),
            }),
            running: true,
            fault: None,
            pool: None,
        };
        let defaults = kedger_local::Local.rules().defaults;
        let mut record = ClusterRecord::new("id".to_owned(), "local", defaults);
        assert!(is_unknown(&record, &seen));
        let mut verdict = |change: &dyn Fn(&mut MachineRecord)| {
            change(record.machines.entry("a".to_owned()).or_default());
            is_unknown(&record, &seen)
        };
        assert!(verdict(&|_| {}));
        assert!(!verdict(&|entry| {
            entry.endpoints = Some(BootstrapEndpoints {
                api: ([10, 0, 0, 1], 443).into(),
                downloads: None,
                nat_route: None,
                mtu: None,
            });
        }));
        let noted = |id: &str| Some(id.to_owned());
        assert!(!verdict(&|entry| entry.provider_id = noted("cloud://2")));
        assert!(verdict(&|entry| entry.provider_id = noted("cloud://1")));
    }
}
