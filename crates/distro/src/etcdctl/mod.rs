//! etcd's members through etcd's own programs, run over SSH.

mod answer;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::task::{Context, Poll};

use kedger_engine::Failure;
use kedger_spec::Spec;
use tokio::io::{AsyncRead, ReadBuf};

use self::answer::{Answer, Entry};
use crate::Shell;
use crate::etcd::{DataDirectory, Database, Maintenance, MemberList, MembershipChange};

/// How one distribution runs etcdctl.
pub(crate) struct Etcdctl {
    /// The distribution's `places.sh`, followed by `members.sh`.
    pub script: &'static str,
    /// The peer URL of an etcd cluster's member at an address.
    pub peer_url: fn(&str, Ipv4Addr) -> String,
}

impl Etcdctl {
    pub async fn member_lists(
        &self,
        shell: &Shell,
        spec: &Spec,
    ) -> Result<Vec<MemberList>, Failure> {
        let answer = for_all(shell, self.script, "call", spec).await?;
        Ok(clusters(spec)
            .map(|name| answer.member_list(name))
            .collect())
    }

    pub async fn step_down(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure> {
        let answer = for_all(shell, self.script, "call", spec).await?;
        for cluster in clusters(spec) {
            let entries = answer.entries(cluster).unwrap_or_default();
            let (own, others): (Vec<_>, Vec<_>) = entries
                .iter()
                .partition(|entry| Some(entry.member.address) == answer.own(cluster));
            let heir = (others.iter()).find(|one| one.member.is_voter && one.member.is_healthy);
            if let Some(heir) = heir.filter(|_| own.iter().any(|own| own.member.is_leader)) {
                self.tell(shell, cluster, &["move-leader", &id(heir)])
                    .await?;
            }
        }
        Ok(())
    }

    pub async fn remove_members(
        &self,
        via: &Shell,
        spec: &Spec,
        address: Ipv4Addr,
    ) -> Result<(), Failure> {
        let answer = for_all(via, self.script, "list", spec).await?;
        for cluster in clusters(spec) {
            if let Some(entry) = entry_at(via, &answer, cluster, address)? {
                self.tell(via, cluster, &["member", "remove", &id(&entry)])
                    .await?;
            }
        }
        Ok(())
    }

    pub async fn change_members(
        &self,
        via: &Shell,
        cluster: &str,
        change: MembershipChange,
    ) -> Result<(), Failure> {
        let answer = via
            .script(self.script, &["list".to_owned(), unit(cluster)])
            .await;
        let answer = Answer(answer?);
        let (MembershipChange::AddLearner(address)
        | MembershipChange::Promote(address)
        | MembershipChange::Remove(address)
        | MembershipChange::Move { from: address, .. }) = change;
        let url = |address| format!("--peer-urls={}", (self.peer_url)(cluster, address));
        let id = entry_at(via, &answer, cluster, address)?.as_ref().map(id);
        match (change, id) {
            // The name is a placeholder: a member takes the name that it starts with.
            (MembershipChange::AddLearner(_), None) => {
                self.tell(
                    via,
                    cluster,
                    &["member", "add", "new", "--learner", &url(address)],
                )
                .await
            }
            (MembershipChange::AddLearner(_), Some(_)) | (_, None) => Ok(()),
            (MembershipChange::Promote(_), Some(id)) => {
                self.tell(via, cluster, &["member", "promote", &id]).await
            }
            (MembershipChange::Remove(_), Some(id)) => {
                self.tell(via, cluster, &["member", "remove", &id]).await
            }
            (MembershipChange::Move { to, .. }, Some(id)) => {
                self.tell(via, cluster, &["member", "update", &id, &url(to)])
                    .await
            }
        }
    }

    pub async fn databases(&self, shell: &Shell, spec: &Spec) -> Result<Vec<Database>, Failure> {
        let answer = for_all(shell, self.script, "database", spec).await?;
        Ok(clusters(spec)
            .filter_map(|name| answer.database(name))
            .collect())
    }

    pub async fn maintain(
        &self,
        shell: &Shell,
        cluster: &str,
        task: Maintenance,
    ) -> Result<(), Failure> {
        let command = match task {
            Maintenance::Compact => "compact",
            Maintenance::Defragment => "defragment",
            Maintenance::Disarm => return self.tell(shell, cluster, &["alarm", "disarm"]).await,
        };
        let words = [command.to_owned(), unit(cluster)];
        shell.script(self.script, &words).await.map(drop)
    }

    /// etcd refuses a change while it is unsafe, and for five seconds after a member has connected.
    /// Each caller lists the members first, so any refusal is safe to retry.
    async fn tell(&self, via: &Shell, cluster: &str, words: &[&str]) -> Result<(), Failure> {
        let unit = unit(cluster);
        let command = [&["sh", "-s", "--", "tell", &unit], words].concat();
        let output = via.attempt(&command, self.script.as_bytes()).await?;
        if output.success() {
            return Ok(());
        }
        let cause = output.stderr.lines().last().unwrap_or_default();
        Err(Failure::transient(format!(
            "etcd {cluster} refuses `{}` on {}: {}",
            words.join(" "),
            via.machine(),
            cause.trim_start_matches("Error: ")
        )))
    }
}

/// What the volumes hold, according to a distribution's script with the command `stores`.
pub(crate) async fn stores(
    shell: &Shell,
    script: &str,
    spec: &Spec,
) -> Result<BTreeMap<String, DataDirectory>, Failure> {
    let answer = for_all(shell, script, "stores", spec).await?;
    let store = |name: &str| Some((name.to_owned(), answer.store(name)?));
    Ok(clusters(spec).filter_map(store).collect())
}

/// Copies a snapshot from this computer to `target` on a machine.
pub(crate) async fn send_snapshot(shell: &Shell, file: &File, target: &str) -> Result<(), Failure> {
    let receive = ["sh", "-c", r#"umask 077 && cat >"$0""#, target];
    shell
        .feed(&receive, Reader { file, offset: 0 })
        .await
        .map(drop)
}

/// Several uploads read a snapshot at once, and it has no path by which each could open it. Each read is of
/// one small piece of a local file, which is too brief to hand to another thread.
struct Reader<'a> {
    file: &'a File,
    offset: u64,
}

impl AsyncRead for Reader<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let length = self
            .file
            .read_at(buffer.initialize_unfilled(), self.offset)?;
        buffer.advance(length);
        self.offset += length as u64;
        Poll::Ready(Ok(()))
    }
}

