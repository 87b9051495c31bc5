//! DHCP (RFC 2131). Each server's port has a service of its own, with one lease for one client.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use ipnet::Ipv4Net;
use kedger_machines::Site;
use rustix::net::{AddressFamily, SocketType, bind, socket, sockopt};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;

use crate::parts::{Number, Plug};
use crate::plan::Plan;
use crate::{Error, METADATA, Result, router};

const SERVER_PORT: u16 = 67;
const CLIENT_PORT: u16 = 68;
const LEASE_SECONDS: u32 = 24 * 3600;

// Where the fields of a message begin.
const CLIENT_ADDRESS: usize = 12;
const YOUR_ADDRESS: usize = 16;
const CLIENT_MAC: usize = 28;
const OPTIONS: usize = 240;

const BOOT_REPLY: u8 = 2;
// Types of message.
const DISCOVER: u8 = 1;
const OFFER: u8 = 2;
const REQUEST: u8 = 3;
const ACK: u8 = 5;
const NAK: u8 = 6;

// Options.
const PAD: u8 = 0;
const SUBNET_MASK: u8 = 1;
const NAME_SERVERS: u8 = 6;
const MTU: u8 = 26;
const REQUESTED_ADDRESS: u8 = 50;
const LEASE_TIME: u8 = 51;
const MESSAGE_TYPE: u8 = 53;
const SERVER_ID: u8 = 54;
const CLASSLESS_ROUTES: u8 = 121;
const END: u8 = 255;

/// What one interface is told.
#[derive(Clone, Debug, PartialEq)]
struct Offer {
    plug: Plug,
    resolvers: Vec<Ipv4Addr>,
}

/// The running services, by plug. Dropping one stops it.
#[derive(Debug, Default)]
pub(crate) struct Services(BTreeMap<Number, (Offer, JoinSet<io::Result<()>>)>);

impl Services {
    /// Gives each server's plug a service with its present lease, and stops all others.
    pub(crate) async fn follow(&mut self, site: &Site, plan: &Plan) -> Result<()> {
        let mut offers = BTreeMap::new();
        for machine in plan.machines.values() {
            offers.extend(machine.plugs.iter().map(|(number, plug)| {
                let (plug, resolvers) = (plug.clone(), machine.resolvers.clone());
                (*number, Offer { plug, resolvers })
            }));
        }
        self.0
            .retain(|number, (offer, _)| offers.get(number) == Some(offer));
        offers.retain(|number, _| !self.0.contains_key(number));
        for (number, offer) in offers {
            let namespace = site.namespace(&router::name(offer.plug.router))?;
            let socket = namespace.make_socket(listen).await;
            let socket = socket.and_then(|socket| confine(socket, number));
            let socket = socket.map_err(|cause| Error::Service {
                service: "DHCP",
                cause,
            })?;
            let mut task = JoinSet::new();
            task.spawn(serve(socket, offer.clone()));
            self.0.insert(number, (offer, task));
        }
        Ok(())
    }
}

fn listen() -> io::Result<std::net::UdpSocket> {
    let socket = socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    // The services of a router's other ports listen there too.
    sockopt::set_socket_reuseaddr(&socket, true)?;
    bind(
        &socket,
        &SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, SERVER_PORT),
    )?;
    Ok(socket.into())
}

/// Has a socket receive from one port alone, and broadcast to it.
fn confine(socket: std::net::UdpSocket, port: Number) -> io::Result<UdpSocket> {
    socket.set_broadcast(true)?;
    socket.set_nonblocking(true)?;
    let socket = UdpSocket::from_std(socket)?;
    let _device = format!("port{port}");
    #[cfg(target_os = "linux")]
    socket.bind_device(Some(_device.as_bytes()))?;
    Ok(socket)
}

async fn serve(socket: UdpSocket, offer: Offer) -> io::Result<()> {
    let mut buffer = [0; 1500];
    loop {
        let (length, client) = socket.recv_from(&mut buffer).await?;
        let Some(reply) = offer.reply_to(&buffer[..length]) else {
            continue;
        };
        let to = match client.ip().is_unspecified() {
            true => Ipv4Addr::BROADCAST.into(),
            false => client.ip(),
        };
        // A client whose reply is lost asks again.
        let _ = socket.send_to(&reply, (to, CLIENT_PORT)).await;
    }
}

impl Offer {
    fn reply_to(&self, request: &[u8]) -> Option<Vec<u8>> {
        let (header, options) = request.split_at_checked(OPTIONS)?;
        let mac = header[CLIENT_MAC..][..6].iter();
        let mac: Vec<_> = mac.map(|byte| format!("{byte:02x}")).collect();
        // On a LAN, every port hears every broadcast.
        if !mac.join(":").eq_ignore_ascii_case(&self.plug.port.mac) {
            return None;
        }
        let address = self.plug.lease.addresses.first()?;
        let wanted = find(options, REQUESTED_ADDRESS).unwrap_or(&header[CLIENT_ADDRESS..][..4]);
        let kind = match find(options, MESSAGE_TYPE)? {
            [DISCOVER] => OFFER,
            [REQUEST] if wanted == address.addr().octets() => ACK,
            [REQUEST] => NAK,
            _ => return None,
        };
        let mut reply = header.to_vec();
        reply[0] = BOOT_REPLY;
        append(&mut reply, MESSAGE_TYPE, &[kind]);
        let mut gateways = self.plug.lease.routes.iter().filter_map(|(_, via)| *via);
        let server = gateways.next().unwrap_or(METADATA);
        append(&mut reply, SERVER_ID, &server.octets());
        if kind != NAK {
            reply[YOUR_ADDRESS..][..4].copy_from_slice(&address.addr().octets());
            self.append_lease(&mut reply, address);
        }
        reply.push(END);
        Some(reply)
    }

    fn append_lease(&self, reply: &mut Vec<u8>, address: &Ipv4Net) {
        let resolvers: Vec<_> = self.resolvers.iter().flat_map(Ipv4Addr::octets).collect();
        // As RFC 3442 has them: a destination is its prefix, and 0.0.0.0 means "on the link".
        let mut routes = Vec::new();
        for (to, via) in &self.plug.lease.routes {
            routes.push(to.prefix_len());
            routes.extend(&to.addr().octets()[..to.prefix_len().div_ceil(8).into()]);
            routes.extend(via.unwrap_or(Ipv4Addr::UNSPECIFIED).octets());
        }
        append(reply, LEASE_TIME, &LEASE_SECONDS.to_be_bytes());
        append(reply, SUBNET_MASK, &address.netmask().octets());
        append(reply, MTU, &self.plug.mtu.to_be_bytes());
        append(reply, NAME_SERVERS, &resolvers);
        append(reply, CLASSLESS_ROUTES, &routes);
    }
}

fn find(mut options: &[u8], wanted: u8) -> Option<&[u8]> {
    loop {
        options = match options {
            [PAD, rest @ ..] => rest,
            [code, length, rest @ ..] if *code != END => {
                let (value, rest) = rest.split_at_checked((*length).into())?;
                if *code == wanted {
                    return Some(value);
                }
                rest
            }
            _ => return None,
        };
    }
}

/// An empty value is left out, and a long one is split, as RFC 3396 says.
fn append(message: &mut Vec<u8>, code: u8, value: &[u8]) {
    for part in value.chunks(u8::MAX.into()) {
        message.extend([code, part.len() as u8]);
        message.extend(part);
    }
}
