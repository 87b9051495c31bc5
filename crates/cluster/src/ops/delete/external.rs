//! Deleting a cluster whose state is lost, by the ownership labels or tags on its resources.

use futures::future::join_all;
use kedger_cloud::Provider;
use kedger_engine::Failure;
use kedger_plan::state::{ClusterRecord, RECORD};
use kedger_state::ClusterStore;

use super::{Delete, Deletion};
use crate::store::writer::StateWriter;
use crate::{Error, Kedger};

/// What narrows the search for a cluster that has no state.
#[derive(Clone, Debug, Default)]
pub struct External {
    /// The cloud to search, in place of all.
    pub cloud: Option<String>,
    /// Which of several clusters of one name is meant.
    pub id: Option<String>,
}

struct Candidate {
    provider: &'static dyn Provider,
    id: String,
}

impl Kedger {
    /// Removes every resource whose ownership labels or tags prove it to be the cluster's. It
    /// writes to no state and no kubeconfig, and takes no lock.
    pub async fn delete_external(
        &self,
        name: &str,
        external: &External,
        delete: Delete,
    ) -> Result<Deletion, Error> {
        let store = self.store.cluster(name)?;
        // A user who gives the ID has identified the cluster. Otherwise every check must succeed.
        let must_be_sure = delete.apply && external.id.is_none();
        let looking = async {
            let found = self.find(name, external, must_be_sure).await?;
            require_lost(&store, &found.id, must_be_sure).await?;
            Ok(found)
        };
        let Candidate { provider, id } = self.unless_interrupted(looking).await?;
        let rules = provider.rules();
        self.note(format!(
            "found {name} in the cloud {}, with the ID {id}",
            rules.name
        ));
        let state = StateWriter::new(ClusterRecord::new(id, rules.name, rules.defaults), None);
        let cloud = self.cloud_of(name, None, &state)?;
        self.clear(name, &*cloud, delete).await
    }

    async fn find(
        &self,
        name: &str,
        external: &External,
        must_be_sure: bool,
    ) -> Result<Candidate, Error> {
        let providers = match &external.cloud {
            Some(cloud) => vec![self.dependencies.provider(Some(cloud), None)?],
            None => self.dependencies.providers.to_vec(),
        };
        let answers = join_all(
            providers
                .iter()
                .map(|provider| provider.discover(name, &self.dependencies.environment)),
        )
        .await;
        let mut found = Vec::new();
        for (provider, answer) in providers.into_iter().zip(answers) {
            match answer {
                Ok(ids) => found.extend(ids.into_iter().map(|id| Candidate { provider, id })),
                Err(failure) if external.cloud.is_some() => return Err(failure.into()),
                Err(failure)
                    if must_be_sure && provider.has_credentials(&self.dependencies.environment) =>
                {
                    let cloud = provider.rules().name;
                    let unsearched = format!(
                        "the cloud {cloud} could not be searched, and may have a cluster named {name}"
                    );
                    let unsearched = Failure::permanent(unsearched).with("cause", failure.message);
                    return Err(unsearched
                        .help("say which cluster is meant with --cloud or --id")
                        .into());
                }
                Err(failure) => {
                    let cloud = provider.rules().name;
                    self.note(format!(
                        "the cloud {cloud} was not searched: {}",
                        failure.message
                    ));
                }
            }
        }
        Ok(choose(name, found, external.id.as_deref())?)
    }
}

/// Fails if the store still has the cluster's state or, with `must_be_sure`, if it cannot be read.
async fn require_lost(store: &ClusterStore, id: &str, must_be_sure: bool) -> Result<(), Failure> {
    let (name, address) = (store.name(), store.address());
    match store.read::<ClusterRecord>(RECORD).await {
        Ok(Some(record)) if record.id == id => Err(Failure::permanent(format!(
            "the state of {name} is not lost: it is in {address}"
        ))
        .help("leave out --external; the state identifies its resources better than their labels or tags do")),
        Ok(_) | Err(kedger_state::Error::Damaged { .. }) => Ok(()),
        Err(error) if must_be_sure => Err(Failure::permanent(format!(
            "the state of {name} may not be lost: {error}"
        ))
        .help(format!("if it is, add --id {id}"))),
        Err(_) => Ok(()),
    }
}

fn choose(name: &str, mut found: Vec<Candidate>, id: Option<&str>) -> Result<Candidate, Failure> {
    let lines = found
        .iter()
        .map(|one| format!("{} in {}", one.id, one.provider.rules().name));
    let all = lines.collect::<Vec<_>>().join("\n");
    found.retain(|one| id.is_none_or(|id| one.id == id));
    let (message, help) = match (found.pop(), id) {
        (Some(one), _) if found.is_empty() => return Ok(one),
        (Some(_), _) => (
            format!("several clusters are named {name}"),
            "choose one with --id; without --yes, that lists what it owns",
        ),
        (None, Some(id)) if !all.is_empty() => (
            format!("no cluster named {name} has the ID {id}"),
            "give --id one of these",
        ),
        (None, _) => (
            format!("nothing is marked as belonging to a cluster named {name}"),
            "check the name, and that the credentials are those of its project",
        ),
    };
    Err(Failure::permanent(message).with("found", all).help(help))
}
