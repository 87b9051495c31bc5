//! Faults to rehearse.
//!
//! `list` names them all. Those that need no knowledge of a cloud are made here: in `requests` to
//! its API, in `downloads`, and `physical`ly in networks and machines. Each cloud's module makes the
//! rest. None leaves a trace but its effect, so a client has only the evidence that it would in life.

mod connection;
mod downloads;
mod list;
mod physical;
mod requests;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use self::list::Needs;
pub use self::list::{Fault, Provider};
pub(crate) use self::requests::{Dialect, Trouble};
use crate::arguments::{Machines, Options};

/// The faults of one run.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    chosen: BTreeSet<Fault>,
    seed: u64,
}

impl Faults {
    /// `seed` decides whatever is left to chance.
    pub fn new(chosen: &[Fault], seed: u64) -> Self {
        let chosen = chosen.iter().copied().collect();
        Self { chosen, seed }
    }

    pub(crate) fn has(&self, fault: Fault) -> bool {
        self.chosen.contains(&fault)
    }
}

/// Refuses a fault that would have nothing to strike.
pub(crate) fn check(options: &Options, provider: Provider) -> Result<()> {
    for fault in &options.fault {
        let (name, cloud) = (fault.name(), provider.name());
        ensure!(
            fault.providers().contains(&provider),
            "the fault {name} does not occur on {cloud}; `kedger-sim faults` lists those that do"
        );
        match fault.needs() {
            Needs::Nothing => {}
            Needs::Bucket => ensure!(options.s3, "the fault {name} needs a bucket: add --s3"),
            Needs::RealMachines => ensure!(
                options.machines == Machines::Real,
                "the fault {name} needs real machines: leave out --machines paper"
            ),
        }
    }
    Ok(())
}

/// One line for each fault: its name, its clouds, what it needs and what it does.
pub(crate) fn listing() -> String {
    let line = |fault: &Fault| {
        let clouds: Vec<_> = fault.providers().iter().map(|it| it.name()).collect();
        let needs = match fault.needs() {
            Needs::Nothing => "paper,real",
            Needs::Bucket => "s3",
            Needs::RealMachines => "real",
        };
        let (name, clouds, effect) = (fault.name(), clouds.join(","), fault.effect());
        format!("{name:23}{clouds:19}{needs:12}{effect}\n")
    };
    Fault::value_variants().iter().map(line).collect()
}
