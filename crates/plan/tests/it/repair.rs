//! What an update does, and leaves alone, on machines that are broken or in use.

use kedger_node::NodeComponent;
use kedger_plan::state::Lifecycle;

use crate::model::{BAD, Command, Run, Stop, Unit};
use crate::scenarios::{self, Shape};

#[test]
fn an_update_without_changes_changes_nothing() {
    for shape in Shape::ALL {
        let mut scenario = shape.build();
        let before = scenario.cluster.clone();
        assert_eq!(scenario.converge(), "Reconcile(Verified)\n");
        assert_eq!(scenario.cluster, before);
    }
}

#[test]
fn a_broken_machine_gets_its_desired_files_before_anything_waits_for_it() {
    for shape in Shape::ALL {
        let scenario = scenarios::take_back_a_bad_file_asset(shape.build());
        let mut scenario = scenario.unwrap();
        let mut servers = scenario.cluster.world.servers.iter();
        let (broken, _) = servers.find(|(_, it)| it.crashes(Unit::Kubelet)).unwrap();
        let repair = format!("Repair {broken} {{Runtime}}");
        assert_eq!(scenario.converge().lines().next(), Some(&*repair));
    }
}

#[test]
fn a_stopped_unit_is_started_and_nothing_is_restarted() {
    let healthy = Shape::Large.build().cluster.world;
    for (name, server) in &healthy.servers {
        for unit in Unit::ALL.into_iter().filter(|unit| server.runs(*unit)) {
            let mut scenario = Shape::Large.build();
            scenario.cluster.world.server(name).stopped.insert(unit);
            let wanted = format!("Repair {name} {{}}\nReconcile(Installed)\nReconcile(Verified)\n");
            assert_eq!(scenario.converge(), wanted);
        }
    }
}

#[test]
fn a_file_asset_restarts_every_node_once_and_one_at_a_time() {
    for shape in Shape::ALL {
        let mut scenario = scenarios::change_a_file_asset(shape.build()).unwrap();
        let one_turn = |name| format!("Restart {name} {{Runtime}}\nRejoin {name}\nValidate ");
        let turns = Vec::from_iter(scenario.cluster.world.nodes.keys().map(one_turn));
        let transcript = scenario.converge();
        assert_eq!(
            transcript.matches("Restart ").count(),
            turns.len(),
            "{transcript}"
        );
        assert!(
            turns.iter().all(|turn| transcript.contains(turn)),
            "{transcript}"
        );
    }
}

#[test]
fn a_bad_file_breaks_only_one_machine_even_if_more_may_be_unavailable() {
    for (part, unit) in [
        (NodeComponent::Agent, Unit::Kubelet),
        (NodeComponent::Etcd, Unit::Etcd),
    ] {
        let mut scenario = Shape::Large.build().edit(|manifest| {
            manifest.set_limits(0, 2);
            manifest.set_file(part, BAD);
        });
        // The same command again must not go on to the next machine either.
        for _ in 0..2 {
            let (outcome, transcript) = scenario.cluster.run(Command::Update, &scenario.manifest);
            assert!(matches!(outcome, Err(Stop::Failed(_))), "{outcome:?}");
            let servers = scenario.cluster.world.servers.values();
            assert_eq!(
                servers.filter(|it| it.crashes(unit)).count(),
                1,
                "{transcript}"
            );
        }
    }
}

#[test]
fn a_replacement_that_does_not_come_up_costs_no_working_machine_when_the_group_surges() {
    let mut scenario = scenarios::replace_workers_with_surge(Shape::Small.build()).unwrap();
    let before = scenario.cluster.world.clone();
    let mut run = Run::new(&scenario.cluster, scenario.command, &scenario.manifest);
    run.checkpoints = Some(Vec::new());
    assert_eq!(run.finish(), Ok(()));
    let mut checkpoints = run.checkpoints.into_iter().flatten();
    scenario.cluster = checkpoints
        .find(|it| it.world.servers.len() > before.servers.len())
        .unwrap();
    let mut entries = scenario.cluster.state.machines.iter();
    let (new, _) = entries
        .find(|(_, it)| it.lifecycle == Lifecycle::Provisioning)
        .unwrap();
    (scenario.cluster.world.server(new)).write_files([(NodeComponent::Agent, BAD.to_owned())]);

    let (outcome, transcript) = scenario.cluster.run(scenario.command, &scenario.manifest);
    assert!(matches!(outcome, Err(Stop::Failed(_))), "{outcome:?}");
    let world = &scenario.cluster.world;
    assert!(
        before.servers.keys().all(|name| world.is_ready(name)),
        "{transcript}"
    );
}
