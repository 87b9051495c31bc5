//! Connections to a private Kubernetes API, over SSH.

use std::net::SocketAddr;
use std::sync::Arc;

use kedger_engine::Failure;
use kedger_remote::Stream;
use kedger_spec::Role;
use tokio::sync::Mutex;

use crate::{Error, Kedger, SshSession};

/// It logs in again whenever its session is lost, so it outlives the machine that it goes through.
pub struct ApiTunnel {
    kedger: Kedger,
    name: String,
    /// The session, and where its machine finds the API.
    current: Mutex<Arc<(SshSession, SocketAddr)>>,
}

impl Kedger {
    pub async fn api_tunnel(&self, name: &str) -> Result<ApiTunnel, Error> {
        Ok(ApiTunnel {
            current: Mutex::new(Arc::new(self.way_to_api(name).await?)),
            kedger: self.quiet(),
            name: name.to_owned(),
        })
    }

    /// A bastion uses the load balancer. A control plane may be unable to, and uses its own API server.
    async fn way_to_api(&self, name: &str) -> Result<(SshSession, SocketAddr), Error> {
        let view = self.quiet().view(name).await?;
        let api = view.state.read(|record| view.cluster.api(record))?;
        let own = SocketAddr::from(([127, 0, 0, 1], view.blueprint.api_port));
        let mut first_error = None;
        for (role, address) in [(Role::Bastion, api.internal), (Role::ControlPlane, own)] {
            for plan in view.blueprint.machines.iter().filter(|it| it.role == role) {
                let trying = async {
                    let session = self.quiet().ssh_session(name, &plan.name).await?;
                    session
                        .forward(&address.ip().to_string(), address.port())
                        .await?;
                    Ok((session, address))
                };
                match trying.await {
                    Err(error @ Error::Failed(_)) => _ = first_error.get_or_insert(error),
                    outcome => return outcome,
                }
            }
        }
        Err(first_error
            .unwrap_or_else(|| Failure::permanent(format!("{name} has no machines")).into()))
    }
}

impl ApiTunnel {
    pub async fn connect(&self) -> Result<Box<dyn Stream>, Error> {
        let open = async |way: &(SshSession, SocketAddr)| {
            way.0.forward(&way.1.ip().to_string(), way.1.port()).await
        };
        let way = Arc::clone(&*self.current.lock().await);
        if let Ok(stream) = open(&way).await {
            return Ok(stream);
        }
        let mut current = self.current.lock().await;
        if Arc::ptr_eq(&current, &way) {
            *current = Arc::new(Box::pin(self.kedger.way_to_api(&self.name)).await?);
        }
        Ok(open(&current).await?)
    }
}
