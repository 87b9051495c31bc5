//! SSH connections to a cluster's machines.

mod connect;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::{join_all, select_ok};
use kedger_cloud::{Blueprint, Cloud, CloudInstance, Machine, MachinePlan};
use kedger_diagnosis::{SshFailure, SshFailureKind};
use kedger_distro::Shell;
use kedger_engine::{Failure, Progress};
use kedger_pki::SshKey;
use kedger_remote::Proxy;
use kedger_spec::Role;
use tokio::time::Instant;

use self::connect::ssh_address;
use crate::store::writer::StateWriter;

const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// OpenSSH penalizes the client five seconds for each rejected login, and bans a client whose
/// penalties add up.
const REJECTION_PAUSE: Duration = Duration::from_secs(6);
/// The timeout for a best-effort query of a machine that nothing waits for.
pub(crate) const BRIEF: Duration = Duration::from_secs(3);
/// Longer than the timeouts of dialling and logging in themselves.
const PATIENT: Duration = Duration::from_secs(40);
/// How long a machine may take to open its SSH port.
const BOOT_PATIENCE: Duration = Duration::from_secs(300);
/// How long a wrong host key or a rejected key is tolerated: sshd can start before cloud-init sets them.
const KEY_PATIENCE: Duration = Duration::from_secs(30);
/// How often the cloud is asked which machines are running.
const POWER_INTERVAL: Duration = Duration::from_secs(10);

type Attempts = BTreeMap<String, (Instant, Result<Shell, SshFailure>)>;
type CloudInstances = Result<Vec<CloudInstance>, Failure>;

pub(crate) struct SshPool<'a> {
    pub cloud: &'a dyn Cloud,
    key: &'a SshKey,
    state: &'a StateWriter,
    /// The preferred one first.
    bastions: Mutex<Vec<(String, Machine)>>,
    /// Callers of `reach` share one attempt to connect to the bastion, and callers of `try_connect` another.
    waiting: tokio::sync::Mutex<()>,
    trying: tokio::sync::Mutex<()>,
    /// The latest connection attempt for each machine.
    attempts: Mutex<Attempts>,
    instances: tokio::sync::Mutex<Option<(Instant, CloudInstances)>>,
}

impl<'a> SshPool<'a> {
    pub fn new(cloud: &'a dyn Cloud, key: &'a SshKey, state: &'a StateWriter) -> Self {
        Self {
            cloud,
            key,
            state,
            bastions: Mutex::default(),
            waiting: tokio::sync::Mutex::default(),
            trying: tokio::sync::Mutex::default(),
            attempts: Mutex::default(),
            instances: tokio::sync::Mutex::default(),
        }
    }

