//! What the runner asks of a cloud.

use anyhow::Result;
use axum::Router;
use kedger_datacenter::Datacenter;

use super::{Environment, Tell};
use crate::Report;
use crate::arguments::Options;
use crate::faults::Provider;

/// A simulated cloud. The runner calls these in order, and `drive` alongside all after `open`.
pub(crate) trait Cloud: Sized {
    /// The options that only this cloud takes.
    type Options;
    /// Its name among the faults.
    const PROVIDER: Provider;

    /// Installs what it needs, while there is still a real network.
    async fn prepare(_tell: Tell) -> Result<()> {
        Ok(())
    }

    /// A cloud that serves nothing yet. Without a datacenter its machines are paper.
    ///
    /// Only `close` removes a datacenter, so it is opened after all else that can fail.
    async fn open(
        options: &Options,
        own: Self::Options,
        datacenter: impl Future<Output = Result<Option<Datacenter>>>,
    ) -> Result<Self>;

    /// The API, for the runner to put its layers around.
    fn api(&self) -> Router;

    /// Serves `api`, and sets the variables that lead to it. A signal may cut this short.
    async fn start(&self, api: Router, environment: &mut Environment, tell: Tell) -> Result<()>;

    /// Keeps the machines in step with the API, until `close`.
    async fn drive(&self, tell: Tell);

    /// What the command has done, even if `start` failed.
    async fn report(&self) -> Result<Report>;

    /// Ends `drive`, and removes the machines.
    async fn close(&self) -> Result<()>;
}
