//! The provider and the modules, under the real OpenTofu and Terraform, in a simulated Hetzner.

mod clouds;
pub mod desk;
mod drills;
mod hetzners_clients;
mod paper;
mod servers;

use self::desk::{Desk, TOFU};
use crate::day_two::narration::say;
use crate::support::eventually;

#[test]
fn a_configuration_of_the_old_module_applies_grows_and_destroys() {
    let Some(desk) = Desk::real(TOFU) else {
        return;
    };
    desk.borrow_network("10.0.0.0/16", &["10.0.1.0/24", "10.0.2.0/24"]);
    desk.configure_as_reported();
    desk.apply();
    let nodes = desk.kubectl("get nodes --no-headers").succeeds();
    let count = |start| nodes.lines().filter(|it| it.starts_with(start)).count();
    assert_eq!((count("master-"), count("pool1-")), (3, 2), "{nodes}");
    assert_eq!(nodes.matches(" Ready ").count(), 5, "{nodes}");
    assert_eq!(nodes.matches("v1.24.8+rke2r1").count(), 5, "{nodes}");

    let requests = desk.requests_of(|| desk.has_nothing_to_change());
    say(format!("the plan made {} requests", requests.len()));
    assert!(requests.len() <= 20, "{requests:#?}");

    let before = desk.server_ids();
    desk.edit("min_size = 2", "min_size = 3");
    let plan = desk.apply();
    assert!(
        plan.contains("0 to add, 1 to change, 0 to destroy"),
        "{plan}"
    );
    assert!(!plan.contains("Changes to Outputs"), "{plan}");
    let after = desk.server_ids();
    assert!(before.is_subset(&after) && after.len() == 6, "{after:?}");

    desk.autoscale();
    assert_eq!(desk.server_ids().len(), 7);
    for server in desk.servers("master-") {
        desk.ask(&format!("POST servers/{}/actions/poweroff", server["id"]));
    }
    eventually("every control plane off", || {
        let servers = desk.servers("master-");
        let are_off = servers.iter().all(|server| server["status"] == "off");
        are_off.then_some(()).ok_or(servers)
    });
    desk.run("destroy -auto-approve").succeeds();
    assert_eq!(desk.subnets(), ["10.0.1.0/24", "10.0.2.0/24"]);
    assert_eq!(desk.end(), ["network theirs"]);
}
