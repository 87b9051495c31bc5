//! Through real proxies and a real jump host, all on loopback.

use std::fs;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use kedger_remote::{Kube, KubeError, Proxy, Session, Stream};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, empty, repeat};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::process::{Child, Command};
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use crate::kubernetes::{credentials, serve};
use crate::ssh::{Host, user};

const PASSWORD: &str = "hunter2";

fn program(name: &str) -> Option<PathBuf> {
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/tools/bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain([tools]);
    let found = folders
        .map(|folder| folder.join(name))
        .find(|file| file.exists());
    if found.is_none() {
        assert!(std::env::var_os("CI").is_none(), "{name} is not installed");
        // Written past the test harness, which hides what a passing test prints.
        let note = format!("skipped: {name} is not installed\n");
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    found
}

/// A port on which nothing listens, and that no other test gets while the socket lives.
fn closed_port() -> (SocketAddr, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    (socket.local_addr().unwrap(), socket)
}

/// Hands each connection to a task of its own.
async fn listen<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(handle(stream));
        }
    });
    address
}

async fn sshd(host: &Host) -> SocketAddr {
    let host = host.clone();
    listen(move |mut stream| {
        let mut sshd = host.start();
        async move {
            let mut pipes =
                tokio::io::join(sshd.stdout.take().unwrap(), sshd.stdin.take().unwrap());
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut pipes).await;
            drop(sshd);
        }
    })
    .await
}

/// A proxy that wants the user `me` and [`PASSWORD`].
struct Server {
    scheme: &'static str,
    address: SocketAddr,
    _process: Child,
    _folder: TempDir,
}

impl Server {
    async fn both() -> Vec<Self> {
        let servers = [Self::tinyproxy("").await, Self::microsocks().await];
        servers.into_iter().flatten().collect()
    }

    async fn tinyproxy(rules: &str) -> Option<Self> {
        let (address, folder) = (closed_port().0, tempfile::tempdir().unwrap());
        let (port, file) = (address.port(), folder.path().join("config"));
        let config = format!(
            "Listen 127.0.0.1\nPort {port}\nTimeout 60\nBasicAuth me {PASSWORD}\n{rules}\n"
        );
        fs::write(&file, config).unwrap();
        let mut command = Command::new(program("tinyproxy")?);
        Some(Self::start("http", command.arg("-dc").arg(file), address, folder).await)
    }

    async fn microsocks() -> Option<Self> {
        let (address, folder) = (closed_port().0, tempfile::tempdir().unwrap());
        let mut command = Command::new(program("microsocks")?);
        command.args(["-i", "127.0.0.1", "-u", "me", "-P", PASSWORD, "-p"]);
        command.arg(address.port().to_string());
        Some(Self::start("socks5", &mut command, address, folder).await)
    }

