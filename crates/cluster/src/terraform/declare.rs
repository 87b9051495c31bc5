//! Storing all of a cluster's manifests at once, for a front end that has them all every time.

use kedger_plan::state::{ClusterRecord, RECORD};
use kedger_spec::{Document, Kind, Problem, Problems};
use kedger_state::ClusterStore;
use serde_json::Value;

use crate::cluster::required;
use crate::ops::create::Mode;
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

const NETWORK: &str = "spec.networkID";
const RANGE: &str = "spec.networkCIDR";

impl Kedger {
    /// Makes these the manifests of a cluster that has its identity, in place of all that it had.
    /// It returns the warnings about them.
    pub async fn declare(
        &self,
        name: &str,
        mut documents: Vec<Document>,
    ) -> Result<Vec<Problem>, Error> {
        let store = self.store.cluster(name)?;
        let record: ClusterRecord = required(&store, RECORD).await?;
        let cluster = the_cluster(&mut documents)?;
        if cluster.name() != name {
            let message = format!("must be {name}, as in the cluster's identity");
            return Err(Problems::from(cluster.problem("metadata.name", message)).into());
        }
        if field(cluster, "cloudProvider") != record.cloud.as_str() {
            let message = format!("must be {}, as in the cluster's identity", record.cloud);
            return Err(Problems::from(cluster.problem("spec.cloudProvider", message)).into());
        }
        if let Some(range) = self.borrowed_range(&store, record, cluster).await? {
            (cluster.set(&format!("{RANGE}={range}"), NETWORK)).map_err(Problems::from)?;
        }
        self.accept(documents, Mode::Declare).await
    }

    /// The CIDR of a network that the manifest names without one, since the network may not have
    /// existed when the manifest was written. The cloud is asked only the first time.
    async fn borrowed_range(
        &self,
        store: &ClusterStore,
        record: ClusterRecord,
        cluster: &Document,
    ) -> Result<Option<String>, Error> {
        let network = match field(cluster, "networkID") {
            _ if !field(cluster, "networkCIDR").is_null() => return Ok(None),
            Value::String(name) => name.clone(),
            Value::Number(id) => id.to_string(),
            _ => return Ok(None),
        };
        if !record.built_with.is_empty() {
            let stored = store.manifests().await?.cluster;
            return Ok(field(&stored, "networkCIDR").as_str().map(str::to_owned));
        }
        let cloud = self.cloud_of(store.name(), None, &StateWriter::new(record, None))?;
        let asking = async { Ok(cloud.network_range(&network).await?) };
        let range = self.unless_interrupted(asking).await?;
        Ok(range.map(|range| range.to_string()))
    }
}

/// The one `Cluster` among manifests.
pub fn the_cluster(documents: &mut [Document]) -> Result<&mut Document, Problems> {
    let mut clusters = (documents.iter_mut()).filter(|one| one.kind() == Kind::Cluster);
    match (clusters.next(), clusters.next()) {
        (Some(cluster), None) => Ok(cluster),
        (_, second) => {
            let place = second.and_then(|second| second.place("kind"));
            Err(Problem::new(place, "the manifests must have exactly one Cluster").into())
        }
    }
}

fn field<'a>(cluster: &'a Document, key: &str) -> &'a Value {
    &cluster.value()["spec"][key]
}
