//! Servers as the rest of kedger sees them.

use std::collections::BTreeMap;

use kedger_cloud::{CloudInstance, Machine};
use kedger_engine::Failure;

use crate::api::Session;
use crate::marks::{OwnershipMarks, SPARE};
use crate::model::{FloatingIp, Port, Server};

const REGION_LABEL: &str = "topology.kubernetes.io/region";

/// A machine as Kubernetes and SSH know it.
pub(crate) fn machine(
    session: &Session,
    server: &str,
    port: &Port,
    floating: Option<&FloatingIp>,
) -> Result<Machine, Failure> {
    let region = session
        .region
        .clone()
        .filter(|region| kedger_spec::is_label_word(region));
    Ok(Machine {
        address: port.address()?,
        public: floating.and_then(|floating| floating.floating_ip_address),
        other_public: Vec::new(),
        provider_id: Some(format!("openstack:///{server}")),
        labels: BTreeMap::from_iter(region.map(|region| (REGION_LABEL.to_owned(), region))),
    })
}

pub(crate) fn instances(
    marks: &OwnershipMarks,
    session: &Session,
    servers: &[Server],
    ports: &[Port],
    floating: &[FloatingIp],
) -> Vec<CloudInstance> {
    // A server that is being deleted has nothing left that a replacement could inherit.
    let staying = servers.iter().filter(|server| !server.is_leaving());
    let instances = staying.filter_map(|server| {
        let port = ports
            .iter()
            .find(|port| port.device_id == server.id && marks.owns(*port));
        let machine = port.and_then(|port| {
            let attached = floating.iter().filter(|one| one.port_id == port.id);
            let (own, others): (Vec<_>, Vec<_>) = attached.partition(|one| marks.owns(*one));
            let others = others.iter().filter_map(|one| one.floating_ip_address);
            Some(Machine {
                other_public: others.collect(),
                ..machine(session, &server.id, port, own.first().copied()).ok()?
            })
        });
        Some(CloudInstance {
            name: (marks.purpose(server).filter(|name| *name != SPARE))?.to_owned(),
            id: server.id.clone(),
            machine_type: None,
            machine,
            running: server.is_running(),
            fault: server.trouble(),
            pool: None,
        })
    });
    instances.collect()
}
