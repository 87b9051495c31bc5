//! `kedger_cluster`: a cluster, from its manifests.
//!
//! A refresh previews an update with the manifests that were last applied, and stores what it would
//! change as `drift`. A plan asks the cloud again only if there is drift or another configuration.

mod apply;
mod attributes;
mod plan;
mod read;

use std::sync::Arc;

use async_trait::async_trait;
use kedger_state::terraform::CLUSTER;

use self::attributes::{ATTRIBUTES, Settings};
use super::diagnostics::Diagnostics;
use crate::plugin::{Attribute, Call, Change, Object, Planned, Resource};

pub struct Cluster;

#[async_trait(?Send)]
impl Resource for Cluster {
    fn name(&self) -> &'static str {
        CLUSTER
    }

    fn description(&self) -> &'static str {
        "A Kubernetes cluster, from kedger's manifests."
    }

    fn attributes(&self) -> &'static [Attribute] {
        ATTRIBUTES
    }

    fn validate(&self, call: &Call, config: &Object) {
        let diagnostics = Diagnostics::new(call, config);
        diagnostics.check(Settings::of(config));
        diagnostics.check(attributes::documents(config));
    }

    async fn read(&self, call: &Call, state: Object) -> Option<Object> {
        read::refresh(&diagnostics(call, &state), state).await
    }

    async fn plan(&self, call: &Call, change: Change) -> Planned {
        plan::plan(&diagnostics(call, &change.proposed), change).await
    }

    async fn create(&self, call: &Call, planned: Object) -> Option<Object> {
        apply::create(&diagnostics(call, &planned), planned).await
    }

    async fn update(&self, call: &Call, prior: Object, planned: Object) -> Object {
        let updated = apply::update(&diagnostics(call, &planned), &prior, planned).await;
        updated.unwrap_or(prior)
    }

    async fn delete(&self, call: &Call, state: Object) -> Option<Object> {
        apply::delete(&diagnostics(call, &state), state).await
    }

    async fn import(&self, call: &Call, id: &str) -> Option<Object> {
        let diagnostics = diagnostics(call, &Object::default());
        diagnostics.check(read::import(&diagnostics, id).await)
    }
}

fn diagnostics(call: &Call, resource: &Object) -> Arc<Diagnostics> {
    Arc::new(Diagnostics::new(call, resource))
}
