//! Replies that never arrive whole.

use std::io;

use axum::body::{Body, Bytes};
use axum::response::Response;
use futures::stream;

/// Closes the connection in place of a reply: a body that fails at once takes its head with it.
pub(super) fn hang_up() -> Response {
    let broken = Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionAborted));
    Response::new(Body::from_stream(stream::iter([broken])))
}
