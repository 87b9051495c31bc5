//! Octavia's balancers. Each takes over the ports that Octavia gave its amphora, so the security
//! group that Octavia keeps on them is what enforces a listener's `allowed_cidrs`.

use std::net::SocketAddrV4;
use std::time::Duration;

use kedger_datacenter::Probe;
use kedger_datacenter::fabric::{self, Owner};

use super::snapshot::{Amphora, Balancer, Listener, Member, Monitor, Pool, Port, Snapshot};

/// The longest that haproxy takes, in milliseconds.
const LONGEST_TIMEOUT: u32 = i32::MAX.unsigned_abs();

impl Snapshot {
    /// The port that carries the VIP, and those in members' networks.
    pub(super) fn amphora_ports(&self, balancer: &Balancer) -> Vec<fabric::Port> {
        let amphorae = self.amphorae.iter();
        let mut own = amphorae.filter(|it| it.balancer.as_ref() == Some(&balancer.id));
        let Some(amphora) = own.find(|it| self.ports.iter().any(|port| it.fronts(port))) else {
            return Vec::new();
        };
        let ports = self.ports.iter().filter(|port| self.serves(amphora, port));
        ports
            .filter_map(|port| {
                let mut real = self.real_port(port, Owner::Balancer(balancer.id.clone()))?;
                if amphora.fronts(port) {
                    let subnet = self.subnet(balancer.subnet.as_ref()?)?;
                    real.addresses.extend(subnet.with_prefix(balancer.vip));
                    real.routes = self.leased_routes(subnet);
                }
                Some(real)
            })
            .collect()
    }

    fn serves(&self, amphora: &Amphora, port: &Port) -> bool {
        let mut addresses = self.addresses_of(&port.id);
        amphora.fronts(port)
            || (amphora.server.as_ref() == Some(&port.device)
                && addresses.all(|(address, _)| amphora.management_address != Some(address)))
    }

    pub(super) fn real_balancer(&self, balancer: &Balancer) -> fabric::Balancer {
        let served = self
            .listeners_of(balancer)
            .filter(|it| balancer.enabled && it.enabled);
        let mut listeners: Vec<_> = served.map(|it| self.real_listener(it)).collect();
        listeners.sort_by_key(|listener| listener.port);
        listeners.dedup_by_key(|listener| listener.port);
        fabric::Balancer {
            id: balancer.id.clone(),
            listeners,
        }
    }

    fn real_listener(&self, listener: &Listener) -> fabric::Listener {
        let pool = self.pool_of(listener).filter(|pool| pool.enabled);
        let members = pool.into_iter().flat_map(|pool| self.members_of(pool));
        let members: Vec<_> = members
            .filter(|it| it.enabled && !it.is_draining())
            .collect();
        let check_port = members.iter().find_map(|member| member.monitor_port);
        // A timeout of zero is none.
        let timeouts = [listener.client_timeout, listener.member_timeout].into_iter();
        let idle = timeouts.flatten().filter(|timeout| *timeout > 0).min();
        fabric::Listener {
            port: listener.port,
            idle_timeout: Duration::from_millis(idle.unwrap_or(LONGEST_TIMEOUT).into()),
            monitor: pool
                .and_then(|pool| self.monitor_of(pool))
                .map(|it| monitor(it, check_port)),
            members: members.into_iter().map(member).collect(),
        }
    }

    pub(super) fn listeners_of(&self, balancer: &Balancer) -> impl Iterator<Item = &Listener> {
        self.listeners
            .iter()
            .filter(|it| it.balancer.as_ref() == Some(&balancer.id))
    }

    pub(super) fn pool_of(&self, listener: &Listener) -> Option<&Pool> {
        self.pools
            .iter()
            .find(|pool| listener.pool.as_ref() == Some(&pool.id))
    }

    pub(super) fn members_of(&self, pool: &Pool) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.pool == pool.id)
    }

    pub(super) fn monitor_of(&self, pool: &Pool) -> Option<&Monitor> {
        self.monitors.iter().find(|monitor| monitor.pool == pool.id)
    }
}

impl Amphora {
    fn fronts(&self, port: &Port) -> bool {
        self.port.as_ref() == Some(&port.id)
    }
}

impl Member {
    pub(super) fn is_draining(&self) -> bool {
        self.weight == Some(0)
    }
}

fn member(member: &Member) -> fabric::Member {
    fabric::Member {
        id: member.id.clone(),
        address: SocketAddrV4::new(member.address, member.port),
    }
}

fn monitor(monitor: &Monitor, port: Option<u16>) -> fabric::Monitor {
    let path = monitor.path.clone().unwrap_or_else(|| "/".into());
    fabric::Monitor {
        probe: match &*monitor.kind {
            "HTTP" => Probe::Http { path },
            "HTTPS" => Probe::Https { path },
            "TLS-HELLO" => Probe::Tls,
            _ => Probe::Tcp,
        },
        port,
        statuses: monitor
            .expected_codes
            .as_ref()
            .map(|codes| codes.replace(' ', "")),
        interval: Duration::from_secs(monitor.delay),
        timeout: Duration::from_secs(monitor.timeout),
        rise: monitor.rise,
        fall: monitor.fall,
    }
}
