//! kOps' templates, as charts that Helm renders to the same text.
//!
//! Both use Go's templates with the Sprig functions. `translate` rewrites what differs, and
//! `program.tpl` has the functions that Helm lacks.

mod errors;
mod translate;
mod values;

use std::collections::BTreeMap;

use kedger_spec::{Problem, Problems, Source, write_yaml};
use serde_json::{Value, json};

use self::translate::{Translation, translate};
pub use self::values::merge_values;

/// The program is a value, so that neither it nor the environment in it is written to a file.
const PROGRAM_KEY: &str = "kedger.program";
const MAIN: &str = r#"{{ tpl (index .Values "kedger.program") . }}"#;
const FOLDER: &str = "chart/templates/";

/// All that templates are rendered with.
pub struct Inputs {
    /// The merged values files.
    pub values: Value,
    /// Each has the last part of its path as its name.
    pub snippets: Vec<Source>,
    /// For `clusterName`, unless the values have one.
    pub cluster_name: Option<String>,
    pub fails_on_missing: bool,
    pub environment: BTreeMap<String, String>,
    /// What the Channel functions recommend.
    pub kubernetes_version: String,
    pub images_by_cloud: BTreeMap<String, String>,
}

/// A chart whose one manifest has the rendered text under `base64`.
pub struct Chart {
    pub templates: Vec<(String, String)>,
    /// As YAML.
    pub values: String,
    /// The user's file for each of the first templates.
    origins: Vec<String>,
}

impl Inputs {
    pub fn chart(&self, template: &Source) -> Result<Chart, Problems> {
        let sources = Vec::from_iter([template].into_iter().chain(&self.snippets));
        let mut translations = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            translations.push(translate(source, &path(index), self.fails_on_missing)?);
        }
        let mut program = self.data(&translations);
        for (name, index) in self.snippet_names(&translations) {
            let (name, path) = (literal(name), literal(&path(index)));
            program += &format!("{{{{ define {name} }}}}{{{{ template {path} . }}}}{{{{ end }}}}");
        }
        let mut values = self.values.clone();
        values[PROGRAM_KEY] = (program + include_str!("program.tpl")).into();

        let texts = translations.into_iter().map(|it| it.text).enumerate();
        let templates = texts.map(|(index, text)| (file(index), text));
        Ok(Chart {
            templates: templates
                .chain([("main".to_owned(), MAIN.to_owned())])
                .collect(),
            values: write_yaml(&values),
            origins: sources.iter().map(|it| it.name.clone()).collect(),
        })
    }

    /// The chart that prints one of the values at the root, as `--config-value` does.
    pub fn chart_of_value(&self, key: &str) -> Result<Chart, Problems> {
        let key = literal(key);
        let text = format!(
            "{{{{ if hasKey . {key} }}}}{{{{ get . {key} | print }}}}{{{{ else }}}}null{{{{ end }}}}\n"
        );
        self.chart(&Source {
            name: "--config-value".to_owned(),
            bytes: text.into(),
        })
    }

    /// Of two snippets with one name, the later wins. A `define` wins over both.
    fn snippet_names<'s>(&'s self, translations: &[Translation]) -> BTreeMap<&'s str, usize> {
        let name = |it: &'s Source| it.name.rsplit('/').next().unwrap_or_default();
        let mut names = BTreeMap::from_iter(self.snippets.iter().map(name).zip(1..));
        names.retain(|name, _| {
            !translations
                .iter()
                .any(|it| it.defines.contains(&literal(name)))
        });
        names
    }

    fn data(&self, translations: &[Translation]) -> String {
        let reads_environment = translations.iter().any(|it| it.reads_environment);
        let data = json!({
            "clusterName": self.cluster_name,
            "environment": reads_environment.then_some(&self.environment),
            "images": self.images_by_cloud,
            "version": self.kubernetes_version,
        });
        let data = literal(&data.to_string());
        format!("{{{{ define \"kedger.data\" }}}}{{{{ {data} }}}}{{{{ end }}}}")
    }
}

impl Chart {
    /// The problem in the user's files that Helm's error stands for.
    pub fn explain(&self, error: &str) -> Problem {
        errors::explain(error, &self.origins)
    }
}

/// Helm renders a file whose name begins with an underscore only where it is included.
fn file(index: usize) -> String {
    format!("_{index}.tpl")
}

fn path(index: usize) -> String {
    format!("{FOLDER}{}", file(index))
}

/// A Go string. JSON's escapes are among Go's.
fn literal(text: &str) -> String {
    Value::from(text).to_string()
}
