//! Whether an operation takes the Kubernetes API away.

use kedger_spec::{Role, Spec};

use crate::Pending;
use crate::state::ClusterRecord;

/// The reasons, if the `taken` machines are replaced or rebooted. Without a public load balancer,
/// `api_host` is the machine that has the API's address.
pub fn api_downtime(
    spec: &Spec,
    record: &ClusterRecord,
    pending: &Pending,
    taken: &[&str],
    api_host: Option<&str>,
) -> Vec<String> {
    let is_control_plane = |name: &str| {
        let entry = record.machines.get(name);
        entry.is_some_and(|entry| record.role(entry) == Some(Role::ControlPlane))
    };
    let control_planes = spec
        .groups
        .iter()
        .filter(|it| it.role == Role::ControlPlane);
    let control_planes = control_planes.count();
    let restarting = pending.updates.iter().filter(|it| it.restarts_api());
    let restarting = restarting.map(|it| (it.plan.name.as_str(), "restarts"));
    let replaced = taken.iter().map(|name| (*name, "is down"));
    let reason = |(name, event): (&str, &str)| match control_planes {
        1 if is_control_plane(name) => Some(format!("{name}, the only control plane, {event}")),
        2 if is_control_plane(name) => Some(format!("etcd has no quorum while {name} {event}")),
        _ => (api_host == Some(name))
            .then(|| format!("{name}, which has the API's address, {event}")),
    };
    let all = restarting.chain(replaced).filter(|_| record.founded);
    all.filter_map(reason).collect()
}
