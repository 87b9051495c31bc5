//! The client that calls the Service from the cluster's router, which outlives every machine.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use kedger_machines::Site;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Log, Node, PACE, every, patiently};

pub(super) async fn call(site: Site, port: u16, log: Arc<Mutex<Log>>) {
    let mut ticks = every(PACE);
    for turn in 0usize.. {
        ticks.tick().await;
        let mut nodes = log
            .lock()
            .unwrap()
            .nodes
            .last()
            .cloned()
            .unwrap_or_default();
        nodes.retain(Node::is_in_service);
        let outcome = match nodes.get(turn % nodes.len().max(1)) {
            Some(node) => {
                let answer = get(&site, SocketAddr::new(node.address, port));
                let outcome = patiently(async { answer.await.map_err(|error| error.to_string()) });
                (outcome.await).map_err(|error| format!("{}: {error}", node.name))
            }
            None => Err("no node is in service".to_owned()),
        };
        log.lock().unwrap().service.note(outcome);
    }
}

async fn get(site: &Site, address: SocketAddr) -> io::Result<()> {
    let mut stream = site.connect(address).await?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await?;
    match answer.contains("\r\n\r\nweb-") {
        true => Ok(()),
        false => Err(io::Error::other(format!("no pod's name in {answer:?}"))),
    }
}
