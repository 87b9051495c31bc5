//! Faults of the mirror. Most strike machines alone, which it tells apart by their addresses.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use futures::StreamExt;
use kedger_datacenter::{MIRROR, OPERATOR, STRANGER};

use super::connection::hang_up;
use super::{Fault, Faults};
use crate::tls;

/// A name that is reserved for examples. The machines' resolver refuses every query.
const ELSEWHERE: &str = "cdn.example.net";

struct Mirror {
    faults: Faults,
    visitors: Mutex<Visitors>,
}

#[derive(Default)]
struct Visitors {
    /// In the order in which they first came.
    machines: Vec<IpAddr>,
    asked: HashSet<(IpAddr, String)>,
}

impl Faults {
    /// Puts the faults that strike downloads in front of the mirror, which must then be served
    /// with its clients' addresses.
    pub(crate) async fn around_mirror(&self, files: Router) -> Result<Router> {
        if self.has(Fault::DownloadUntrusted) {
            tls::serve((MIRROR, 443).into(), files.clone()).await?;
        }
        let mirror = Mirror {
            faults: self.clone(),
            visitors: Mutex::default(),
        };
        Ok(files.layer(from_fn_with_state(Arc::new(mirror), pass)))
    }
}

async fn pass(
    State(mirror): State<Arc<Mirror>>,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let (client, path) = (client.ip(), request.uri().path());
    let is_machine = ![MIRROR, OPERATOR, STRANGER]
        .map(IpAddr::V4)
        .contains(&client);
    if let Some(refusal) = mirror.refuse_anyone(path) {
        return refusal;
    }
    if !is_machine {
        return next.run(request).await;
    }
    if let Some(refusal) = mirror.refuse_machine(client, path) {
        return refusal;
    }
    let response = next.run(request).await;
    match mirror.faults.has(Fault::DownloadCorrupt) {
        true => response.map(corrupt),
        false => response,
    }
}

impl Mirror {
    fn refuse_anyone(&self, path: &str) -> Option<Response> {
        if self.faults.has(Fault::MirrorDown) {
            return Some(page(StatusCode::SERVICE_UNAVAILABLE));
        }
        let gone = self.faults.has(Fault::DownloadMissing) && path.ends_with("/kubelet");
        gone.then(|| page(StatusCode::NOT_FOUND))
    }

    fn refuse_machine(&self, machine: IpAddr, path: &str) -> Option<Response> {
        let (has, mut visitors) = (|fault| self.faults.has(fault), self.visitors());
        let send_on = |to: String| Some(Redirect::temporary(&to).into_response());
        if has(Fault::Download403) && visitors.place_of(machine).is_multiple_of(2) {
            Some(page(StatusCode::FORBIDDEN))
        } else if has(Fault::DownloadFlaky) && visitors.asked.insert((machine, path.into())) {
            Some(match visitors.asked.len() % 2 {
                0 => hang_up(),
                _ => page(StatusCode::BAD_GATEWAY),
            })
        } else if has(Fault::DnsBroken) {
            send_on(format!("http://{ELSEWHERE}{path}"))
        } else if has(Fault::DownloadUntrusted) {
            send_on(format!("https://{MIRROR}{path}"))
        } else {
            None
        }
    }

    fn visitors(&self) -> MutexGuard<'_, Visitors> {
        self.visitors.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Visitors {
    fn place_of(&mut self, machine: IpAddr) -> usize {
        let known = self.machines.iter().position(|it| *it == machine);
        known.unwrap_or_else(|| {
            self.machines.push(machine);
            self.machines.len() - 1
        })
    }
}

fn page(status: StatusCode) -> Response {
    (status, format!("{status}\n")).into_response()
}

/// Changes one byte, so that only a checksum can tell.
fn corrupt(body: Body) -> Body {
    let chunks = body.into_data_stream().enumerate();
    Body::from_stream(chunks.map(|(index, chunk)| match index {
        0 => chunk.map(flip_last),
        _ => chunk,
    }))
}

fn flip_last(chunk: Bytes) -> Bytes {
    let mut bytes = Vec::from(chunk);
    if let Some(last) = bytes.last_mut() {
        *last ^= 1;
    }
    bytes.into()
}
