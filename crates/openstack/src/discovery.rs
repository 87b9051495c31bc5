//! Finding a cluster by its name alone, when its state is lost.

use std::collections::BTreeSet;

use kedger_cloud::Environment;
use kedger_engine::Failure;

use crate::api::{Client, Service};
use crate::credentials::Credentials;
use crate::listing::list_own;
use crate::model::{Network, Port, Resource, Router, SecurityGroup, Server, Subnet, Volume};

/// The IDs on whatever is marked with that name.
pub(crate) async fn cluster_ids(
    name: &str,
    environment: &Environment,
) -> Result<Vec<String>, Failure> {
    let client = &Client::new(Credentials::from_environment(environment)?)?;
    let volumes = async {
        match client.has(Service::Volume).await? {
            true => owners::<Volume>(client, name).await,
            false => Ok(Vec::new()),
        }
    };
    // All other resources of a cluster depend on one of these.
    let (a, b, c, d, e, f, g) = tokio::try_join!(
        owners::<Network>(client, name),
        owners::<Subnet>(client, name),
        owners::<Router>(client, name),
        owners::<SecurityGroup>(client, name),
        owners::<Port>(client, name),
        owners::<Server>(client, name),
        volumes,
    )?;
    Ok(BTreeSet::from_iter([a, b, c, d, e, f, g].concat())
        .into_iter()
        .collect())
}

/// The IDs of the clusters of that name that own a resource of this kind in the project.
async fn owners<T: Resource>(client: &Client, cluster: &str) -> Result<Vec<String>, Failure> {
    let things: Vec<T> = list_own(client).await?;
    let marks = things
        .iter()
        .filter_map(Resource::mark)
        .filter(|mark| mark.cluster == cluster);
    Ok(marks.map(|mark| mark.id.to_owned()).collect())
}
