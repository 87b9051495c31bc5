//! Objects of any kind, whose paths are found through API discovery.

use std::collections::BTreeMap;

use kube::Resource;
use kube::api::{DeleteParams, Patch, PatchParams, ValidationDirective};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request};
use serde_json::Value;
use tokio::sync::Mutex;

use super::{FIELD_MANAGER, Kube, KubeError, REQUEST_TIMEOUT, within};

/// Where an object is, or would be.
#[derive(Clone, Copy, Debug)]
pub struct Address<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    /// Ignored for a cluster-scoped kind.
    pub namespace: &'a str,
    pub name: &'a str,
}

/// A client for objects of any kind. It remembers the kinds that it has found.
pub struct AnyKind {
    kube: Kube,
    /// The plural, and whether it is namespaced, by API version and kind.
    kinds: Mutex<BTreeMap<(String, String), (String, bool)>>,
}

impl AnyKind {
    pub fn new(kube: Kube) -> Self {
        Self {
            kube,
            kinds: Mutex::default(),
        }
    }

    /// The live object. Returns `None` also if the server does not know the kind.
    pub async fn get(&self, address: Address<'_>) -> Result<Option<Value>, KubeError> {
        let getting = async {
            let collection = self.collection(address).await?;
            self.send(collection.get(address.name, &Default::default()))
                .await
        };
        unless_absent(getting.await)
    }

    /// Creates or changes an object by server-side apply, forcing any field conflicts.
    pub async fn apply(&self, address: Address<'_>, object: &Value) -> Result<(), KubeError> {
        self.patch(address, object, false).await.map(drop)
    }

    /// What [`AnyKind::apply`] would make of the object. Nothing is stored.
    pub async fn dry_run(&self, address: Address<'_>, object: &Value) -> Result<Value, KubeError> {
        self.patch(address, object, true).await
    }

    /// Whether the object exists, and applying it would change nothing.
    pub async fn is_applied(
        &self,
        address: Address<'_>,
        object: &Value,
    ) -> Result<bool, KubeError> {
        let live = self.get(address).await?;
        let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null()) else {
            return Ok(false);
        };
        match self.dry_run(address, object).await {
            Ok(applied) => Ok(essence(applied) == essence(live)),
            // The real apply will report what is wrong with it.
            Err(error) if error.status().is_some() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Deletes an object and its dependents, if it exists.
    pub async fn delete(&self, address: Address<'_>) -> Result<(), KubeError> {
        let deleting = async {
            let collection = self.collection(address).await?;
            self.send(collection.delete(address.name, &DeleteParams::background()))
                .await
        };
        unless_absent(deleting.await).map(drop)
    }

    /// Whether the server knows the kind, and it is cluster-scoped.
    pub async fn is_cluster_wide(&self, address: Address<'_>) -> Result<bool, KubeError> {
        let found = unless_absent(self.discover(address).await)?;
        Ok(found.is_some_and(|(_, namespaced)| !namespaced))
    }

    /// Whether the server knows the kind.
    pub async fn knows(&self, address: Address<'_>) -> Result<bool, KubeError> {
        Ok(unless_absent(self.discover(address).await)?.is_some())
    }

    /// The kinds that the server was last seen to have in an API version.
    pub async fn kinds_seen_in(&self, api_version: &str) -> Vec<String> {
        let kinds = self.kinds.lock().await;
        let within = kinds.keys().filter(|(version, _)| version == api_version);
        within.map(|(_, kind)| kind.clone()).collect()
    }

    async fn patch(
        &self,
        address: Address<'_>,
        object: &Value,
        dry_run: bool,
    ) -> Result<Value, KubeError> {
        let mut params = PatchParams::apply(FIELD_MANAGER).force();
        params.dry_run = dry_run;
        params.field_validation = Some(ValidationDirective::Strict);
        let collection = self.collection(address).await?;
        let request = collection.patch(address.name, &params, &Patch::Apply(object));
        self.send(request).await.map_err(|error| match error {
            // The API server reports an object that does not fit its schema as a server error.
            KubeError::Api {
                status: 500,
                message,
            } if message.contains("typed patch object") => KubeError::Api {
                status: 422,
                message,
            },
            error => error,
        })
    }

    async fn collection(&self, address: Address<'_>) -> Result<Request, KubeError> {
        let (plural, namespaced) = self.discover(address).await?;
        let api_version = address.api_version;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = GroupVersionKind::gvk(group, version, address.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, &plural);
        let namespace = namespaced.then_some(address.namespace);
        Ok(Request::new(DynamicObject::url_path(&resource, namespace)))
    }

    /// A miss is not cached, since the kind's CRD may be about to be installed.
    async fn discover(&self, address: Address<'_>) -> Result<(String, bool), KubeError> {
        let Address {
            api_version, kind, ..
        } = address;
        let key = (api_version.to_owned(), kind.to_owned());
        let mut kinds = self.kinds.lock().await;
        if !kinds.contains_key(&key) {
            let client = self.kube.client();
            let listed = match api_version.contains('/') {
                true => {
                    within(
                        REQUEST_TIMEOUT,
                        client.list_api_group_resources(api_version),
                    )
                    .await
                }
                false => within(REQUEST_TIMEOUT, client.list_core_api_resources(api_version)).await,
            };
            let resources = unless_absent(listed)?
                .into_iter()
                .flat_map(|list| list.resources);
            // Those with a slash are subresources.
            for resource in resources.filter(|resource| !resource.name.contains('/')) {
                let key = (api_version.to_owned(), resource.kind);
                kinds.insert(key, (resource.name, resource.namespaced));
            }
        }
        kinds.get(&key).cloned().ok_or_else(|| KubeError::Api {
            status: 404,
            message: format!("it has no kind {kind} in {api_version}"),
        })
    }

    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Value, KubeError> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let text = within(REQUEST_TIMEOUT, self.kube.client().request_text(request)).await?;
        // The client's own parser would log a body that it cannot parse, even a Secret.
        Ok(serde_json::from_str(&text).map_err(kube::Error::SerdeError)?)
    }
}

fn unless_absent<T>(outcome: Result<T, KubeError>) -> Result<Option<T>, KubeError> {
    match outcome {
        Err(error) if error.is_not_found() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// An object without what the server and its controllers keep changing.
fn essence(mut object: Value) -> Value {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        for key in ["managedFields", "resourceVersion", "generation"] {
            metadata.remove(key);
        }
    }
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
        if fields.contains_key("aggregationRule") {
            fields.remove("rules");
        }
    }
    object
}
