//! Preflight and plans against a scripted project on loopback, for states into which the real
//! services cannot easily be brought.

mod balancers;
mod machines;
mod networks;
mod removal;
mod settings;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use kedger_cloud::{Listeners, Owner, PreflightResult, ProviderState};
use kedger_engine::Failure;
use kedger_spec::{Manifests, Source, Spec};
use serde_json::{Value, json};

use crate::api::tests::{LOGIN, Log, Seen, serve_all};
use crate::layout::Layout;
use crate::preflight;
use crate::project::Project;
use crate::resources::OpenStackInventory;

#[derive(Default)]
struct Notes(Mutex<BTreeSet<String>>);

#[async_trait]
impl ProviderState for Notes {
    fn notes(&self) -> BTreeSet<String> {
        self.0.lock().unwrap().clone()
    }

    async fn note(&self, note: String) -> Result<(), Failure> {
        self.0.lock().unwrap().insert(note);
        Ok(())
    }

    async fn remove_note(&self, note: &str) -> Result<(), Failure> {
        self.0.lock().unwrap().remove(note);
        Ok(())
    }
}

struct Fixture {
    /// The specs of the Cluster and of its groups `cp` and `web`.
    cluster: Value,
    cp: Value,
    web: Value,
    /// By the end of a path: a list, a whole reply, or an error status.
    replies: Value,
    /// The type of a service that the catalogue has under another, and that other.
    renamed: Option<(&'static str, &'static str)>,
    notes: Arc<Notes>,
}

impl Fixture {
    fn new() -> Self {
        let group = |role| json!({ "role": role, "image": "debian", "machineType": "medium", "minSize": 1, "maxSize": 1, "subnets": ["z1"] });
        Self {
            cluster: json!({
                "cloudProvider": "openstack",
                "etcdClusters": [{ "name": "main", "etcdMembers": [{ "instanceGroup": "cp", "name": "a" }] }],
                "kubernetesVersion": "1.34.3",
                "networking": { "calico": {} },
                "sshAccess": ["192.0.2.0/24"],
                "subnets": [{ "name": "z1", "type": "Public", "zone": "z1" }],
            }),
            cp: group("ControlPlane"),
            web: group("Node"),
            replies: json!({
                "flavors": [
                    { "id": "f1", "name": "medium", "vcpus": 2, "ram": 4096, "disk": 40 },
                    { "id": "f2", "name": "large", "vcpus": 8, "ram": 8192, "disk": 40 },
                    { "id": "f3", "name": "diskless", "vcpus": 2, "ram": 4096, "disk": 0 },
                    { "id": "f4", "name": "narrow", "vcpus": 1, "ram": 8192, "disk": 40 },
                ],
                "images": [{ "id": "i1", "name": "debian", "status": "active" }],
                "networks": [{ "id": "ext", "name": "public", "router:external": true }],
                "providers": [{ "name": "amphora" }, { "name": "ovn" }],
                "v2.1/os-availability-zone": zones(&["z1", "z2"]),
                "ab12/os-availability-zone": zones(&["z1"]),
            }),
            renamed: None,
            notes: Arc::default(),
        }
    }

    /// The same, with a server for each group.
    fn built() -> Self {
        let mut fixture = Self::new();
        let server = |group: &str| {
            let metadata = json!({ "kedger-cluster-id": "c1", "kedger-purpose": format!("{group}-1"), "kedger-group": group });
            json!({ "id": group, "status": "ACTIVE", "metadata": metadata, "flavor": { "vcpus": 2, "ram": 4096 } })
        };
        fixture.replies["servers"] = json!([server("cp"), server("web")]);
        fixture
    }

    fn note(&self, note: &str) {
        self.notes.0.lock().unwrap().insert(note.to_owned());
    }

