//! The steps for the add-ons' cloud credential: its files on control planes, and revoking former ones.

use kedger_cloud::{Blueprint, Infrastructure, Machine, MachinePlan};
use kedger_distro::setup;
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Progress, Work};
use kedger_node::File;
use kedger_pki::Secret;
use kedger_remote::kubernetes::Kube;
use ring::digest::{Context, SHA256};
use secrecy::ExposeSecret;

use super::machines::powered;
use crate::access::cloud_credential;
use crate::access::ssh_pool::SshPool;
use crate::cluster::cloud_secret;
use crate::desired::config::ClusterConfig;
use crate::observe::{Observation, Snapshot};
use crate::store::writer::StateWriter;

pub(super) struct CredentialSteps<'a> {
    config: &'a ClusterConfig,
    awaited: &'a Blueprint,
    state: &'a StateWriter,
    ssh_pool: &'a SshPool<'a>,
    seen: &'a Observation,
}

impl<'a> CredentialSteps<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            config: &snapshot.config,
            awaited: &snapshot.awaited,
            state: snapshot.state,
            ssh_pool: &snapshot.ssh_pool,
            seen: &snapshot.seen,
        }
    }

    /// The files that control planes should have, and their fingerprint. That is stored in the state, so
    /// the SSH key is mixed in to prevent guessing a password from it.
    fn credential_files(&self) -> Result<Option<(Vec<File>, String)>, Failure> {
        let cluster = &self.config.cluster;
        let Some(credential) = self.ssh_pool.cloud.addon_credential() else {
            return Ok(None);
        };
        let mut hash = Context::new(&SHA256);
        hash.update(cloud_secret(&cluster.keys.ssh).as_bytes());
        let mut files = Vec::new();
        for (path, text) in credential.control_plane_files()? {
            hash.update(format!("{path}\0{}\0", text.expose_secret()).as_bytes());
            files.push(File::secret(path, Secret::new(text.expose_secret())));
        }
        Ok((!files.is_empty()).then(|| (files, format!("{:.16}", hex::encode(hash.finish())))))
    }

    /// Returns the steps that the cloud's add-ons must wait for, since they read the files as they start.
    pub(super) fn deliver(
        &'a self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
        kube: &Handle<Kube>,
        set_up: &[Done],
    ) -> Result<Vec<Done>, Failure> {
        let Some((_, fingerprint)) = self.credential_files()? else {
            return Ok(Vec::new());
        };
        let mut steps = Vec::new();
        for (plan, set_up) in self.awaited.control_planes().zip(set_up) {
            let has = self
                .state
                .machine(&plan.name)
                .cloud_files
                .filter(|_| self.seen.exists(&plan.name));
            let detail = "for the volume driver, over SSH".to_owned();
            let found = match has {
                Some(has) if has == fingerprint => continue,
                // The credential that the cluster keeps is in a Secret.
                Some(_) if !self.seen.api_answers => Found::Unknown,
                Some(_) => Found::Differs(detail),
                None => Found::Missing(detail),
            };
            let work = Work::new(move |(kube, machine, _), progress| {
                self.give_credential(plan, kube, machine, progress)
            });
            let inputs = (kube.clone(), powered(infrastructure, plan)?, *set_up);
            steps.push(
                graph
                    .ensure(
                        Name::new("cloud credential", &plan.name),
                        inputs,
                        found,
                        work,
                    )
                    .done(),
            );
        }
        Ok(steps)
    }

    async fn give_credential(
        &self,
        plan: &MachinePlan,
        kube: Kube,
        machine: Machine,
        progress: Progress,
    ) -> Result<(), Failure> {
        cloud_credential::keep(self.ssh_pool.cloud, &kube).await?;
        let Some((files, fingerprint)) = self.credential_files()? else {
            return Ok(());
        };
        let shell = self.ssh_pool.reach(&plan.name, &machine, &progress).await?;
        self.state
            .store_machine(&plan.name, |entry| entry.cloud_files = Some(String::new()))
            .await?;
        setup::put(&shell, &files).await?;
        self.state
            .store_machine(&plan.name, |entry| entry.cloud_files = Some(fingerprint))
            .await
    }

    /// Once the add-ons have been seen to run: the cloud must accept their credential, and no former one.
    pub(super) fn settle(
        &'a self,
        graph: &mut Graph<'a>,
        kube: &Handle<Kube>,
        works: &Handle<bool>,
    ) {
        let (cloud, cluster) = (self.ssh_pool.cloud, &self.config.cluster);
        let work = Work::new(move |(kube, works): (Kube, bool), _| async move {
            if let Some(refusal) = cloud_credential::refusal(cloud, &kube).await? {
                return Err(refusal.with(
                    "effect",
                    "the cloud controller and the volume driver cannot work",
                ));
            }
            if let Some(credential) = cloud.addon_credential().filter(|_| works) {
                let former = cluster
                    .keys
                    .ssh
                    .retired()
                    .map(|key| cloud_secret(key).into());
                credential.revoke_former(&Vec::from_iter(former)).await?;
            }
            self.state
                .store(|record| record.has_former_cloud_credential &= !works)
                .await
        });
        if cloud.addon_credential().is_some()
            || self.state.read(|it| it.has_former_cloud_credential)
        {
            graph.wait(
                Name::new("cloud credential of", &cluster.spec.name),
                (kube.clone(), works.clone()),
                work,
            );
        }
    }
}
