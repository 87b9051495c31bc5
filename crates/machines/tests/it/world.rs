//! A throw-away network namespace with no way out, and the make-believe internet inside it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

/// The only host on this internet, and its name server.
pub const INTERNET: [u8; 4] = [203, 0, 113, 1];

pub fn sh(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs one test of this program again, in new network and mount namespaces.
pub fn isolated(test: &str) -> Command {
    let mut command = Command::new("unshare");
    command
        .args(["--net", "--mount"])
        .arg(std::env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]);
    command
}

/// Serves HTTP on port 8080 of every address here, loopback and link-local included, and DNS.
pub fn furnish(scratch: &Path) {
    assert_eq!(
        sh("ip -4 -oneline address"),
        "",
        "this must be a new network namespace"
    );
    sh("ip link set lo up; ip address add 203.0.113.1 dev lo; ip address add 169.254.7.7 dev lo");
    let resolver = scratch.join("resolv.conf");
    fs::write(&resolver, "nameserver 203.0.113.1\n").unwrap();
    sh(&format!(
        "mount --bind '{}' /etc/resolv.conf",
        resolver.display()
    ));

    let web = TcpListener::bind("0.0.0.0:8080").unwrap();
    thread::spawn(move || {
        for client in web.incoming().flatten() {
            let mut lines = BufReader::new(&client).lines().map_while(Result::ok);
            lines.find(String::is_empty);
            let _ = (&client).write_all(b"HTTP/1.0 200 OK\r\n\r\noutside");
        }
    });
    let dns = UdpSocket::bind("203.0.113.1:53").unwrap();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = dns.recv_from(&mut query) {
            let _ = dns.send_to(&answer(&query[..length]), client);
        }
    });
}

/// Answers any question with one A record.
fn answer(query: &[u8]) -> Vec<u8> {
    let header = [0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0];
    let record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4];
    [&query[..2], &header, &query[12..], &record, &INTERNET].concat()
}

/// Every process, mount, loop device, cgroup and runtime file that bears the site's ID.
/// A process in a deleted cgroup is dead, and only waits for the host's init to reap it.
pub fn traces(id: &str) -> String {
    let everything = sh(
        "cat /proc/[0-9]*/cgroup /proc/[0-9]*/mountinfo 2>/dev/null | grep -v '^0::.*(deleted)$'
         cat /sys/block/*/loop/backing_file 2>/dev/null || true
         find /sys/fs/cgroup -name 'kedger-*' -prune 2>/dev/null || true
         ls /run/kedger",
    );
    everything
        .lines()
        .filter(|line| line.contains(id))
        .collect::<Vec<_>>()
        .join("\n")
}
