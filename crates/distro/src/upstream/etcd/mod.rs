//! etcd through its own programs, run over SSH.

mod answer;

use std::net::Ipv4Addr;

use async_trait::async_trait;
use kedger_engine::Failure;
use kedger_spec::Spec;

use self::answer::{Answer, Entry};
use super::Upstream;
use crate::Shell;
use crate::etcd::{Etcd, Roll};

const MEMBERS: &str = include_str!("members.sh");

#[async_trait]
impl Etcd for Upstream {
    async fn rolls(&self, shell: &Shell, spec: &Spec) -> Result<Vec<Roll>, Failure> {
        let answer = for_all(shell, MEMBERS, "call", spec).await?;
        Ok(clusters(spec).map(|name| answer.roll(name)).collect())
    }

    async fn step_down(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure> {
        let answer = for_all(shell, MEMBERS, "call", spec).await?;
        for cluster in clusters(spec) {
            let entries = answer.entries(cluster).unwrap_or_default();
            let (own, others): (Vec<_>, Vec<_>) = entries
                .iter()
                .partition(|entry| Some(entry.member.address) == answer.own(cluster));
            let heir = (others.iter()).find(|one| one.member.is_voter && one.member.is_healthy);
            if let Some(heir) = heir.filter(|_| own.iter().any(|own| own.member.is_leader)) {
                tell(shell, cluster, &["move-leader", &id(heir)]).await?;
            }
        }
        Ok(())
    }

    async fn dismiss(&self, via: &Shell, spec: &Spec, address: Ipv4Addr) -> Result<(), Failure> {
        let answer = for_all(via, MEMBERS, "list", spec).await?;
        for cluster in clusters(spec) {
            if let Some(entry) = entry_at(via, &answer, cluster, address)? {
                tell(via, cluster, &["member", "remove", &id(&entry)]).await?;
            }
        }
        Ok(())
    }

    async fn stop(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure> {
        for_all(shell, MEMBERS, "stop", spec).await.map(drop)
    }
}

fn clusters(spec: &Spec) -> impl Iterator<Item = &str> {
    spec.etcd.iter().map(|cluster| cluster.name.as_str())
}

fn unit(cluster: &str) -> String {
    format!("etcd-{cluster}")
}

fn id(entry: &Entry) -> String {
    format!("{:x}", entry.id)
}

async fn for_all(
    shell: &Shell,
    script: &str,
    command: &str,
    spec: &Spec,
) -> Result<Answer, Failure> {
    let mut words = vec![command.to_owned()];
    words.extend(clusters(spec).map(unit));
    shell.script(script, &words).await.map(Answer)
}

fn entry_at(
    via: &Shell,
    answer: &Answer,
    cluster: &str,
    address: Ipv4Addr,
) -> Result<Option<Entry>, Failure> {
    let silent = || {
        Failure::passing(format!(
            "etcd {cluster} does not answer on {}",
            via.machine()
        ))
    };
    let mut entries = answer.entries(cluster).ok_or_else(silent)?.into_iter();
    Ok(entries.find(|entry| entry.member.address == address))
}

/// etcd refuses a change while it is unsafe, and for five seconds after a member has connected.
/// Each caller looks at the members first, so any refusal is worth another try.
async fn tell(via: &Shell, cluster: &str, words: &[&str]) -> Result<(), Failure> {
    let unit = unit(cluster);
    let command = [&["sh", "-s", "--", "tell", &unit], words].concat();
    let output = via.attempt(&command, MEMBERS.as_bytes()).await?;
    if output.success() {
        return Ok(());
    }
    let cause = output.stderr.lines().last().unwrap_or_default();
    Err(Failure::passing(format!(
        "etcd {cluster} refuses `{}` on {}: {}",
        words.join(" "),
        via.machine(),
        cause.trim_start_matches("Error: ")
    )))
}
