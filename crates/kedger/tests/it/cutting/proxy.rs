//! An HTTP proxy for one run of kedger, which lets a test act between any two of its requests.
//!
//! kedger finds it through `HTTP_PROXY`, so it serves any cloud or store that speaks plain HTTP,
//! at any number of endpoints.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::Output;
use std::sync::Mutex;
use std::thread;

use rustix::net::{Shutdown, shutdown};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::operator::{Operator, Ran};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The request has not arrived.
    Before,
    /// It has taken effect, and kedger does not know.
    After,
}

/// A moment of a run. Requests go out side by side, so it is not told by their mere count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    /// The method and the path, with `*` for each ID, as in `DELETE /v1/servers/*`.
    pub request: String,
    /// Which of the requests that look so, from 1.
    pub nth: usize,
    pub moment: Moment,
}

impl Point {
    pub fn new(moment: Moment, request: &str, nth: usize) -> Self {
        let request = request.to_owned();
        Self {
            request,
            nth,
            moment,
        }
    }

    pub fn writes(&self) -> bool {
        !self.request.starts_with("GET ")
    }
}

/// Runs kedger. At each point `passes` is asked whether the request, or its reply, gets through.
pub fn watch(
    operator: &Operator,
    arguments: &str,
    passes: impl Fn(&Point, Pid) -> bool + Sync,
) -> Ran {
    // A thread of its own, since it enters the operator's network namespace for good.
    thread::scope(|scope| {
        scope
            .spawn(|| watch_here(operator, arguments, &passes))
            .join()
            .unwrap()
    })
}

fn watch_here(
    operator: &Operator,
    arguments: &str,
    passes: &(impl Fn(&Point, Pid) -> bool + Sync),
) -> Ran {
    if let Some(network) = &operator.network {
        let network = File::open(network).unwrap();
        move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
    }
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    let mut kedger = operator
        .kedger_command(arguments)
        .env(
            "HTTP_PROXY",
            format!("http://{}", listener.local_addr().unwrap()),
        )
        .stdout(stdout.try_clone().unwrap())
        .stderr(stderr.try_clone().unwrap())
        .spawn()
        .unwrap();
    let (pid, counts) = (Pid::from_child(&kedger), &Mutex::default());
    thread::scope(|scope| {
        scope.spawn(|| {
            // It is not collected yet, so that its ID stays its own while it may be signalled.
            waitid(
                WaitId::Pid(pid),
                WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
            )
            .unwrap();
            shutdown(&listener, Shutdown::Both).unwrap();
        });
        while let Ok((client, _)) = listener.accept() {
            // A connection that breaks is kedger's to cope with, or of its dying.
            scope.spawn(move || relay(client, counts, |point| passes(point, pid)).ok());
        }
    });
    let status = kedger.wait().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind()
            .and_then(|()| file.read_to_end(&mut bytes))
            .unwrap();
        bytes
    });
    Output {
        status,
        stdout,
        stderr,
    }
    .into()
}

fn relay(
    mut client: TcpStream,
    counts: &Mutex<HashMap<String, usize>>,
    passes: impl Fn(&Point) -> bool,
) -> io::Result<()> {
    let request = Request::read(&client)?;
    let nth = {
        let mut counts = counts.lock().unwrap();
        *counts
            .entry(request.shape.clone())
            .and_modify(|count| *count += 1)
            .or_insert(1)
    };
    let passes = |moment| passes(&Point::new(moment, &request.shape, nth));
    if !passes(Moment::Before) {
        return Ok(());
    }
    let mut server = TcpStream::connect(&request.host)?;
    server.write_all(&request.bytes)?;
    let mut reply = Vec::new();
    server.read_to_end(&mut reply)?;
    if passes(Moment::After) {
        client.write_all(&reply)?;
    }
    Ok(())
}

/// A request as its server is to get it, on a connection of its own.
struct Request {
    host: String,
    shape: String,
    bytes: Vec<u8>,
}

impl Request {
    fn read(client: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(client);
        let mut lines = reader.by_ref().lines();
        let mut next = || lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let first = next()?;
        let parts = first
            .split_once(" http://")
            .and_then(|(method, rest)| Some((method, rest.split_once('/')?)));
        let (method, (host, rest)) = parts.ok_or(io::ErrorKind::InvalidData)?;
        let (mut head, mut length) = (format!("{method} /{rest}\r\nconnection: close\r\n"), 0);
        while !head.ends_with("\r\n\r\n") {
            let line = next()?;
            if let Some(number) = line.to_lowercase().strip_prefix("content-length: ") {
                length = number.parse().unwrap();
            }
            head += &format!("{line}\r\n");
        }
        let mut body = vec![0; length];
        reader.read_exact(&mut body)?;
        Ok(Self {
            host: if host.contains(':') {
                host.to_owned()
            } else {
                format!("{host}:80")
            },
            shape: format!("{method} /{}", without_ids(rest)),
            bytes: [head.into_bytes(), body].concat(),
        })
    }
}

/// An ID is a number, or ends in a long run of hexadecimal digits.
fn without_ids(target: &str) -> String {
    let path = target.split(['?', ' ']).next().unwrap();
    let segments = path.split('/').map(|segment| {
        let digits = segment.chars().rev().take_while(char::is_ascii_hexdigit);
        if segment.parse::<u64>().is_ok() || digits.count() >= 12 {
            "*"
        } else {
            segment
        }
    });
    segments.collect::<Vec<_>>().join("/")
}
