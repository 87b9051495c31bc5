//! What a machine gets over SSH before its set-up may finish: a control plane never serves without
//! its filter, and a worker never joins without its data volumes.

use std::collections::BTreeMap;

use kedger_cloud::Infrastructure;
use kedger_engine::{Done, Failure, Graph, Name, Work};
use kedger_node::File;
use ring::digest::{Context, SHA256};

use super::machines::powered;
use crate::observe::Snapshot;

pub(super) struct Preparations<'a> {
    snapshot: &'a Snapshot<'a>,
    /// By machine.
    pub steps: BTreeMap<&'a str, Done>,
    jump_host: Option<Done>,
}

impl<'a> Preparations<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self {
            snapshot,
            steps: BTreeMap::new(),
            jump_host: None,
        }
    }

    pub fn all(&self) -> Vec<Done> {
        self.steps.values().copied().collect()
    }

    /// The step after which machines without a public address can be reached, if there is a bastion.
    /// The first call makes each bastion a jump host.
    pub fn jump_host(
        &mut self,
        graph: &mut Graph<'a>,
        infrastructure: &Infrastructure,
    ) -> Result<Option<Done>, Failure> {
        if self.jump_host.is_some() {
            return Ok(self.jump_host);
        }
        let Snapshot {
            ssh_pool, awaited, ..
        } = self.snapshot;
        for plan in awaited.bastions() {
            let work = Work::new(move |machine, _| async move {
                ssh_pool.go_through(&plan.name, machine);
                Ok(())
            });
            let name = Name::new("address", format!("of {}", plan.name));
            let step = graph.wait(name, powered(infrastructure, plan)?, work);
            self.jump_host.get_or_insert(step.done());
        }
        Ok(self.jump_host)
    }
}

/// Tells whether a machine has been given these files, which hold no secret.
pub(super) fn fingerprint(files: &[File]) -> String {
    let mut hash = Context::new(&SHA256);
    for file in files {
        hash.update(format!("{}\0{}\0", file.path, file.expose()).as_bytes());
    }
    format!("{:.16}", hex::encode(hash.finish()))
}