    fn manifests(&self) -> Manifests {
        let labels = json!({ "kops.k8s.io/cluster": "demo.test" });
        let documents = [
            ("Cluster", json!({ "name": "demo.test" }), &self.cluster),
            (
                "InstanceGroup",
                json!({ "name": "cp", "labels": labels }),
                &self.cp,
            ),
            (
                "InstanceGroup",
                json!({ "name": "web", "labels": labels }),
                &self.web,
            ),
        ];
        let sources = documents.map(|(kind, metadata, spec)| {
            let document = json!({ "apiVersion": "kops.k8s.io/v1alpha2", "kind": kind, "metadata": metadata, "spec": spec });
            Source {
                name: "c.json".into(),
                bytes: document.to_string().into(),
            }
        });
        let documents = kedger_spec::read(&sources).unwrap();
        kedger_spec::gather(documents, |_| None).unwrap().remove(0)
    }

    fn spec(&self) -> Spec {
        let rules = crate::rules();
        let checked = kedger_spec::check(&self.manifests(), &rules, &rules.defaults);
        checked.unwrap().spec
    }

    async fn project(&self) -> (Arc<Project>, Log) {
        let (replies, renamed) = (self.replies.clone(), self.renamed);
        let (client, log) = serve_all(&[], move |seen| {
            Some(match (seen.line.as_str(), renamed) {
                (LOGIN, Some((old, new))) => {
                    (201, seen.grant().to_string().replace(old, new).into())
                }
                (LOGIN, None) => (201, seen.grant()),
                ("GET /compute/v2.1/", _) => (200, json!({ "version": { "version": "2.100" } })),
                _ => reply(&replies, seen),
            })
        })
        .await;
        let owner = Owner {
            id: "c1".to_owned(),
            name: "demo.test".to_owned(),
            ssh_key: String::new(),
            secret: "hush".into(),
            environment: Default::default(),
            has_pools: false,
        };
        let project = Project::new(client.credentials().clone(), &owner, self.notes.clone());
        (Arc::new(project.unwrap()), log)
    }

    async fn preflight(&self) -> Result<(PreflightResult, Layout, OpenStackInventory), String> {
        let listeners = Listeners {
            api_port: 443,
            api_health_path: None,
            join_port: None,
        };
        let outcome = preflight::run(&self.project().await.0, &self.spec(), listeners).await;
        outcome.map_err(|failures| failures.iter().map(Failure::to_string).collect())
    }

    async fn layout(&self) -> Layout {
        self.preflight().await.unwrap().1
    }

    async fn assert_refused(&self, words: &str) {
        let said = self.preflight().await.err().unwrap_or_default();
        assert!(said.contains(words), "{words:?} is not in {said:?}");
    }

    async fn assert_noted(&self, words: &str) {
        let notes = self.preflight().await.unwrap().0.notes;
        assert!(notes.iter().any(|note| note.contains(words)), "{notes:#?}");
    }
}

fn zones(names: &[&str]) -> Value {
    let zones = names.iter().map(|name| json!({ "zoneName": name }));
    json!({ "availabilityZoneInfo": Vec::from_iter(zones) })
}

/// The description that marks a resource as the cluster's.
fn mark(purpose: &str) -> String {
    format!("kedger cluster demo.test c1: {purpose}")
}

/// A list that the script lacks is empty.
fn reply(replies: &Value, seen: &Seen) -> (u16, Value) {
    let path = seen
        .line
        .split('?')
        .next()
        .unwrap()
        .trim_end_matches("/detail");
    let last = path.rsplit('/').next().unwrap();
    let key = match last {
        "types" => "volume_types".to_owned(),
        _ => last.trim_start_matches("os-").replace('-', "_"),
    };
    let scripted = replies.as_object().unwrap().iter();
    let scripted = scripted.filter(|(end, _)| path.ends_with(&format!("/{end}")));
    match scripted
        .max_by_key(|(end, _)| end.len())
        .map(|(_, reply)| reply)
    {
        Some(Value::Number(status)) => (status.to_string().parse().unwrap(), json!({})),
        Some(Value::Array(list)) => (200, json!({ key: list })),
        Some(whole) => (200, whole.clone()),
        None => (200, json!({ key: [] })),
    }
}
