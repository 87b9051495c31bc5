//! A simulated project that the test serves itself, on loopback. It costs so little that a test can
//! have hundreds.

use std::fs;
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::Request;
use kedger_release::{Arch, Release};
use kedger_sim::Latency;
use kedger_sim::faults::{Faults, Provider};
use kedger_sim::hetzner::Hetzner;
use semver::Version;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tower::ServiceExt;

use super::others::{KINDS, Other};
use super::project::{NAME, text};
use crate::cutting::Drill;
use crate::operator::Operator;

const VERSION: Version = Version::new(1, 34, 3);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// The flags of the smallest cluster that has one of everything on a network of its own.
pub const OWN_NETWORK: &str = "--networking kubenet";
/// The same on the look-alikes' network, to which it adds a subnet.
pub const BORROWED_NETWORK: &str =
    "--networking kubenet --network-id theirs --set spec.subnets[0].cidr=10.0.2.0/24";

pub struct Served {
    pub operator: Operator,
    cloud: Arc<Hetzner>,
    server: JoinHandle<()>,
}

impl Served {
    pub fn new(latency: Latency, faults: &Faults) -> Self {
        Self::with_routes(latency, faults, Router::new())
    }

    /// `routes` answer for what the simulator lacks.
    pub fn with_routes(latency: Latency, faults: &Faults, routes: Router) -> Self {
        let cloud = Hetzner::new(latency, None, None);
        cloud.suffer(faults);
        let listener = RUNTIME
            .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let api = routes.fallback_service(faults.around_api(cloud.router(), Provider::Hetzner));
        let server = RUNTIME.spawn(async { axum::serve(listener, api).await.unwrap() });
        let mut operator = Operator::new();
        // Reading the system's CAs would be much of a run's work.
        operator.write("authorities.pem", CA_PEM.as_str());
        let variables = [
            ("HCLOUD_ENDPOINT", format!("{address}/v1")),
            ("HCLOUD_TOKEN", cloud.token.clone()),
            // A stored cluster has its downloads' sums. Any other host would be asked for here.
            ("KEDGER_MIRROR", String::new()),
            ("HTTPS_PROXY", address),
            ("SSL_CERT_FILE", "authorities.pem".to_owned()),
        ];
        operator.variables = variables
            .map(|(name, value)| (name.to_owned(), value))
            .into();
        Self {
            operator,
            cloud,
            server,
        }
    }

    pub fn calm() -> Self {
        Self::new(Latency::None, &Faults::new(&[], 0))
    }

    pub fn suffer(&self, faults: &Faults) {
        self.cloud.suffer(faults);
    }

    /// Stores a cluster, with the downloads that its first update would look up.
    pub fn store(&self, flags: &str) {
        self.operator.kedger(&create(flags)).succeeds();
        let mut release = Release::outline(&VERSION, Arch::Amd64).unwrap();
        release
            .files
            .values_mut()
            .for_each(|file| file.sha256 = "0".repeat(64));
        let mut record = self.operator.record(NAME, "cluster");
        record["releases"] = json!({ "amd64": release });
        let file = self.operator.store().join(NAME).join("cluster.record.json");
        fs::write(file, record.to_string()).unwrap();
    }

    /// The kind and name of all that is in the project, subnets and routes included.
    pub fn census(mut self: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for kind in KINDS {
            for thing in self.all(kind) {
                let name = if kind == "primary_ips" {
                    ""
                } else {
                    text(&thing["name"])
                };
                lines.push(format!("{kind} {name}"));
                for (parts, key) in [("subnets", "ip_range"), ("routes", "destination")] {
                    let all = thing[parts].as_array().into_iter().flatten();
                    lines.extend(all.map(|part| format!("{parts} {}", text(&part[key]))));
                }
            }
        }
        lines.sort();
        lines
    }

    #[track_caller]
    pub fn saw_no_violation(&self) {
        assert_eq!(self.cloud.report().violations, [""; 0]);
    }
}

static CA_PEM: LazyLock<String> = LazyLock::new(|| {
    let keys = kedger_pki::Keys::generate(jiff::Timestamp::now()).unwrap();
    keys.kubernetes.bundle()
});

impl Drop for Served {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// These requests meet no fault.
impl Other for &Served {
    fn request(&mut self, line: &str, body: Value) -> Value {
        let (method, path) = line.split_once(' ').unwrap();
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("/v1{path}"))
            .header("authorization", format!("Bearer {}", self.cloud.token))
            .header("content-type", "application/json");
        let (status, bytes) = RUNTIME.block_on(async {
            let reply = self
                .cloud
                .router()
                .oneshot(request.body(Body::from(body)).unwrap());
            let reply = reply.await.unwrap();
            (
                reply.status(),
                to_bytes(reply.into_body(), usize::MAX).await.unwrap(),
            )
        });
        let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        assert!(status.is_success(), "{line}: {reply}");
        reply
    }
}

/// A stored cluster, to be built again and again, and what a project holds once it is.
pub struct Model {
    stored: Served,
    whole: Vec<String>,
}

impl Model {
    pub fn new(flags: &str) -> Self {
        let stored = Served::calm();
        (&stored).make_look_alikes(NAME);
        stored.store(flags);
        let mut model = Self {
            stored,
            whole: Vec::new(),
        };
        let copy = model.copy();
        copy.operator().kedger(&copy.create()).succeeds();
        let whole = copy.project.census();
        drop(copy);
        model.whole = whole;
        model
    }

    pub fn keys(&self) -> Value {
        self.stored.operator.record(NAME, "keys")
    }

    pub fn copy(&self) -> Trial<'_> {
        self.copy_into(Served::calm())
    }

    /// Gives a project the look-alikes, and its operator the stored cluster.
    pub fn copy_into(&self, project: Served) -> Trial<'_> {
        (&project).make_look_alikes(NAME);
        let folder = project.operator.store().join(NAME);
        fs::create_dir_all(&folder).unwrap();
        for file in fs::read_dir(self.stored.operator.store().join(NAME))
            .unwrap()
            .flatten()
        {
            fs::copy(file.path(), folder.join(file.file_name())).unwrap();
        }
        let foreign = (&project).snapshot();
        Trial {
            model: self,
            project,
            foreign,
        }
    }
}

/// The arguments that store a cluster.
pub fn create(flags: &str) -> String {
    format!(
        "create cluster {NAME} --cloud hetzner --zones fsn1 --kubernetes-version {VERSION} {flags}"
    )
}

/// One life of a model's cluster.
pub struct Trial<'a> {
    model: &'a Model,
    pub project: Served,
    foreign: Vec<Value>,
}

impl Drill for Trial<'_> {
    fn operator(&self) -> &Operator {
        &self.project.operator
    }

    fn create(&self) -> String {
        format!("update cluster {NAME} --phase infrastructure --yes --timeout 3m")
    }

    fn delete(&self) -> String {
        format!("delete cluster {NAME} --delete-volumes --yes")
    }

    fn is_whole(&self) {
        assert_eq!(self.project.census(), self.model.whole);
        let preview = format!("update cluster {NAME} --phase infrastructure -o json");
        assert_eq!(
            self.operator().kedger(&preview).json()["changes"],
            json!([])
        );
    }

    fn add_controllers_things(&self) {
        (&self.project).act_as_controllers_of(NAME);
    }

    fn is_gone(&self) {
        assert_eq!((&self.project).snapshot(), self.foreign);
        assert!(!self.operator().store().join(NAME).exists());
        self.project.saw_no_violation();
    }
}