    async fn start(
        scheme: &'static str,
        command: &mut Command,
        address: SocketAddr,
        folder: TempDir,
    ) -> Self {
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let mut process = command.kill_on_drop(true).spawn().unwrap();
        while TcpStream::connect(address).await.is_err() {
            assert_eq!(process.try_wait().unwrap(), None, "{command:?}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Self {
            scheme,
            address,
            _process: process,
            _folder: folder,
        }
    }

    fn with_login(&self, login: &str) -> Proxy {
        proxy(&format!("{}://{login}{}", self.scheme, self.address))
    }

    fn proxy(&self) -> Proxy {
        // The password's last letter is escaped, as special characters have to be.
        self.with_login("me:hunter%32@")
    }
}

fn proxy(url: &str) -> Proxy {
    Proxy::parse("ALL_PROXY", url).unwrap()
}

async fn connect(proxy: &Proxy, target: SocketAddr) -> std::io::Result<Box<dyn Stream>> {
    proxy.connect(&target.ip().to_string(), target.port()).await
}

async fn assert_fails(proxy: &Proxy, target: SocketAddr, kind: ErrorKind, words: &str) {
    let error = connect(proxy, target).await.err().unwrap();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
    assert!(!format!("{error:?} {proxy:?}").contains(PASSWORD));
}

async fn assert_logs_in(host: &Host, stream: Box<dyn Stream>) {
    let session = Session::open(stream, &user(), &host.user_key, &host.pins())
        .await
        .unwrap();
    let output = session.run(&["wc", "-c"], repeat(0).take(300_000)).await;
    assert_eq!(output.unwrap().stdout.trim(), "300000");
}

async fn assert_greets(proxy: &Proxy, target: SocketAddr) {
    let mut line = String::new();
    let mut stream = BufReader::new(connect(proxy, target).await.unwrap());
    stream.read_line(&mut line).await.unwrap();
    assert!(line.starts_with("SSH-2.0"), "{line}");
}

#[tokio::test]
async fn ssh_passes_through_connect_and_socks_and_reaches_loopback_directly() {
    let Some(host) = Host::new() else { return };
    let target = sshd(&host).await;
    for server in Server::both().await {
        assert_logs_in(&host, connect(&server.proxy(), target).await.unwrap()).await;
    }
    assert_logs_in(&host, kedger_remote::dial(target).await.unwrap()).await;
}

#[tokio::test]
async fn the_proxys_failure_is_told_from_the_targets() {
    use ErrorKind::{ConnectionRefused, InvalidInput, PermissionDenied};
    let (closed, _held) = closed_port();
    for server in Server::both().await {
        assert_fails(
            &server.proxy(),
            closed,
            ConnectionRefused,
            "could not reach",
        )
        .await;
        assert_fails(
            &server.with_login(""),
            closed,
            PermissionDenied,
            "needs a login",
        )
        .await;
        let wrong = server.with_login("you:hunter2@");
        assert_fails(&wrong, closed, PermissionDenied, "refused the user").await;
    }
    if let Some(strict) = Server::tinyproxy("ConnectPort 443").await {
        assert_fails(&strict.proxy(), closed, PermissionDenied, "does not allow").await;
    }
    let absent = proxy(&format!("http://me:hunter2@{closed}"));
    assert_fails(
        &absent,
        closed,
        InvalidInput,
        "(from ALL_PROXY) cannot be reached",
    )
    .await;
}

async fn answering(answer: &'static str) -> Proxy {
    let address = listen(move |mut stream| async move {
        stream.write_all(answer.as_bytes()).await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    });
    proxy(&address.await.to_string())
}

#[tokio::test]
async fn a_greeting_in_the_same_packet_as_the_reply_is_kept() {
    let (target, _held) = closed_port();
    assert_greets(
        &answering("HTTP/1.1 200 OK\r\nVia: x\r\n\r\nSSH-2.0-x\r\n").await,
        target,
    )
    .await;
    let no_proxy = answering("SSH-2.0-x\r\n").await;
    assert_fails(
        &no_proxy,
        target,
        ErrorKind::InvalidInput,
        "does not speak HTTP",
    )
    .await;
}

/// What follows reads `PATH` and `SSL_CERT_FILE`, so it runs in a process that has its own.
async fn assert_greets_with(
    variable: &str,
    value: &std::ffi::OsStr,
    url: &str,
    target: SocketAddr,
    failure: &str,
) {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "proxies::connect_as_told", "--ignored"])
        .env(variable, value)
        .envs([
            ("PROXY", url),
            ("TARGET", &target.to_string()),
            ("FAILURE", failure),
        ])
        .output();
    let report = String::from_utf8(output.await.unwrap().stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
}

#[tokio::test]
#[ignore = "other tests start it, with an environment of its own"]
async fn connect_as_told() {
    let [Ok(url), Ok(target), Ok(failure)] = ["PROXY", "TARGET", "FAILURE"].map(std::env::var)
    else {
        return;
    };
    let (proxy, target) = (proxy(&url), target.parse().unwrap());
    if failure.is_empty() {
        return assert_greets(&proxy, target).await;
    }
    let error = connect(&proxy, target).await.err().unwrap();
    let (kind, words) = failure.split_once(' ').unwrap();
    assert_eq!(format!("{:?}", error.kind()), kind, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn an_https_proxy_must_be_known_to_the_systems_cas() {
    let (Some(host), Some(server)) = (Host::new(), Server::tinyproxy("").await) else {
        return;
    };
    let (target, behind) = (sshd(&host).await, server.address);
    let (ca, tls) = crate::kubernetes::without_client_check();
    let front = listen(move |stream| {
        let handshake = tls.accept(stream);
        async move {
            let (mut outer, mut inner) = (handshake.await?, TcpStream::connect(behind).await?);
            tokio::io::copy_bidirectional(&mut outer, &mut inner).await
        }
    });
    let url = format!("https://me:{PASSWORD}@{}", front.await);
    assert_fails(&proxy(&url), target, ErrorKind::InvalidInput, "over TLS").await;
    let file = host.folder.path().join("authority");
    fs::write(&file, ca).unwrap();
    assert_greets_with("SSL_CERT_FILE", file.as_os_str(), &url, target, "").await;
}

#[tokio::test]
async fn a_jump_host_is_reached_with_the_operators_ssh_settings() {
    let (Some(host), Some(ssh)) = (Host::new(), program("ssh")) else {
        return;
    };
    let (address, (closed, _held)) = (sshd(&host).await, closed_port());
    let folder = host.folder.path();
    let write = |name: &str, text: &str| {
        fs::write(folder.join(name), text).unwrap();
        fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o700)).unwrap();
    };
    write("key", host.user_key.private.expose());
    write("known", &format!("jump {}", host.host_key.public));
    write(
        "settings",
        &include_str!("ssh_config").replace("FOLDER", folder.to_str().unwrap()),
    );
    // ssh finds its settings through the password file, whatever HOME says.
    write(
        "ssh",
        &format!(
            "#!/bin/sh\nexec {ssh:?} -F {:?} \"$@\"\n",
            folder.join("settings")
        ),
    );
    for (name, target, failure) in [
        ("jump", address, ""),
        ("jump", closed, "ConnectionRefused connect failed"),
        (
            "stranger",
            address,
            "PermissionDenied Host key verification failed",
        ),
    ] {
        let url = format!("ssh://{}@{name}:{}", user(), address.port());
        assert_greets_with("PATH", folder.as_os_str(), &url, target, failure).await;
    }
}

