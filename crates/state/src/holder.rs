use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Who holds a lock. It is shown to anyone who is refused the lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub user: String,
    pub host: String,
    pub pid: u32,
    /// What the lock is for, such as `update cluster`.
    pub purpose: String,
    pub since: Timestamp,
}

impl Holder {
    pub(crate) fn this_process(purpose: &str) -> Self {
        let user = ["SUDO_USER", "USER", "LOGNAME"]
            .into_iter()
            .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
        Self {
            user: user.unwrap_or_else(|| format!("user {}", rustix::process::getuid().as_raw())),
            host: rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned(),
            pid: std::process::id(),
            purpose: purpose.to_owned(),
            since: Timestamp::now(),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            user,
            host,
            pid,
            purpose,
            since,
        } = self;
        write!(
            f,
            "{user} on {host} (pid {pid}) for {purpose}, since {since:.0}"
        )
    }
}
