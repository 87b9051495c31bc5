//! Plans, for people and for programs.

mod markdown;
mod text;

use kedger_cluster::{Cost, Outcome};
use kedger_engine::{Action, Change, Failure};
use kedger_spec::{Document, FieldChange};
use serde_json::{Value, json};

use super::{Format, print};

/// The formats of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum PlanFormat {
    Table,
    Yaml,
    Json,
    /// For a pull request's comment
    Markdown,
}

impl From<Format> for PlanFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Table => Self::Table,
            Format::Yaml => Self::Yaml,
            Format::Json => Self::Json,
        }
    }
}

/// All that a command would change.
pub struct Review<'a> {
    pub cluster: &'a str,
    pub outcome: &'a Outcome,
    pub fields: &'a [FieldChange],
    /// Stored edits that the command overwrites.
    pub discarded: &'a [FieldChange],
    /// Stored manifests that the command's files lack.
    pub unlisted: &'a [Document],
    /// Whether the command replaces the outdated machines itself.
    pub replaces: bool,
    /// Whether to show internal steps.
    pub verbose: bool,
}

/// One action.
struct Row<'a> {
    verb: &'static str,
    kind: &'a str,
    name: &'a str,
    detail: &'a str,
}

impl<'a> Review<'a> {
    pub fn of(cluster: &'a str, outcome: &'a Outcome, verbose: bool) -> Self {
        Self {
            cluster,
            outcome,
            fields: &[],
            discarded: &[],
            unlisted: &[],
            replaces: false,
            verbose,
        }
    }

    /// Whether anything is known to change in the cluster or its cloud.
    pub fn has_actions(&self) -> bool {
        !self.outcome.plan.changes.is_empty() || !self.outcome.outdated.is_empty()
    }

    /// Prints it. In the format `table`, an applied plan is `result` alone, since its steps have been shown.
    pub fn print(&self, format: PlanFormat, result: Option<String>) -> Result<(), Failure> {
        let document = || self.document(result.is_some());
        match format {
            PlanFormat::Table => print(&result.unwrap_or_else(|| self.to_text())),
            PlanFormat::Markdown => print(&self.to_markdown(result.is_some())),
            PlanFormat::Yaml => Format::Yaml.print(&document(), String::new),
            PlanFormat::Json => Format::Json.print(&document(), String::new),
        }
    }

    fn document(&self, applied: bool) -> Value {
        let outcome = self.outcome;
        let mut document = json!({
            "cluster": self.cluster,
            "applied": applied,
            "fields": self.fields,
            "changes": outcome.plan.changes,
            "unchanged": outcome.plan.unchanged,
        });
        let unlisted = self.unlisted.iter();
        let unlisted = unlisted.map(|it| json!({ "kind": it.kind().as_str(), "name": it.name() }));
        let optional = [
            ("apiDowntime", json!(outcome.api_downtime)),
            ("discardedEdits", json!(self.discarded)),
            ("monthlyCost", json!(outcome.cost)),
            ("needsReplacing", json!(outcome.outdated)),
            ("notInFiles", unlisted.collect()),
            ("quotas", json!(outcome.quotas)),
            ("uninspected", json!(outcome.uninspected)),
            ("unknown", json!(outcome.plan.unknown)),
        ];
        for (key, value) in optional {
            if !value.is_null() && value != json!([]) {
                document[key] = value;
            }
        }
        document
    }

    /// Internal steps are shown if they are all that there is.
    fn shown(&self) -> impl Iterator<Item = &'a Change> + use<'a> {
        let changes = &self.outcome.plan.changes;
        let shows_all = self.verbose || changes.iter().all(Change::is_internal);
        changes
            .iter()
            .filter(move |it| shows_all || !it.is_internal())
    }

