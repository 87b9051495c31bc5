//! The metadata service. Each router runs its own, since networks may overlap: only the router
//! knows which server an address belongs to.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::ConnectInfo;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use kedger_machines::Site;
use tokio::net::TcpSocket;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::parts::Number;
use crate::plan::Plan;
use crate::{Error, METADATA, Result, router};

const BACKLOG: u32 = 128;

/// The running services, by router. Dropping one stops it.
#[derive(Debug, Default)]
pub(crate) struct Services(BTreeMap<Number, JoinSet<io::Result<()>>>);

impl Services {
    /// Starts the service of each new router, and stops those of routers that are gone.
    pub(crate) async fn follow(
        &mut self,
        site: &Site,
        plan: &Plan,
        latest: &watch::Receiver<Arc<Plan>>,
    ) -> Result<()> {
        let routers = plan.routers.keys().chain(plan.gateways.keys());
        let routers: Vec<_> = routers.copied().collect();
        self.0.retain(|number, _| routers.contains(number));
        for number in routers {
            if let Entry::Vacant(entry) = self.0.entry(number) {
                entry.insert(start(site, number, latest.clone()).await?);
            }
        }
        Ok(())
    }
}

async fn start(
    site: &Site,
    number: Number,
    latest: watch::Receiver<Arc<Plan>>,
) -> Result<JoinSet<io::Result<()>>> {
    let namespace = site.namespace(&router::name(number))?;
    let socket = namespace.make_socket(TcpSocket::new_v4).await;
    let listener = socket.and_then(|socket| {
        socket.bind((METADATA, 80).into())?;
        socket.listen(BACKLOG)
    });
    let listener = listener.map_err(|cause| Error::Service {
        service: "metadata",
        cause,
    })?;
    let handler = get(async move |client: ConnectInfo<SocketAddr>, uri: Uri| {
        answer(&latest.borrow(), number, client.ip(), uri.path())
    });
    let service = handler.into_make_service_with_connect_info::<SocketAddr>();
    let mut task = JoinSet::new();
    task.spawn(axum::serve(listener, service).into_future());
    Ok(task)
}

fn answer(plan: &Plan, router: Number, client: IpAddr, path: &str) -> Response {
    let server = plan.server_behind(router, client);
    match server.and_then(|server| server.metadata.get(path)) {
        Some(text) if text.is_empty() => StatusCode::NO_CONTENT.into_response(),
        Some(text) => text.clone().into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
