//! Listing resources by their type, which needs a login but no cluster.

use kedger_engine::Failure;
use serde_json::Value;

use crate::api::{Client, Error, Service};
use crate::model::{Resource, read};

/// Everything of a kind that passes the service's filters.
pub(crate) async fn list<T: Resource>(
    client: &Client,
    query: &[(&str, &str)],
) -> Result<Vec<T>, Failure> {
    Ok(list_at(client, &list_path::<T>(), query).await?)
}

pub(crate) fn list_path<T: Resource>() -> String {
    match T::PATH {
        // These list only names, unless asked for more.
        "servers" | "flavors" | "volumes" | "snapshots" | "backups" => {
            format!("{}/detail", T::PATH)
        }
        path => path.to_owned(),
    }
}

/// The project's own. Neutron and Octavia would show an administrator every project's.
pub(crate) async fn list_own<T: Resource>(client: &Client) -> Result<Vec<T>, Failure> {
    let project = client.session().await?.project_id;
    match T::SERVICE {
        Service::Network | Service::Balancer => list(client, &[("project_id", &project)]).await,
        _ => list(client, &[]).await,
    }
}

/// Everything of a kind whose path holds another resource's ID.
pub(crate) async fn list_at<T: Resource>(
    client: &Client,
    path: &str,
    query: &[(&str, &str)],
) -> Result<Vec<T>, Error> {
    let key = format!("{}s", T::KEY);
    let values: Vec<Value> = client.list(T::SERVICE, path, &key, query).await?;
    // Nova wraps each keypair of a list once more.
    let unwrap = |mut value: Value| value.get_mut(T::KEY).map(Value::take).unwrap_or(value);
    Ok(values
        .into_iter()
        .map(unwrap)
        .map(read)
        .collect::<Result<_, _>>()?)
}

/// The same, or `None` if the cloud lacks that kind of resource or forbids the user to list it.
pub(crate) async fn list_if_allowed<T: Resource>(
    client: &Client,
    path: &str,
    query: &[(&str, &str)],
) -> Result<Option<Vec<T>>, Failure> {
    if !client.has(T::SERVICE).await? {
        return Ok(None);
    }
    match list_at(client, path, query).await {
        Err(error) if matches!(error.status, Some(403..=406)) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
