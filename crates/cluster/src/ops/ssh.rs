//! Logging in to one machine, for a shell, a command or its logs. None of it needs the lock or the API.

use futures::{StreamExt, stream};
use kedger_cloud::MachinePlan;
use kedger_distro::Shell;
use kedger_distro::inspection::Program;
use kedger_engine::Failure;
use kedger_plan::Selection;
use kedger_remote::Stream;
use kedger_remote::ssh::Streams;
use kedger_spec::Role;

use crate::access::ssh_pool::SshPool;
use crate::access::view::ClusterView;
use crate::diagnosis::AT_ONCE;
use crate::{Error, Kedger};

/// A connection to a machine, as the account `kedger`.
pub struct SshSession {
    pub(super) shell: Shell,
    /// The programs that a machine of this distribution may run outside its systemd units.
    programs: Vec<Program>,
    /// Keeps the connection to the bastion open.
    _connections: Vec<Shell>,
}

/// What to show of a machine's journal.
#[derive(Clone, Debug)]
pub struct Logs {
    /// `None` means all units.
    pub unit: Option<String>,
    pub lines: u32,
    pub follow: bool,
}

impl Kedger {
    /// Logs in to the machine whose name is `machine`, or else the only one with that prefix.
    pub async fn ssh_session(&self, name: &str, machine: &str) -> Result<SshSession, Error> {
        let view = self.view(name).await?;
        let ssh_pool = view.ssh_pool();
        let entering = async {
            let plan = view.machine(machine, ssh_pool.as_ref().ok()).await?;
            let ssh_pool = ssh_pool.as_ref().map_err(Failure::clone)?;
            Ok(view.enter(ssh_pool, &plan).await?)
        };
        let shell = self.unless_interrupted(entering).await?;
        Ok(SshSession {
            programs: view.cluster.unit_layout(Role::ControlPlane, None).programs,
            shell,
            _connections: ssh_pool?.into_connections(),
        })
    }

    /// Runs `work` on the machines of `selection`, many at a time. Each gets its name, and its session
    /// or why there is none.
    pub async fn on_machines<T>(
        &self,
        name: &str,
        selection: &Selection,
        work: impl AsyncFn(&str, Result<SshSession, Failure>) -> T,
    ) -> Result<Vec<T>, Error> {
        let view = self.view(name).await?;
        let (spec, ssh_pool) = (&view.cluster.spec, view.ssh_pool()?);
        if let Some(group) = selection.groups.iter().find(|it| spec.group(it).is_none()) {
            let failure = Failure::permanent(format!("{name} has no instance group {group:?}"));
            return Err(failure
                .help("`kedger get instancegroups` lists them")
                .into());
        }
        let mut plans = view.machines(Some(&ssh_pool)).await;
        plans.retain(|plan| spec.group(&plan.group).is_some_and(|it| selection.has(it)));
        if plans.is_empty() {
            return Err(Failure::permanent(format!("{name} has no such machines")).into());
        }
        let one = async |plan: &MachinePlan| {
            let session = view.enter(&ssh_pool, plan).await.map(|shell| SshSession {
                shell,
                programs: Vec::new(),
                _connections: Vec::new(),
            });
            let outcome = work(&plan.name, session).await;
            ssh_pool.leave_unless_bastion(plan);
            outcome
        };
        let all = stream::iter(plans.iter().map(one)).buffer_unordered(AT_ONCE);
        self.unless_interrupted(async { Ok(all.collect().await) })
            .await
    }

    /// The end of a machine's console, as its cloud keeps it.
    pub async fn console(&self, name: &str, machine: &str) -> Result<String, Error> {
        let view = self.view(name).await?;
        let reading = async {
            let ssh_pool = view.ssh_pool();
            let plan = view.machine(machine, ssh_pool.as_ref().ok()).await?;
            Ok(ssh_pool?.cloud.console(&plan.name).await?)
        };
        self.unless_interrupted(reading).await
    }
}

impl ClusterView {
    async fn machine(
        &self,
        sought: &str,
        ssh_pool: Option<&SshPool<'_>>,
    ) -> Result<MachinePlan, Failure> {
        let machines = self.machines(ssh_pool).await;
        let machines = machines.iter();
        let exact = machines.clone().find(|plan| plan.name == sought);
        let fitting: Vec<_> = machines
            .clone()
            .filter(|plan| plan.name.starts_with(sought))
            .collect();
        let (message, candidates) = match (exact, &fitting[..]) {
            (Some(plan), _) | (None, &[plan]) => return Ok(plan.clone()),
            (None, []) => (
                format!("{} has no machine {sought}", self.cluster.spec.name),
                machines.collect(),
            ),
            (None, _) => (format!("{sought} could mean several machines"), fitting),
        };
        let names: Vec<_> = candidates.iter().map(|plan| plan.name.as_str()).collect();
        Err(Failure::permanent(message).help(format!("choose one of {}", names.join(", "))))
    }
}

impl SshSession {
    /// Runs a command, or with none a login shell, and returns its exit status. A single word is a
    /// line for the shell; several are a program and its arguments, taken as they are.
    pub async fn run(&self, command: &[String], streams: Streams<'_>) -> Result<u32, Failure> {
        let command = match command {
            [line] => vec!["bash", "-c", "--", line],
            words => words.iter().map(String::as_str).collect(),
        };
        self.shell.attach(&command, streams).await
    }

    /// A connection from the machine to a port of `host`.
    pub async fn forward(&self, host: &str, port: u16) -> Result<Box<dyn Stream>, Failure> {
        self.shell.forward(host, port).await
    }

    pub fn is_broken(&self) -> bool {
        self.shell.is_broken()
    }

    /// Prints the systemd journal, or a program's own log, and returns the exit status of the reader.
    pub async fn logs(&self, logs: &Logs, streams: Streams<'_>) -> Result<u32, Failure> {
        let mut command = journalctl(logs);
        if let Some(unit) = &logs.unit {
            match self.programs.iter().find(|program| program.name == unit) {
                Some(program) => command = program.tail(logs.lines, logs.follow),
                None => self.require_unit(unit).await?,
            }
        }
        let command: Vec<_> = command.iter().map(String::as_str).collect();
        self.shell.attach_as_root(&command, streams).await
    }

    /// Fails if the unit does not exist: journalctl treats a misspelt unit like one with no logs.
    async fn require_unit(&self, unit: &str) -> Result<(), Failure> {
        let asking = ["systemctl", "show", "-P", "LoadState", "--", unit];
        if self
            .shell
            .attempt(&asking, tokio::io::empty())
            .await?
            .stdout
            .trim()
            != "not-found"
        {
            return Ok(());
        }
        let machine = self.shell.machine();
        let failure = Failure::permanent(format!("{machine} has no unit {unit}"));
        Err(failure.help(format!(
            "`kedger ssh {machine} -- systemctl list-units` lists them"
        )))
    }
}

pub(crate) fn journalctl(logs: &Logs) -> Vec<String> {
    let mut command =
        Vec::from(["journalctl", "--quiet", "--no-pager", "--output=short-iso"].map(str::to_owned));
    command.push(format!("--lines={}", logs.lines));
    command.extend(logs.unit.iter().map(|unit| format!("--unit={unit}")));
    command.extend(logs.follow.then(|| "--follow".to_owned()));
    command
}
