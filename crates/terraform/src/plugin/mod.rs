//! Terraform's plug-in interface: the handshake, the connection, and protocol 6.

mod messages;
mod object;
mod provider;
mod resource;
mod routes;
mod schema;
mod tls;

use std::io::{self, Write};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use kedger_engine::CancellationToken;
use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

pub use self::messages::Diagnostic;
pub use self::object::Object;
use self::provider::Provider;
pub use self::resource::{Call, Change, Planned, Resource};
pub use self::schema::{Attribute, Kind};
use self::tls::Identity;

/// The magic cookie that tells a plug-in that Terraform has started it. It is not a secret.
const COOKIE: (&str, &str) = (
    "TF_PLUGIN_MAGIC_COOKIE",
    "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
);
const PROTOCOL: &str = "6";
/// A socket's path may have about a hundred bytes.
const LONGEST_FOLDER: usize = 70;
const PARENT_POLL: Duration = Duration::from_millis(100);

/// Whether Terraform has started this process.
pub fn is_wanted() -> bool {
    std::env::var(COOKIE.0).is_ok_and(|cookie| cookie == COOKIE.1)
}

/// Answers Terraform until it has no more to ask.
pub fn serve(resources: &'static [&'static dyn Resource]) -> io::Result<()> {
    let versions = std::env::var("PLUGIN_PROTOCOL_VERSIONS").unwrap_or(PROTOCOL.to_owned());
    if !versions.split(',').any(|version| version == PROTOCOL) {
        return Err(io::Error::other(
            "this provider needs Terraform 1.0 or later",
        ));
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(listen(Arc::new(Provider::new(resources))));
    runtime.shutdown_background();
    outcome
}

async fn listen(provider: Arc<Provider>) -> io::Result<()> {
    let folder = private_folder()?;
    let socket = folder.path().join("socket");
    let listener = &UnixListener::bind(&socket)?;
    let identity = Identity::for_client(std::env::var("PLUGIN_CLIENT_CERT").ok())?;
    let (end, parent) = (provider.end.clone(), parent_id());
    watch_signals(&provider.interrupt, &end)?;
    announce(&socket, identity.as_ref())?;

    let server = tonic::transport::Server::builder();
    let service = tower::service_fn(move |request| routes::route(provider.clone(), request));
    let connections = stream::repeat(()).then(|()| async { Ok(listener.accept().await?.0) });
    let serving = async {
        let ended = end.cancelled();
        match &identity {
            // Without a certificate, Terraform was told by TF_DISABLE_PLUGIN_TLS to use none.
            None => {
                server
                    .serve_with_incoming_shutdown(service, connections, ended)
                    .await
            }
            Some(identity) => {
                let secured = connections.then(|plain: io::Result<_>| identity.accept(plain));
                server
                    .serve_with_incoming_shutdown(service, secured, ended)
                    .await
            }
        }
    };
    tokio::select! {
        outcome = serving => outcome.map_err(io::Error::other),
        () = orphaned(parent) => Ok(()),
    }
}

/// A folder that only this user can enter, since whoever reaches the socket may try the protocol.
fn private_folder() -> io::Result<TempDir> {
    let named = std::env::var_os("PLUGIN_UNIX_SOCKET_DIR").map(PathBuf::from);
    let within = Some(named.unwrap_or_else(std::env::temp_dir));
    let within = within.filter(|folder| folder.as_os_str().len() <= LONGEST_FOLDER);
    let mut builder = tempfile::Builder::new();
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    (builder.prefix("kedger")).tempdir_in(within.unwrap_or("/tmp".into()))
}

/// The one line on standard output, which tells Terraform where to call and whom to expect.
fn announce(socket: &Path, identity: Option<&Identity>) -> io::Result<()> {
    let certificate = identity.map(Identity::certificate).unwrap_or_default();
    let mut output = io::stdout();
    writeln!(
        output,
        "1|{PROTOCOL}|unix|{}|grpc|{certificate}",
        socket.display()
    )?;
    output.flush()
}

/// Ctrl-C reaches Terraform too, which still waits for the answers. So either signal only makes
/// the work end early, and SIGTERM ends the process once that has been answered.
fn watch_signals(interrupt: &CancellationToken, end: &CancellationToken) -> io::Result<()> {
    let (interrupt, end) = (interrupt.clone(), end.clone());
    let (mut int, mut term) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = int.recv() => {}, _ = term.recv() => end.cancel() }
            interrupt.cancel();
        }
    });
    Ok(())
}

/// Returns when Terraform has died: nothing would save further work, and the next run may have begun.
async fn orphaned(parent: u32) {
    while parent_id() == parent {
        tokio::time::sleep(PARENT_POLL).await;
    }
}
