//! etcd through its own programs, run over SSH.

mod answer;
mod data;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use async_trait::async_trait;
use kedger_engine::Failure;
use kedger_node::upstream::{peer_url, volume_unit};
use kedger_spec::Spec;

use self::answer::{Answer, Entry};
use super::Upstream;
use crate::Shell;
use crate::etcd::{Amendment, Etcd, Origin, Plane, Roll, Store};

const MEMBERS: &str = include_str!("members.sh");
const DATA: &str = include_str!("data.sh");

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

    async fn amend(&self, via: &Shell, cluster: &str, change: Amendment) -> Result<(), Failure> {
        let answer = via
            .script(MEMBERS, &["list".to_owned(), unit(cluster)])
            .await;
        let answer = Answer(answer?);
        let (Amendment::AddLearner(address)
        | Amendment::Promote(address)
        | Amendment::Remove(address)
        | Amendment::Move { from: address, .. }) = change;
        let url = |address| format!("--peer-urls={}", peer_url(cluster, address));
        let id = entry_at(via, &answer, cluster, address)?.as_ref().map(id);
        match (change, id) {
            // A member takes the name that it starts with.
            (Amendment::AddLearner(_), None) => {
                tell(
                    via,
                    cluster,
                    &["member", "add", "new", "--learner", &url(address)],
                )
                .await
            }
            (Amendment::AddLearner(_), Some(_)) | (_, None) => Ok(()),
            (Amendment::Promote(_), Some(id)) => {
                tell(via, cluster, &["member", "promote", &id]).await
            }
            (Amendment::Remove(_), Some(id)) => {
                tell(via, cluster, &["member", "remove", &id]).await
            }
            (Amendment::Move { to, .. }, Some(id)) => {
                tell(via, cluster, &["member", "update", &id, &url(to)]).await
            }
        }
    }

    async fn stores(&self, shell: &Shell, spec: &Spec) -> Result<BTreeMap<String, Store>, Failure> {
        let answer = for_all(shell, DATA, "stores", spec).await?;
        let store = |name: &str| Some((name.to_owned(), answer.store(name)?));
        Ok(clusters(spec).filter_map(store).collect())
    }

    async fn mount(&self, shell: &Shell, cluster: &str, device: &str) -> Result<(), Failure> {
        data::run(
            shell,
            "mount",
            cluster,
            &[volume_unit(cluster, device).expose()],
        )
        .await
    }

    async fn clear(&self, shell: &Shell, cluster: &str) -> Result<(), Failure> {
        data::run(shell, "clear", cluster, &[]).await
    }

    async fn join(&self, plane: &Plane<'_>, roll: &Roll) -> Result<(), Failure> {
        data::join(plane, roll).await
    }

    async fn release(&self, shell: &Shell, cluster: &str) -> Result<(), Failure> {
        data::run(shell, "release", cluster, &[]).await
    }

    async fn unpack(&self, plane: &Plane<'_>, origin: &Origin) -> Result<(), Failure> {
        for cluster in &plane.node.spec.etcd {
            data::unpack(plane, cluster, origin).await?;
        }
        Ok(())
    }

    async fn hold(&self, plane: &Plane<'_>) -> Result<(), Failure> {
        data::hold(plane).await
    }

    async fn swap(&self, plane: &Plane<'_>) -> Result<(), Failure> {
        for_all(&plane.shell, DATA, "swap", plane.node.spec)
            .await
            .map(drop)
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
