//! Forwarding this computer's ports over SSH.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use kedger_cluster::{SshSession, Stream};
use kedger_engine::Failure;
use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::context::Context;

const POLL: Duration = Duration::from_secs(1);

/// The value of `-L`, as OpenSSH takes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forward {
    local: SocketAddr,
    host: String,
    port: u16,
}

impl FromStr for Forward {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (address, local, host, port) = match Vec::from_iter(text.split(':'))[..] {
                [local, host, port] | ["localhost", local, host, port] => {
                    (Ipv4Addr::LOCALHOST, local, host, port)
                }
                [address, local, host, port] => (address.parse().ok()?, local, host, port),
                _ => return None,
            };
            Some(Self {
                local: (address, local.parse().ok()?).into(),
                host: Some(host).filter(|it| !it.is_empty())?.to_owned(),
                port: port.parse().ok()?,
            })
        };
        parse()
            .ok_or("write it as 8080:localhost:80, perhaps after an IPv4 address of this computer")
    }
}

/// Listens on all the ports, and returns the work of serving them, which ends only if the session is lost.
pub async fn start<'a>(
    context: &'a Context,
    session: &'a SshSession,
    forwards: &'a [Forward],
) -> Result<impl Future<Output = Failure> + use<'a>, Failure> {
    let mut servers = Vec::new();
    for Forward { local, host, port } in forwards {
        let (listener, local) = listen(*local).await?;
        context
            .console
            .say(format!("Forwarding {local} to {host}:{port}."));
        servers.push(serve(context, listener, async || {
            session.forward(host, *port).await
        }));
    }
    let watching = async {
        while !session.is_broken() {
            sleep(POLL).await;
        }
    };
    Ok(async {
        tokio::select! {
            () = watching => {}
            _ = join_all(servers), if !forwards.is_empty() => {}
        }
        Failure::permanent("the SSH connection was lost")
    })
}

pub async fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Failure> {
    let listener = TcpListener::bind(address).await;
    let both = listener.and_then(|it| it.local_addr().map(|bound| (it, bound)));
    both.map_err(|error| Failure::permanent(format!("cannot listen on {address}: {error}")))
}

/// Joins each client to a connection of its own. It never ends, and a failure concerns only one client.
pub async fn serve<E: Display>(
    context: &Context,
    listener: TcpListener,
    connect: impl AsyncFn() -> Result<Box<dyn Stream>, E>,
) {
    let clients = stream::repeat(()).then(|()| async {
        let accepted = listener.accept().await;
        // It may have run out of file descriptors.
        sleep(if accepted.is_ok() {
            Duration::ZERO
        } else {
            POLL
        })
        .await;
        accepted
    });
    let join = async |accepted: std::io::Result<(tokio::net::TcpStream, SocketAddr)>| {
        let Ok((mut client, _)) = accepted else {
            return;
        };
        _ = client.set_nodelay(true);
        match connect().await {
            // Either side may hang up at any time.
            Ok(mut server) => _ = tokio::io::copy_bidirectional(&mut client, &mut server).await,
            Err(error) => context.console.say(format!("warning: {error}")),
        }
    };
    clients.for_each_concurrent(None, &join).await;
}
