//! Finding the add-ons' images in the cluster's mirror, before anything is made.
//!
//! A chart is rendered only when it or its values have changed. Its images are then recorded in the
//! state, and nodes get them in the same way as the release's images.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use kedger_addons::Setting;
use kedger_cloud::{Addon, Chart};
use kedger_engine::{AfterFailure, Failure, Graph, Name, Progress, Work};
use kedger_mirror::{ImageName, Location};
use kedger_plan::blueprint;
use kedger_plan::state::{ChartImages, ImageArchive};
use kedger_release::{Arch, Download, Release};
use kedger_spec::{AUTOSCALER, Spec};
use ring::digest::{SHA256, digest};
use semver::Version;
use serde_json::json;

use super::{Desired, Lookup};
use crate::Error;
use crate::desired::charts::Charts;
use crate::desired::config::ClusterConfig;
use crate::desired::downloads::DownloadSource;
use crate::error::from_mirror;
use crate::reconcile::pools;

impl Lookup<'_> {
    /// Stages the images of the desired version, and of the running one until an upgrade begins.
    /// With `for_new_machines`, it checks that the mirror still has the recorded ones.
    pub async fn images(self, desired: &Desired, for_new_machines: bool) -> Result<(), Error> {
        let wanted = &desired.cluster.spec.kubernetes_version;
        let running = self.state.read(|record| record.version().cloned());
        let mut charts = BTreeMap::new();
        for version in running
            .iter()
            .filter(|it| it.minor < wanted.minor)
            .chain([wanted])
        {
            charts.insert(
                version.minor,
                self.images_for(desired, version, for_new_machines).await?,
            );
        }
        charts.retain(|_, addons| !addons.is_empty());
        self.state.stage(|record| {
            let images = &mut record.images;
            images.charts = charts;
            let mut references = images.references(wanted);
            if record.addons.0.contains_key(AUTOSCALER) {
                references.retain(|reference| images.on_pool_servers.contains(reference));
            }
            images.on_pool_servers = references;
        });
        Ok(())
    }

    async fn images_for(
        self,
        desired: &Desired,
        version: &Version,
        for_new_machines: bool,
    ) -> Result<BTreeMap<String, ChartImages>, Error> {
        let (scratch, mut spec) = (self.state.copy(), desired.cluster.spec.clone());
        let config = scratch.stage(|record| {
            if *version == spec.kubernetes_version {
                return desired.final_config(record);
            }
            spec.kubernetes_version = version.clone();
            let listeners = desired.cluster.distribution.listeners();
            Ok(desired.config(blueprint::draw(&spec, record, listeners)?, record))
        })?;
        let (spec, record) = (&config.cluster.spec, scratch.read(Clone::clone));
        let mut known = record
            .images
            .charts
            .get(&version.minor)
            .cloned()
            .unwrap_or_default();
        let Some(mirror) = self.kedger.mirror_of(spec)? else {
            // Another operator's mirror has filled the cache, or else nodes must pull them.
            known.retain(|_, chart| {
                chart
                    .archives
                    .iter()
                    .all(|it| desired.download_source.has(&it.file))
            });
            known.retain(|_, chart| !chart.archives.is_empty());
            return Ok(known);
        };
        // A release has image archives only if its mirror has an index.
        let mut of_releases = config.releases.values().flat_map(|it| it.images.values());
        if of_releases.any(|image| image.archive.is_none()) || spec.has_registry_for("*") {
            return Ok(BTreeMap::new());
        }
        // No image depends on the API's address, which a new cluster does not have yet.
        let api = SocketAddr::from(([192, 0, 2, 1], config.blueprint.api_port));
        let mut of_cloud = self.cloud.addons(spec)?;
        of_cloud.extend(pools::autoscaler((&config, self.cloud, &scratch), api)?);
        let setting = Setting {
            spec,
            mtu: config.preflight.mtu,
            api,
            pinned: &record.chart_pins,
        };
        let chosen = setting.choose(&of_cloud)?;
        let pins = match self.apply {
            // Stay quiet here: the reconciliation that installs the charts reports the replaced pins.
            true => {
                self.kedger
                    .quiet()
                    .fit_charts_to_mirror(setting, &chosen)
                    .await?
            }
            false => setting.freeze(&chosen),
        };
        let setting = Setting {
            pinned: &pins,
            ..setting
        };
        let search = Search {
            lookup: self,
            desired,
            config: &config,
            mirror,
            charts: self.kedger.charts(spec)?,
            checked: record.images.files().cloned().collect(),
            copying: tokio::sync::Mutex::default(),
        };
        search
            .all(&setting.choose(&of_cloud)?, known, for_new_machines)
            .await
    }
}

/// A search of the mirror for the images of one version's add-ons.
struct Search<'a> {
    lookup: Lookup<'a>,
    desired: &'a Desired,
    config: &'a ClusterConfig,
    mirror: Location,
    charts: Charts,
    /// The archives that an earlier run has read.
    checked: Vec<Download>,
    /// The cache takes one writer at a time.
    copying: tokio::sync::Mutex<()>,
}

