//! Getting a server running, from whatever state it is in.

use kedger_engine::{Failure, Progress};
use serde_json::{Value, json};

use crate::model::{Resource, Server};
use crate::project::{Project, vanished};
use crate::watch::PAUSE;

const REASON_LOOKS: usize = 5;

/// How to start a server from its current state: a description, and Nova's action.
pub(super) fn remedy(server: &Server) -> Option<(&'static str, Value)> {
    let (words, action) = match server.status.as_str() {
        "SHUTOFF" => ("start it", "os-start"),
        "PAUSED" => ("unpause it", "unpause"),
        "SUSPENDED" => ("resume it", "resume"),
        "SHELVED" | "SHELVED_OFFLOADED" => ("unshelve it", "unshelve"),
        "RESCUE" => ("end its rescue", "unrescue"),
        "ERROR" if !server.is_lost() => return Some(("it is in ERROR; reset it", reset())),
        _ => return None,
    };
    Some((words, json!({ action: null })))
}

pub(super) fn reset() -> Value {
    json!({ "reboot": { "type": "HARD" } })
}

/// Waits until the server runs, applying its [`remedy`] at most once.
pub(super) async fn settle(
    project: &Project,
    id: &str,
    progress: Option<&Progress>,
) -> Result<(), Failure> {
    let mut treated = false;
    loop {
        let server = project
            .next_server(id)
            .await?
            .ok_or_else(|| vanished::<Server>(id))?;
        let (name, status) = (server.name(), server.status.as_str());
        let at_rest = server.task.is_empty() || server.is_lost();
        match remedy(&server) {
            _ if ["ACTIVE", "VERIFY_RESIZE"].contains(&status) => return Ok(()),
            _ if status.ends_with("DELETED") => return Err(vanished::<Server>(name)),
            Some((_, action)) if at_rest && !treated => {
                project.command(id, "action", action).await?;
                treated = true;
            }
            _ if at_rest && status == "ERROR" => return Err(in_error(project, server).await),
            Some(_) if at_rest => {
                let failure = Failure::permanent(format!(
                    "{name} stays {status} although Nova was told to start it"
                ));
                return Err(failure.help(format!("`openstack server event list {id}` tells why")));
            }
            _ => {}
        }
        if let Some(progress) = progress {
            progress.status(
                format!("{status} {}", server.task.replace('_', " "))
                    .trim()
                    .to_lowercase(),
            );
        }
    }
}

async fn in_error(project: &Project, mut server: Server) -> Failure {
    // Nova stores the state first and the reason after it.
    for _ in 0..REASON_LOOKS {
        if server.fault.message.is_empty() {
            tokio::time::sleep(PAUSE).await;
            server = project
                .get(&server.id)
                .await
                .ok()
                .flatten()
                .unwrap_or(server);
        }
    }
    let reason = server.trouble().unwrap_or_default();
    let help = match (server.is_lost(), server.has_no_host()) {
        (true, true) => {
            "no host has room for it, or fits its server group; try another flavor or zone. Running this again replaces it"
        }
        (true, false) => "running this again replaces it",
        (false, _) => "delete the server, and run this again to replace it",
    };
    Failure::permanent(format!("Nova has put {} in ERROR: {reason}", server.name())).help(help)
}
