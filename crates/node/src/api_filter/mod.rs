//! HAProxy on a control plane, which enforces the API's allow-list behind a load balancer that has
//! none. The load balancer tells it each client's address with the PROXY protocol.

use std::net::Ipv4Addr;

use ipnet::IpNet;

use crate::File;
use crate::quote::fill;
use crate::setup::unit;

pub const UNIT: &str = "kedger-api-filter";
/// Installs HAProxy if need be, and brings the files into effect.
pub const START_SCRIPT: &str = concat!(include_str!("../install.sh"), include_str!("start.sh"));
/// Stops the filter for good.
pub const STOP_SCRIPT: &str = include_str!("stop.sh");

const FOLDER: &str = "/etc/kedger/api-filter";

/// One control plane's filter.
pub struct Filter<'a> {
    /// The machine's address on the cluster's network.
    pub address: Ipv4Addr,
    /// Each port that it listens on, with the port that it forwards to. The API's come first.
    pub ports: &'a [(u16, u16)],
    /// Where it takes the API's health checks.
    pub health_port: u16,
    pub allowed: &'a [IpNet],
}

impl Filter<'_> {
    pub fn files(&self) -> Vec<File> {
        let address = self.address.to_string();
        let section = |template, (port, target): (u16, u16)| {
            let [port, target, health] = [port, target, self.health_port].map(|it| it.to_string());
            let values = [
                ("address", &*address),
                ("port", &port),
                ("target", &target),
                ("health", &health),
                ("folder", FOLDER),
            ];
            fill(template, &values)
        };
        let ports = self.ports.iter().copied();
        let common = (ports.clone().take(1)).map(|api| section(include_str!("haproxy.cfg"), api));
        let listeners = ports.map(|ports| section(include_str!("listener.cfg"), ports));
        let list = |is_ipv4: bool| {
            let ranges = self
                .allowed
                .iter()
                .filter(|it| it.addr().is_ipv4() == is_ipv4);
            String::from_iter(ranges.map(|range| format!("{range}\n")))
        };
        vec![
            File::plain(
                format!("{FOLDER}/haproxy.cfg"),
                String::from_iter(common.chain(listeners)),
            ),
            File::plain(format!("{FOLDER}/allowed-ipv4"), list(true)),
            File::plain(format!("{FOLDER}/allowed-ipv6"), list(false)),
            unit(UNIT, include_str!("kedger-api-filter.service")),
        ]
    }
}
