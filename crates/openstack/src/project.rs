//! What every step needs: the API client, and helpers to identify the cluster's resources.

use std::sync::Arc;
use std::time::Duration;

use kedger_cloud::{Owner, ProviderState};
use kedger_engine::{Failure, FailureKind};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::api::{Client, Error, Service};
use crate::credentials::Credentials;
use crate::listing::{list, list_if_allowed, list_own};
use crate::marks::{API, OwnershipMarks};
use crate::model::{Balancer, Resource, Route, Router, Server, Volume, read};
use crate::notes::{Notes, Topic};
use crate::watch::{LONGEST_PAUSE, PAUSE, Watch};

/// The microversion from which Nova tags a server as it makes it.
pub(crate) const SERVER_TAGS: u16 = 52;

/// The seconds between checks for what a lost request created. Their sum exceeds such a request's time.
const STRAGGLING: [u64; 3] = [1, 3, 6];
const SOMETHING: &str = "something";

pub(crate) struct Project {
    pub client: Client,
    pub marks: OwnershipMarks,
    pub notes: Notes,
    /// How many create requests are in flight.
    under_way: Mutex<usize>,
    servers: Watch<Server>,
    volumes: Watch<Volume>,
}

/// Polls for what an ambiguous request created. OpenStack continues a request whose connection is
/// lost, and would create a duplicate if it were sent again meanwhile.
pub(crate) async fn patiently<T, F>(look: impl Fn() -> F) -> Result<Option<T>, Failure>
where
    F: Future<Output = Result<Option<T>, Failure>>,
{
    for seconds in STRAGGLING {
        if let Some(found) = look().await? {
            return Ok(Some(found));
        }
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }
    look().await
}

/// A conflict may be with the resource itself, made by a request whose sender was killed.
pub(crate) fn not_created(error: Error) -> Failure {
    let hopeless = error.kind.starts_with("IpAddress") || error.kind.starts_with("ExternalIp");
    let conflict = error.status == Some(409);
    let mut failure = Failure::from(error);
    if hopeless {
        failure.kind = FailureKind::Permanent;
    }
    if conflict {
        failure.in_doubt()
    } else {
        failure
    }
}

impl Project {
    pub fn new(
        credentials: Credentials,
        owner: &Owner,
        provider_state: Arc<dyn ProviderState>,
    ) -> Result<Self, Failure> {
        Ok(Self {
            client: Client::new(credentials)?,
            marks: OwnershipMarks(owner.clone()),
            notes: Notes(provider_state),
            under_way: Mutex::default(),
            servers: Watch::default(),
            volumes: Watch::default(),
        })
    }

    /// Refuses credentials of a project or a region in which the cluster would seem to be gone.
    pub async fn check_location(&self) -> Result<(), Failure> {
        let here = self.home().await?;
        let Some(home) = self.notes.get(Topic::Home).filter(|home| *home != here) else {
            return Ok(());
        };
        let source = &self.client.credentials().source;
        Err(Failure::permanent(format!(
            "{} lives in {home}, not in {here}",
            self.marks.0.name
        ))
        .with("source", source)
        .help("use that project's credentials, and that region"))
    }

    /// Sends a create request, after storing the notes that must precede it.
    pub async fn making<T>(&self, request: impl Future<Output = T>) -> Result<T, Failure> {
        let mut under_way = self.under_way.lock().await;
        self.notes.add(Topic::Home, &self.home().await?).await?;
        self.notes.add(Topic::Making, SOMETHING).await?;
        *under_way += 1;
        drop(under_way);
        let outcome = request.await;
        let mut under_way = self.under_way.lock().await;
        *under_way -= 1;
        if *under_way == 0 {
            // A leftover note only causes a wait, and the request's result must not be lost.
            _ = self.notes.remove_note(Topic::Making, SOMETHING).await;
        }
        Ok(outcome)
    }

    /// Lets the requests of a run that was killed take effect, so that a list shows what they made.
    pub async fn outlast_earlier_run(&self) -> Result<(), Failure> {
        if self.notes.get(Topic::Making).is_some() {
            tokio::time::sleep(Duration::from_secs(STRAGGLING.iter().sum())).await;
        }
        self.notes.remove_note(Topic::Making, SOMETHING).await
    }

