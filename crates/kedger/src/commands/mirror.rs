//! `kedger mirror`

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kedger_cluster::{Assets, Charts, Error};
use kedger_mirror::{Builds, Event, ImageName, Location, Program, Report};
use kedger_release::{Arch, Component, Download, Origin, Platform, Product, Tool, chart_path};
use semver::Version;

use crate::arguments;
use crate::context::{Context, variable};
use crate::output::{print, table};

#[derive(clap::Args)]
pub struct Mirror {
    /// The folder to fill [default: the cache that the local cloud uses]
    #[arg(value_name = "DIR", value_parser = arguments::path)]
    folder: Option<PathBuf>,
    /// The versions of Kubernetes, k3s (v1.33.4+k3s1) or rke2 (v1.33.4+rke2r1) [default: that of a new local cluster]
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = version)]
    kubernetes_version: Vec<Version>,
    /// Channels to store with their releases, such as k3s/stable or rke2/v1.33
    #[arg(long, value_name = "DISTRIBUTION/CHANNEL", value_delimiter = ',', value_parser = channel)]
    channel: Vec<Channel>,
    /// Versions of containerd that manifests name
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = program_version)]
    containerd_version: Vec<Version>,
    /// Versions of runc that manifests name
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = program_version)]
    runc_version: Vec<Version>,
    /// Versions of etcd that manifests name
    #[arg(long, value_name = "VERSION", value_delimiter = ',', value_parser = program_version)]
    etcd_version: Vec<Version>,
    /// amd64 or arm64 [default: this computer's]
    #[arg(long, value_delimiter = ',')]
    arch: Vec<Arch>,
    /// Further images to store, such as one that an add-on's overrides name
    #[arg(long, value_name = "IMAGE", value_delimiter = ',')]
    image: Vec<ImageName>,
    /// Whose builds: official; packages (Debian's and conda-forge's); or auto, which takes
    /// packages only if the official hosts cannot be reached
    #[arg(long, value_name = "BUILDS", default_value = "auto")]
    from: Builds,
}

fn version(text: &str) -> Result<Version, String> {
    let version = Version::parse(text.trim_start_matches('v'))
        .map_err(|_| "give a full version, such as 1.34.3")?;
    kedger_release::Pins::of(&version).map_err(|error| error.to_string())?;
    Ok(version)
}

fn program_version(text: &str) -> Result<Version, &'static str> {
    Version::parse(text.trim_start_matches('v')).map_err(|_| "give a full version, such as 2.3.7")
}

type Channel = (Product, String);

fn channel(text: &str) -> Result<Channel, String> {
    let (product, name) = text.split_once('/').ok_or("write it as in k3s/stable")?;
    let product = product
        .parse::<Product>()
        .map_err(|error| error.to_string())?;
    Ok((product, name.to_owned()))
}

impl Mirror {
    pub fn of(folder: PathBuf, assets: &Assets) -> Self {
        let versions = |wanted| {
            let programs = assets.programs.iter();
            let own = programs.filter(|(component, _)| *component == wanted);
            own.map(|(_, version)| version.clone()).collect()
        };
        Self {
            folder: Some(folder),
            kubernetes_version: vec![assets.version.clone()],
            containerd_version: versions(Component::Containerd),
            runc_version: versions(Component::Runc),
            etcd_version: versions(Component::Etcd),
            channel: Vec::new(),
            arch: assets.architectures.clone(),
            image: Vec::new(),
            from: Builds::Auto,
        }
    }

    fn programs(&self) -> Vec<(Component, String)> {
        let lists = [
            (Component::Containerd, &self.containerd_version),
            (Component::Runc, &self.runc_version),
            (Component::Etcd, &self.etcd_version),
        ];
        let programs = lists.into_iter().flat_map(|(component, versions)| {
            versions.iter().map(move |it| (component, it.to_string()))
        });
        programs.collect()
    }

    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let rows = self.fill(context).await?;
        Ok(print(&table(["FILE", "VERSION", "BUILD"], rows))?)
    }

    pub async fn fill(mut self, context: &Context) -> Result<BTreeSet<Row>, Error> {
        let folder = self
            .folder
            .clone()
            .map_or_else(kedger_mirror::cache_folder, Ok)?;
        if self.kubernetes_version.is_empty()
            && self.channel.is_empty()
            && self.programs().is_empty()
        {
            self.kubernetes_version = crate::context::dependencies().default_versions();
        }
        if self.arch.is_empty() {
            self.arch.push(Arch::host().unwrap_or(Arch::Amd64));
        }
        let upstream = variable("KEDGER_MIRROR").map(|text| Location::parse(&text));
        let own = std::path::absolute(&folder).ok().map(Location::Folder);
        let console = context.console.clone();
        let sync = MirrorSync {
            upstream: upstream
                .transpose()?
                .filter(|other| Some(other) != own.as_ref()),
            report: Arc::new(move |event| match event {
                Event::Fetching(what) => console.say(format!("fetching {what}")),
                Event::Warning(text) => console.say(format!("warning: {text}")),
            }),
            folder: &folder,
            order: &self,
        };
        let filling = context.interrupt.run_until_cancelled(sync.fill());
        let filled = filling.await.unwrap_or(Err(Error::Interrupted));
        let rows = context.resumable(filled, "the same command")?;
        context
            .console
            .say(format!("The mirror is in {}.", folder.display()));
        Ok(rows)
    }
}

