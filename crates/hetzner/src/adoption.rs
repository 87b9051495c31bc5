//! Load balancers that the cloud controller took over, because a Service names them. Only Kubernetes
//! knows how old a Service is, so this is asked before a deletion begins.

use jiff::Timestamp;
use kedger_cloud::Services;
use kedger_engine::Failure;
use serde_json::Value;

use crate::api::{Balancer, Resource};
use crate::notes::Note;
use crate::project::Project;

/// The one label that Hetzner's cloud controller gives the load balancer of a Service.
pub(crate) const SERVICE: &str = "hcloud-ccm/service-uid";

/// Whether it has the controller's default name for the load balancers that it creates.
pub(crate) fn has_generated_name(balancer: &Balancer) -> bool {
    let uid = balancer.label(SERVICE).unwrap_or_default();
    balancer.name() == format!("a{:.31}", uid.replace('-', ""))
}

/// Notes the load balancers that are older than their Services.
pub(crate) async fn review_services(
    project: &Project,
    services: Services<'_>,
) -> Result<(), Failure> {
    let selector = [("label_selector", SERVICE.to_owned())];
    let mut named: Vec<Balancer> = project.client.list(&selector).await?;
    named.retain(|balancer| !has_generated_name(balancer));
    if named.is_empty() {
        return Ok(());
    }
    let services = services.await.unwrap_or_default();
    for balancer in named {
        let age = balancer.label(SERVICE).zip(balancer.created());
        if age.is_some_and(|(uid, created)| is_older_than_service(created, uid, &services)) {
            project.notes.write(&Note::Adopted(balancer.id())).await?;
        }
    }
    Ok(())
}

fn is_older_than_service(created: Timestamp, uid: &str, services: &[Value]) -> bool {
    let own = services.iter().filter(|one| one["metadata"]["uid"] == uid);
    own.filter_map(|one| one["metadata"]["creationTimestamp"].as_str()?.parse().ok())
        .any(|service: Timestamp| created < service)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_balancer_is_adopted_only_if_it_is_older_than_its_own_service() {
        let services =
            [json!({ "metadata": { "uid": "a", "creationTimestamp": "2026-05-01T10:00:00Z" } })];
        let is_adopted =
            |created: &str, uid| is_older_than_service(created.parse().unwrap(), uid, &services);
        assert!(is_adopted("2026-05-01T09:59:59Z", "a"));
        assert!(!is_adopted("2026-05-01T10:00:00Z", "a"));
        assert!(!is_adopted("2026-05-01T09:59:59Z", "b"));
    }
}
