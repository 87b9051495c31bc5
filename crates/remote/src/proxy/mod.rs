//! Egress from a corporate network: HTTP and SOCKS proxies, and jump hosts.
//!
//! hyper-util's tunnels are unsuitable. They drop what follows the proxy's reply, which is sshd's
//! banner, and they hide the status that distinguishes the proxy's refusal from the target's.

mod choice;
mod connect;
mod jump;
mod socks;

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::Url;

/// Short, since a new attempt finds a booting machine sooner than the kernel's retries do.
const DIRECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For reaching the proxy itself.
const PROXY_TIMEOUT: Duration = Duration::from_secs(10);
/// For that and the proxy's own connection to the target.
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(20);

/// A connection, direct or through a proxy.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Connects to a machine's SSH port, through the proxy that [`Proxy::for_ssh`] finds in the
/// environment. It gives up by itself, within 20 s.
///
/// An error of kind `PermissionDenied` or `InvalidInput` comes from the proxy or its configuration,
/// and is permanent. Any other may be transient, as when a machine is still booting.
pub async fn dial(address: SocketAddr) -> io::Result<Box<dyn Stream>> {
    match Proxy::for_ssh(address, &environment)? {
        Some(proxy) => {
            proxy
                .connect(&address.ip().to_string(), address.port())
                .await
        }
        None => Ok(Box::new(within(DIRECT_TIMEOUT, tcp(address)).await?)),
    }
}

pub(crate) fn environment(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// A proxy or a jump host. Neither `Display` nor `Debug` shows its credentials.
#[derive(Clone)]
pub struct Proxy {
    /// The variable that named it, for messages.
    variable: String,
    protocol: Protocol,
    /// Without brackets.
    host: String,
    port: Option<u16>,
    user: String,
    password: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Protocol {
    Http,
    Https,
    Socks,
    Ssh,
}

impl Proxy {
    /// Reads the value of `variable`. Without a scheme it is an HTTP proxy, as for curl.
    pub fn parse(variable: &str, value: &str) -> io::Result<Self> {
        // The value is never repeated: in a broken one, a password can be anywhere.
        let invalid = |why| fault(ErrorKind::InvalidInput, format!("{variable} {why}"));
        let (scheme, rest) = value.split_once("://").unwrap_or(("http", value));
        let protocol = match scheme.to_ascii_lowercase().as_str() {
            "http" => Protocol::Http,
            "https" => Protocol::Https,
            "socks5" | "socks5h" => Protocol::Socks,
            "ssh" => Protocol::Ssh,
            _ => {
                return Err(invalid(
                    "must begin with http://, https://, socks5:// or ssh://",
                ));
            }
        };
        let url = Url::parse(&format!("{scheme}://{rest}"))
            .ok()
            .filter(|url| {
                matches!(url.path(), "" | "/") && url.query().or(url.fragment()).is_none()
            });
        let Some((url, host)) = url.as_ref().and_then(|url| Some((url, url.host_str()?))) else {
            return Err(invalid(
                "must be like http://user:password@host:port, with special characters as %2F",
            ));
        };
        if protocol == Protocol::Ssh && url.password().is_some() {
            return Err(invalid(
                "cannot give a jump host a password; use a key or an agent",
            ));
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Self {
            variable: variable.to_owned(),
            protocol,
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port(),
            user: decoded(url.username()),
            password: decoded(url.password().unwrap_or_default()),
        })
    }

    /// A connection to `host`, which the proxy resolves. Errors are as those of [`dial`].
    ///
    /// Through a jump host, the target must speak first, as sshd does.
    pub async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>> {
        tracing::debug!("connecting to {} through {self}", authority(host, port));
        let tunnel = async {
            match self.protocol {
                Protocol::Http => connect::tunnel(self, self.reach(80).await?, host, port).await,
                Protocol::Https => {
                    let stream = connect::secure(self, self.reach(443).await?).await?;
                    connect::tunnel(self, stream, host, port).await
                }
                Protocol::Socks => socks::tunnel(self, self.reach(1080).await?, host, port).await,
                Protocol::Ssh => jump::tunnel(self, host, port).await,
            }
        };
        let outcome = tokio::time::timeout(TUNNEL_TIMEOUT, tunnel).await;
        outcome.map_err(|_| {
            let target = authority(host, port);
            self.error(
                ErrorKind::TimedOut,
                format!("did not reach {target} in {TUNNEL_TIMEOUT:?}"),
            )
        })?
    }

    async fn reach(&self, usual_port: u16) -> io::Result<TcpStream> {
        let address = (self.host.as_str(), self.port.unwrap_or(usual_port));
        within(PROXY_TIMEOUT, tcp(address)).await.map_err(|cause| {
            self.error(
                ErrorKind::InvalidInput,
                format!("cannot be reached: {cause}"),
            )
        })
    }

    fn has_credentials(&self) -> bool {
        !self.user.is_empty() || !self.password.is_empty()
    }

    fn login_refused(&self) -> io::Error {
        let what = match self.has_credentials() {
            true => "refused the user and password",
            false => "needs a login; put user:password@ before its host",
        };
        self.error(ErrorKind::PermissionDenied, what)
    }

    fn forbids(&self, target: &str) -> io::Error {
        let what = format!(
            "does not allow connections to {target}; have them allowed, or choose another way"
        );
        self.error(ErrorKind::PermissionDenied, what)
    }

    fn broke(&self, cause: impl fmt::Display) -> io::Error {
        self.error(ErrorKind::ConnectionReset, format!("broke off: {cause}"))
    }

    fn error(&self, kind: ErrorKind, what: impl fmt::Display) -> io::Error {
        fault(kind, format!("{self} {what}"))
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.protocol {
            Protocol::Ssh => "jump host",
            _ => "proxy",
        };
        let address = self.port.map(|port| authority(&self.host, port));
        let address = address.as_ref().unwrap_or(&self.host);
        write!(f, "the {what} {address} (from {})", self.variable)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The source of every proxy error, by which it is recognized after other crates have wrapped it.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Fault {
    kind: ErrorKind,
    message: String,
}

impl Fault {
    pub fn is_final(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::PermissionDenied | ErrorKind::InvalidInput
        )
    }
}

fn fault(kind: ErrorKind, message: String) -> io::Error {
    io::Error::new(kind, Fault { kind, message })
}

async fn tcp(address: impl tokio::net::ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    // Some systems refuse the option, as invalid input, once the peer has hung up.
    if let Err(cause) = stream.set_nodelay(true) {
        tracing::debug!(%cause, "cannot set TCP_NODELAY");
    }
    Ok(stream)
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.map_err(|_| io::Error::new(ErrorKind::TimedOut, format!("no answer in {limit:?}")))?
}

fn authority(host: &str, port: u16) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}
