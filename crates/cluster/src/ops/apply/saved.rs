//! A plan in a file. Applying it makes the plan again, and goes on only if that is the same.

use std::collections::BTreeSet;

use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::{ClusterRecord, KEYS, RECORD};
use kedger_spec::{Manifests, Source};
use kedger_state::{ClusterStore, Envelope};
use ring::digest::{SHA256, digest};
use ring::hmac;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Applied, Draft, Input};
use crate::cluster::required;
use crate::{Error, Kedger, Outcome, Phase};

const FORMAT: u32 = 1;
const PLAN_AGAIN: &str = "make a new plan with `kedger apply -f PATH --out FILE`, and review it";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct File {
    kedger_plan: u32,
    cluster: String,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Body {
    Plain(Signed),
    Encrypted(Envelope),
}

#[derive(Serialize, Deserialize)]
struct Signed {
    content: Content,
    /// An HMAC with a key of the cluster. A cluster that does not exist has none, so its plan's is a checksum.
    signature: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Content {
    kedger_version: String,
    cluster_id: String,
    /// The digest of the stored manifests and keys. `None` for a cluster that is to be created.
    base: Option<String>,
    only_infrastructure: bool,
    /// As YAML.
    manifests: String,
    /// One line for each thing that the plan does.
    actions: BTreeSet<String>,
    replaced: BTreeSet<String>,
    /// See [`Outcome::manifests_digest`].
    addons: String,
}

/// A plan that has been read from a file.
pub struct SavedPlan {
    address: String,
    cluster: String,
    signed: Signed,
}

impl Kedger {
    /// The text of the file that holds a preview. It is encrypted if the state is.
    pub async fn save_plan(&self, applied: &Applied) -> Result<String, Error> {
        let (draft, cluster) = (&applied.draft, applied.cluster_name().to_owned());
        let content = Content {
            kedger_version: env!("CARGO_PKG_VERSION").to_owned(),
            cluster_id: draft.record.id.clone(),
            base: base(draft),
            only_infrastructure: applied.phase == Phase::Infrastructure,
            manifests: kedger_spec::to_yaml(&draft.manifests.documents()),
            actions: actions(draft, &applied.update),
            replaced: replaced(&applied.update),
            addons: applied.update.manifests_digest.clone(),
        };
        let keys = draft.stored.as_ref().map(|_| &draft.keys);
        let signed = Signed {
            signature: sign(&cluster, &content, keys),
            content,
        };
        let store = self.store.cluster(&cluster)?;
        let envelope = store.seal(json!(signed).to_string().as_bytes()).await?;
        let file = File {
            kedger_plan: FORMAT,
            cluster,
            body: envelope.map_or(Body::Plain(signed), Body::Encrypted),
        };
        Ok(format!("{:#}\n", json!(file)))
    }

    pub async fn read_plan(&self, source: Source) -> Result<Input, Error> {
        let address = source.name.clone();
        // The parser's own message may quote a secret.
        let damaged = |_| refusal(&address, "is not a whole plan of this version of kedger");
        let text = source.whole_text().map_err(kedger_spec::Problems::from)?;
        let file: File = serde_json::from_str(&text).map_err(damaged)?;
        let signed = match file.body {
            Body::Plain(signed) => signed,
            Body::Encrypted(envelope) => {
                let store = self.store.cluster(&file.cluster)?;
                serde_json::from_slice(&store.unseal(&envelope, &address).await?)
                    .map_err(damaged)?
            }
        };
        if file.kedger_plan != FORMAT || signed.content.kedger_version != env!("CARGO_PKG_VERSION")
        {
            return Err(refusal(&address, "was made by another version of kedger").into());
        }
        Ok(Input::Plan(Box::new(SavedPlan {
            cluster: file.cluster,
            address,
            signed,
        })))
    }
}

impl SavedPlan {
    pub(super) fn cluster_name(&self) -> &str {
        &self.cluster
    }

    pub(super) fn cluster_id(&self) -> &str {
        &self.signed.content.cluster_id
    }

    pub(super) fn signature(&self) -> &str {
        &self.signed.signature
    }

    /// The phase that is `asked` for, unless it goes further than the plan.
    pub(super) fn phase(&self, asked: Option<Phase>) -> Result<Phase, Failure> {
        match (self.signed.content.only_infrastructure, asked) {
            (true, Some(Phase::Cluster)) => Err(self.refusal("covers only --phase infrastructure")),
            (true, _) => Ok(Phase::Infrastructure),
            (false, asked) => Ok(asked.unwrap_or(Phase::Cluster)),
        }
    }

    /// Its manifests, if it is this cluster's plan and nobody has edited it.
    pub(super) async fn authenticate(&self, store: &ClusterStore) -> Result<Manifests, Error> {
        let (Signed { content, signature }, mut keys) = (&self.signed, None);
        if store.exists().await? {
            let record: ClusterRecord = required(store, RECORD).await?;
            if record.id != content.cluster_id {
                let why = format!("is for another cluster than {}", store.address());
                return Err(self.refusal(&why).into());
            }
            keys = Some(required(store, KEYS).await?).filter(|_| content.base.is_some());
        } else if content.base.is_some() {
            let why = format!("is for a cluster that is not at {}", store.address());
            return Err(self.refusal(&why).into());
        }
        if sign(&self.cluster, content, keys.as_ref()) != *signature {
            let why = "has been edited, or the cluster's SSH key has been rotated since";
            return Err(self.refusal(why).into());
        }
        let manifests = store.parse_manifests(content.manifests.clone().into());
        Ok(manifests.map_err(|why| self.refusal(&format!("is damaged: {why}")))?)
    }

    /// Fails unless `now` is the same plan, or what an interrupted run has left of it.
    pub(super) fn verify(&self, draft: &Draft, now: &Outcome) -> Result<(), Failure> {
        let content = &self.signed.content;
        let own = draft
            .record
            .saved_plan
            .as_ref()
            .filter(|it| it.0 == self.signature());
        if own.is_some_and(|(_, is_done)| *is_done) {
            return Err(self.refusal("is stale: it has been applied already"));
        }
        if now.manifests_digest != content.addons {
            return Err(self.refusal("is stale: a manifest under spec.addons has changed"));
        }
        let stored = draft.stored.as_ref();
        let is_stored = stored.is_some() && kedger_spec::diff(stored, &draft.manifests).is_empty();
        let (more, fewer) = if own.is_some() && is_stored {
            (&replaced(now) - &content.replaced, BTreeSet::new())
        } else if base(draft) == content.base {
            let actions = actions(draft, now);
            (&actions - &content.actions, &content.actions - &actions)
        } else {
            return Err(self.refusal("is stale: the stored manifests or keys have changed"));
        };
        if more.is_empty() && fewer.is_empty() {
            return Ok(());
        }
        let lines = |all: BTreeSet<String>| Vec::from_iter(all).join("\n");
        let failure =
            Failure::permanent(format!("{} is stale: the actions now differ", self.address));
        let failure = failure
            .with("now also", lines(more))
            .with("no longer", lines(fewer));
        Err(failure.with_code("stale-plan").help(PLAN_AGAIN))
    }

    fn refusal(&self, predicate: &str) -> Failure {
        refusal(&self.address, predicate)
    }
}

fn refusal(address: &str, predicate: &str) -> Failure {
    Failure::permanent(format!("{address} {predicate}"))
        .with_code("stale-plan")
        .help(PLAN_AGAIN)
}

fn base(draft: &Draft) -> Option<String> {
    let stored = kedger_spec::to_yaml(&draft.stored.as_ref()?.documents());
    let both = json!([stored, draft.keys]).to_string();
    Some(hex::encode(digest(&SHA256, both.as_bytes())))
}

fn sign(cluster: &str, content: &Content, keys: Option<&Keys>) -> String {
    let secret = keys.map_or("", |keys| keys.ssh.private.expose());
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let text = json!(["saved plan", cluster, content]).to_string();
    hex::encode(hmac::sign(&key, text.as_bytes()))
}

fn replaced(outcome: &Outcome) -> BTreeSet<String> {
    let machines = outcome.outdated.iter();
    machines
        .map(|it| format!("replace machine {}", it.machine))
        .collect()
}

fn actions(draft: &Draft, outcome: &Outcome) -> BTreeSet<String> {
    let fields = draft.fields().into_iter();
    let fields = fields.map(|it| format!("change {} of {} {}", it.path, it.kind, it.name));
    let changes = outcome.plan.changes.iter().map(|it| match it.name.kind {
        // A database's size changes all the time.
        "etcd" => format!("{} {}", it.action, it.name),
        _ => format!("{} {}: {}", it.action, it.name, it.detail),
    });
    let unknown = outcome
        .plan
        .unknown
        .iter()
        .map(|name| format!("unknown {name}"));
    fields
        .chain(changes)
        .chain(unknown)
        .chain(replaced(outcome))
        .collect()
}