    fn rows(&self) -> Vec<Row<'a>> {
        let changes = self.shown().map(|change| Row {
            verb: match change.action {
                Action::Create => "create",
                Action::Delete => "delete",
                Action::Update | Action::Wait => "update",
            },
            kind: change.name.kind,
            name: &change.name.name,
            detail: &change.detail,
        });
        changes
            .chain(self.replacements().filter(|_| self.replaces))
            .collect()
    }

    fn replacements(&self) -> impl Iterator<Item = Row<'a>> + use<'a> {
        self.outcome.outdated.iter().map(|one| Row {
            verb: "replace",
            kind: "machine",
            name: &one.machine,
            detail: &one.detail,
        })
    }

    /// The sentence that counts the actions.
    fn summary(&self) -> String {
        let (rows, plan) = (self.rows(), &self.outcome.plan);
        let count = |verb: &str| rows.iter().filter(|row| row.verb == verb).count();
        if rows.is_empty() {
            let rest = match () {
                _ if !plan.unknown.is_empty() => ", as far as can be seen",
                _ if self.has_actions() => " in place",
                _ if self.fields.is_empty() && self.discarded.is_empty() => {
                    ": there is nothing to change"
                }
                _ => ", besides its manifests",
            };
            return format!("No changes need to be applied to {}{rest}.", self.cluster);
        }
        let verbs = ["create", "update", "delete", "replace"].into_iter();
        let verbs = verbs.filter(|verb| *verb != "replace" || count(verb) > 0);
        let counts = Vec::from_iter(verbs.map(|verb| format!("{} to {verb}", count(verb))));
        let mut text = format!("{}, {} unchanged.", counts.join(", "), plan.unchanged);
        if let hidden @ 1.. = plan.changes.len() - self.shown().count() {
            let steps = if hidden == 1 { "step" } else { "steps" };
            text += &format!(" -v also shows {hidden} internal {steps}.");
        }
        text
    }

    /// The sentences about what else the reviewer must know.
    fn remarks(&self) -> Vec<String> {
        let (outcome, mut remarks) = (self.outcome, Vec::new());
        let mut add = |before: &str, items: Vec<String>, after: &str| {
            remarks.extend(
                (!items.is_empty()).then(|| format!("{before}{}.{after}", items.join(", "))),
            );
        };
        add(
            "The API is unavailable for a time: ",
            outcome.api_downtime.clone(),
            "",
        );
        let unknown = outcome.plan.unknown.iter().map(ToString::to_string);
        add(
            "Unknown, since the API does not answer: ",
            unknown.collect(),
            "",
        );
        add(
            "Unknown, since SSH does not answer: the units of ",
            outcome.uninspected.clone(),
            "",
        );
        let discarded = self
            .discarded
            .iter()
            .map(|it| format!("{} of {}", it.path, it.name));
        add(
            "These edits are stored but not applied, and the files overwrite them: ",
            discarded.collect(),
            "",
        );
        let unlisted = self
            .unlisted
            .iter()
            .map(|it| format!("{} {}", it.kind(), it.name()));
        add(
            "These are stored but not in the files, and stay: ",
            unlisted.collect(),
            " --prune removes them.",
        );
        if outcome.api_downtime.is_empty() && self.disturbs_machines() {
            remarks.push("The API stays available.".to_owned());
        }
        remarks.extend(outcome.cost.as_ref().map(describe_cost));
        remarks
    }

    fn disturbs_machines(&self) -> bool {
        let is_disturbed = |it: &Change| it.name.is_machine() && it.action != Action::Create;
        self.outcome.plan.unknown.is_empty()
            && (self.shown().any(is_disturbed) || !self.outcome.outdated.is_empty())
    }

    /// The changed fields under their manifests, each line after a sign as in a diff.
    fn field_lines(&self) -> Vec<(char, String)> {
        let mut lines = Vec::new();
        for fields in self
            .fields
            .chunk_by(|a, b| (a.kind, &a.name) == (b.kind, &b.name))
        {
            lines.push((' ', format!("{} {}", fields[0].kind, fields[0].name)));
            lines.extend(fields.iter().map(|FieldChange { path, old, new, .. }| {
                match (old, new) {
                    (Value::Null, new) => ('+', format!("  {path}: {}", show(new))),
                    (old, Value::Null) => ('-', format!("  {path}: {}", show(old))),
                    (old, new) => ('!', format!("  {path}: {} -> {}", show(old), show(new))),
                }
            }));
        }
        lines
    }
}

/// A value on one line.
fn show(value: &Value) -> String {
    match value {
        Value::String(text) if !text.is_empty() && !text.contains(char::is_control) => text.clone(),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(show)).join(", ")),
        other => other.to_string(),
    }
}

pub fn amount(cents: u64, currency: &str) -> String {
    format!("{}.{:02} {currency}", cents / 100, cents % 100)
}

pub fn describe_cost(cost: &Cost) -> String {
    let amount = |cents: u64| amount(cents, &cost.currency);
    let (now, planned) = (cost.now_cents, cost.planned_cents);
    let change = match planned.cmp(&now) {
        std::cmp::Ordering::Equal => "unchanged".to_owned(),
        std::cmp::Ordering::Greater => format!("+{}, from {}", amount(planned - now), amount(now)),
        std::cmp::Ordering::Less => format!("-{}, from {}", amount(now - planned), amount(now)),
    };
    format!(
        "Monthly price: {} ({change}), before tax and traffic.",
        amount(planned)
    )
}
