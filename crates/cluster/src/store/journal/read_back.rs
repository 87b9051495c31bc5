//! Reading the journal back from the machines.

use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use kedger_backup::StateCopy;
use kedger_cloud::{Cloud, CloudInstance};
use kedger_distro::{Shell, journal};
use kedger_engine::Failure;
use kedger_pki::{Keys, Seed};
use kedger_plan::state::{ClusterRecord, Journal, KEYS, RECORD};
use kedger_spec::Role;
use kedger_state::Store;
use kedger_state::terraform::{Credentials, PackedState};

use super::{first_host_key, permanent_host_key, seal, seed};
use crate::access::ssh_pool::SshPool;
use crate::cluster::required;
use crate::diagnosis::AT_ONCE;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

const LOOK_LIMIT: Duration = Duration::from_secs(8);

/// The result of asking one machine for the journal.
pub(super) struct Answer {
    pub machine: String,
    /// The error says why the journal could not be read.
    pub outcome: Result<Reply, String>,
}

pub(super) struct Reply {
    pub shell: Shell,
    pub jump_host: Option<Shell>,
    /// The machine's copy of the state, decrypted.
    pub copy: Option<String>,
    /// Only under Terraform: the machine's copy and its revision, if that is later than the record.
    pub later: Option<(i64, PackedState)>,
}

impl Kedger {
    /// Updates a cluster in Terraform's state from the journal on its control planes, as far as
    /// they can be reached. It needs only the identity, and changes nothing in the cloud.
    pub async fn read_journal(&self, name: &str) -> Result<(), Error> {
        self.read_journal_from_replies(name).await.map(drop)
    }

    /// The same for a resource that is being created. If a cluster runs under its identity, it tells
    /// the control planes that the cluster is now this resource's.
    pub async fn read_journal_as_new_owner(&self, name: &str) -> Result<(), Error> {
        let journal_hosts = self.read_journal_from_replies(name).await?;
        if journal_hosts.is_empty() {
            return Ok(());
        }
        let store = self.store.cluster(name)?;
        let mut record: ClusterRecord = required(&store, RECORD).await?;
        let Some(own) = &mut record.journal else {
            return Ok(());
        };
        own.takeovers += 1;
        own.advance(jiff::Timestamp::now());
        let own = own.clone();
        let locked = self.lock(&store, "apply").await?;
        locked.write(RECORD, &record).await?;
        let sealed = seal(&own, &store).await?;
        let writes = journal_hosts
            .iter()
            .map(|it| journal::write(&it.shell, record.serial, &sealed));
        self.unless_interrupted(async { Ok(try_join_all(writes).await?) })
            .await?;
        Ok(())
    }

    /// Reads the journal, and returns whether another resource has taken the cluster over since this state.
    pub async fn has_new_owner(&self, name: &str) -> Result<bool, Error> {
        let store = self.store.cluster(name)?;
        let takeovers = async || {
            let record = store.read::<ClusterRecord>(RECORD).await?;
            Ok::<_, Error>(record.and_then(|it| it.journal).map(|it| it.takeovers))
        };
        let known = takeovers().await?;
        self.read_journal(name).await?;
        Ok(takeovers().await? > known)
    }

    /// Returns the replies of the control planes that had a later copy.
    async fn read_journal_from_replies(&self, name: &str) -> Result<Vec<Reply>, Error> {
        let store = self.store.cluster(name)?;
        let record = store.read::<ClusterRecord>(RECORD).await?;
        let Some(record) = record.filter(|record| record.journal.is_some()) else {
            return Ok(Vec::new());
        };
        let keys: Keys = required(&store, KEYS).await?;
        let cloud = self.cloud_of(name, Some(&keys), &StateWriter::new(record.clone(), None))?;
        let asking = async {
            let instances = own_machines(&*cloud).await?;
            Ok(ask(&*cloud, &keys, &record, &instances).await?)
        };
        let answers = self.unless_interrupted(asking).await?.into_iter();
        let replies = answers.filter_map(|answer| answer.outcome.ok());
        let replies: Vec<_> = replies.filter(|reply| reply.later.is_some()).collect();
        let copies = replies.iter().filter_map(|reply| reply.later.as_ref());
        if let Some((_, packed_state)) = copies.max_by_key(|(revision, _)| *revision) {
            store.catch_up(packed_state.clone());
        }
        Ok(replies)
    }
}

/// The machines that kedger creates. The journal does not track the autoscaler's.
pub(super) async fn own_machines(cloud: &dyn Cloud) -> Result<Vec<CloudInstance>, Failure> {
    let mut instances = cloud.instances().await?;
    instances.retain(|seen| seen.pool.is_none());
    Ok(instances)
}

