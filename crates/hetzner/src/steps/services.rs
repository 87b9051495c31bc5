//! The services of the API's load balancer: one for each port that it forwards.

use kedger_cloud::{Blueprint, Forward, Listeners};
use kedger_engine::Failure;
use serde_json::{Value, json};

use crate::api::{Balancer, Resource};
use crate::layout;
use crate::project::Project;

/// A port that the load balancer forwards, and its health check.
#[derive(Clone, Copy)]
pub(super) struct Service {
    pub forward: Forward,
    /// Whether it goes through the control planes' filter.
    pub is_filtered: bool,
    /// How many consecutive checks mark a target healthy or unhealthy.
    retries: u64,
}

/// Of several control planes, one that fails a check should get no more connections. Removing the
/// only one helps nobody, so one slow answer must not do that.
pub(super) fn services(blueprint: &Blueprint) -> impl Iterator<Item = Service> {
    let is_alone = blueprint.control_planes().count() == 1;
    let retries = if is_alone { 2 } else { 1 };
    let is_filtered = layout::filters_api(&blueprint.spec);
    (blueprint.listeners().forwards()).map(move |forward| Service {
        forward,
        is_filtered,
        retries,
    })
}

/// Three seconds is the shortest interval.
pub(super) fn body(
    Service {
        forward,
        is_filtered,
        retries,
    }: Service,
) -> Value {
    let port = forward.port;
    let mut check =
        json!({ "protocol": "tcp", "port": port, "interval": 3, "timeout": 2, "retries": retries });
    if let Some(path) = forward.health_path {
        check["protocol"] = json!("http");
        check["http"] =
            json!({ "domain": null, "path": path, "status_codes": ["200"], "tls": true });
        if is_filtered {
            check["port"] = json!(Listeners::FILTER_HEALTH_PORT);
        }
    }
    json!({
        "protocol": "tcp",
        "listen_port": port,
        "destination_port": if is_filtered { forward.filter_port() } else { port },
        "proxyprotocol": is_filtered,
        "health_check": check,
    })
}

/// A cluster that has gained control planes keeps its service as it is.
pub(super) fn is_served(service: Service, balancer: &Balancer) -> bool {
    (service.retries..=2).any(|retries| {
        let wanted = body(Service { retries, ..service });
        balancer.services.iter().any(|one| covers(one, &wanted))
    })
}

/// Adds or repairs the service, if needed.
pub(super) async fn restore(
    project: &Project,
    balancer: &Balancer,
    service: Service,
) -> Result<(), Failure> {
    if is_served(service, balancer) {
        return Ok(());
    }
    let mut services = balancer.services.iter();
    let action = match services.any(|one| one["listen_port"] == service.forward.port) {
        true => "update_service",
        false => "add_service",
    };
    let (body, done) = (body(service), |now: &Balancer| is_served(service, now));
    let restoring = project
        .client
        .achieve(balancer.id(), action, Some(body), done);
    Ok(restoring.await?)
}

/// Whether `actual` has all that `wanted` sets.
fn covers(actual: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| covers(&actual[key], value)),
        Value::Null => true,
        _ => actual == wanted,
    }
}
