//! `kedger toolbox template`

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kedger_cluster::{Charts, Error, Event};
use kedger_engine::Failure;
use kedger_import::kops_template::{Chart, Inputs, merge_values};
use kedger_mirror::Location;
use kedger_spec::{Place, Problem, Problems, Source, parse_yaml, write_yaml};

use crate::arguments::{self, Flag};
use crate::context::{Context, variable};
use crate::output::print;

#[derive(clap::Args)]
pub struct Template {
    /// The cluster's name, for .clusterName unless the values have one
    #[arg(value_name = "NAME")]
    cluster: Option<String>,
    /// A template, or a folder of them
    #[arg(long, value_name = "PATH", required_unless_present = "config_value", value_delimiter = ',', value_parser = arguments::path)]
    template: Vec<PathBuf>,
    /// A file of values, or a folder of them; later ones win
    #[arg(long, value_name = "PATH", value_delimiter = ',', value_parser = arguments::path)]
    values: Vec<PathBuf>,
    /// Values that win over the files', as key=value,other.key=value
    #[arg(long, value_name = "VALUES")]
    set: Vec<String>,
    /// The same for values that are always text
    #[arg(long, value_name = "VALUES")]
    set_string: Vec<String>,
    /// A file or folder whose files templates can include by name
    #[arg(long, value_name = "PATH", value_delimiter = ',', value_parser = arguments::path)]
    snippets: Vec<PathBuf>,
    /// Fail if a template uses a value that is not set
    #[arg(long, switch(true))]
    fail_on_missing: bool,
    /// Check that the result is YAML, and write it with sorted keys and no comments
    #[arg(long, switch(false))]
    format_yaml: bool,
    /// Print this value, and render nothing
    #[arg(long, value_name = "KEY")]
    config_value: Option<String>,
    /// The file to write [else: standard output]
    #[arg(long, alias = "output", value_name = "FILE", value_parser = arguments::path)]
    out: Option<PathBuf>,
}

impl Template {
    pub async fn run(self, context: &Context) -> Result<(), Error> {
        let (inputs, helm) = (self.inputs(context)?, helm(context)?);
        let render = |chart| context.unless_interrupted(self.render(&helm, chart));
        if let Some(key) = self.config_value.as_ref().filter(|key| !key.is_empty()) {
            return Ok(print(&render(inputs.chart_of_value(key)?).await?)?);
        }
        let templates = read_all(&self.template)?;
        if templates.is_empty() {
            return Err(Failure::permanent("--template names no file").into());
        }
        let mut documents = Vec::new();
        for template in templates {
            let text = render(inputs.chart(&template)?).await?;
            let name = format!("{} as rendered", template.name);
            if let Some(problem) = empty_value(&name, &text) {
                context.console.event(Event::Warning(problem));
            }
            if self.format_yaml {
                let values = parse_yaml(&name, &text)?;
                documents.extend(values.iter().map(write_yaml));
            } else if !text.is_empty() {
                documents.push(text);
            }
        }
        let text = join(&documents);
        Ok(match &self.out {
            Some(path) => write(path, &text).map_err(|error| {
                Failure::permanent(format!("cannot write {}: {error}", path.display()))
            }),
            None => print(&text),
        }?)
    }

    fn inputs(&self, context: &Context) -> Result<Inputs, Error> {
        let clouds = Vec::from_iter(kedger_providers::ALL.iter().map(|it| it.rules()));
        let version = clouds
            .iter()
            .map(|it| &it.defaults.kubernetes_version)
            .min();
        let images = clouds
            .iter()
            .filter_map(|it| Some((it.name.to_owned(), it.defaults.image.clone()?)));
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Ok(Inputs {
            values: merge_values(&read_all(&self.values)?)?,
            snippets: read_all(&self.snippets)?,
            cluster_name: context.named(self.cluster.as_deref())?,
            fails_on_missing: self.fail_on_missing,
            environment: environment.collect(),
            kubernetes_version: version.map(ToString::to_string).unwrap_or_default(),
            images_by_cloud: images.collect(),
        })
    }

    async fn render(&self, helm: &Charts, chart: Chart) -> Result<String, Error> {
        // kOps took the syntax of these two flags from Helm.
        let typed = self.set.iter().map(|it| format!("--set={it}"));
        let texts = self
            .set_string
            .iter()
            .map(|it| format!("--set-string={it}"));
        let flags = Vec::from_iter(typed.chain(texts));
        let output = helm
            .evaluate(&chart.templates, &chart.values, &flags)
            .await?;
        let output = output.map_err(|error| Problems::from(chart.explain(&error)))?;
        let manifests = parse_yaml("Helm's output", &output)?;
        let encoded = manifests.first().and_then(|it| it["base64"].as_str());
        let text = encoded.and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok());
        Ok(text.ok_or_else(|| Failure::permanent("the rendered template is not UTF-8 text"))?)
    }
}

fn helm(context: &Context) -> Result<Charts, Error> {
    let mirror = variable("KEDGER_MIRROR").map(|it| Location::parse(&it));
    let console = context.console.clone();
    let report = Arc::new(move |event| {
        console.event(Event::Note(match event {
            kedger_mirror::Event::Fetching(what) => format!("fetching {what}"),
            kedger_mirror::Event::Warning(text) => text,
        }));
    });
    Ok(Charts::new(
        kedger_providers::ALL,
        mirror.transpose()?,
        report,
    ))
}

/// The files, and all that are below the folders in the order of their names. Hidden ones belong to
/// editors and to Git.
fn read_all(paths: &[PathBuf]) -> Result<Vec<Source>, Failure> {
    let mut sources = Vec::new();
    for path in paths {
        if !path.is_dir() {
            sources.push(arguments::source(path)?);
            continue;
        }
        let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|error| {
            Failure::permanent(format!("cannot read {}: {error}", path.display()))
        })?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut inside = Vec::from_iter(entries.iter().map(fs::DirEntry::path));
        inside.sort();
        sources.extend(read_all(&inside)?);
    }
    Ok(sources)
}

/// Go prints a null like this, even with `--fail-on-missing`.
fn empty_value(name: &str, text: &str) -> Option<Problem> {
    let line = 1 + text.lines().position(|line| line.contains("<no value>"))?;
    let file = name.to_owned();
    let problem = Problem::new(
        Some(Place::Line { file, line }),
        "an empty value is printed as <no value>",
    );
    Some(problem.with_help("set the value, or give it a `default` in the template"))
}

/// A separator counts only at the start of a line.
fn join(documents: &[String]) -> String {
    let mut text = String::new();
    for document in documents {
        if !text.is_empty() {
            text += if text.ends_with('\n') {
                "---\n"
            } else {
                "\n---\n"
            };
        }
        text += document;
    }
    text
}

/// Manifests may hold passwords, so others cannot read a new file.
fn write(path: &Path, text: &str) -> io::Result<()> {
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(0o660);
    options.open(path)?.write_all(text.as_bytes())
}
