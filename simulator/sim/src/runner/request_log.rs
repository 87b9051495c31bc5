//! A file in which the command can follow its requests as they are answered.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use tempfile::{Builder, TempPath};

use super::Environment;

pub(super) struct RequestLog {
    file: Arc<File>,
    _path: TempPath,
}

impl RequestLog {
    /// An empty log, which lasts as long as this value.
    pub fn create(environment: &mut Environment) -> Result<Self> {
        // Appending lets the command empty the file, to count anew.
        let file = Builder::new().prefix("kedger-sim-").append(true).tempfile();
        let (file, path) = file.context("cannot create the request log")?.into_parts();
        environment.set("KEDGER_SIM_REQUESTS", path.as_os_str());
        Ok(Self {
            file: Arc::new(file),
            _path: path,
        })
    }

    /// Has each of the API's replies noted before it is sent.
    pub fn around(&self, api: Router) -> Router {
        api.layer(from_fn_with_state(self.file.clone(), note))
    }
}

async fn note(State(mut file): State<Arc<File>>, request: Request, next: Next) -> Response {
    let asked = format!("{} {}", request.method(), request.uri());
    let response = next.run(request).await;
    let line = format!("{asked} {}\n", response.status().as_u16());
    // A full disk is no reason to keep a reply back.
    let _ = file.write_all(line.as_bytes());
    response
}
