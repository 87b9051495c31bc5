//! A proxy in front of MinIO's open bucket, to play other stores and their failures.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::minio::Minio;

pub struct Request {
    /// Such as `PUT /open/file HTTP/1.1`.
    pub line: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    minio: SocketAddr,
}

impl Request {
    /// MinIO's answer to the request, unsigned.
    pub fn forward(mut self) -> Vec<u8> {
        self.headers
            .retain(|name, _| name != "authorization" && !name.starts_with("x-amz-"));
        self.headers.insert("connection".into(), "close".into());
        let lines = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"));
        let head = format!("{}\r\n{}\r\n", self.line, lines.collect::<String>());
        let mut stream = TcpStream::connect(self.minio).unwrap();
        stream
            .write_all(&[head.as_bytes(), &self.body].concat())
            .unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        answer
    }

    /// Whether it writes or deletes one of a cluster's own files.
    pub fn is_change(&self) -> bool {
        !self.line.starts_with("GET") && !self.line.contains(".kedger-")
    }
}

pub fn answer(status: u16, body: &str) -> Vec<u8> {
    let length = body.len();
    format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
        .into()
}

/// A store that, like Swift, refuses any other region than `gra` and names that only in the body.
pub fn in_another_region(request: Request) -> Vec<u8> {
    match request.headers["authorization"].contains("/gra/") {
        true => request.forward(),
        false if request.line.starts_with("HEAD") => answer(400, ""),
        false => answer(
            400,
            "<Code>AuthorizationHeaderMalformed</Code><Region>gra</Region>",
        ),
    }
}

/// A store that takes an upload only with a signed `Content-MD5`, as under Object Lock, and an
/// object only with a signed header for encryption. MinIO checks the sum.
pub fn demanding_headers(request: Request) -> Vec<u8> {
    let is_signed = |name| request.headers["authorization"].contains(name);
    let is_put = request.line.starts_with("PUT");
    let is_encrypted = request.line.contains("partNumber")
        || (is_signed("x-amz-server-side-encryption")
            && request.headers["x-amz-server-side-encryption"] == "AES256");
    match (is_put, is_signed("content-md5"), is_encrypted) {
        (true, false, _) => answer(400, "<Code>InvalidRequest</Code>"),
        (true, _, false) => answer(403, "<Code>AccessDenied</Code>"),
        _ => request.forward(),
    }
}

/// Starts a proxy, and gives the variables that lead to it.
pub fn proxy(
    minio: &Minio,
    handle: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static,
) -> Vec<(&'static str, String)> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut variables = minio.variables();
    variables[0].1 = format!("http://{}", listener.local_addr().unwrap());
    let (handle, minio) = (Arc::new(handle), minio.address);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let handle = Arc::clone(&handle);
            std::thread::spawn(move || {
                let request = read(&stream, minio)?;
                // The store that it plays is private.
                match request.line.starts_with("GET")
                    && !request.headers.contains_key("authorization")
                {
                    true => stream.write_all(&answer(403, "")),
                    false => stream.write_all(&handle(request)),
                }
            });
        }
    });
    variables
}

/// A store that refuses every change after the first `allowed`.
pub fn failing_after(minio: &Minio, allowed: usize) -> Vec<(&'static str, String)> {
    let changes = AtomicUsize::new(0);
    proxy(minio, move |request| {
        match request.is_change() && changes.fetch_add(1, Ordering::SeqCst) >= allowed {
            true => answer(403, ""),
            false => request.forward(),
        }
    })
}

fn read(stream: &TcpStream, minio: SocketAddr) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines().map_while(Result::ok);
    let line = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let header = |line: String| {
        line.split_once(": ")
            .map(|(n, v)| (n.to_owned(), v.to_owned()))
    };
    let headers: BTreeMap<_, _> = lines.map_while(header).collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |it| it.parse().unwrap())
    ];
    reader.read_exact(&mut body)?;
    Ok(Request {
        line,
        headers,
        body,
        minio,
    })
}