    /// Adds a bastion through which machines without a public address are reached.
    pub fn go_through(&self, name: &str, bastion: Machine) {
        let mut bastions = self.bastions();
        match bastions.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => *known = bastion,
            None => bastions.push((name.to_owned(), bastion)),
        }
    }

    /// Goes through the bastions that exist, and prefers those that run.
    pub fn find_bastion(&self, blueprint: &Blueprint, instances: &[CloudInstance]) {
        let bastions = (blueprint.machines.iter())
            .filter(|plan| plan.role == Role::Bastion)
            .filter_map(|plan| instances.iter().find(|seen| seen.name == plan.name));
        let mut bastions = Vec::from_iter(bastions);
        bastions.sort_by_key(|seen| !seen.running);
        for seen in bastions {
            if let Some(machine) = &seen.machine {
                self.go_through(&seen.name, machine.clone());
            }
        }
    }

    /// A connection to the machine, waiting for it to boot if need be.
    pub async fn reach(
        &self,
        name: &str,
        machine: &Machine,
        progress: &Progress,
    ) -> Result<Shell, Failure> {
        let mut jump_host = None;
        if let Some((name, bastion)) = &self.jump_host_for(machine).await {
            let _turn = self.waiting.lock().await;
            jump_host = Some(self.reach_by(name, bastion, None, progress).await?);
        }
        self.reach_by(name, machine, jump_host.as_ref(), progress)
            .await
    }

    async fn reach_by(
        &self,
        name: &str,
        machine: &Machine,
        jump_host: Option<&Shell>,
        progress: &Progress,
    ) -> Result<Shell, Failure> {
        if let Some(shell) = self.open_shell(name) {
            return Ok(shell);
        }
        let start = Instant::now();
        let mut wrong_since = None;
        let give_up = |cause: &str| {
            Failure::permanent(format!("{name} cannot be reached over SSH: {cause}"))
                .with_code("ssh")
                .about(name)
        };
        loop {
            let SshFailure { kind, words } =
                match self.connect(name, machine, jump_host, PATIENT).await {
                    Ok(shell) => return Ok(shell),
                    Err(_) if jump_host.is_some_and(Shell::is_broken) => {
                        return Err(Failure::transient("the connection to the bastion was lost"));
                    }
                    Err(ssh_failure) => ssh_failure,
                };
            let wrong_keys = matches!(
                kind,
                SshFailureKind::WrongHostKey | SshFailureKind::KeyRejected
            );
            if kind == SshFailureKind::Forbidden
                || start.elapsed() > BOOT_PATIENCE
                || (wrong_keys
                    && wrong_since.get_or_insert_with(Instant::now).elapsed() > KEY_PATIENCE)
            {
                return Err(give_up(&words));
            }
            if start.elapsed() > POWER_INTERVAL && self.is_off(name).await {
                return Err(give_up("it is not running")
                    .help("`kedger update cluster --yes` starts it again"));
            }
            progress.status(words);
            let pause = match kind {
                SshFailureKind::KeyRejected => REJECTION_PAUSE,
                SshFailureKind::WrongHostKey => LONGEST_PAUSE,
                _ => (start.elapsed() / 30).clamp(Duration::from_millis(100), LONGEST_PAUSE),
            };
            progress.pause(pause).await?;
        }
    }

    /// Connects to the machine within `limit`, or returns why that failed.
    pub async fn try_connect(
        &self,
        name: &str,
        machine: &Machine,
        limit: Duration,
    ) -> Result<Shell, SshFailure> {
        let mut jump_host = None;
        if let Some((name, bastion)) = &self.jump_host_for(machine).await {
            let _turn = self.trying.lock().await;
            let opened = self.try_connect_by(name, bastion, None, limit).await;
            jump_host = Some(opened.map_err(|ssh_failure| {
                SshFailure::new(
                    SshFailureKind::NoBastion,
                    format!(
                        "its bastion {name} cannot be reached: {}",
                        ssh_failure.words
                    ),
                )
            })?);
        }
        self.try_connect_by(name, machine, jump_host.as_ref(), limit)
            .await
    }

    async fn try_connect_by(
        &self,
        name: &str,
        machine: &Machine,
        jump_host: Option<&Shell>,
        limit: Duration,
    ) -> Result<Shell, SshFailure> {
        let latest = self.attempts().get(name).cloned();
        match latest {
            Some((_, Ok(shell))) if !shell.is_broken() => return Ok(shell),
            Some((when, Err(ssh_failure))) => {
                let fresh = match ssh_failure.kind {
                    SshFailureKind::KeyRejected => REJECTION_PAUSE + LONGEST_PAUSE,
                    _ => LONGEST_PAUSE,
                };
                if when.elapsed() < fresh {
                    return Err(ssh_failure);
                }
            }
            _ => {}
        }
        let proxy = Proxy::for_ssh(ssh_address(machine), &|name| std::env::var(name).ok());
        // A proxy needs extra time, so that its own error can name it if it is at fault.
        let direct = jump_host.is_some() || matches!(proxy, Ok(None));
        self.connect(
            name,
            machine,
            jump_host,
            if direct { limit } else { PATIENT },
        )
        .await
    }

    /// Connections to those control planes that are set up and answer at once.
    pub async fn control_planes(
        &self,
        blueprint: &Blueprint,
        instances: &[CloudInstance],
    ) -> Vec<Shell> {
        self.find_bastion(blueprint, instances);
        let set_up = blueprint.control_planes().filter(|plan| plan.is_set_up);
        let attempts = set_up.map(|plan| async move {
            let seen = instances
                .iter()
                .find(|seen| seen.name == plan.name && seen.running)?;
            let trying = self.try_connect(&plan.name, seen.machine.as_ref()?, BRIEF);
            tokio::time::timeout(BRIEF * 2, trying).await.ok()?.ok()
        });
        join_all(attempts).await.into_iter().flatten().collect()
    }

    /// Closes the connection to a machine that needs nothing more.
    pub fn leave(&self, name: &str) {
        self.attempts().remove(name);
    }

    /// The same, unless the machine is a bastion, which other connections may go through.
    pub fn leave_unless_bastion(&self, plan: &MachinePlan) {
        if plan.role != Role::Bastion {
            self.leave(&plan.name);
        }
    }

    /// The open connections. One through a bastion lasts only as long as the connection to the bastion.
    pub fn into_connections(self) -> Vec<Shell> {
        let attempts = std::mem::take(&mut *self.attempts()).into_values();
        attempts.filter_map(|(_, outcome)| outcome.ok()).collect()
    }

    /// The cloud's list of the cluster's machines, cached briefly so that all callers share one request.
    pub async fn instances(&self) -> CloudInstances {
        let mut last = self.instances.lock().await;
        if let Some((_, seen)) = last
            .as_ref()
            .filter(|(when, _)| when.elapsed() < POWER_INTERVAL)
        {
            return seen.clone();
        }
        let seen = self.cloud.instances().await;
        *last = Some((Instant::now(), seen.clone()));
        seen
    }

    /// The bastion, if the machine must be reached through one. Of several, it is the first to answer.
    async fn jump_host_for(&self, machine: &Machine) -> Option<(String, Machine)> {
        let bastions = self.bastions().clone();
        let is_bastion = bastions.iter().any(|(_, it)| it.address == machine.address);
        if machine.public.is_some() || is_bastion {
            return None;
        }
        let mut chosen = None;
        if bastions.len() > 1 {
            let _turn = self.trying.lock().await;
            let attempts = bastions.iter().map(|it| {
                Box::pin(async move {
                    self.try_connect_by(&it.0, &it.1, None, BRIEF)
                        .await
                        .map(|_| it)
                })
            });
            chosen = select_ok(attempts).await.ok().map(|(first, _)| first);
        }
        chosen.or(bastions.first()).cloned()
    }

    fn bastions(&self) -> MutexGuard<'_, Vec<(String, Machine)>> {
        self.bastions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the cloud reports the machine as stopped. A failed request counts as no.
    async fn is_off(&self, name: &str) -> bool {
        let instances = self.instances().await.unwrap_or_default();
        instances
            .iter()
            .any(|seen| seen.name == name && !seen.running)
    }

    /// The connection to a machine, if there is one that works.
    pub fn open_shell(&self, name: &str) -> Option<Shell> {
        let shell = self.attempts().get(name)?.1.clone().ok();
        shell.filter(|shell| !shell.is_broken())
    }

    fn attempts(&self) -> MutexGuard<'_, Attempts> {
        self.attempts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