/// Asks each machine that may be a control plane and already has an address.
pub(super) async fn ask(
    cloud: &dyn Cloud,
    keys: &Keys,
    record: &ClusterRecord,
    instances: &[CloudInstance],
) -> Result<Vec<Answer>, Failure> {
    let seed = &seed(record, keys);
    let state = StateWriter::new(with_all_host_keys(seed, record, instances)?, None);
    let ssh_pool = &SshPool::new(cloud, &keys.ssh, &state);
    // Without the journal the bastion may be unknown, and any public machine works as a jump host.
    let jump_hosts = instances.iter().filter(|seen| seen.running);
    let jump_hosts = jump_hosts.filter_map(|seen| Some((&seen.name, seen.machine.clone()?)));
    let jump_hosts = jump_hosts.filter(|(_, machine)| machine.public.is_some());
    let jump_host = jump_hosts.max_by_key(|(name, _)| role(record, name) == Some(Role::Bastion));
    if let Some((name, machine)) = &jump_host {
        ssh_pool.go_through(name, machine.clone());
    }
    let asked = instances
        .iter()
        .filter(|seen| role(record, &seen.name).is_none_or(|role| role == Role::ControlPlane));
    let asking = asked.filter_map(|seen| {
        let machine = seen.machine.as_ref()?;
        let jump_host = jump_host.as_ref().filter(|_| machine.public.is_none());
        let reply = async move {
            if !seen.running {
                return Err("it is not running".to_owned());
            }
            let shell = ssh_pool.try_connect(&seen.name, machine, LOOK_LIMIT).await;
            let shell = shell.map_err(|ssh_failure| ssh_failure.words)?;
            let copy = read(seed, &shell).await?;
            let later = match record.journal.as_ref().zip(copy.as_ref()) {
                Some((journal, copy)) => later_copy(journal, copy).await?,
                None => None,
            };
            Ok(Reply {
                copy,
                later,
                jump_host: jump_host.and_then(|(name, _)| ssh_pool.open_shell(name)),
                shell,
            })
        };
        Some(async move {
            Answer {
                machine: seen.name.clone(),
                outcome: reply.await,
            }
        })
    });
    let answers = stream::iter(Vec::from_iter(asking)).buffered(AT_ONCE);
    Ok(answers.collect().await)
}

/// A copy of the record that also accepts, for each existing machine, the host keys derived from the seed.
fn with_all_host_keys(
    seed: &Seed,
    record: &ClusterRecord,
    instances: &[CloudInstance],
) -> Result<ClusterRecord, Failure> {
    let mut record = record.clone();
    for seen in instances {
        let Some(machine) = &seen.machine else {
            continue;
        };
        let is_unknown = super::unknown_machines::is_unknown(&record, seen);
        let entry = record.machines.entry(seen.name.clone()).or_default();
        // The host key in user data is never trusted again once it has been replaced.
        if let Some(journal) = record
            .journal
            .as_ref()
            .filter(|_| is_unknown || !entry.host_key_replaced)
        {
            let first = first_host_key(&journal.seed, &seen.name)?;
            entry.host_keys.push(first.public);
        }
        let lasting = permanent_host_key(seed, &seen.name, machine)?;
        entry.host_keys.push(lasting.public);
    }
    Ok(record)
}

/// A machine's role, if the record knows the machine or the group that it is named after.
fn role(record: &ClusterRecord, machine: &str) -> Option<Role> {
    match record.machines.get(machine) {
        Some(entry) => record.role(entry),
        None => {
            let (prefix, _) = machine.rsplit_once('-')?;
            let mut groups = record.groups.values().map(|it| &it.group);
            Some(groups.find(|it| it.name_prefix() == prefix)?.role)
        }
    }
}

const UNREADABLE: &str = "its journal cannot be read";

async fn read(seed: &Seed, shell: &Shell) -> Result<Option<String>, String> {
    let sealed = tokio::time::timeout(LOOK_LIMIT, journal::read(shell)).await;
    let sealed = sealed.map_err(|_| "it runs no command".to_owned())?;
    match sealed.map_err(|failure| failure.message)?.as_str() {
        "" => Ok(None),
        sealed => Ok(Some(seed.open(sealed).ok_or(UNREADABLE)?)),
    }
}

async fn later_copy(journal: &Journal, copy: &str) -> Result<Option<(i64, PackedState)>, String> {
    let opening = async {
        let packed_state = PackedState::unpack(copy)?;
        let store = Store::in_terraform(packed_state.clone(), Credentials::new());
        let record: ClusterRecord = store
            .cluster(&packed_state.name)
            .ok()?
            .read(RECORD)
            .await
            .ok()??;
        Some((record.journal?.revision, packed_state))
    };
    let copy = opening.await.ok_or(UNREADABLE)?;
    Ok(Some(copy).filter(|(revision, _)| *revision > journal.revision))
}

/// The copies of the state that control planes keep, and why any could not be asked.
pub(crate) async fn kept_by_control_planes(
    cloud: &dyn Cloud,
    keys: &Keys,
    record: &ClusterRecord,
) -> Result<Vec<Result<StateCopy, Failure>>, Failure> {
    let answers = ask(cloud, keys, record, &own_machines(cloud).await?).await?;
    let copies = answers
        .into_iter()
        .filter_map(|Answer { machine, outcome }| match outcome {
            Ok(reply) => Some(StateCopy::parse(reply.copy?.as_bytes(), machine)),
            Err(cause) => Some(Err(Failure::permanent(format!(
                "{machine} could not be asked: {cause}"
            )))),
        });
    Ok(copies.collect())
}
