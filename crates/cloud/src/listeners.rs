//! The ports on which control planes, and so their load balancer, take connections.

/// What a distribution's control planes serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listeners {
    pub api_port: u16,
    /// The HTTPS path of a control plane's readiness check, which needs no authentication. Without
    /// one, a control plane counts as healthy while it accepts connections.
    pub api_health_path: Option<&'static str>,
    /// A second port, through which machines join. Nobody else needs it.
    pub join_port: Option<u16>,
}

/// One port of a load balancer, which is forwarded to the same port of the control planes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forward {
    pub port: u16,
    /// The path of the HTTPS health check, if a TCP check is not enough.
    pub health_path: Option<&'static str>,
    /// Whether only the cluster's own machines should be let in.
    pub is_for_joining: bool,
}

impl Forward {
    /// Where a control plane's filter takes this port's connections, each behind a PROXY header.
    pub fn filter_port(self) -> u16 {
        if self.is_for_joining { 6447 } else { 6446 }
    }
}

impl Listeners {
    /// Where the filter takes the API's health checks, with a PROXY header or without.
    pub const FILTER_HEALTH_PORT: u16 = 6448;

    /// Its ports, which no firewall rule of the operator's opens on a machine that serves the API.
    pub fn ports(self) -> Vec<u16> {
        let ports = self.forwards().flat_map(|it| [it.port, it.filter_port()]);
        ports.chain([Self::FILTER_HEALTH_PORT]).collect()
    }

    /// The ports that the load balancer forwards, the API's first.
    pub fn forwards(self) -> impl Iterator<Item = Forward> + Clone {
        let api = Forward {
            port: self.api_port,
            health_path: self.api_health_path,
            is_for_joining: false,
        };
        let joining = self.join_port.map(|port| Forward {
            port,
            health_path: None,
            is_for_joining: true,
        });
        [api].into_iter().chain(joining)
    }
}
