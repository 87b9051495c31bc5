//! Every operation on every shape, cut off after every change, and with any one machine lost.

use std::collections::BTreeSet;

use kedger_spec::Role;

use crate::known_gaps::{GAPS, Gap};
use crate::model::{Cluster, Command, Manifest, Run, Stop, require_converged};
use crate::scenarios::{Operation, Scenario, Shape, for_every_operation};

/// These take every machine in turn, which on the large shape would take as long as all the rest.
/// Each of its features is in a smaller shape too.
const NOT_SWEPT_ON_THE_LARGE_SHAPE: [&str; 10] = [
    "change_a_file_asset",
    "trust_a_new_ca",
    "replace_every_machine",
    "replace_workers_with_surge",
    "force_replacement",
    "reboot",
    "upgrade_to_a_patch",
    "upgrade_in_place",
    "upgrade_by_replacement",
    "change_ssh_keys",
];

for_every_operation!(converges_safely_after_any_interruption_and_loss);

fn converges_safely_after_any_interruption_and_loss(name: &str, operation: Operation) {
    let mut sweep = Sweep {
        gaps: Vec::from_iter(GAPS.iter().filter(|gap| gap.operations.contains(&name))),
        ..Sweep::default()
    };
    let is_swept =
        |it: &Shape| *it != Shape::Large || !NOT_SWEPT_ON_THE_LARGE_SHAPE.contains(&name);
    for shape in Shape::ALL.into_iter().filter(is_swept) {
        if let Some(scenario) = operation(shape.build()) {
            sweep.explore(&scenario, shape);
        }
    }
    println!(
        "{name}: {} runs, {} in known gaps",
        sweep.runs, sweep.in_gaps
    );
    assert!(sweep.runs > 0, "no shape has this operation");
    if let Some(shortest) = sweep.faults.iter().min_by_key(|fault| fault.len()) {
        let all = Vec::from_iter(sweep.faults.iter().filter_map(|it| it.lines().next()));
        let (count, all) = (all.len(), all.join("\n"));
        panic!("{count} cases fail:\n{all}\n\nThe shortest is {shortest}");
    }
    for Gap { what, .. } in sweep.gaps {
        assert!(sweep.gaps_met.contains(what), "this gap is closed: {what}");
    }
}

#[derive(Default)]
struct Sweep {
    gaps: Vec<&'static Gap>,
    gaps_met: BTreeSet<&'static str>,
    /// The clusters of the present scenario that have been recovered already.
    recovered: Vec<Cluster>,
    runs: usize,
    in_gaps: usize,
    faults: Vec<String>,
}

impl Sweep {
    fn explore(&mut self, scenario: &Scenario, shape: Shape) {
        let start = || Run::new(&scenario.cluster, scenario.command, &scenario.manifest);
        let mut whole = start();
        whole.checkpoints = Some(Vec::new());
        assert_eq!(whole.finish(), Ok(()), "{shape:?}\n{}", whole.transcript);
        self.recovered.clear();

        for (index, cluster) in whole.checkpoints.iter().flatten().enumerate() {
            let case = format!("{shape:?}: cut off at checkpoint {index}");
            self.recover(scenario, cluster.clone(), &case);
            if let Some(previous) = &scenario.previous {
                let case = format!("{case}, and the edit is taken back");
                self.check(scenario, cluster, (Command::Update, previous), &case);
            }
            for (name, loss) in cluster.world.possible_losses() {
                let mut cluster = cluster.clone();
                cluster.world.lose(&name, loss);
                self.recover(
                    scenario,
                    cluster,
                    &format!("{case}, and {name} is {loss:?}"),
                );
            }
        }

        // A run that loses a machine under its feet may fail, but must do no harm.
        for (index, world) in whole.observations.iter().enumerate() {
            for (name, loss) in world.possible_losses() {
                let case = format!("{shape:?}: {name} is {loss:?} before decision {index}");
                let mut run = start();
                run.loss = Some((index, name, loss));
                self.runs += 1;
                match run.finish() {
                    Err(stop @ Stop::Violated(_)) => {
                        (self.faults).push(format!("{case}: {stop:?}\n{}", run.transcript));
                    }
                    _ => self.recover(scenario, run.into_cluster(), &case),
                }
            }
        }
    }

    /// One update must converge, and so must the command that was cut off, unless that is an update.
    fn recover(&mut self, scenario: &Scenario, cluster: Cluster, case: &str) {
        if self.recovered.iter().rev().any(|other| *other == cluster) {
            return;
        }
        let (command, manifest) = (scenario.command, &scenario.manifest);
        self.check(scenario, &cluster, (Command::Update, manifest), case);
        if ![Command::Update, Command::Upgrade, Command::Restore].contains(&command) {
            self.check(scenario, &cluster, (command, manifest), case);
        }
        self.recovered.push(cluster);
    }

    fn check(
        &mut self,
        scenario: &Scenario,
        start: &Cluster,
        goal: (Command, &Manifest),
        case: &str,
    ) {
        let (mut cluster, mut transcript, (command, manifest)) =
            (start.clone(), String::new(), goal);
        let mut converge = |runs: &mut usize| {
            *runs += 1;
            run_to_its_end(&mut cluster, command, manifest, &mut transcript)?;
            require_converged(&cluster, manifest)?;
            require_rolled(scenario, &cluster, command)
        };
        let mut outcome = converge(&mut self.runs);
        if let Err(Stop::Failed(_)) = &outcome
            && let Some(gap) = self.gaps.iter().find(|it| (it.explains)(start))
        {
            self.gaps_met.insert(gap.what);
            self.in_gaps += 1;
            outcome = converge(&mut self.runs);
        }
        if let Err(stop) = outcome {
            (self.faults).push(format!("{case}, then {command:?}: {stop:?}\n{transcript}"));
        }
    }
}

/// If the command is refused, the operator does as its message says, and updates the cluster first.
fn run_to_its_end(
    cluster: &mut Cluster,
    command: Command,
    manifest: &Manifest,
    transcript: &mut String,
) -> Result<(), Stop> {
    let mut run = |cluster: &mut Cluster, command, manifest: &Manifest| {
        let (outcome, lines) = cluster.run(command, manifest);
        transcript.push_str(&lines);
        outcome
    };
    match run(cluster, command, manifest) {
        Err(Stop::Refused(_)) => {
            // An upgrade that is refused has not stored its version.
            let mut stored = manifest.clone();
            stored.spec.kubernetes_version = cluster.state.version().expect("a version").clone();
            run(cluster, Command::Update, &stored)?;
            run(cluster, command, manifest)
        }
        outcome => outcome,
    }
}

/// A rolling update must also have taken every machine that it was meant to.
fn require_rolled(scenario: &Scenario, cluster: &Cluster, command: Command) -> Result<(), Stop> {
    let (spec, last_old_boot) = (&scenario.manifest.spec, scenario.cluster.world.boots);
    let left_out = cluster.world.servers.iter().find(|(_, it)| match command {
        Command::RollingUpdate => {
            (spec.group(&it.group)).is_none_or(|group| group.machine_type != it.machine_type)
        }
        Command::ForcedRollingUpdate => it.first_boot <= last_old_boot,
        Command::UpgradeByReplacement => it.first_boot <= last_old_boot && it.role != Role::Bastion,
        Command::ForcedReboot => it.boot <= last_old_boot,
        Command::Update | Command::Upgrade | Command::Restore => false,
    });
    left_out.map_or(Ok(()), |(name, _)| {
        Err(Stop::Failed(format!("{name} was left out")))
    })
}
