//! The project as the datacenter is to build it.

use std::time::Duration;

use ipnet::IpNet;
use kedger_datacenter as real;

use super::balancers::{Balancer, Service};
use super::firewalls::{Direction, Protocol, Rule};
use super::networks::Network;
use super::project::Project;
use super::servers::Server;
use super::table::{Kind, Record};
use super::volumes::{self, Volume};

const PRIVATE_MTU: u16 = 1450;

impl Project {
    pub fn world(&self) -> real::World {
        let servers = self.servers.with_leaving();
        real::World {
            networks: self.networks.iter().map(network).collect(),
            servers: servers.map(|it| self.real_server(it)).collect(),
            volumes: self.volumes.iter().map(volume).collect(),
            balancers: self
                .balancers
                .iter()
                .map(|it| self.real_balancer(it))
                .collect(),
            ..real::World::default()
        }
    }

    fn real_server(&self, server: &Record<Server>) -> real::Server {
        let this = Kind::Server.at(server.id);
        let interfaces = self.interfaces(this).into_iter();
        let interfaces = interfaces.map(|(network, member)| real::Interface {
            network: network.to_string(),
            address: member.ip,
            mac: member.mac(),
        });
        real::Server {
            id: server.id.to_string(),
            // As cloud-init does with a name that has dots.
            name: server.name.split('.').next().unwrap_or_default().into(),
            user_data: server.user_data.clone(),
            ssh_keys: server.public_keys.clone(),
            login: real::Login::Root,
            powered: server.powered && !server.leaving,
            boots: server.boots,
            public: self.ipv4_of(this).map(|address| real::Public {
                address,
                firewall: self.real_firewall(server),
            }),
            interfaces: interfaces.collect(),
            metadata: self.metadata(server),
        }
    }

    fn real_firewall(&self, server: &Record<Server>) -> Option<real::Firewall> {
        let firewalls: Vec<_> = self.firewalls_of(server).collect();
        let rules = |direction| {
            let all = firewalls.iter().flat_map(|firewall| &firewall.rules);
            all.filter(|it| it.direction == direction)
                .map(rule)
                .collect()
        };
        (!firewalls.is_empty()).then(|| real::Firewall {
            inbound: rules(Direction::In),
            outbound: rules(Direction::Out),
        })
    }

    fn real_balancer(&self, balancer: &Record<Balancer>) -> real::Balancer {
        let resolved = balancer.targets.iter();
        let resolved = resolved.flat_map(|target| self.resolve(balancer, target));
        let mut targets: Vec<_> = resolved
            .map(|(server, address)| real::Target {
                server: server.id.to_string(),
                address,
            })
            .collect();
        let addresses = balancer.targets.iter().filter_map(|it| it.aim.ip());
        targets.extend(addresses.map(|address| real::Target {
            server: address.to_string(),
            address,
        }));
        targets.sort_by(|one, other| one.server.cmp(&other.server));
        targets.dedup_by(|one, other| one.server == other.server);
        let interfaces = self.interfaces(Kind::Balancer.at(balancer.id));
        real::Balancer {
            id: balancer.id.to_string(),
            public: balancer.public.then(|| self.ipv4_of_balancer(balancer)),
            private: interfaces.first().map(|(id, it)| (id.to_string(), it.ip)),
            services: balancer.services.iter().map(service).collect(),
            targets,
        }
    }
}

fn network(network: &Record<Network>) -> real::Network {
    let routes = network.layout.routes.iter().map(|route| real::Route {
        destination: route.destination,
        via: route.gateway,
    });
    real::Network {
        id: network.id.to_string(),
        range: network.layout.range,
        gateway: network.layout.gateway(),
        mtu: PRIVATE_MTU,
        routes: routes.collect(),
    }
}

fn volume(volume: &Record<Volume>) -> real::Volume {
    real::Volume {
        id: volume.id.to_string(),
        size_gb: volume.size,
        device: volumes::device(volume.id),
        server: volume.server.map(|server| server.to_string()),
    }
}

fn rule(rule: &Rule) -> real::Rule {
    let ipv4 = |cidr: &IpNet| match cidr {
        IpNet::V4(cidr) => Some(*cidr),
        IpNet::V6(_) => None,
    };
    real::Rule {
        protocol: match rule.protocol {
            Protocol::Tcp => real::Protocol::Tcp,
            Protocol::Udp => real::Protocol::Udp,
            Protocol::Icmp => real::Protocol::Icmp,
            Protocol::Esp => real::Protocol::Esp,
            Protocol::Gre => real::Protocol::Gre,
        },
        ports: rule.ports(),
        cidrs: rule.peers().iter().filter_map(ipv4).collect(),
    }
}

fn service(service: &Service) -> real::Service {
    let check = &service.health_check;
    let probe = match check.http.as_ref().map(|it| (it.tls, it.path.clone())) {
        None => real::Probe::Tcp,
        Some((false, path)) => real::Probe::Http { path },
        Some((true, path)) => real::Probe::Https { path },
    };
    real::Service {
        listen_port: service.listen_port,
        destination_port: service.destination_port,
        proxy_protocol: service.proxyprotocol,
        check: real::HealthCheck {
            probe,
            statuses: check.http.as_ref().and_then(|it| it.passing_statuses()),
            port: check.port,
            interval: Duration::from_secs(check.interval.into()),
            timeout: Duration::from_secs(check.timeout.into()),
            retries: check.retries,
        },
    }
}
