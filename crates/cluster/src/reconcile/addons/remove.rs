//! Removing what kedger installed and the spec no longer has.

use kedger_addons::Reference;
use kedger_cloud::{Addon, Api};
use kedger_engine::{Done, Failure, Graph, Handle, Name, Progress, Removal, Work};
use kedger_remote::kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kedger_remote::kube::{self as client, ResourceExt};
use kedger_remote::kubernetes::{AnyKind, Kube};
use kedger_spec::OptionalAddon;
use kedger_workloads::from_kube;

use super::{AddonSteps, few};
use crate::desired::charts::{address, from_helm};
use crate::execute::POLL;

impl<'a> AddonSteps<'a> {
    /// Manifests go before charts, whose controllers may have to remove finalizers from the manifests' objects.
    pub(super) fn remove_addons(
        &'a self,
        graph: &mut Graph<'a>,
        kube: &Handle<Kube>,
        api: &Handle<Api>,
    ) -> Vec<Done> {
        let mut leaving = Vec::from_iter(self.state.read(|record| record.addons.0.clone()));
        leaving.retain(|(name, _)| self.wanted_addons().all(|addon| addon.name != *name));
        leaving.sort_by_key(|(_, installed)| installed.release_in.is_none());
        let mut removals: Vec<Removal> = Vec::new();
        for (name, installed) in leaving {
            let release = installed
                .release_in
                .iter()
                .map(|namespace| format!("its release in {namespace}"));
            let (staying, going): (Vec<_>, Vec<_>) =
                installed.objects.iter().partition(|it| it.holds_data());
            let mut detail = few(release.chain(going.iter().map(ToString::to_string)));
            if !staying.is_empty() {
                detail += &format!(
                    "{}kept: {}",
                    if detail.is_empty() { "" } else { "; " },
                    few(staying)
                );
            }
            let (step, kube, api) = (Name::new("add-on", &name), kube.clone(), api.clone());
            let work = Work::new(move |(), progress: Progress| {
                let (name, kube, api) = (name.clone(), kube.clone(), api.clone());
                let release_in = installed.release_in.clone();
                async move {
                    let (kube, api) = (
                        once_known(&kube, &progress).await?,
                        once_known(&api, &progress).await?,
                    );
                    if let Some(namespace) = release_in {
                        if name == OptionalAddon::SnapshotController.name() {
                            require_no_snapshots(kube).await?;
                        }
                        self.uninstall(&name, &namespace, api).await?;
                    }
                    self.prune(&name, None, &AnyKind::new(kube.clone())).await?;
                    self.state
                        .store(|record| drop(record.addons.0.remove(&name)))
                        .await
                }
            });
            removals.push(graph.remove(step, detail, removals.last().copied(), work));
        }
        removals.into_iter().map(Removal::done).collect()
    }

    pub(super) async fn uninstall(
        &self,
        name: &str,
        namespace: &str,
        api: &Api,
    ) -> Result<(), Failure> {
        let helm = self.charts.helm().await?;
        let removed = helm
            .uninstall(&self.helms_access(api)?, name, namespace)
            .await;
        removed.map_err(|error| from_helm(&format!("remove {name}"), error))?;
        self.state
            .store(|record| record.addons.of(name).release_in = None)
            .await
    }

    /// Deletes the objects that kedger created for an add-on which no longer has them.
    pub(super) async fn prune(
        &self,
        name: &str,
        addon: Option<&Addon>,
        kinds: &AnyKind,
    ) -> Result<(), Failure> {
        let dropped = self
            .state
            .stage(|record| record.addons.of(name).dropped(addon));
        for object in &dropped {
            if object.holds_data() {
                self.kedger.note(format!(
                    "{object} is kept, since deleting it would delete what it holds"
                ));
            } else if !self.is_needed(object, kinds).await? {
                kinds.delete(address(object)).await.map_err(from_kube)?;
            }
        }
        self.state
            .store(|record| {
                record
                    .addons
                    .of(name)
                    .objects
                    .retain(|held| !dropped.contains(held))
            })
            .await
    }

    /// Whether it is a wanted object under another namespace, of a cluster-scoped kind.
    async fn is_needed(&self, object: &Reference, kinds: &AnyKind) -> Result<bool, Failure> {
        let objects = self.wanted_addons().flat_map(|addon| &addon.objects);
        let wanted: Vec<_> = objects.flat_map(Reference::to).collect();
        Ok(wanted.iter().any(|wanted| wanted.has_same_name(object))
            && kinds
                .is_cluster_wide(address(object))
                .await
                .map_err(from_kube)?)
    }

    fn wanted_addons(&self) -> impl Iterator<Item = &Addon> {
        self.wanted.iter().map(|wanted| &wanted.addon)
    }
}

/// Helm deletes the snapshot controller's CRDs with its release, and so every snapshot.
async fn require_no_snapshots(kube: &Kube) -> Result<(), Failure> {
    let kind = GroupVersionKind::gvk("snapshot.storage.k8s.io", "v1", "VolumeSnapshotContent");
    let contents =
        client::Api::<DynamicObject>::all_with(kube.client(), &ApiResource::from_gvk(&kind));
    let names = match contents.list_metadata(&ListParams::default()).await {
        Ok(found) => Vec::from_iter(found.items.iter().map(ResourceExt::name_any)),
        Err(client::Error::Api(refusal)) if refusal.code == 404 => Vec::new(),
        Err(error) => return Err(from_kube(error.into())),
    };
    if names.is_empty() {
        return Ok(());
    }
    let failure = Failure::permanent(
        "removing snapshot-controller would delete the cluster's volume snapshots",
    );
    Err((failure.with("snapshots", few(names))).help(
        "keep it installed, or first delete the VolumeSnapshots and their VolumeSnapshotContents",
    ))
}

/// A removal takes no inputs, which is what keeps the graph free of cycles.
async fn once_known<'h, T>(handle: &'h Handle<T>, progress: &Progress) -> Result<&'h T, Failure> {
    loop {
        match handle.known() {
            Some(value) => return Ok(value),
            None => progress.pause(POLL).await?,
        }
    }
}