    async fn home(&self) -> Result<String, Failure> {
        let session = self.client.session().await?;
        let region = session.region.map(|region| format!(" of region {region}"));
        Ok(format!(
            "project {}{}",
            session.project_id,
            region.unwrap_or_default()
        ))
    }

    /// The project's own resources of a kind.
    pub async fn list<T: Resource>(&self) -> Result<Vec<T>, Failure> {
        list_own(&self.client).await
    }

    /// The same, or nothing on a cloud without the service.
    pub async fn list_if_served<T: Resource>(&self) -> Result<Vec<T>, Failure> {
        match self.client.has(T::SERVICE).await? {
            true => self.list().await,
            false => Ok(Vec::new()),
        }
    }

    pub async fn get<T: Resource>(&self, id: &str) -> Result<Option<T>, Failure> {
        let value = self.client.get(T::SERVICE, &path::<T>(id), T::KEY).await?;
        value.map(read).transpose()
    }

    /// The current state of a resource that a step depends on.
    pub async fn require<T: Resource>(&self, id: &str) -> Result<T, Failure> {
        self.get(id).await?.ok_or_else(|| vanished::<T>(id))
    }

    /// The cluster's resource for a purpose, if there is one.
    pub async fn find<T: Resource>(&self, purpose: &str) -> Result<Option<T>, Failure> {
        let mut things = self.list::<T>().await?.into_iter();
        Ok(things.find(|thing| self.marks.purpose(thing) == Some(purpose)))
    }

    /// The same, [`patiently`].
    pub async fn look<T: Resource>(&self, purpose: &str) -> Result<Option<T>, Failure> {
        patiently(|| self.find(purpose)).await
    }

    /// The project's load balancers. Many clouds show them only to users with a role for that.
    pub async fn balancers(&self) -> Result<Vec<Balancer>, Failure> {
        let project = self.client.session().await?.project_id;
        let listed =
            list_if_allowed(&self.client, Balancer::PATH, &[("project_id", &project)]).await?;
        if listed.is_none() && self.notes.get(Topic::Address(API)).is_some() {
            let failure = Failure::permanent(
                "the cluster has a load balancer, and this login finds no Octavia that answers it",
            );
            return Err(failure.help("the user may need the role load-balancer_member"));
        }
        Ok(listed.unwrap_or_default())
    }

    /// Creates a resource, whose fields must hold its mark. After an ambiguous failure, [`Self::look`] for it.
    pub async fn create<T: Resource>(&self, fields: Value) -> Result<T, Failure> {
        self.create_with(json!({ T::KEY: fields })).await
    }

    /// The same, from a whole body.
    pub async fn create_with<T: Resource>(&self, body: Value) -> Result<T, Failure> {
        let reply = self
            .making(self.client.post(T::SERVICE, T::PATH, T::KEY, &body))
            .await?;
        let made = read(reply.map_err(not_created)?)?;
        if T::SERVICE == Service::Network {
            self.require_marks(std::slice::from_ref(&made)).await?;
        }
        Ok(made)
    }

    /// Some reimplementations of Neutron silently drop descriptions. No later run could find what they
    /// have just made, so it is deleted again.
    pub async fn require_marks<T: Resource>(&self, made: &[T]) -> Result<(), Failure> {
        let mut is_dropped = false;
        for thing in made.iter().filter(|thing| !self.marks.owns(*thing)) {
            // The reply to a creation may leave out what has been stored.
            let stored = self.get::<T>(thing.id()).await.map_err(Failure::in_doubt)?;
            is_dropped |= stored.is_some_and(|stored| !self.marks.owns(&stored));
        }
        if !is_dropped {
            return Ok(());
        }
        let mut failure = Failure::permanent(format!(
            "Neutron does not store the description of a {}, by which kedger knows what is the cluster's",
            T::KIND
        ));
        for thing in made {
            if let Err(error) = self.delete::<T>(thing.id()).await {
                failure = failure.with("left", format!("{}: {}", thing.id(), error.message));
            }
        }
        Err(failure.help("this cloud is not supported; `kedger delete cluster` removes the rest"))
    }

