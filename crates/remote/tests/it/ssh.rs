//! Against a real sshd in inetd mode, over a pipe: nothing listens on any port.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;

use kedger_pki::SshKey;
use kedger_remote::{Session, SshError};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex, empty, repeat};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;

const SSHD: &str = "/usr/sbin/sshd";

#[derive(Clone)]
pub struct Host {
    pub folder: Arc<TempDir>,
    pub host_key: SshKey,
    pub user_key: SshKey,
}

impl Host {
    pub fn new() -> Option<Self> {
        if !Path::new(SSHD).exists() {
            assert!(std::env::var_os("CI").is_none(), "{SSHD} is not installed");
            eprintln!("skipped: {SSHD} is not installed");
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        if fs::metadata(&folder).unwrap().uid() == 0 && cfg!(target_os = "linux") {
            // As root, sshd needs this empty folder to confine itself to.
            fs::create_dir_all("/run/sshd").unwrap();
        }
        let [host_key, user_key] = [(); 2].map(|()| SshKey::generate().unwrap());
        let host_file = folder.path().join("host");
        fs::write(&host_file, host_key.private.expose()).unwrap();
        fs::set_permissions(&host_file, fs::Permissions::from_mode(0o600)).unwrap();
        fs::write(folder.path().join("authorized"), &user_key.public).unwrap();
        fs::write(folder.path().join("config"), include_str!("sshd_config")).unwrap();
        Some(Self {
            folder: folder.into(),
            host_key,
            user_key,
        })
    }

    pub fn start(&self) -> Child {
        let file = |name| self.folder.path().join(name).display().to_string();
        Command::new(SSHD)
            .args([
                "-i",
                "-f",
                &file("config"),
                "-h",
                &file("host"),
                "-E",
                &file("log"),
            ])
            .arg(format!("-oAuthorizedKeysFile={}", file("authorized")))
            // Keeps the user's shell from reading their start-up files.
            .arg(format!("-oSetEnv=HOME={}", self.folder.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap()
    }

    async fn open(&self, key: &SshKey, pins: &[String]) -> (Result<Session, SshError>, Child) {
        let mut sshd = self.start();
        let stream = tokio::io::join(sshd.stdout.take().unwrap(), sshd.stdin.take().unwrap());
        (Session::open(stream, &user(), key, pins).await, sshd)
    }

    pub async fn session(&self) -> (Session, Child) {
        let (session, sshd) = self.open(&self.user_key, &self.pins()).await;
        (session.unwrap(), sshd)
    }

    pub fn pins(&self) -> Vec<String> {
        vec![self.host_key.public.clone()]
    }
}

pub fn user() -> String {
    let id = std::process::Command::new("id")
        .arg("-un")
        .output()
        .unwrap();
    String::from_utf8(id.stdout).unwrap().trim().to_owned()
}

#[tokio::test]
async fn only_a_pinned_host_is_accepted_and_the_pin_is_named() {
    let Some(host) = Host::new() else { return };
    let pins = [
        SshKey::generate().unwrap().public,
        format!("{} a comment\n", host.host_key.public),
    ];
    let (session, _sshd) = host.open(&host.user_key, &pins).await;
    assert_eq!(session.unwrap().host_key(), pins[1]);
    let (session, _sshd) = host.open(&host.user_key, &pins[..1]).await;
    assert!(
        matches!(session, Err(SshError::HostKey { offered }) if offered == host.host_key.public)
    );
}

#[tokio::test]
async fn an_unknown_key_is_rejected() {
    let Some(host) = Host::new() else { return };
    let (session, _sshd) = host.open(&SshKey::generate().unwrap(), &host.pins()).await;
    assert!(matches!(session, Err(SshError::Rejected)), "{session:?}");
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_is_silent_or_hangs_up_fails_the_handshake() {
    let key = SshKey::generate().unwrap();
    let ((silent, _peer), (closed, _)) = (duplex(1024), duplex(1024));
    for stream in [silent, closed] {
        let session = Session::open(stream, "u", &key, &[]).await;
        assert!(
            matches!(session, Err(SshError::Handshake(_))),
            "{session:?}"
        );
    }
}

#[tokio::test]
async fn arguments_status_and_both_streams_arrive_unchanged() {
    let Some(host) = Host::new() else { return };
    let (session, _sshd) = host.session().await;
    let words = ["", "a b", "'\"", "$HOME `id`", "*", "a\nb", "\\", "~", "é!"];
    let argv = [&["printf", "%s|"], &words[..]].concat();
    assert_eq!(
        session.run(&argv, empty()).await.unwrap().stdout,
        words.join("|") + "|"
    );

    let output = session
        .run(&["sh", "-c", "cat >&2; exit 3"], &b"why"[..])
        .await
        .unwrap();
    assert_eq!((output.status, output.stderr.as_str()), (3, "why"));
    let killed = session.run(&["sh", "-c", "kill -9 $$"], empty()).await;
    assert!(matches!(killed, Err(SshError::Lost(_))) || killed.is_ok_and(|it| it.status == 137));
}

#[tokio::test(flavor = "multi_thread")]
async fn input_streams_while_output_is_drained_and_bounded() {
    let Some(host) = Host::new() else { return };
    let (session, _sshd) = host.session().await;
    let run = async move { session.run(&["cat"], repeat(b'x').take(32 << 20)).await };
    let output = tokio::spawn(run).await.unwrap().unwrap();
    let (note, kept) = output.stdout.split_once('\n').unwrap();
    assert_eq!(
        (note, kept.len()),
        (
            format!("[{} earlier bytes left out]", 28 << 20).as_str(),
            4 << 20
        )
    );
}

#[tokio::test]
async fn a_command_may_end_before_its_input() {
    let Some(host) = Host::new() else { return };
    let (session, _sshd) = host.session().await;
    for _ in 0..3 {
        assert_eq!(
            session
                .run(&["head", "-c", "2"], repeat(b'x'))
                .await
                .unwrap()
                .stdout,
            "xx"
        );
    }
}

#[tokio::test]
async fn lines_come_one_by_one_and_end_as_the_command_does() {
    let Some(host) = Host::new() else { return };
    let (session, _sshd) = host.session().await;
    let mut lines = session.lines(&["printf", r"a\r\n\nb"]).await.unwrap();
    for expected in [Some("a"), Some(""), Some("b"), None, None] {
        assert_eq!(lines.next().await.unwrap().as_deref(), expected);
    }
    let mut lines = session
        .lines(&["sh", "-c", "echo why >&2; exit 4"])
        .await
        .unwrap();
    assert_eq!(
        lines.next().await.unwrap_err().to_string(),
        "the command ended with status 4: why"
    );
}

#[tokio::test]
async fn abandoned_commands_do_not_use_up_the_session() {
    let Some(host) = Host::new() else { return };
    let (session, _sshd) = host.session().await;
    for _ in 0..15 {
        let mut lines = session.lines(&["yes"]).await.unwrap();
        assert_eq!(lines.next().await.unwrap().unwrap(), "y");
    }
}

#[tokio::test]
async fn dropping_the_session_closes_the_connection() {
    let Some(host) = Host::new() else { return };
    let (session, mut sshd) = host.session().await;
    let mut lines = session
        .lines(&["sh", "-c", "while echo; do sleep 0.1; done"])
        .await
        .unwrap();
    lines.next().await.unwrap();
    drop(session);
    sshd.wait().await.unwrap();
    let error = loop {
        if let Err(error) = lines.next().await.map(Option::unwrap) {
            break error;
        }
    };
    assert!(matches!(error, SshError::Lost(_)));
}

#[tokio::test]
async fn a_machine_that_falls_silent_is_noticed_even_during_an_upload() {
    let Some(host) = Host::new() else { return };
    for upload in [0, u64::MAX] {
        let mut sshd = host.start();
        let mut server = tokio::io::join(sshd.stdout.take().unwrap(), sshd.stdin.take().unwrap());
        let (near, mut far) = duplex(1024);
        let (cut, is_cut) = oneshot::channel::<()>();
        let wire = tokio::spawn(async move {
            tokio::select! {
                _ = tokio::io::copy_bidirectional(&mut far, &mut server) => {}
                _ = is_cut => {}
            }
            far
        });
        let session = Session::open(near, &user(), &host.user_key, &host.pins())
            .await
            .unwrap();
        let (mut first, input) = duplex(1);
        let mut run = pin!(session.run(&["cat"], input.chain(repeat(0).take(upload))));
        // The second byte fits only once the command has started and the first has been read.
        tokio::select! {
            early = &mut run => panic!("{early:?}"),
            written = first.write_all(b"ab") => written.unwrap(),
        }
        drop((cut, first));
        let _still_open = wire.await.unwrap();

        tokio::time::pause();
        let outcome = tokio::time::timeout(std::time::Duration::from_secs(20), run).await;
        assert!(
            matches!(outcome, Ok(Err(SshError::Lost(_)))),
            "{upload}: {outcome:?}"
        );
        tokio::time::resume();
    }
}
