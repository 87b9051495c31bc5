//! Deleting a cluster whose state is lost, by the marks on what it owns.

use futures::future::join_all;
use kedger_cloud::Provider;
use kedger_engine::Failure;

use super::{Delete, Deletion, Guard};
use crate::cluster::open_cloud;
use crate::ledger::Ledger;
use crate::record::{RECORD, Record};
use crate::{Error, Kedger, clouds};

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
    /// Removes all that a cluster's marks prove to be its own. It writes to no state and no
    /// kubeconfig, and takes no lock.
    pub async fn delete_external(
        &self,
        name: &str,
        external: &External,
        delete: Delete,
    ) -> Result<Deletion, Error> {
        let store = self.store.cluster(name)?;
        let Candidate { provider, id } = self.unless_interrupted(self.find(name, external)).await?;
        // A store that cannot be read is what this is for.
        let stored = self.unless_interrupted(async { Ok(store.read::<Record>(RECORD).await) });
        if matches!(stored.await?, Ok(Some(record)) if record.id == id) {
            let failure = Failure::permanent(format!(
                "the state of {name} is not lost: it is in {}",
                store.address()
            ));
            return Err(failure
                .help("leave out --external; the state proves more than the marks do")
                .into());
        }
        let rules = provider.rules();
        self.note(format!(
            "found {name} in the cloud {}, with the ID {id}",
            rules.name
        ));
        let ledger = Ledger::new(Record::new(id, rules.name, rules.defaults), None);
        let cloud = open_cloud(provider, name, None, &ledger)?;
        self.clear(name, &*cloud, Guard::Mark, delete).await
    }

    async fn find(&self, name: &str, external: &External) -> Result<Candidate, Error> {
        let providers = match &external.cloud {
            Some(cloud) => vec![clouds::provider(Some(cloud), None)?],
            None => clouds::PROVIDERS.to_vec(),
        };
        let answers = join_all(providers.iter().map(|provider| provider.discover(name))).await;
        let mut found = Vec::new();
        for (provider, answer) in providers.into_iter().zip(answers) {
            match answer {
                Ok(ids) => found.extend(ids.into_iter().map(|id| Candidate { provider, id })),
                Err(failure) if external.cloud.is_some() => return Err(failure.into()),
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
