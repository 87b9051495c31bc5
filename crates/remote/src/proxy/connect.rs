//! HTTP's CONNECT.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Proxy, Stream, authority};

const MAX_REPLY_BYTES: u64 = 64 << 10;

/// TLS to the proxy itself, trusting the system's CAs.
pub(super) async fn secure(proxy: &Proxy, stream: TcpStream) -> io::Result<impl Stream + use<>> {
    let unusable = |cause: &dyn std::error::Error| {
        proxy.error(
            ErrorKind::InvalidInput,
            format!("cannot be used over TLS: {cause}"),
        )
    };
    #[allow(deprecated, reason = "ring is the only crypto backend")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(BuilderVerifierExt::with_platform_verifier)
        .map_err(|cause| unusable(&cause))?
        .with_no_client_auth();
    let name = ServerName::try_from(proxy.host.clone()).map_err(|cause| unusable(&cause))?;
    let handshake = TlsConnector::from(Arc::new(config)).connect(name, stream);
    handshake.await.map_err(|cause| match cause.kind() {
        ErrorKind::InvalidData => unusable(&cause),
        _ => proxy.broke(cause),
    })
}

pub(super) async fn tunnel(
    proxy: &Proxy,
    stream: impl Stream + 'static,
    host: &str,
    port: u16,
) -> io::Result<Box<dyn Stream>> {
    let target = authority(host, port);
    // The buffer stays with the stream, since the target's first bytes may be in it.
    let mut stream = BufReader::new(stream);
    let status = ask(&mut stream, &request(proxy, &target)).await;
    let Some(status) = status.map_err(|cause| proxy.broke(cause))? else {
        return Err(proxy.error(
            ErrorKind::InvalidInput,
            "does not speak HTTP; check its scheme and port",
        ));
    };
    let missed = |kind| proxy.error(kind, format!("could not reach {target} (HTTP {status})"));
    Err(match status {
        200..=299 => return Ok(Box::new(stream)),
        401 | 407 => proxy.login_refused(),
        403 | 405 => proxy.forbids(&target),
        408 | 504 => missed(ErrorKind::TimedOut),
        429 | 500..=599 => missed(ErrorKind::ConnectionRefused),
        _ => missed(ErrorKind::InvalidInput),
    })
}

fn request(proxy: &Proxy, target: &str) -> String {
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if proxy.has_credentials() {
        let token = BASE64_STANDARD.encode(format!("{}:{}", proxy.user, proxy.password));
        request += &format!("Proxy-Authorization: Basic {token}\r\n");
    }
    request + "\r\n"
}

/// Reads the head of the reply and no more. Returns its status, if it is HTTP.
async fn ask(stream: &mut BufReader<impl Stream>, request: &str) -> io::Result<Option<u16>> {
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;
    let (mut stream, mut head) = (stream.take(MAX_REPLY_BYTES), Vec::new());
    while stream.read_until(b'\n', &mut head).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut reply = httparse::Response::new(&mut headers);
        match reply.parse(&head) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => return Ok(reply.code),
            Err(_) => return Ok(None),
        }
    }
    match stream.limit() {
        0 => Ok(None),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}
