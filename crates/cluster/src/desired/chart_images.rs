//! Finds the images that the built-in charts use, by rendering the charts.

use std::collections::BTreeSet;
use std::path::Path;

use kedger_addons::read_objects;
use kedger_cloud::{Addon, Chart, Example};
use kedger_engine::Failure;
use kedger_mirror::{ImageName, Location};
use kedger_remote::helm::Installation;
use kedger_spec::{CloudRules, Defaults, Networking, Options, Spec};
use semver::Version;

use crate::Providers;
use crate::desired::charts::{Charts, from_helm};
use crate::error::from_mirror;

impl Charts {
    /// The images that a chart in the mirror `folder` names with kedger's own values, on any cloud.
    pub async fn images_in(
        &self,
        folder: &Path,
        (name, version): (&str, &str),
        kubernetes: &Version,
    ) -> Result<BTreeSet<ImageName>, Failure> {
        let archive = (self.copy(&Location::Folder(folder.to_owned()), name, version)).await?;
        self.default_images(&archive, name, kubernetes).await
    }

    /// The same for an archive of the chart `name`.
    pub(crate) async fn default_images(
        &self,
        archive: &Path,
        name: &str,
        kubernetes: &Version,
    ) -> Result<BTreeSet<ImageName>, Failure> {
        let mut images = BTreeSet::new();
        for Example { addon, .. } in examples(self.providers, &example_spec(kubernetes)?) {
            if let Some(chart) = addon.chart.as_ref().filter(|chart| chart.name == name) {
                images.extend(self.images(&addon, chart, archive, kubernetes).await?);
            }
        }
        // The examples of image overrides use this reserved domain.
        let is_example = |host: &str| host.split(':').any(|name| name.ends_with(".example"));
        images.retain(|image| !is_example(image.host()));
        Ok(images)
    }

    /// The images that an add-on's chart names with these values.
    pub(crate) async fn images(
        &self,
        addon: &Addon,
        chart: &Chart,
        archive: &Path,
        kubernetes: &Version,
    ) -> Result<BTreeSet<ImageName>, Failure> {
        let release = Installation {
            name: &addon.name,
            namespace: &chart.namespace,
            chart: archive,
            values: &chart.values,
        };
        let (helm, kubernetes) = (self.helm().await?, kubernetes.to_string());
        let text = helm.template(release, &kubernetes, false).await;
        let doing = format!("render {} {}", chart.name, chart.version);
        let objects = read_objects(
            &addon.name,
            &text.map_err(|error| from_helm(&doing, error))?,
        )?;
        kedger_mirror::images_of(&objects, &chart.version).map_err(|error| from_mirror(&error))
    }
}

/// Every built-in add-on of every cloud, in each variant, for the spec's version of Kubernetes.
pub(crate) fn examples(providers: Providers, spec: &Spec) -> Vec<Example> {
    let of_clouds = providers.iter();
    let of_clouds = of_clouds.flat_map(|provider| provider.addon_examples(spec));
    let own = kedger_addons::examples(spec).into_iter();
    own.chain(of_clouds).collect()
}

/// A spec with the default for everything but the version.
fn example_spec(kubernetes: &Version) -> Result<Spec, Failure> {
    let example = || Some("example".to_owned());
    let rules = CloudRules {
        defaults: Defaults {
            networking: Networking::Kubenet,
            image: example(),
            machine_type: example(),
            network_cidr: "10.0.0.0/16".parse().ok(),
            ..Defaults::kops()
        },
        default_zone: example(),
        ..CloudRules::basic("example")
    };
    let options = Options {
        name: "example.k8s.local".to_owned(),
        ..Options::default()
    };
    let checked = kedger_spec::new_cluster(&options, &rules)
        .and_then(|manifests| kedger_spec::check(&manifests, &rules, &rules.defaults));
    Ok(Spec {
        kubernetes_version: kubernetes.clone(),
        ..checked.map_err(Failure::permanent)?.spec
    })
}
