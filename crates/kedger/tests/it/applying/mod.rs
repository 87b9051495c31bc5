//! `apply`, `init`, `status` and the catalogue, on a simulated Hetzner with paper machines.

mod looking;
mod previews;
mod saved;

use std::fs;

use serde_json::Value;

use crate::hetzner_paper::project::{NAME, Project};
use crate::operator::Ran;

/// A checkout with one cluster's files in `git/`.
struct Checkout {
    project: Project,
}

impl Checkout {
    /// With a Cluster and its control plane in one file, and the group `web` in another.
    fn new() -> Option<Self> {
        let mut project = Project::new()?;
        let flags = "--cloud hetzner --zones fsn1 --kubernetes-version 1.34.3";
        let text = project
            .run(&format!("kedger init {NAME} {flags}"))
            .succeeds();
        let (cluster, workers) = text.rsplit_once("---\n").unwrap();
        project.operator.write("git/cluster.yaml", cluster);
        (project.operator).write("git/web.yaml", workers.replace("nodes-fsn1", "web"));
        Some(Self { project })
    }

    fn built() -> Option<Self> {
        let mut checkout = Self::new()?;
        checkout.apply("-f git --yes").succeeds();
        Some(checkout)
    }

    fn apply(&mut self, flags: &str) -> Ran {
        (self.project).run(&format!("kedger apply --phase infrastructure {flags}"))
    }

    #[track_caller]
    fn edit(&self, file: &str, from: &str, to: &str) {
        let path = self.project.operator.path(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(from), "no {from:?} in:\n{text}");
        fs::write(path, text.replacen(from, to, 1)).unwrap();
    }

    /// Adds lines to the Cluster's `spec`.
    fn add(&self, lines: &str) {
        self.edit(
            "git/cluster.yaml",
            "\nspec:\n",
            &format!("\nspec:\n{lines}\n"),
        );
    }

    /// All that is in the store, and the servers and firewalls.
    fn everything(&mut self) -> (String, Vec<Value>) {
        let sums = "find .local/state -type f ! -name '*lock*' -exec sha256sum {} + | sort";
        let sums = self.project.run(sums).succeeds();
        (
            sums,
            [self.project.list("servers"), self.project.list("firewalls")].concat(),
        )
    }

    #[track_caller]
    fn refuses(&mut self, flags: &str, words: &[&str]) {
        let before = self.everything();
        self.apply(flags).fails_saying(words);
        assert_eq!(self.everything(), before);
    }
}
