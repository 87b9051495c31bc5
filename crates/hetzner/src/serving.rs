//! Which control planes are load balancer targets. The target is a label selector, so a label decides.

use kedger_cloud::{Blueprint, MachinePlan};
use kedger_engine::Failure;
use kedger_spec::Role;

use crate::api::{Resource, Server};
use crate::labels::{ROLE, given_name};
use crate::project::Project;

/// The role of a control plane that the selector must not match.
const WITHDRAWN: &str = "ControlPlane.withdrawn";

/// The role label that a control plane's server should have, if its current one differs.
pub(crate) fn due_role(
    blueprint: &Blueprint,
    plan: &MachinePlan,
    server: &Server,
) -> Option<String> {
    let wanted = match blueprint.withdrawn.contains(&plan.name) {
        true => WITHDRAWN.to_owned(),
        false => Role::ControlPlane.to_string(),
    };
    (server.label(ROLE) != Some(&wanted)).then_some(wanted)
}

async fn set_role(project: &Project, server: &Server, role: String) -> Result<(), Failure> {
    let mut labels = server.labels().clone();
    labels.insert(ROLE.to_owned(), role);
    let relabelling = project.client.relabel::<Server>(server.id(), &labels);
    relabelling.await.map_err(Failure::repeatable)
}

pub(crate) async fn sync_targets(project: &Project, blueprint: &Blueprint) -> Result<(), Failure> {
    let servers: Vec<Server> = project.owned().await?;
    let mut planes: Vec<_> = blueprint.control_planes().collect();
    // Targets are added back before others are withdrawn, so that there is always one.
    planes.sort_by_key(|plan| blueprint.withdrawn.contains(&plan.name));
    for plan in planes {
        if let Some(server) = servers.iter().find(|one| given_name(*one) == plan.name)
            && let Some(role) = due_role(blueprint, plan, server)
        {
            set_role(project, server, role).await?;
        }
    }
    Ok(())
}
