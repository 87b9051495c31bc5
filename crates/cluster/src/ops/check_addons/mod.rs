//! Checks kedger's Helm values against the real upstream charts and a real API server.

pub(crate) mod port_clashes;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kedger_addons::{Reference, read_objects, values};
use kedger_cloud::{Chart, Example};
use kedger_engine::Failure;
use kedger_node::HostPort;
use kedger_release::{PRODUCT_MINORS, UpstreamChart};
use kedger_remote::helm::{Helm, Installation};
use kedger_remote::kubernetes::{AnyKind, KubeError};
use kedger_spec::Spec;
use kedger_workloads::from_kube;
use semver::Version;
use serde_json::{Value, json};

use crate::desired::chart_images;
use crate::desired::charts::{Charts, address, from_helm};
use crate::{Error, Kedger};

const POLL: Duration = Duration::from_millis(200);
const RETRIES: u32 = 25;

/// The outcome for one version of a chart with one set of values.
#[derive(Clone, Debug)]
pub struct ChartCheck {
    pub chart: String,
    pub version: String,
    /// How many objects it made, and how many values were tried.
    pub objects: usize,
    pub values: usize,
    pub faults: Vec<String>,
}

impl Kedger {
    /// Checks every pinned chart, from `folder` if one is given. Missing namespaces and CRDs are
    /// created in the cluster and then deleted; everything else is a dry run.
    pub async fn check_addons(
        &self,
        name: &str,
        folder: Option<&Path>,
    ) -> Result<Vec<ChartCheck>, Error> {
        let (cluster, record) = self.open(name).await?;
        let kube = cluster.kube(&cluster.api(&record)?)?;
        let charts = self.charts(&cluster.spec)?;
        let helm = self
            .unless_interrupted(async { Ok(charts.helm().await?) })
            .await?;
        let kinds = AnyKind::new(kube);
        let units = port_clashes::of_units(&cluster.spec);
        let (mut checks, mut made) = (Vec::new(), Vec::new());
        let checking = async {
            for (kubernetes, example) in examples(self.dependencies.providers, &cluster.spec) {
                let Some(chart) = &example.addon.chart else {
                    continue;
                };
                self.note(format!("checking {} {}", chart.name, chart.version));
                let mut example_check = ExampleCheck {
                    charts: &charts,
                    helm,
                    folder,
                    kinds: &kinds,
                    units: &units,
                    kubernetes: kubernetes.to_string(),
                    example: &example,
                    chart,
                    made: &mut made,
                };
                let outcome = example_check.check().await;
                let (objects, faults) =
                    outcome.unwrap_or_else(|failure| (0, vec![failure.to_string()]));
                checks.push(ChartCheck {
                    chart: chart.name.clone(),
                    version: chart.version.clone(),
                    values: values::leaves(&chart.values).len(),
                    objects,
                    faults,
                });
            }
            Ok(())
        };
        let outcome = self.unless_interrupted(checking).await;
        for reference in &made {
            kinds.delete(address(reference)).await.map_err(from_kube)?;
        }
        outcome.map(|()| checks)
    }
}

/// Each distinct example, with the first Kubernetes that it is for, and the spec's own add-ons.
fn examples(providers: crate::Providers, spec: &Spec) -> Vec<(Version, Example)> {
    let mut distinct: Vec<(Version, Example)> = Vec::new();
    for minor in PRODUCT_MINORS {
        let kubernetes_version = Version::new(1, minor, 0);
        let spec = Spec {
            kubernetes_version,
            ..spec.clone()
        };
        for example in chart_images::examples(providers, &spec) {
            if distinct
                .iter()
                .all(|(_, known)| known.addon.chart != example.addon.chart)
            {
                distinct.push((spec.kubernetes_version.clone(), example));
            }
        }
    }
    for example in kedger_addons::examples_of_fields(spec) {
        if (distinct.iter()).all(|(_, known)| known.addon != example.addon) {
            distinct.push((spec.kubernetes_version.clone(), example));
        }
    }
    distinct.sort_by_key(|(_, example)| example.addon.name.clone());
    distinct
}

/// The check of one example.
struct ExampleCheck<'a> {
    charts: &'a Charts,
    helm: &'a Helm,
    folder: Option<&'a Path>,
    kinds: &'a AnyKind,
    units: &'a BTreeSet<HostPort>,
    kubernetes: String,
    example: &'a Example,
    chart: &'a Chart,
    /// What has really been put into the cluster.
    made: &'a mut Vec<Reference>,
}

