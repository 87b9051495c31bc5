//! The addresses of the simulated internet, from ranges that are reserved for documentation.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::Ipv4Net;

/// The outside's address on which to serve downloads.
pub const MIRROR: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 1);
/// Where to serve the cloud's API, so that servers reach it too. The outside is new in every run, so
/// the port is free.
pub const API: SocketAddr = SocketAddr::new(IpAddr::V4(MIRROR), 13000);
/// The address that the outside's connections come from.
pub const OPERATOR: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 2);
/// One more address of the outside's. Bind to it to come from someone else.
pub const STRANGER: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 3);
/// Servers' public addresses.
pub const SERVER_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(203, 0, 113, 0), 24);
/// Balancers' public addresses.
pub const BALANCER_RANGE: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 51, 100, 128), 25);
/// The next hop of every public interface.
pub const PUBLIC_GATEWAY: Ipv4Addr = Ipv4Addr::new(172, 31, 1, 1);
/// Where every router answers a server with its [`metadata`](crate::Server::metadata).
pub const METADATA: Ipv4Addr = Ipv4Addr::new(169, 254, 169, 254);
