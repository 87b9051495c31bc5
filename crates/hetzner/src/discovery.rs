//! Finding a cluster by its name alone, when its state is lost.

use std::collections::BTreeSet;

use kedger_cloud::Environment;
use kedger_engine::Failure;

use crate::api::{
    Balancer, Client, Firewall, Network, PlacementGroup, Resource, Server, SshKey, Volume,
};
use crate::credentials::Credentials;
use crate::labels::{CLUSTER, OWNER_LABEL};

/// The cluster IDs on all resources labelled with that name. Any one resource may be all that is left.
pub(crate) async fn cluster_ids(
    name: &str,
    environment: &Environment,
) -> Result<Vec<String>, Failure> {
    let client = Client::new(Credentials::from_environment(environment)?)?;
    let found = tokio::try_join!(
        ids::<Server>(&client, name),
        ids::<Volume>(&client, name),
        ids::<Network>(&client, name),
        ids::<Firewall>(&client, name),
        ids::<Balancer>(&client, name),
        ids::<PlacementGroup>(&client, name),
        ids::<SshKey>(&client, name),
    )?;
    let all: BTreeSet<_> = <[_; 7]>::from(found).into_iter().flatten().collect();
    Ok(all.into_iter().collect())
}

async fn ids<T: Resource>(client: &Client, name: &str) -> Result<Vec<String>, Failure> {
    let selector = [("label_selector", format!("{CLUSTER}={name}"))];
    let things: Vec<T> = client.list(&selector).await?;
    let ids = things.iter().filter_map(|thing| thing.label(OWNER_LABEL));
    Ok(ids.map(str::to_owned).collect())
}
