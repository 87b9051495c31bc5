//! Clusters on OpenStack's real services. These take a while to start, so each start serves
//! several checks, one after the other.

mod building;
pub mod cloud;
mod interrupted;
mod real;
mod refusing;
mod repairing;
mod rules_and_volumes;
mod sharing;

use self::cloud::Cloud;

const PAPER: &str = "--machines=paper --kubernetes-version=none";

#[test]
fn bad_input_is_refused_and_a_private_cluster_comes_up_behind_a_bastion_and_a_balancer() {
    let Some(arguments) = crate::support::shared("cases/3-openstack/create.args") else {
        return;
    };
    let Some(mut cloud) = Cloud::start("--s3 --tls --kubernetes-version=1.34.3") else {
        return;
    };
    let arguments = std::fs::read_to_string(arguments).unwrap();
    refusing::wrong_logins_are_named(&cloud);
    refusing::what_the_cloud_lacks_is_named_with_what_it_has(&cloud);
    refusing::what_will_not_fit_the_quota_is_refused(&cloud);
    real::a_kops_users_command_previews_word_for_word(&cloud, &arguments);
    real::it_gives_five_ready_nodes_and_is_deleted_whole(&cloud, &arguments);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn resources_are_made_with_short_pages_and_tokens_and_on_a_borrowed_network() {
    let Some(mut cloud) = Cloud::start(PAPER) else {
        return;
    };
    building::pages_of_two_and_expiring_tokens_change_nothing(&cloud);
    sharing::an_application_credential_builds_on_a_borrowed_subnet_and_leaves_it_as_it_was(&cloud);
    sharing::on_another_projects_network_a_lost_port_comes_back_with_another_address(&cloud);
    refusing::a_server_in_error_is_reported_with_novas_reason_or_gets_another_flavor(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn other_shapes_are_built() {
    let Some(mut cloud) = Cloud::start(PAPER) else {
        return;
    };
    building::two_zones_boot_volumes_annotations_and_an_internal_ovn_balancer(&cloud);
    sharing::a_colleague_takes_a_cluster_over(&cloud);
    building::without_a_balancer_the_api_is_reached_through_the_bastion(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn firewall_rules_data_volumes_and_a_default_load_balancer() {
    let Some(mut cloud) = Cloud::start(PAPER) else {
        return;
    };
    rules_and_volumes::they_are_made_changed_and_deleted(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn drift_is_repaired() {
    let Some(mut cloud) = Cloud::start(PAPER) else {
        return;
    };
    repairing::drift_is_shown_and_repaired_and_addresses_stay(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn delete_takes_only_what_is_the_clusters() {
    let Some(mut cloud) = Cloud::start(PAPER) else {
        return;
    };
    sharing::of_two_clusters_on_one_network_deleting_one_leaves_all_of_the_other(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn killed_runs_are_carried_on() {
    let Some(mut cloud) = Cloud::start(PAPER) else {
        return;
    };
    interrupted::each_kill_is_followed_by_a_run_that_carries_on(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn a_lost_control_plane_is_named_and_replaced() {
    let Some(mut cloud) = Cloud::start("--kubernetes-version=1.34.3") else {
        return;
    };
    real::with_calico_and_no_balancer_it_outlives_its_only_control_plane(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn control_planes_come_and_go_and_machines_are_rolled() {
    let Some(mut cloud) = Cloud::start("--kubernetes-version=1.34.3") else {
        return;
    };
    real::it_grows_rolls_and_shrinks_behind_a_balancer(&cloud);
    assert_eq!(cloud.simulation.end(), [""; 0]);
}

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn the_other_distributions_come_up_and_are_deleted_whole() {
    let Some(mut cloud) = Cloud::start("--kubernetes-version=1.34.3") else {
        return;
    };
    real::it_runs(&cloud, "k3s");
    real::it_runs(&cloud, "rke2");
    assert_eq!(cloud.simulation.end(), [""; 0]);
}
