//! haproxy: its files, and changing and reading its targets through its control socket.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::daemon::Daemon;
use crate::error::Context;
use crate::{Error, Image, Result, Verdict, files};

const SCRIPT: &str = include_str!("../assets/haproxy.sh");
/// The backend that every configuration has.
pub(crate) const TARGETS: &str = "targets";

/// A server is named by its address. Those that are being added or removed have weight 0.
#[derive(Debug, Default, PartialEq)]
struct Servers {
    all: BTreeSet<SocketAddrV4>,
    weighted: BTreeSet<SocketAddrV4>,
}

/// Prepares a runtime folder for `sh haproxy.sh`.
pub(crate) fn install(daemon: &Daemon, config: &str, image: &Image) -> Result<()> {
    daemon.write("haproxy.sh", SCRIPT)?;
    daemon.write("haproxy.cfg", config)?;
    files::link(&daemon.join("image"), image.root())
}

pub(crate) fn check_path(path: &str) -> Result<()> {
    if path.starts_with('/') && path.chars().all(|c| c.is_ascii_graphic()) {
        return Ok(());
    }
    let rule = "it must be a URL's path, such as /healthz";
    Err(Error::invalid("health path", path, rule))
}

pub(crate) async fn answers(folder: &Path) -> bool {
    servers(folder, TARGETS).await.is_ok()
}

/// Adds and removes servers, leaving those that are kept alone. New ones get the options `checks`,
/// and without any are served at once.
pub(crate) async fn set_servers(
    folder: &Path,
    backend: &str,
    wanted: &BTreeSet<SocketAddrV4>,
    checks: &str,
) -> Result<()> {
    let mut replies = String::new();
    for change in changes(backend, &servers(folder, backend).await?, wanted, checks) {
        replies += &ask(folder, &change).await?;
    }
    // haproxy's replies are free text, so the resulting state is checked instead.
    let now = servers(folder, backend).await?;
    if now.weighted == *wanted {
        return Ok(());
    }
    let output = replies.split_whitespace().collect::<Vec<_>>().join(" ");
    Err(Error::Command {
        action: "set the load balancer's targets".into(),
        output,
    })
}

/// Additions come first, so that there is always a server for new connections.
fn changes(
    backend: &str,
    live: &Servers,
    wanted: &BTreeSet<SocketAddrV4>,
    checks: &str,
) -> Vec<String> {
    // haproxy presumes a new server healthy, so it gets its weight only once it is marked down.
    let add = |address| {
        let server = format!("{backend}/{address}");
        if checks.is_empty() {
            return format!("add server {server} {address} weight 1; enable server {server}");
        }
        format!(
            "add server {server} {address} weight 0 {checks}; enable health {server}; \
             enable server {server}; set server {server} health down; set server {server} weight 1"
        )
    };
    let remove = |address| {
        let server = format!("{backend}/{address}");
        format!(
            "set server {server} weight 0; disable server {server}; shutdown sessions server {server}; \
             wait 2s srv-removable {server}; del server {server}"
        )
    };
    wanted
        .difference(&live.weighted)
        .map(add)
        .chain(live.all.difference(wanted).map(remove))
        .collect()
}

async fn servers(folder: &Path, backend: &str) -> Result<Servers> {
    Ok(parse(
        &ask(folder, &format!("show servers state {backend}")).await?,
    ))
}

fn parse(state: &str) -> Servers {
    let mut servers = Servers::default();
    for line in state.lines() {
        let fields: Vec<_> = line.split(' ').collect();
        if let [_, _, _, name, _, _, _, weight, ..] = fields[..]
            && let Ok(address) = name.parse()
        {
            servers.all.insert(address);
            servers.weighted.extend((weight != "0").then_some(address));
        }
    }
    servers
}

pub(crate) async fn verdicts(folder: &Path) -> Result<BTreeMap<SocketAddrV4, Verdict>> {
    Ok(parse_verdicts(&ask(folder, "show stat").await?))
}

fn parse_verdicts(table: &str) -> BTreeMap<SocketAddrV4, Verdict> {
    let mut rows = table
        .lines()
        .map(|line| line.split(',').collect::<Vec<_>>());
    let header = rows.next().unwrap_or_default();
    let judge = |row: Vec<&str>| {
        let field = |name| row.get(header.iter().position(|column| *column == name)?);
        // A star marks a check that is under way.
        let last_check = field("check_status")?.trim_start_matches(['*', ' ']);
        let verdict = match last_check {
            "" | "INI" | "UNK" => Verdict::Unchecked,
            _ if field("status")?.starts_with("UP") => Verdict::Up,
            _ => Verdict::Down,
        };
        Some((field("svname")?.parse().ok()?, verdict))
    };
    rows.filter_map(judge).collect()
}

async fn ask(folder: &Path, commands: &str) -> Result<String> {
    let exchange = async {
        // A socket's path may have only 107 bytes, and the folder's can be longer.
        let folder = File::open(folder)?;
        let mut socket =
            UnixStream::connect(format!("/proc/self/fd/{}/control", folder.as_raw_fd())).await?;
        socket.write_all(format!("{commands}\n").as_bytes()).await?;
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await.map(|_| reply)
    };
    let reply = tokio::time::timeout(Duration::from_secs(30), exchange).await;
    reply
        .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
        .context("reach haproxy in", folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATE: &str = "1\n\
        # be_id be_name srv_id srv_name srv_addr srv_op_state srv_admin_state srv_uweight srv_iweight\n\
        3 targets 1 10.0.0.1:443 10.0.0.1 2 0 1 0\n\
        3 targets 2 10.0.0.2:443 10.0.0.2 0 1 0 0\n\
        3 targets 3 10.0.0.3:443 10.0.0.3 2 0 1 0\n";

    #[test]
    fn a_verdict_stands_until_enough_checks_disagree() {
        let table = "# pxname,svname,status,check_status\n\
            targets,10.0.0.1:1,UP 1/3,L4CON\n\
            targets,10.0.0.2:1,DOWN 1/3,* L7OK\n\
            targets,10.0.0.3:1,DOWN,* INI\n\
            targets,BACKEND,UP,\n";
        let verdicts: Vec<_> = parse_verdicts(table).into_values().collect();
        assert_eq!(verdicts, [Verdict::Up, Verdict::Down, Verdict::Unchecked]);
    }

    #[test]
    fn a_kept_server_is_untouched_a_half_added_one_finished_and_an_unwanted_one_removed_last() {
        let wanted = ["10.0.0.1:443", "10.0.0.2:443"].map(|address| address.parse().unwrap());
        let changes = changes(TARGETS, &parse(STATE), &wanted.into(), "check");
        assert_eq!(changes.len(), 2);
        assert!(changes[0].ends_with("health down; set server targets/10.0.0.2:443 weight 1"));
        assert!(changes[1].ends_with("del server targets/10.0.0.3:443"));
    }
}