impl ExampleCheck<'_> {
    /// The number of objects, and the faults.
    async fn check(&mut self) -> Result<(usize, Vec<String>), Failure> {
        let chart = self.chart;
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": chart.namespace}});
        let mut objects = vec![namespace];
        let upstream = UpstreamChart::named(&chart.name);
        if let Some(name) = upstream.and_then(|upstream| upstream.definitions(&chart.version)) {
            objects.extend(
                self.render(&self.find(name).await?, &json!({}), true)
                    .await?,
            );
        }
        let path = self.find(&chart.name).await?;
        objects.extend(self.render(&path, &chart.values, true).await?);
        objects.extend(self.example.addon.objects.iter().cloned());

        let mut faults = kedger_addons::unmet(self.example, &objects);
        faults.extend(port_clashes::find(&objects, self.units));
        faults.extend(self.refusals(&objects, true).await?);
        // Between the two, so that a changed CRD is in effect when its objects are validated.
        faults.extend(self.idle_values(&path).await?);
        faults.extend(self.refusals(&objects, false).await?);
        Ok((objects.len(), faults))
    }

    /// The API server's errors for the namespaces and CRDs if `of_foundations`, or else for the other objects.
    async fn refusals(
        &mut self,
        objects: &[Value],
        of_foundations: bool,
    ) -> Result<Vec<String>, Failure> {
        let mut faults = Vec::new();
        for object in objects {
            let reference = Reference::within(object, &self.chart.namespace)?;
            if reference.is_foundation() == of_foundations
                && let Err(error) = self.validate(&reference, object).await
            {
                faults.push(format!("{reference}: {error}"));
            }
        }
        Ok(faults)
    }

    async fn find(&self, name: &str) -> Result<PathBuf, Failure> {
        let version = &self.chart.version;
        let Some(folder) = self.folder else {
            return self
                .charts
                .of_upstream(&self.chart.repository, name, version)
                .await;
        };
        let stem = format!("{name}-{version}");
        let paths = [folder.join(format!("{stem}.tgz")), folder.join(&stem)];
        let absent = || {
            Failure::permanent(format!(
                "{} has neither {stem}.tgz nor {stem}/",
                folder.display()
            ))
        };
        paths
            .into_iter()
            .find(|path| path.exists())
            .ok_or_else(absent)
    }

    async fn render(
        &self,
        chart: &Path,
        values: &Value,
        with_crds: bool,
    ) -> Result<Vec<Value>, Failure> {
        let (name, namespace) = (&self.example.addon.name, &self.chart.namespace);
        let release = Installation {
            name,
            namespace,
            chart,
            values,
        };
        let text = self
            .helm
            .template(release, &self.kubernetes, with_crds)
            .await;
        read_objects(name, &text.map_err(|error| from_helm("render it", error))?)
    }

    /// The values whose change neither changes the objects nor is refused by the chart.
    async fn idle_values(&self, path: &Path) -> Result<Vec<String>, Failure> {
        let render = async |values| self.render(path, values, false).await.map(Value::from);
        let usual = render(&self.chart.values).await?;
        // Some charts make new keys every time.
        let noise = changes(&usual, &render(&self.chart.values).await?);
        let variations = values::variations(&self.chart.values);
        let mut faults = Vec::new();
        for (pointer, varied) in &variations {
            let objects = render(varied).await;
            if objects.is_ok_and(|objects| changes(&usual, &objects).is_subset(&noise)) {
                faults.push(format!("the value {pointer} has no effect"));
            }
        }
        Ok(faults)
    }

    /// Has the API server validate an object. It can do so only once the object's namespace and CRD
    /// really exist. A CRD that the cluster already had is left as it is.
    async fn validate(&mut self, reference: &Reference, object: &Value) -> Result<(), KubeError> {
        let address = address(reference);
        if reference.is_foundation() && self.kinds.get(address).await?.is_none() {
            self.made.push(reference.clone());
        }
        if self.made.contains(reference) {
            return self.kinds.apply(address, object).await;
        }
        // The server takes a moment to serve a CRD that is new or has changed.
        for _ in 0..RETRIES {
            if self.kinds.dry_run(address, object).await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
        self.kinds.dry_run(address, object).await.map(drop)
    }
}

/// The pointers of the leaves that only one of the two has, or that differ.
fn changes(a: &Value, b: &Value) -> BTreeSet<String> {
    let one_way = |a, b: &Value| {
        let leaves = values::leaves(a).into_iter();
        let changed = leaves.filter(|(pointer, leaf)| b.pointer(pointer) != Some(leaf));
        changed.map(|(pointer, _)| pointer).collect::<Vec<_>>()
    };
    one_way(a, b).into_iter().chain(one_way(b, a)).collect()
}
