//! What every step needs: the API client, and helpers to identify the cluster's resources.

pub(crate) mod cluster_token;

use std::sync::Arc;

use kedger_cloud::{Owner, ProviderState};
use kedger_engine::Failure;
use ring::digest::{SHA256, digest};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use self::cluster_token::ClusterToken;
use crate::api::{Client, Error, Id, Network, Resource, Server, Volume};
use crate::catalogue::Catalogue;
use crate::credentials::Credentials;
use crate::ids::Ids;
use crate::labels::{CLUSTER, Naming, OWNER_LABEL, POOL};
use crate::notes::{Note, Notes};

pub(crate) struct Project {
    pub credentials: Credentials,
    pub cluster_token: ClusterToken,
    pub client: Client,
    pub naming: Naming,
    pub notes: Notes,
    pub ids: Ids,
    pub catalogue: OnceCell<Catalogue>,
    /// A lock, since a network takes one subnet or route change at a time. It caches the network as read
    /// when no earlier attempt was in progress, until a failure makes that copy stale.
    pub network_turn: Mutex<Option<Network>>,
    /// Whether the provider state lacks the token that is noted before anything is created.
    pub state_is_lost: bool,
    token_noted: OnceCell<()>,
    /// The latest list of the cluster's servers, and when it was asked for.
    servers: Mutex<Option<(Instant, Vec<Server>)>>,
}

impl Project {
    pub fn new(
        credentials: Credentials,
        owner: &Owner,
        provider_state: Arc<dyn ProviderState>,
    ) -> Result<Self, Failure> {
        let notes = Notes(provider_state);
        Ok(Self {
            state_is_lost: !notes
                .all()
                .iter()
                .any(|note| matches!(note, Note::Token(_))),
            client: Client::new(credentials.clone())?,
            credentials,
            cluster_token: ClusterToken::find(owner)?,
            naming: Naming(owner.clone()),
            notes,
            ids: Ids::default(),
            catalogue: OnceCell::new(),
            network_turn: Mutex::default(),
            token_noted: OnceCell::new(),
            servers: Mutex::default(),
        })
    }

    /// Identifies the token in the provider state without revealing it.
    pub fn token_note(&self) -> Note {
        let token = self.credentials.token.expose_secret();
        let hash = digest(&SHA256, format!("{} {token}", self.naming.0.id).as_bytes());
        Note::Token(format!("{:.16}", hex::encode(hash)))
    }

    /// Call this before creating or deleting anything: an empty inventory is trusted only with a
    /// token that has been seen to belong to the cluster's project.
    pub async fn note_token(&self) -> Result<(), Failure> {
        let noting = || async { self.notes.write(&self.token_note()).await };
        self.token_noted.get_or_try_init(noting).await.copied()
    }

    /// Creates a resource with the cluster's labels. After an ambiguous failure, [`Self::find`] it.
    pub async fn create<T: Resource>(&self, name: &str, fields: Value) -> Result<T, Error> {
        self.note_token().await?;
        let made = self.client.create(&self.naming.body(name, fields)).await;
        made.inspect(|thing| self.ids.insert(name, thing))
    }

    pub async fn delete<T: Resource>(&self, id: Id) -> Result<(), Failure> {
        self.note_token().await?;
        self.client.delete::<T>(id).await
    }

    /// The cluster's resource of that name, if any. One that belongs to someone else is an error.
    pub async fn find<T: Resource>(&self, name: &str) -> Result<Option<T>, Failure> {
        let mut named: Vec<T> = self.client.list(&[("name", name.to_owned())]).await?;
        named.sort_by_key(|thing| self.naming.owns(thing));
        match named.pop() {
            Some(thing) if !self.naming.owns(&thing) => Err(name_taken(&thing)),
            ours => Ok(ours.inspect(|thing| self.ids.insert(name, thing))),
        }
    }

    /// The current state of a resource that a step depends on.
    pub async fn read<T: Resource>(&self, id: Id) -> Result<T, Failure> {
        self.client.get(id).await?.ok_or_else(|| {
            Failure::permanent(format!("{} {id} has been deleted meanwhile", T::KIND))
                .help("run this again")
        })
    }

    pub async fn owned<T: Resource>(&self) -> Result<Vec<T>, Failure> {
        let selector = [("label_selector", self.naming.selector())];
        let mut things: Vec<T> = self.client.list(&selector).await?;
        things.retain(|thing| self.naming.owns(thing));
        Ok(things)
    }

    pub async fn data_volumes(&self) -> Result<Vec<Volume>, Failure> {
        let selector = [("label_selector", self.naming.data_selector())];
        self.client.list(&selector).await
    }

    /// The cluster's servers, with those of its pools that do not carry its ID.
    pub async fn all_servers(&self) -> Result<Vec<Server>, Failure> {
        let unmarked = async {
            let selector = [("label_selector", format!("{POOL},!{OWNER_LABEL}"))];
            match self.naming.0.has_pools {
                true => self.client.list::<Server>(&selector).await,
                false => Ok(Vec::new()),
            }
        };
        let (mut servers, unmarked) = tokio::try_join!(self.owned::<Server>(), unmarked)?;
        servers.extend(unmarked.into_iter().filter(|one| self.naming.owns(one)));
        Ok(servers)
    }

    /// One of the cluster's servers as it is now. Steps that ask together share one list.
    pub async fn server(&self, id: Id) -> Result<Option<Server>, Failure> {
        let asked = Instant::now();
        // Lets the other steps that the same poll woke get here before the list is fetched.
        tokio::task::yield_now().await;
        let mut latest = self.servers.lock().await;
        if latest.as_ref().is_none_or(|(at, _)| *at < asked) {
            *latest = Some((Instant::now(), self.owned().await?));
        }
        let mut servers = latest.iter().flat_map(|(_, servers)| servers);
        match servers.find(|server| server.id() == id) {
            Some(server) => Ok(Some(server.clone())),
            // A deletion between two pages hides one server from a list.
            None => self.client.get(id).await,
        }
    }
}

pub(crate) fn name_taken<T: Resource>(thing: &T) -> Failure {
    let (kind, name, id) = (T::KIND, thing.name(), thing.id());
    let failure = Failure::permanent(format!(
        "the project has a {kind} named {name} (ID {id}) that is not this cluster's"
    ));
    failure.help(match thing.label(CLUSTER).zip(thing.label(OWNER_LABEL)) {
        Some((cluster, id)) => format!(
            "kedger made it for a cluster {cluster} with the ID {id}. If that is yours, name its store with --state, or run `kedger recover state`; otherwise give this cluster another name"
        ),
        None => format!("give the cluster another name, or rename that {kind}"),
    })
}
