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
use crate::etcd::{
    ControlPlane, DataDirectory, Database, Etcd, Maintenance, MemberList, MembershipChange,
    MembershipMode, Origin,
};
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
    fn membership_mode(&self) -> MembershipMode {
        MembershipMode::default()
    }

    async fn member_lists(&self, shell: &Shell, spec: &Spec) -> Result<Vec<MemberList>, Failure> {
        MEMBERS.member_lists(shell, spec).await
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

    async fn stop(&self, shell: &Shell, spec: &Spec) -> Result<(), Failure> {
        for_all(shell, DATA, "stop", spec).await.map(drop)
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

    async fn join(
        &self,
        plane: &ControlPlane<'_>,
        member_list: &MemberList,
    ) -> Result<(), Failure> {
        data::start(plane, &member_list.name, &member_list.members, "existing").await
    }

    async fn found(&self, plane: &ControlPlane<'_>, cluster: &str) -> Result<(), Failure> {
        data::start(plane, cluster, &[], "new").await
    }

    async fn release(&self, shell: &Shell, cluster: &str) -> Result<(), Failure> {
        data::run(shell, "release", cluster, &[]).await
    }

    async fn unpack(&self, plane: &ControlPlane<'_>, origin: &Origin) -> Result<(), Failure> {
        for cluster in &plane.node.spec.etcd {
            data::unpack(plane, cluster, origin).await?;
        }
        Ok(())
    }

    async fn hold(&self, plane: &ControlPlane<'_>) -> Result<(), Failure> {
        data::hold(plane).await
    }

    async fn swap(&self, plane: &ControlPlane<'_>) -> Result<(), Failure> {
        for_all(&plane.shell, DATA, "swap", plane.node.spec)
            .await
            .map(drop)
    }
}
