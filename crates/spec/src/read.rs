//! Files to documents.

use std::fmt;

use serde_json::Value;

use crate::document::{API_VERSION, CLUSTER_LABEL, Places};
use crate::problem::{listed, nearest, quoted};
use crate::yaml::{self, Dialect, Fault, Flattener};
use crate::{Document, Kind, Place, Problem, Problems};

/// The largest file that is read. A caller need not load more than one byte beyond it.
pub const MAX_FILE_BYTES: usize = 4 << 20;

/// kOps takes such a document beside a cluster. Here it becomes `spec.kubeScheduler.config`.
pub(crate) const SCHEDULER_KIND: &str = "KubeSchedulerConfiguration";

/// A file's content, and what to call it in messages.
#[derive(Clone)]
pub struct Source {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Source {
    /// The content as text: UTF-8 or UTF-16, without byte-order marks, with LF line ends.
    pub fn text(&self) -> Result<String, Problem> {
        if self.bytes.len() > MAX_FILE_BYTES {
            let message = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(self
                .problem(1, message)
                .with_help("check that it is the right file"));
        }
        self.whole_text()
    }

    /// The same, whatever its size.
    pub fn whole_text(&self) -> Result<String, Problem> {
        yaml::decode(&self.bytes).map_err(|fault| self.fault(fault))
    }

    fn problem(&self, line: usize, message: impl Into<String>) -> Problem {
        Problem::new(
            Some(Place::Line {
                file: self.name.clone(),
                line,
            }),
            message,
        )
    }

    fn fault(&self, fault: Fault) -> Problem {
        self.problem(fault.line, fault.message)
            .with_help(fault.help)
    }
}

// The content may be a private key that was given by mistake.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({:?}, {} bytes)", self.name, self.bytes.len())
    }
}

/// Reads the manifests in YAML or JSON files, in order. Empty documents are skipped, but files
/// that hold no manifest between them are refused.
pub fn read(sources: &[Source]) -> Result<Vec<Document>, Problems> {
    let (mut found, mut problems) = (Found::default(), Vec::new());
    for source in sources {
        match source.text() {
            Ok(text) => problems.extend(read_text(source, &text, &mut found)),
            Err(problem) => problems.push(problem),
        }
    }
    let mut documents = found.documents;
    for (config, places) in found.schedulers {
        problems.extend(attach(config, &places, &mut documents).err());
    }
    if documents.is_empty() && problems.is_empty() {
        problems.extend(
            sources
                .iter()
                .map(|source| source.problem(1, "the file has no manifest")),
        );
    }
    Problems(problems).or(documents)
}

#[derive(Default)]
struct Found {
    documents: Vec<Document>,
    schedulers: Vec<(Value, Places)>,
}

/// Attaches a scheduler configuration to the one cluster that was read with it.
fn attach(config: Value, places: &Places, documents: &mut [Document]) -> Result<(), Problem> {
    let problem = |what| {
        Problem::new(
            places.get("").cloned(),
            format!("a {SCHEDULER_KIND} {what}"),
        )
    };
    let mut clusters = documents.iter_mut().filter(|it| it.kind() == Kind::Cluster);
    let (Some(cluster), None) = (clusters.next(), clusters.next()) else {
        return Err(problem("needs exactly one Cluster along with it")
            .with_help("or make it that cluster's spec.kubeScheduler.config"));
    };
    if !cluster.value()["spec"]["kubeScheduler"]["config"].is_null() {
        return Err(problem("is given twice"));
    }
    let put = |slot: &mut Value| slot.clone_from(&config);
    let done = crate::assign::edit(cluster.spec_mut(), "kubeScheduler.config", &put);
    done.map(drop).map_err(|why| cluster.problem("spec", why))
}

fn read_text(source: &Source, text: &str, found: &mut Found) -> Vec<Problem> {
    let (nodes, faults) = yaml::parse(text, Dialect::KOPS);
    let mut problems: Vec<Problem> = faults
        .into_iter()
        .map(|fault| source.fault(fault))
        .collect();
    let mut flattener = Flattener::new(&source.name);
    // `get -o json` prints several manifests as one list.
    for node in nodes.iter().flat_map(|node| node.one_or_many()) {
        match flattener.document(node) {
            Ok((Value::Null, _)) => {}
            Ok(config) if config.0["kind"] == SCHEDULER_KIND => found.schedulers.push(config),
            Ok((value, places)) => match identify(value, places) {
                Ok(document) => found.documents.push(document),
                Err(problem) => problems.push(problem),
            },
            Err(fault) => {
                problems.push(source.fault(fault));
                break;
            }
        }
    }
    problems.sort_by(|a, b| a.place.cmp(&b.place));
    problems
}

/// Turns a value into a document, if it has a kind and a name.
fn identify(mut value: Value, places: Places) -> Result<Document, Problem> {
    let kind = kind(&value, &places)?;
    if let Some(metadata) = value.get_mut("metadata") {
        make_text(metadata.get_mut("name"));
        make_text(
            metadata
                .get_mut("labels")
                .and_then(|labels| labels.get_mut(CLUSTER_LABEL)),
        );
    }
    let document = Document::new(kind, value, places);
    let version = document.value()["apiVersion"].as_str();
    if !matches!(version, Some(API_VERSION | "kops/v1alpha2")) {
        let found = version.map_or("is required".to_owned(), |v| {
            format!("{} is not supported", quoted(v))
        });
        return Err(document
            .problem("apiVersion", found)
            .with_help(format!("use {API_VERSION}")));
    }
    if document.name().is_empty() {
        return Err(document.problem("metadata.name", format!("this {kind} needs a name")));
    }
    Ok(document)
}

fn kind(value: &Value, places: &Places) -> Result<Kind, Problem> {
    let place = places.get("kind").or(places.get("")).cloned();
    let kinds = format!("kedger reads {}", listed(Kind::ALL));
    let Some(name) = value["kind"].as_str() else {
        return Err(
            Problem::new(place, "this is not a manifest: it has no `kind`").with_help(kinds),
        );
    };
    Kind::ALL
        .into_iter()
        .find(|kind| kind.as_str() == name)
        .ok_or_else(|| {
            let help = match nearest(name, Kind::ALL.map(Kind::as_str)) {
                Some(near) => format!("did you mean {near}?"),
                None => format!("{kinds}; remove this document"),
            };
            Problem::new(place, format!("kind: {} is not supported", quoted(name))).with_help(help)
        })
}

/// `name: 2024` is a name, although YAML reads it as a number.
fn make_text(value: Option<&mut Value>) {
    if let Some(value @ (Value::Number(_) | Value::Bool(_))) = value {
        *value = value.to_string().into();
    }
}
