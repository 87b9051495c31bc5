//! Changing a running haproxy's targets through its control socket.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::net::SocketAddrV4;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::error::Context;
use crate::{Error, Result};

const CHECKS: &str = "check inter 500ms fastinter 100ms downinter 150ms rise 1 fall 3 \
    on-marked-down shutdown-sessions";

/// A server is named by its address. Those that are being added or removed have no weight.
#[derive(Debug, Default, PartialEq)]
struct Servers {
    all: BTreeSet<SocketAddrV4>,
    weighted: BTreeSet<SocketAddrV4>,
}

pub(crate) async fn answers(folder: &Path) -> bool {
    servers(folder).await.is_ok()
}

/// Adds and removes servers, leaving those that are kept alone.
pub(crate) async fn set_servers(folder: &Path, wanted: &BTreeSet<SocketAddrV4>) -> Result<()> {
    let mut replies = String::new();
    for change in changes(&servers(folder).await?, wanted) {
        replies += &ask(folder, &change).await?;
    }
    // Replies are prose, so the outcome is what is judged.
    let now = servers(folder).await?;
    if now.weighted == *wanted {
        return Ok(());
    }
    let output = replies.split_whitespace().collect::<Vec<_>>().join(" ");
    Err(Error::Command {
        action: "set the balancer's targets".into(),
        output,
    })
}

/// Additions come first, so that there is always somewhere to go.
fn changes(live: &Servers, wanted: &BTreeSet<SocketAddrV4>) -> Vec<String> {
    // haproxy presumes a new server healthy, so it gets its weight only once it is marked down.
    let add = |address| {
        let server = format!("targets/{address}");
        format!(
            "add server {server} {address} weight 0 {CHECKS}; enable health {server}; \
             enable server {server}; set server {server} health down; set server {server} weight 1"
        )
    };
    let remove = |address| {
        let server = format!("targets/{address}");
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

async fn servers(folder: &Path) -> Result<Servers> {
    Ok(parse(&ask(folder, "show servers state targets").await?))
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
    fn a_kept_server_is_untouched_a_half_added_one_finished_and_an_unwanted_one_removed_last() {
        let wanted = ["10.0.0.1:443", "10.0.0.2:443"].map(|address| address.parse().unwrap());
        let changes = changes(&parse(STATE), &wanted.into());
        assert_eq!(changes.len(), 2);
        assert!(changes[0].ends_with("health down; set server targets/10.0.0.2:443 weight 1"));
        assert!(changes[1].ends_with("del server targets/10.0.0.3:443"));
    }
}
