//! What others do in the same project. They use its operations as any client would, and if one is
//! refused, the fault has found nothing to strike.

use serde_json::{Value, json};

use super::Mishaps;
use crate::faults::Fault;
use crate::hetzner::project::Project;
use crate::hetzner::table::{Id, Kind};

const SERVICE_UID: &str = "5f0c1d9e-7b42-4c8a-9e63-2a1b8d4f6c07";

impl Mishaps {
    /// Gets in just before an order.
    pub(super) fn forestall(&mut self, project: &mut Project, kind: Kind, order: &Value) {
        if kind == Kind::SshKey && self.faults.has(Fault::DuplicateKey) {
            let name = format!("laptop-{}", project.ssh_keys.ids().len() + 1);
            let theirs = json!({"name": name, "public_key": order["public_key"]});
            if let Some(id) = make(project, kind, theirs) {
                project.ssh_keys.change(id, |it| it.foreign = true);
            }
        }
        if kind == Kind::Network && self.strikes_first(Fault::NameTaken) {
            let theirs = json!({"name": order["name"], "ip_range": "192.168.0.0/16"});
            if let Some(id) = make(project, kind, theirs) {
                project.networks.change(id, |it| it.foreign = true);
            }
        }
    }
}

/// Does what Hetzner's cloud controller does for a Service of the type `LoadBalancer`.
pub(super) fn add_balancer_for(project: &mut Project, server: Id) {
    let Ok(shown) = project.show_server(server) else {
        return;
    };
    let balancer = json!({
        "name": format!("a{}", &SERVICE_UID.replace('-', "")[..31]),
        "labels": {"hcloud-ccm/service-uid": SERVICE_UID},
        "load_balancer_type": "lb11",
        "location": shown["location"]["name"],
        "network": shown["private_net"][0]["network"],
        "targets": [{"type": "server", "server": {"id": server}, "use_private_ip": true}],
    });
    make(project, Kind::Balancer, balancer);
}

fn make(project: &mut Project, kind: Kind, order: Value) -> Option<Id> {
    let reply = project.create(kind, &order.into()).ok()?.body?;
    reply[kind.name()]["id"].as_u64()
}
