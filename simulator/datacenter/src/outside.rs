//! The outside: the simulator's own network namespace.

use std::ffi::OsStr;
use std::process::Command;

use kedger_machines::Namespace;

use crate::router::{change, first_words};
use crate::{Error, MIRROR, OPERATOR, Result, STRANGER};

/// A command that becomes `program`, in new network and mount namespaces.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--propagation", "slave", "--"]);
    unshare.arg(program);
    unshare
}

/// Gives a fresh network namespace its loopback and the outside's addresses, for a simulator that
/// opens no datacenter. It needs no image, and may be repeated until one is opened.
pub async fn set_up_outside() -> Result<()> {
    let outside = Namespace::own();
    let links = first_words(&outside, &["ip", "-brief", "link", "show", "up"]).await?;
    if links.iter().any(|link| link != "lo") {
        return Err(Error::NotIsolated);
    }
    let mut lines = vec!["link set dev lo up".to_owned()];
    lines
        .extend([OPERATOR, MIRROR, STRANGER].map(|own| format!("address replace {own}/32 dev lo")));
    change(&outside, &lines).await
}
