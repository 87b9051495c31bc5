//! SOCKS 5.

use std::io::{self, ErrorKind};

use tokio::net::TcpStream;
use tokio_socks::Error;
use tokio_socks::tcp::Socks5Stream;

use super::{Proxy, Stream, authority};

pub(super) async fn tunnel(
    proxy: &Proxy,
    stream: TcpStream,
    host: &str,
    port: u16,
) -> io::Result<Box<dyn Stream>> {
    let (target, user, password) = ((host, port), &proxy.user, &proxy.password);
    let outcome = match proxy.has_credentials() {
        true => {
            Socks5Stream::connect_with_password_and_socket(stream, target, user, password).await
        }
        false => Socks5Stream::connect_with_socket(stream, target).await,
    };
    match outcome {
        Ok(stream) => Ok(Box::new(stream)),
        Err(cause) => Err(explain(proxy, &authority(host, port), &cause)),
    }
}

fn explain(proxy: &Proxy, target: &str, cause: &Error) -> io::Error {
    let missed = |kind| proxy.error(kind, format!("could not reach {target}: {cause}"));
    match cause {
        Error::NoAcceptableAuthMethods
        | Error::AuthorizationRequired
        | Error::PasswordAuthFailure(_) => proxy.login_refused(),
        Error::ConnectionNotAllowedByRuleset => proxy.forbids(target),
        Error::ConnectionRefused | Error::GeneralSocksServerFailure => {
            missed(ErrorKind::ConnectionRefused)
        }
        Error::HostUnreachable | Error::NetworkUnreachable => missed(ErrorKind::HostUnreachable),
        Error::TtlExpired => missed(ErrorKind::TimedOut),
        // `ssh -D` hangs up, without a reply, when the target cannot be reached.
        Error::Io(_) => missed(ErrorKind::ConnectionReset),
        _ => proxy.error(
            ErrorKind::InvalidInput,
            format!("cannot be used for SOCKS 5: {cause}"),
        ),
    }
}
