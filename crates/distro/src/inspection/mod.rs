//! Inspecting a machine with one read-only command, which works even if its set-up has not run.

mod answer;

use std::net::{Ipv4Addr, SocketAddr};

use jiff::Timestamp;
use kedger_engine::Failure;
use kedger_node::setup::{REPORTS, UNIT};

pub use self::answer::{FreeSpace, Inspection, Member, ProgramState, Readiness, UnitState};
use crate::Shell;

/// cloud-init's stages. The second was renamed in its version 24.3.
pub const CLOUD_INIT_UNITS: [&str; 5] = [
    "cloud-init-local",
    "cloud-init",
    "cloud-init-network",
    "cloud-config",
    "cloud-final",
];

/// What a distribution keeps on a machine of one role.
#[derive(Clone, Debug, Default)]
pub struct UnitLayout {
    /// In dependency order.
    pub units: Vec<(String, Part)>,
    /// The programs that a unit starts and that do not log to its journal, in dependency order.
    pub programs: Vec<Program>,
    pub etcd: Vec<EtcdMember>,
    /// Where it writes, besides the root file system.
    pub folders: Vec<String>,
    /// Shell patterns for the files that hold its certificates.
    pub certificates: Vec<String>,
    /// The one among them that [`crate::Distribution::readmit`] replaces.
    pub credential: Option<&'static str>,
    /// The URL at which it checks the API's readiness.
    pub api: Option<String>,
    /// The client certificate and key files for that check, if it needs any.
    pub api_client: Vec<String>,
}

/// What a unit is for, which tells whether its failure is a cause or a consequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// It needs only the machine.
    Host,
    /// It makes the machine a node.
    Agent,
    /// It mounts a volume for etcd.
    Volume,
    Etcd,
    /// It needs etcd.
    Api,
    /// It needs the API.
    Client,
    /// It is the agent, etcd and the API at once.
    Server,
}

impl Part {
    /// Whether it is that part, or holds it.
    pub fn is(self, part: Self) -> bool {
        self == part
            || (self == Self::Server && matches!(part, Self::Agent | Self::Etcd | Self::Api))
    }
}

/// A program with a log of its own.
#[derive(Clone, Debug)]
pub struct Program {
    pub name: &'static str,
    pub part: Part,
    /// A shell pattern for its logs, of which the newest counts.
    pub logs: String,
    /// The file of its static pod, if it runs as one.
    pub manifest: Option<String>,
}

impl Program {
    /// The command that prints the end of its log.
    pub fn tail(&self, lines: u32, follow: bool) -> Vec<String> {
        let script = r#"log=$(ls -t $1 2>/dev/null | head -n 1)
            [ -n "$log" ] || { echo "$0 has written no log on this machine" >&2; exit 1; }
            exec tail -n "$2" $3 -- "$log""#;
        let (lines, follow) = (lines.to_string(), if follow { "-F" } else { "" });
        let words = ["sh", "-c", script, self.name, &self.logs, &lines, follow];
        words.map(str::to_owned).into()
    }
}

/// A control plane's member of one etcd cluster.
#[derive(Clone, Debug)]
pub struct EtcdMember {
    pub name: String,
    pub metrics_url: String,
    pub peer_port: u16,
}

impl UnitLayout {
    /// A bastion is the same in every distribution.
    pub fn of_bastion() -> Self {
        Self {
            units: vec![(kedger_node::bastion::UNIT.to_owned(), Part::Host)],
            ..Self::default()
        }
    }
}

/// Inspects a machine. `peers` are the other control planes; it tests connections to `unreachable`.
pub async fn inspect(
    shell: &Shell,
    unit_layout: &UnitLayout,
    peers: &[Ipv4Addr],
    unreachable: &[SocketAddr],
) -> Result<Inspection, Failure> {
    let questions = questions(unit_layout, peers, unreachable);
    let asked = Timestamp::now();
    let text = shell.script(include_str!("inspect.sh"), &questions).await?;
    Ok(Inspection::parse(&text, asked..=Timestamp::now()))
}

fn questions(
    unit_layout: &UnitLayout,
    peers: &[Ipv4Addr],
    unreachable: &[SocketAddr],
) -> Vec<String> {
    let mut questions = vec![format!("reports={REPORTS}"), "folder=/".to_owned()];
    let common = CLOUD_INIT_UNITS.into_iter().chain([UNIT]);
    questions.extend(common.map(|unit| format!("unit={unit}")));
    for (unit, part) in &unit_layout.units {
        questions.push(format!("unit={unit}"));
        questions.extend(part.is(Part::Agent).then(|| format!("journal={unit}")));
    }
    for program in &unit_layout.programs {
        let manifest = program.manifest.as_deref().unwrap_or_default();
        questions.push(format!(
            "program={},{},{manifest}",
            program.name, program.logs
        ));
    }
    for member in &unit_layout.etcd {
        let peers: String = (peers.iter())
            .map(|peer| format!(",{peer}:{}", member.peer_port))
            .collect();
        let (name, url) = (&member.name, &member.metrics_url);
        questions.push(format!("etcd={name},{url}{peers}"));
    }
    let patterns = unit_layout
        .certificates
        .iter()
        .map(String::as_str)
        .chain(unit_layout.credential);
    questions.extend(patterns.map(|pattern| format!("certificates={pattern}")));
    questions.extend(
        unit_layout
            .folders
            .iter()
            .map(|path| format!("folder={path}")),
    );
    let client: String = unit_layout
        .api_client
        .iter()
        .flat_map(|path| [",", path])
        .collect();
    questions.extend(
        unit_layout
            .api
            .iter()
            .map(|url| format!("api={url}{client}")),
    );
    questions.extend(
        unreachable
            .iter()
            .map(|address| format!("connect={address}")),
    );
    questions
}
