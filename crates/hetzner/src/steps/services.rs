//! The services of the API's balancer: one for each port that it passes on.

use kedger_cloud::Forward;
use kedger_engine::Failure;
use serde_json::{Value, json};

use crate::api::{Balancer, Resource};
use crate::project::Project;

/// Three seconds is the shortest interval. One check decides, in both directions, because a
/// control plane says for itself whether it is ready.
pub(super) fn service(forward: Forward) -> Value {
    let port = forward.port;
    let mut check =
        json!({ "protocol": "tcp", "port": port, "interval": 3, "timeout": 2, "retries": 1 });
    if let Some(path) = forward.health_path {
        check["protocol"] = json!("http");
        check["http"] =
            json!({ "domain": null, "path": path, "status_codes": ["200"], "tls": true });
    }
    json!({
        "protocol": "tcp",
        "listen_port": port,
        "destination_port": port,
        "proxyprotocol": false,
        "health_check": check,
    })
}

pub(super) fn is_served(forward: Forward, balancer: &Balancer) -> bool {
    let wanted = service(forward);
    balancer.services.iter().any(|one| covers(one, &wanted))
}

/// Adds the service or puts it right, if need be.
pub(super) async fn restore(
    project: &Project,
    balancer: &Balancer,
    forward: Forward,
) -> Result<(), Failure> {
    if is_served(forward, balancer) {
        return Ok(());
    }
    let mut services = balancer.services.iter();
    let action = match services.any(|one| one["listen_port"] == forward.port) {
        true => "update_service",
        false => "add_service",
    };
    let (body, done) = (service(forward), |now: &Balancer| is_served(forward, now));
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