    pub async fn update<T: Resource>(&self, id: &str, fields: Value) -> Result<T, Failure> {
        let body = json!({ T::KEY: fields });
        read(
            self.client
                .put(T::SERVICE, &path::<T>(id), T::KEY, &body)
                .await?,
        )
    }

    pub async fn delete<T: Resource>(&self, id: &str) -> Result<(), Error> {
        self.client.delete(T::SERVICE, &path::<T>(id)).await
    }

    /// Sends a request about a server. The caller checks the server first, so it is safe to retry.
    pub async fn command(&self, server: &str, at: &str, body: Value) -> Result<Value, Failure> {
        let path = format!("servers/{server}/{at}");
        self.client
            .post(Service::Compute, &path, "", &body)
            .await
            .map_err(|error| Failure::from(error).repeatable())
    }

    /// One of the cluster's servers, from the next poll, which all waiting steps share.
    pub async fn next_server(&self, id: &str) -> Result<Option<Server>, Failure> {
        let fetch = async {
            let tag = self.marks.tag();
            let tagged = self.client.microversion(Service::Compute).await? >= SERVER_TAGS;
            list(&self.client, tagged.then_some(("tags", &*tag)).as_slice()).await
        };
        self.or_get(self.servers.next(id, fetch).await?, id).await
    }

    /// A volume, from the next poll, which all waiting steps share.
    pub async fn next_volume(&self, id: &str) -> Result<Option<Volume>, Failure> {
        self.or_get(self.listed_volume(id).await?, id).await
    }

    /// The same, for one that is expected to be gone.
    pub async fn listed_volume(&self, id: &str) -> Result<Option<Volume>, Failure> {
        self.volumes.next(id, self.list()).await
    }

    /// A list misses what was soft-deleted, has lost its tag, or moved between two pages.
    async fn or_get<T: Resource>(&self, listed: Option<T>, id: &str) -> Result<Option<T>, Failure> {
        match listed {
            Some(thing) => Ok(Some(thing)),
            None => self.get(id).await,
        }
    }
}

fn path<T: Resource>(id: &str) -> String {
    format!("{}/{id}", T::PATH)
}

pub(crate) fn vanished<T: Resource>(name: &str) -> Failure {
    Failure::permanent(format!("{} {name} has been deleted meanwhile", T::KIND))
        .help("run this again")
}

/// Does `add_extraroutes` or `remove_extraroutes`, which leave others' changes intact.
pub(crate) async fn change_routes(
    project: &Project,
    id: &str,
    action: &str,
    routes: &[Route],
) -> Result<(), Failure> {
    let path = format!("{}/{id}/{action}", Router::PATH);
    let body = json!({ "router": { "routes": routes } });
    match project
        .client
        .put::<Value>(Router::SERVICE, &path, "", &body)
        .await
    {
        Ok(_) => Ok(()),
        // Before 2019, Neutron could only replace the whole list.
        Err(error) if error.status == Some(404) => {
            let is_adding = action.starts_with("add");
            let mut router = match project.get::<Router>(id).await? {
                Some(router) => router,
                None if is_adding => return Err(vanished::<Router>(id)),
                None => return Ok(()),
            };
            router.routes.retain(|route| !routes.contains(route));
            if is_adding {
                router.routes.extend_from_slice(routes);
            }
            project
                .update::<Router>(id, json!({ "routes": router.routes }))
                .await
                .map(drop)
        }
        Err(error) if error.kind == "RoutesExhausted" => Err(Failure::from(error)
            .help("ask the cloud's operators to raise max_routes, or make a cluster with cilium, calico or flannel")),
        Err(error) => Err(error.into()),
    }
}

/// The load balancer once Octavia has ended its work on it, or `None` if it is gone.
pub(crate) async fn idle(project: &Project, id: &str) -> Result<Option<Balancer>, Failure> {
    let start = Instant::now();
    loop {
        // OVN is done in a moment, and an amphora can take minutes to boot.
        let pause = (PAUSE + start.elapsed() / 8).min(LONGEST_PAUSE);
        match project.get::<Balancer>(id).await? {
            Some(balancer) if balancer.is_busy() => sleep(pause).await,
            balancer => {
                return Ok(balancer.filter(|balancer| balancer.provisioning_status != "DELETED"));
            }
        }
    }
}
