//! etcd as units of its own.

mod data;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use async_trait::async_trait;
use kedger_engine::Failure;
use kedger_node::upstream::{peer_url, volume_unit};
use kedger_spec::Spec;

use super::Upstream;
use crate::Shell;
use crate::etcd::{Amendment, Database, Etcd, Maintenance, Manner, Origin, Plane, Roll, Store};
use crate::etcdctl::{self, Etcdctl, for_all};

pub(super) const SNAPSHOT: &str = concat!(
    include_str!("places.sh"),
    include_str!("../../etcdctl/snapshot.sh")
);
const MEMBERS: Etcdctl = Etcdctl {
    script: concat!(
        include_str!("places.sh"),
        include_str!("../../etcdctl/members.sh")
    ),
    peer_url,
};
const DATA: &str = include_str!("data.sh");

#[async_trait]
impl Etcd for Upstream {
    fn manner(&self) -> Manner {
        Manner::default()
    }

    async fn rolls(&self, shell: &Shell, spec: &Spec) -> Result<Vec<Roll>, Failure> {
        MEMBERS.rolls(shell, spec).await
    }

    async fn step_down(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure> {
        MEMBERS.step_down(shell, spec).await
    }

    async fn dismiss(&self, via: &Shell, spec: &Spec, address: Ipv4Addr) -> Result<(), Failure> {
        MEMBERS.dismiss(via, spec, address).await
    }

    async fn stop(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure> {
        for_all(shell, DATA, "stop", spec).await.map(drop)
    }

    async fn amend(&self, via: &Shell, cluster: &str, change: Amendment) -> Result<(), Failure> {
        MEMBERS.amend(via, cluster, change).await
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

    async fn stores(&self, shell: &Shell, spec: &Spec) -> Result<BTreeMap<String, Store>, Failure> {
        etcdctl::stores(shell, DATA, spec).await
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
        data::start(plane, &roll.name, &roll.members, "existing").await
    }

    async fn found(&self, plane: &Plane<'_>, cluster: &str) -> Result<(), Failure> {
        data::start(plane, cluster, &[], "new").await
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