type Row = [String; 3];

struct MirrorSync<'a> {
    order: &'a Mirror,
    folder: &'a Path,
    upstream: Option<Location>,
    report: Report,
}

impl MirrorSync<'_> {
    async fn fill(&self) -> Result<BTreeSet<Row>, Error> {
        let mut channels = self.channels_asked_for().await?;
        let asked = self.order.kubernetes_version.iter();
        let versions: BTreeSet<_> = asked.chain(channels.values()).cloned().collect();
        let mut files = Vec::new();
        for version in &versions {
            for &arch in &self.order.arch {
                files.extend(self.checked(|| self.release(version, arch)).await?);
            }
        }
        for (component, version) in &self.order.programs() {
            for &arch in &self.order.arch {
                let program = Program {
                    component: *component,
                    version,
                    arch,
                };
                let (upstream, report) = (self.upstream.as_ref(), self.report.clone());
                files.push(program.fill(self.folder, upstream, report).await?);
            }
        }
        for &arch in &self.order.arch {
            files.extend(self.checked(|| self.tool(Tool::Age(arch))).await?);
        }
        let helm = self.checked(|| self.helm()).await?;
        // Where Helm's own host is out of reach, so are the charts' repositories.
        let online = helm.iter().any(|file| file.origin == Origin::Official);
        let row = |file: Download| [file.path, file.version, file.origin.to_string()];
        let mut rows: BTreeSet<_> = files.into_iter().chain(helm).map(row).collect();
        channels.extend(self.channels_at(&versions).await);
        for ((product, name), version) in channels {
            let report = self.report.clone();
            kedger_mirror::store_channel(self.folder, product, &name, &version, report).await?;
            rows.insert([
                product.channel_path(&name),
                version.to_string(),
                "channel".to_owned(),
            ]);
        }
        // Clusters never take charts from the cache, nor another platform's Helm.
        if self.order.folder.is_some() {
            let may_fetch =
                self.upstream.is_some() || (online && self.order.from != Builds::Packages);
            let (charts, images) = self.charts(&versions, may_fetch).await;
            rows.extend(charts);
            rows.extend(self.images_of_charts(images, &versions).await?);
        }
        for name in &self.order.image {
            for &arch in &self.order.arch {
                rows.insert(self.image(name, arch).await?);
            }
        }
        Ok(rows)
    }

    async fn look_up(&self, (product, name): &Channel) -> Result<Version, kedger_mirror::Error> {
        kedger_mirror::channel(self.upstream.as_ref(), product.name(), name).await
    }

    async fn channels_asked_for(&self) -> Result<BTreeMap<Channel, Version>, Error> {
        let mut channels = BTreeMap::new();
        for channel in &self.order.channel {
            channels.insert(channel.clone(), self.look_up(channel).await?);
        }
        Ok(channels)
    }

    /// The channels that stand for these versions today. Nobody asked for them, so one that
    /// cannot be read is left out.
    async fn channels_at(&self, versions: &BTreeSet<Version>) -> BTreeMap<Channel, Version> {
        let mut channels = BTreeMap::new();
        for version in versions {
            let Some(product) = Product::of(version) else {
                continue;
            };
            for name in ["stable", "latest", &format!("v1.{}", version.minor)] {
                let channel = (product, name.to_owned());
                if self.look_up(&channel).await.is_ok_and(|at| at == *version) {
                    channels.insert(channel, version.clone());
                }
            }
        }
        channels
    }

    /// Fills, and fetches again whatever is not what it should be.
    async fn checked<F>(&self, fill: impl Fn() -> F) -> Result<Vec<Download>, Error>
    where
        F: Future<Output = Result<Vec<Download>, Error>>,
    {
        let files = fill().await?;
        let corrupt = kedger_mirror::verify(self.folder, &files).await?;
        if corrupt.is_empty() {
            return Ok(files);
        }
        self.warn(format!(
            "fetching again what was corrupt: {}",
            corrupt.join(", ")
        ));
        fill().await
    }

    async fn release(&self, version: &Version, arch: Arch) -> Result<Vec<Download>, Error> {
        let (upstream, report) = (self.upstream.as_ref(), self.report.clone());
        let filling = kedger_mirror::fill(
            self.folder,
            version,
            arch,
            upstream,
            self.order.from,
            report,
        );
        Ok(filling.await?.downloads().cloned().collect())
    }

    /// Not every cluster needs the tool, so an upstream mirror that lacks it is only a warning.
    async fn tool(&self, tool: Tool) -> Result<Vec<Download>, Error> {
        let (upstream, report) = (self.upstream.as_ref(), self.report.clone());
        match kedger_mirror::fill_tool(self.folder, tool, upstream, self.order.from, report).await {
            Err(error @ kedger_mirror::Error::NoTool { .. }) => {
                self.warn(error.to_string());
                Ok(Vec::new())
            }
            outcome => Ok(vec![outcome?]),
        }
    }

    /// This computer's build first, then those for other operators, if they are available.
    async fn helm(&self) -> Result<Vec<Download>, Error> {
        let mut platforms = Platform::ALL;
        platforms.sort_by_key(|platform| Some(*platform) != Platform::host());
        let mut files: Vec<Download> = Vec::new();
        for platform in platforms {
            files.extend(self.tool(Tool::Helm(platform)).await?);
            let is_packaged = files.iter().any(|file| file.origin != Origin::Official);
            if self.order.folder.is_none() || self.order.from == Builds::Packages || is_packaged {
                break;
            }
        }
        Ok(files)
    }

    /// Stores the charts, and gives the images that they name. One chart repository being down
    /// must not cost the whole mirror.
    async fn charts(
        &self,
        versions: &BTreeSet<Version>,
        may_fetch: bool,
    ) -> (Vec<Row>, BTreeSet<ImageName>) {
        let charts = Charts::new(
            kedger_providers::ALL,
            self.upstream.clone(),
            self.report.clone(),
        );
        let (mut rows, mut images) = (Vec::new(), BTreeSet::new());
        for kubernetes in versions {
            for (name, version, stored) in charts.store(self.folder, kubernetes, may_fetch).await {
                if let Err(failure) = stored {
                    self.warn(failure.to_string());
                    continue;
                }
                rows.push([
                    chart_path(name, version),
                    version.to_owned(),
                    "chart".to_owned(),
                ]);
                match (charts.images_in(self.folder, (name, version), kubernetes)).await {
                    Ok(named) => images.extend(named),
                    Err(failure) => {
                        self.warn(format!("the images of {name} are left out: {failure}"))
                    }
                }
            }
        }
        (rows, images)
    }

    /// No cluster needs every chart's images, and one that needs a missing image is refused.
    async fn images_of_charts(
        &self,
        mut images: BTreeSet<ImageName>,
        versions: &BTreeSet<Version>,
    ) -> Result<Vec<Row>, Error> {
        let (own, mut rows) = (Location::Folder(self.folder.to_owned()), Vec::new());
        for &arch in &self.order.arch {
            for version in versions {
                let release = kedger_mirror::resolve(Some(&own), version, arch).await?;
                images.retain(|name| {
                    !release
                        .images
                        .values()
                        .any(|it| it.reference == name.to_string())
                });
            }
            for name in &images {
                match self.image(name, arch).await {
                    Ok(row) => rows.push(row),
                    Err(error) => self.warn(format!("{name} for {arch} is left out: {error}")),
                }
            }
        }
        Ok(rows)
    }

    async fn image(&self, name: &ImageName, arch: Arch) -> Result<Row, kedger_mirror::Error> {
        let (upstream, report) = (self.upstream.as_ref(), self.report.clone());
        let archive = kedger_mirror::store_image(self.folder, name, arch, upstream, report).await?;
        Ok([archive.path, archive.version, "image".to_owned()])
    }

    fn warn(&self, text: String) {
        (self.report)(Event::Warning(text));
    }
}