#[tokio::test]
async fn a_bastion_carries_many_sessions_at_once() {
    let Some(host) = Host::new() else { return };
    let (target, (closed, _held)) = (sshd(&host).await, closed_port());
    let (bastion, mut process) = host.session().await;
    let refused = bastion.tunnel(closed).await.err().unwrap();
    assert_eq!(refused.kind(), ErrorKind::ConnectionRefused, "{refused}");
    // More than the ten commands that sshd allows a connection.
    let tunnels = futures::future::try_join_all((0..12).map(|_| bastion.tunnel(target)));
    let tunnels = tunnels.await.unwrap().into_iter();
    futures::future::join_all(tunnels.map(|stream| assert_logs_in(&host, stream))).await;

    assert!(!bastion.is_closed());
    let _ = bastion.run(&["sh", "-c", "kill $PPID"], empty()).await;
    process.kill().await.unwrap();
    while !bastion.is_closed() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let lost = bastion.tunnel(target).await.err().unwrap();
    assert_eq!(lost.kind(), ErrorKind::ConnectionReset, "{lost}");
}

#[tokio::test]
async fn the_api_is_reached_through_connect_and_socks_and_a_refused_login_is_final() {
    for server in Server::both().await {
        let (access, _api) = serve(200, "ok").await;
        let kube = |proxy| Kube::through(&access, Some(proxy)).unwrap();
        let error = kube(server.with_login("")).ready().await.unwrap_err();
        assert!(
            matches!(error, KubeError::Proxy(_)) && !error.is_transient(),
            "{error}"
        );
        kube(server.proxy()).ready().await.unwrap();

        let (closed, _held) = closed_port();
        let down = Kube::through(&credentials(closed.port()).0, Some(server.proxy()));
        assert!(down.unwrap().ready().await.unwrap_err().is_transient());
    }
}

#[tokio::test]
async fn a_command_in_a_pod_runs_through_connect_and_socks() {
    #[allow(clippy::result_large_err, reason = "tungstenite's callback")]
    fn agree(
        _: &Request,
        mut response: Response,
    ) -> Result<Response, http::Response<Option<String>>> {
        let protocol = "v5.channel.k8s.io".parse().unwrap();
        response
            .headers_mut()
            .insert("sec-websocket-protocol", protocol);
        Ok(response)
    }
    let (mut access, tls) = credentials(0);
    let api = listen(move |stream| {
        let handshake = tls.accept(stream);
        async move {
            let socket = tokio_tungstenite::accept_hdr_async(handshake.await.unwrap(), agree);
            let mut socket = socket.await.unwrap();
            // The first byte is the channel: standard output, then the status.
            for frame in [&b"\x01hello"[..], b"\x03{\"status\":\"Success\"}"] {
                socket.send(frame.to_vec().into()).await.unwrap();
            }
            let _ = socket.close(None).await;
            socket.count().await
        }
    });
    access.server = format!("https://{}", api.await);
    for server in Server::both().await {
        let kube = Kube::through(&access, Some(server.proxy())).unwrap();
        let output = kube.exec("default", "pod", &["echo"]).await.unwrap();
        assert_eq!((output.status, output.stdout.as_str()), (0, "hello"));
    }
}
