//! Each invariant can fail: with the planner's actions tampered with, the model names the harm.

use kedger_plan::{Action, Afterwards, Deletion, Depth, Facts, StateChange};
use kedger_spec::Role;

use crate::model::{Run, Stop, Tamper, require_converged};
use crate::scenarios::{self, Operation, Shape};

#[track_caller]
fn assert_harm(operation: Operation, shape: Shape, tamper: Tamper, harm: &str) {
    let scenario = operation(shape.build()).expect("a shape that has the operation");
    let mut run = Run::new(&scenario.cluster, scenario.command, &scenario.manifest);
    run.tamper = tamper;
    match run.finish() {
        Err(Stop::Violated(text)) if text.contains(harm) => {}
        outcome => panic!("{outcome:?}\n{}", run.transcript),
    }
}

/// In place of any restart, restarts all machines of that role that need it.
fn restart_all(role: Role, action: Action, facts: &Facts) -> Vec<Action> {
    let all = Vec::from_iter(
        facts
            .due
            .values()
            .filter(|it| it.plan.role == role)
            .cloned(),
    );
    match action {
        Action::Restart(_) => vec![Action::Download(all.clone()), Action::Restart(all)],
        other => vec![other],
    }
}

fn unless(is_dropped: bool, action: Action) -> Vec<Action> {
    Vec::from_iter((!is_dropped).then_some(action))
}

#[test]
fn replacing_a_control_plane_before_the_last_is_back_loses_the_quorum() {
    let tamper: Tamper = |action, _| unless(!matches!(action, Action::Delete(_)), action);
    assert_harm(
        scenarios::force_replacement,
        Shape::HighlyAvailable,
        tamper,
        "lost its quorum",
    );
}

#[test]
fn restarting_all_members_at_once_loses_the_quorum() {
    let tamper: Tamper = |action, facts| restart_all(Role::ControlPlane, action, facts);
    assert_harm(
        scenarios::change_etcd_settings,
        Shape::HighlyAvailable,
        tamper,
        "lost its quorum",
    );
}

#[test]
fn restarting_all_api_servers_at_once_is_an_outage() {
    let tamper: Tamper = |action, facts| restart_all(Role::ControlPlane, action, facts);
    assert_harm(
        scenarios::trust_a_new_ca,
        Shape::HighlyAvailable,
        tamper,
        "no longer answers",
    );
}

#[test]
fn restarting_all_workers_at_once_exceeds_max_unavailable() {
    let tamper: Tamper = |action, facts| restart_all(Role::Node, action, facts);
    assert_harm(
        scenarios::change_a_file_asset,
        Shape::Small,
        tamper,
        "maxUnavailable",
    );
}

#[test]
fn draining_before_the_surge_has_joined_exceeds_max_unavailable() {
    let tamper: Tamper = |action, _| {
        unless(
            matches!(action, Action::Reconcile(_) | Action::Validate { .. }),
            action,
        )
    };
    assert_harm(
        scenarios::replace_workers_with_surge,
        Shape::Small,
        tamper,
        "maxUnavailable",
    );
}

#[test]
fn not_waiting_for_the_autoscaler_exceeds_max_unavailable() {
    let tamper: Tamper = |action, _| unless(matches!(action, Action::AwaitRoom(_)), action);
    assert_harm(
        scenarios::replace_autoscaled_machines,
        Shape::Single,
        tamper,
        "maxUnavailable",
    );
}

#[test]
fn keeping_the_old_machines_exceeds_max_surge() {
    let tamper: Tamper = |action, _| {
        unless(
            matches!(action, Action::Drain(..) | Action::Delete(_)),
            action,
        )
    };
    assert_harm(
        scenarios::replace_workers_with_surge,
        Shape::Small,
        tamper,
        "maxSurge",
    );
}

#[test]
fn deleting_the_only_control_plane_before_its_successor_votes_loses_the_data() {
    let swap: Operation = |it| Some(it.edit(|manifest| manifest.set_control_planes(&["cp-b"])));
    let tamper: Tamper = |_, facts| {
        let old = facts.blueprint.machines.iter().filter(|plan| plan.leaving);
        let deletions = old.map(|plan| Deletion {
            machine: plan.name.clone(),
            leaves_etcd: None,
            afterwards: Afterwards::KeepEntry,
        });
        let reconcile = Action::Reconcile(Depth::Infrastructure);
        vec![Action::Delete(deletions.collect()), reconcile]
    };
    assert_harm(swap, Shape::Single, tamper, "still needs the data of cp-a");
}

#[test]
fn a_worker_must_be_drained_before_a_deletion_a_reboot_and_a_minor_upgrade() {
    let tamper: Tamper = |action, _| unless(matches!(action, Action::Drain(..)), action);
    for operation in [
        scenarios::remove_workers,
        scenarios::reboot,
        scenarios::upgrade_in_place,
    ] {
        assert_harm(operation, Shape::Small, tamper, "was not drained");
    }
}

#[test]
fn upgrading_a_worker_first_breaks_the_version_skew_policy() {
    let tamper: Tamper = |action, facts| match action {
        Action::Store(StateChange::Invalidate { .. }) => {
            let worker = facts.due.values().filter(|it| it.plan.role == Role::Node);
            let worker = Vec::from_iter(worker.cloned());
            vec![Action::Download(worker.clone()), Action::Restart(worker)]
        }
        other => vec![other],
    };
    assert_harm(
        scenarios::upgrade_in_place,
        Shape::HighlyAvailable,
        tamper,
        "newer than an API server",
    );
}

#[test]
fn an_upgrade_must_not_do_without_its_backup() {
    let tamper: Tamper = |action, _| unless(matches!(action, Action::BackUp), action);
    assert_harm(
        scenarios::upgrade_to_a_patch,
        Shape::Single,
        tamper,
        "without a backup",
    );
}

#[test]
fn a_cluster_with_work_left_has_not_converged() {
    let operations: [Operation; 7] = [
        scenarios::add_workers,
        scenarios::change_ssh_keys,
        scenarios::defragment_etcd,
        scenarios::restore,
        scenarios::shrink_to_one_control_plane,
        scenarios::start_stopped_units,
        scenarios::upgrade_to_a_patch,
    ];
    for operation in operations {
        let scenario = operation(Shape::Large.build()).unwrap();
        assert!(require_converged(&scenario.cluster, &scenario.manifest).is_err());
    }
}