fn clusters(spec: &Spec) -> impl Iterator<Item = &str> {
    spec.etcd.iter().map(|cluster| cluster.name.as_str())
}

pub(crate) fn unit(cluster: &str) -> String {
    format!("etcd-{cluster}")
}

fn id(entry: &Entry) -> String {
    format!("{:x}", entry.id)
}

/// Runs a script's command with the unit of each etcd cluster.
pub(crate) async fn for_all(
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
        Failure::transient(format!(
            "etcd {cluster} does not answer on {}",
            via.machine()
        ))
    };
    let mut entries = answer.entries(cluster).ok_or_else(silent)?.into_iter();
    Ok(entries.find(|entry| entry.member.address == address))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// A member that lists only itself when it is first asked, and then both.
    const REPLAYING: &str = r#"
        peer_url() { echo https://192.0.2.1:2380; }
        client_url() { echo https://192.0.2.1:2379; }
        etcdctl() { echo "$1"; }
        as_peer() {
          if mkdir asked; then echo https://192.0.2.1:2379; else echo https://192.0.2.1:2379 https://192.0.2.2:2379; fi
        }
    "#;

    #[test]
    fn a_member_list_from_before_the_member_caught_up_is_not_reported() {
        let folder = tempfile::tempdir().unwrap();
        let script = [REPLAYING, include_str!("members.sh")].concat();
        let mut command = Command::new("sh");
        command.args(["-ec", &script, "sh", "call", "main"]);
        let output = command.current_dir(&folder).output().unwrap();
        let answer = String::from_utf8(output.stdout).unwrap();
        let lists = answer.lines().filter(|line| line.starts_with("members"));
        assert_eq!(
            Vec::from_iter(lists),
            ["members\tmain\thttps://192.0.2.1:2379 https://192.0.2.2:2379"]
        );
        assert!(answer.contains("read\tmain\t--endpoints=https://192.0.2.2:2379"));
    }
}
