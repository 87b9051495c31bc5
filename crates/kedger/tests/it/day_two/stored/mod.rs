//! Commands that change what is stored about a cluster that is not built.

mod editing;
mod groups;
mod keys;

use std::fs;

use serde_json::Value;

use crate::operator::{Operator, Ran};

const NAME: &str = "a.k8s.local";

struct Stored(Operator);

impl Stored {
    fn new() -> Self {
        let mut operator = Operator::new();
        let create = format!("create cluster {NAME} --cloud local --dry-run -o yaml");
        operator.write("first.yaml", operator.kedger(&create).succeeds());
        operator.kedger("create -f first.yaml").succeeds();
        // Edits that are refused are kept among the temporary files.
        let home = operator.path("").display().to_string();
        let variables = [("KOPS_CLUSTER_NAME", NAME), ("TMPDIR", &home)];
        operator.variables = Vec::from(variables.map(|(name, to)| (name.into(), to.into())));
        Self(operator)
    }

    fn kedger(&self, arguments: &str) -> Ran {
        self.0.kedger(arguments)
    }

    /// Runs a command whose editor is a script, which gets the file as `$1`.
    fn editing(&self, arguments: &str, script: &str) -> Ran {
        self.0.write("editor.sh", script);
        let mut command = self.0.kedger_command(arguments);
        Ran::of(command.env("EDITOR", "sh -e editor.sh"))
    }

    fn manifests(&self) -> String {
        fs::read_to_string(self.0.store().join(NAME).join("manifests.yaml")).unwrap()
    }

    /// The spec of the cluster, or of `ig GROUP`.
    fn spec(&self, what: &str) -> Value {
        let name = if what == "cluster" { NAME } else { "" };
        self.kedger(&format!("get {what} {name} -o json")).json()["spec"].take()
    }

    /// Sees that a command fails with these words and changes nothing.
    #[track_caller]
    fn refuses(&self, arguments: &str, words: &[&str]) {
        let stored = || (self.manifests(), self.0.record(NAME, "keys"));
        let before = stored();
        self.kedger(arguments).fails_saying(words);
        assert!(stored() == before, "`{arguments}` has changed something");
    }
}

/// The file that a refused edit names.
#[track_caller]
pub fn kept_text(said: &str) -> String {
    let path = said.lines().find_map(|line| line.split_once(" kept in "));
    let (_, path) = path.unwrap_or_else(|| panic!("nothing is kept:\n{said}"));
    let text = fs::read_to_string(path).unwrap();
    fs::remove_file(path).unwrap();
    text
}