impl Search<'_> {
    async fn all(
        &self,
        addons: &[Addon],
        mut known: BTreeMap<String, ChartImages>,
        for_new_machines: bool,
    ) -> Result<BTreeMap<String, ChartImages>, Error> {
        let (mut graph, mut handles) = (Graph::new(), Vec::new());
        for addon in addons {
            let Some(chart) = &addon.chart else { continue };
            let (known, digest) = (
                known.remove(&addon.name).unwrap_or_default(),
                self.digest(chart),
            );
            let is_current = known.rendered_from == digest;
            let is_done = is_current && (known.archives.is_empty() || !for_new_machines);
            if is_done || !self.lookup.apply {
                handles.push((addon, graph.given((), known)));
                continue;
            }
            let work = Work::new(move |(), progress| {
                let (known, rendered_from) = (known.clone(), digest.clone());
                async move {
                    let archives = match is_current {
                        true => self.find_again(known.archives, &progress).await?,
                        false => self.render_and_find(addon, chart, &progress).await?,
                    };
                    Ok(ChartImages {
                        rendered_from,
                        archives,
                    })
                }
            });
            handles.push((
                addon,
                graph.wait(Name::new("images of", &addon.name), (), work),
            ));
        }
        let (kedger, deadline) = (self.lookup.kedger, self.lookup.deadline);
        kedger.run(graph, deadline, AfterFailure::Continue).await?;
        let found = handles.iter();
        Ok(
            (found.filter_map(|(addon, it)| Some((addon.name.clone(), it.known()?.clone()))))
                .collect(),
        )
    }

    fn architectures(&self) -> impl Iterator<Item = Arch> {
        self.desired.releases.keys().copied()
    }

    fn spec(&self) -> &Spec {
        &self.config.cluster.spec
    }

    /// A hash of everything that decides which archives a chart needs.
    fn digest(&self, chart: &Chart) -> String {
        let mut values = chart.values.clone();
        // The autoscaler's podAnnotations depend on its pools' user data, which lists these same images.
        values.as_object_mut().map(|it| it.remove("podAnnotations"));
        let architectures = Vec::from_iter(self.architectures());
        let registries = self.spec().mirrored_registries();
        let facts = json!([chart.name, chart.version, values, architectures, registries]);
        format!(
            "{:.16}",
            hex::encode(digest(&SHA256, facts.to_string().as_bytes()))
        )
    }

    async fn render_and_find(
        &self,
        addon: &Addon,
        chart: &Chart,
        progress: &Progress,
    ) -> Result<Vec<ImageArchive>, Failure> {
        let has_index = kedger_mirror::has_index(&self.mirror).await;
        if !has_index.map_err(|error| from_mirror(&error))? {
            return Ok(Vec::new());
        }
        let (spec, charts, kedger) = (self.spec(), &self.charts, self.lookup.kedger);
        let (version, overrides) = (
            &spec.kubernetes_version,
            spec.addon_overrides.get(&addon.name),
        );
        let file = (charts.of_upstream(&chart.repository, &chart.name, &chart.version)).await?;
        let defaults = || charts.default_images(&file, &chart.name, version);
        let mut names = match charts.images(addon, chart, &file, version).await {
            // Some values make a chart look for something in the cluster.
            Err(failure) if overrides.is_some() => {
                kedger.note(format!(
                    "nodes get the images of {} without its overrides: {failure}",
                    addon.name
                ));
                defaults().await?
            }
            names => names?,
        };
        let releases = self.config.releases.values();
        names.retain(|name| {
            !spec.has_registry_for(name.host()) && !releases.clone().any(|it| has(it, name))
        });
        // `kedger mirror` stores what the pinned version names with kedger's own values.
        let is_pinned = overrides.is_none_or(|overrides| overrides.version.is_none());
        let is_air_gapped = spec.mirrored_registries().is_empty();
        let mut archives = Vec::new();
        for name in &names {
            for arch in self.architectures() {
                match self.find(name, arch, progress).await {
                    Ok(archive) => archives.push(archive),
                    Err(error @ kedger_mirror::Error::NoImage { .. })
                        if !(is_pinned && is_air_gapped && defaults().await?.contains(name)) =>
                    {
                        kedger.note(format!("{error}, so nodes pull it"));
                    }
                    Err(error) => return Err(from_mirror(&error)),
                }
            }
        }
        Ok(archives)
    }

    async fn find_again(
        &self,
        mut archives: Vec<ImageArchive>,
        progress: &Progress,
    ) -> Result<Vec<ImageArchive>, Failure> {
        let finding = async {
            for archive in &mut archives {
                *archive = self
                    .find(&archive.reference.parse()?, archive.arch, progress)
                    .await?;
            }
            Ok(())
        };
        finding.await.map_err(|error| from_mirror(&error))?;
        Ok(archives)
    }

    async fn find(
        &self,
        name: &ImageName,
        arch: Arch,
        progress: &Progress,
    ) -> Result<ImageArchive, kedger_mirror::Error> {
        progress.status(name.to_string());
        let file = match &self.desired.download_source {
            DownloadSource::Cache(cache, _) => {
                let _turn = self.copying.lock().await;
                let report = self.lookup.kedger.relay(progress.clone());
                kedger_mirror::copy_image(&self.mirror, cache, name, arch, report).await?
            }
            _ => kedger_mirror::find_image(&self.mirror, name, arch, &self.checked).await?,
        };
        let reference = name.to_string();
        Ok(ImageArchive {
            reference,
            arch,
            file,
        })
    }
}

fn has(release: &Release, name: &ImageName) -> bool {
    let mut images = release.images.values();
    images.any(|image| image.reference == name.to_string())
}
