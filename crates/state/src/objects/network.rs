//! Where requests to an object store run, and how long they may take.

use std::sync::LazyLock;
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinSet;
use url::{Host, Url};

use crate::{Error, Result};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// No request is sent again once this has passed since its first try.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(8);
/// The longest that an update waits to learn about the backup store.
pub const ENTRY_TIMEOUT: Duration = Duration::from_secs(5);

/// The background thread for connections and leases. It lets a lease be renewed while its holder is
/// busy, and be released from a `drop`.
pub fn background() -> Result<&'static Handle> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder
            .worker_threads(1)
            .thread_name("store")
            .enable_all()
            .build()
    });
    RUNTIME.as_ref().map(Runtime::handle).map_err(|cause| {
        let reason = format!("cannot start a thread: {cause}");
        Error::refused(reason, "raise the limit on processes or open files")
    })
}

/// Runs a request on `runtime`, and aborts it if this future is dropped. `None` means that it was
/// cut off.
pub async fn run_on<T: Send + 'static>(
    runtime: &Handle,
    request: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let mut task = JoinSet::new();
    task.spawn_on(request, runtime);
    task.join_next().await?.ok()
}

/// Whether requests to `endpoint` cross a network without TLS.
pub fn is_remote_http(endpoint: &str) -> bool {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    Url::parse(endpoint).is_ok_and(|url| url.scheme() == "http" && !is_loopback(&url))
}
