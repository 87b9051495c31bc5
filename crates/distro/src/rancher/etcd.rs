//! The etcd that is embedded in each server.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use async_trait::async_trait;
use kedger_engine::Failure;
use kedger_node::rancher::volume_unit;
use kedger_spec::{Distro, Spec};

use super::Rancher;
use crate::Shell;
use crate::etcd::{
    ControlPlane, DataDirectory, Database, Etcd, Maintenance, MemberList, MembershipChange,
    MembershipMode, Origin,
};
use crate::etcdctl::{self, Etcdctl, send_snapshot};

pub(super) const PEER_PORT: u16 = 2380;
pub(super) const SNAPSHOT: &str = concat!(
    include_str!("places.sh"),
    include_str!("../etcdctl/snapshot.sh")
);
const MEMBERS: Etcdctl = Etcdctl {
    script: concat!(
        include_str!("places.sh"),
        include_str!("../etcdctl/members.sh")
    ),
    peer_url: |_, address| format!("https://{address}:{PEER_PORT}"),
};
const DATA: &str = concat!(include_str!("damage.sh"), include_str!("data.sh"));

#[async_trait]
impl Etcd for Rancher {
    fn membership_mode(&self) -> MembershipMode {
        MembershipMode {
            is_embedded: true,
            warm_up: match self.0.0 {
                // It pulls its runtime and etcd as images.
                Distro::Rke2 => Duration::from_mins(5),
                _ => Duration::from_mins(1),
            },
        }
    }

    async fn member_lists(&self, shell: &Shell, spec: &Spec) -> Result<Vec<MemberList>, Failure> {
        let mut member_lists = MEMBERS.member_lists(shell, spec).await?;
        for member in member_lists
            .iter_mut()
            .flat_map(|member_list| &mut member_list.members)
        {
            // A server names its member after its node, and adds a random suffix.
            member
                .name
                .truncate(member.name.rfind('-').unwrap_or(member.name.len()));
        }
        Ok(member_lists)
    }

    async fn step_down(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure> {
        MEMBERS.step_down(shell, spec).await
    }

    async fn remove_members(
        &self,
        via: &Shell,
        spec: &Spec,
        address: Ipv4Addr,
    ) -> Result<(), Failure> {
        MEMBERS.remove_members(via, spec, address).await
    }

    async fn stop(&self, shell: &Shell, _: &Spec) -> Result<(), Failure> {
        run(shell, &["stop"]).await
    }

    async fn change_members(
        &self,
        via: &Shell,
        cluster: &str,
        change: MembershipChange,
    ) -> Result<(), Failure> {
        MEMBERS.change_members(via, cluster, change).await
    }

    async fn databases(&self, shell: &Shell, spec: &Spec) -> Result<Vec<Database>, Failure> {
        MEMBERS.databases(shell, spec).await
    }

    async fn maintain(
        &self,
        shell: &Shell,
        cluster: &str,
        task: Maintenance,
    ) -> Result<(), Failure> {
        MEMBERS.maintain(shell, cluster, task).await
    }

    async fn stores(
        &self,
        shell: &Shell,
        spec: &Spec,
    ) -> Result<BTreeMap<String, DataDirectory>, Failure> {
        etcdctl::stores(shell, DATA, spec).await
    }

    async fn mount(&self, shell: &Shell, _: &str, device: &str) -> Result<(), Failure> {
        run(shell, &["mount", volume_unit(self.0, device).expose()]).await
    }

    async fn clear(&self, shell: &Shell, _: &str) -> Result<(), Failure> {
        run(shell, &["clear"]).await
    }

    /// Joins through a member, since a load balancer may not serve its own targets, or know which are healthy.
    async fn join(
        &self,
        plane: &ControlPlane<'_>,
        member_list: &MemberList,
    ) -> Result<(), Failure> {
        let host = member_list.voters().find(|member| member.is_healthy);
        let host = host.ok_or_else(|| Failure::transient("no server can take a new one"))?;
        let url = format!("https://{}:{}", host.address, self.0.supervisor_port());
        run(&plane.shell, &["join", &url]).await
    }

    async fn found(&self, _: &ControlPlane<'_>, cluster: &str) -> Result<(), Failure> {
        Err(Failure::permanent(format!(
            "{} has no etcd {cluster}",
            self.0.0
        )))
    }

    async fn release(&self, shell: &Shell, _: &str) -> Result<(), Failure> {
        run(shell, &["release"]).await
    }

    /// One server gets the snapshot. The others will join it.
    async fn unpack(&self, plane: &ControlPlane<'_>, origin: &Origin) -> Result<(), Failure> {
        if origin.addresses.keys().next() != Some(&plane.node.group.name) {
            return run(&plane.shell, &["discard"]).await;
        }
        let lacking = || Failure::permanent("the backup has no snapshot of etcd main");
        let path = origin.snapshots.get("main").ok_or_else(lacking)?;
        send_snapshot(
            &plane.shell,
            path,
            &self.0.data("server/db/kedger-snapshot"),
        )
        .await?;
        run(&plane.shell, &["check"]).await
    }

    async fn hold(&self, plane: &ControlPlane<'_>) -> Result<(), Failure> {
        run(&plane.shell, &["hold"]).await
    }

    async fn swap(&self, plane: &ControlPlane<'_>) -> Result<(), Failure> {
        run(&plane.shell, &["swap"]).await
    }
}

async fn run(shell: &Shell, words: &[&str]) -> Result<(), Failure> {
    let words: Vec<_> = words.iter().copied().map(str::to_owned).collect();
    shell.script(DATA, &words).await.map(drop)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    fn shows_damage(line: &str) -> bool {
        let script = [include_str!("damage.sh"), r#"echo "$0" | shows_damage"#].concat();
        let status = Command::new("sh").args(["-c", &script, line]).status();
        status.unwrap().success()
    }

    #[test]
    fn damage_is_recognised_in_the_words_of_etcd_and_of_k3s() {
        for line in [
            r#"time="t" level=fatal msg="Failed to reconcile with temporary etcd: wal: max entry size limit exceeded""#,
            r#"time="t" level=error msg="Shutdown request received: failed to start etcd: walpb: crc mismatch""#,
            r#"time="t" level=fatal msg="Failed to start etcd: proto: illegal wireType 7""#,
            r#"{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch"}"#,
            "panic: freepages: failed to get all reachable pages",
        ] {
            assert!(shows_damage(line), "{line}");
        }
    }

    #[test]
    fn another_failure_is_not_taken_for_damage() {
        for line in [
            r#"time="t" level=error msg="Error encountered while importing a.tar.gz: flate: corrupt input""#,
            r#"time="t" level=fatal msg="certificate renewal: permission denied""#,
            r#"time="t" level=fatal msg="Failed to start etcd: bind: address already in use""#,
            r#"time="t" level=info msg="wal: file not found""#,
            r#"{"level":"fatal","msg":"no space left","stacktrace":"wal.Create wal: a"}"#,
        ] {
            assert!(!shows_damage(line), "{line}");
        }
    }
}
