//! Sorting documents into clusters.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::document::CLUSTER_LABEL;
use crate::problem::{nearest, quoted};
use crate::{Document, Kind, Problem, Problems, check_cluster_name, inspect, path};

/// All the manifests of one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifests {
    pub cluster: Document,
    pub groups: Vec<Document>,
    pub ssh_keys: Vec<Document>,
}

impl Manifests {
    /// The cluster, then its groups, then its keys.
    pub fn documents(&self) -> Vec<Document> {
        self.all().cloned().collect()
    }

    /// Each as YAML, by file name. SSH keys share one file, since they all have the same name.
    pub fn files(&self) -> BTreeMap<String, String> {
        let groups = self.groups.iter();
        let groups = groups.map(|group| (format!("group-{}.yaml", group.name()), group.to_yaml()));
        let keys = Some(&self.ssh_keys).filter(|keys| !keys.is_empty());
        let keys = keys.map(|keys| ("ssh-keys.yaml".to_owned(), crate::to_yaml(keys)));
        let cluster = ("cluster.yaml".to_owned(), self.cluster.to_yaml());
        groups.chain(keys).chain([cluster]).collect()
    }

    fn all(&self) -> impl Iterator<Item = &Document> {
        [&self.cluster]
            .into_iter()
            .chain(&self.groups)
            .chain(&self.ssh_keys)
    }

    /// The cluster's `spec.cloudProvider`.
    pub fn cloud(&self) -> Option<&str> {
        self.cluster.value()["spec"]["cloudProvider"].as_str()
    }

    /// The cluster's `spec.deletionProtection`, even if the manifests are invalid. A value that is
    /// neither true nor false counts as true.
    pub fn is_protected(&self) -> bool {
        let read = inspect(&self.cluster, |root| {
            root.at("spec.deletionProtection").boolean()
        });
        let is_given = !self.cluster.value()["spec"]["deletionProtection"].is_null();
        read.value.unwrap_or(is_given && !read.errors.is_empty())
    }

    /// The backup store, if it is not next to the state. Works even if the manifests are invalid.
    pub fn backup_store(&self) -> Option<&str> {
        let mut clusters = self.cluster.value()["spec"]["etcdClusters"]
            .as_array()?
            .iter();
        let main = clusters.find(|cluster| cluster["name"] == "main")?;
        main["backups"]["backupStore"]
            .as_str()
            .filter(|store| is_backup_store(store))
    }

    fn add(&mut self, document: Document) {
        match document.kind() {
            Kind::SshCredential => self.ssh_keys.push(document),
            _ => self.groups.push(document),
        }
    }

    /// Removes the groups and keys that `documents` lack, and returns them.
    pub fn prune(&mut self, documents: &[Document]) -> Vec<Document> {
        let given = BTreeSet::from_iter(documents.iter().map(full_name));
        let is_lacking = |it: &mut Document| !given.contains(&full_name(it));
        let groups = self.groups.extract_if(.., is_lacking);
        groups
            .chain(self.ssh_keys.extract_if(.., is_lacking))
            .collect()
    }
}

/// Whether an address is a supported backup store. If not, backups are stored next to the state.
pub(crate) fn is_backup_store(address: &str) -> bool {
    let mut starts = ["s3://", "hos://", "swift://", "file:///", "/"].into_iter();
    starts.any(|start| address.starts_with(start))
}

/// The clusters that the documents are or belong to. Invalid names are left out, so each one is
/// safe to look up in a store; [`gather`] and [`check`](crate::check()) report those.
pub fn cluster_names(documents: &[Document]) -> BTreeSet<String> {
    let names = documents.iter().filter_map(Document::cluster_name);
    names
        .filter(|name| check_cluster_name(name).is_ok())
        .map(str::to_owned)
        .collect()
}

/// Sorts new documents, in any order, into clusters. Clusters and groups come out sorted by name.
///
/// `stored` gives the manifests of a cluster that exists, and is asked only about valid names.
/// New groups and keys are added to such a cluster; nothing in it is replaced.
pub fn gather(
    docs: Vec<Document>,
    stored: impl Fn(&str) -> Option<Manifests>,
) -> Result<Vec<Manifests>, Problems> {
    let stored = |name: &str| check_cluster_name(name).ok().and_then(|()| stored(name));
    let (docs, mut problems) = without_repeats(docs);
    let (new, parts): (Vec<_>, Vec<_>) = docs.into_iter().partition(|d| d.kind() == Kind::Cluster);

    let mut clusters = BTreeMap::new();
    for cluster in new {
        if stored(cluster.name()).is_some() {
            problems.push(exists(&cluster));
        }
        let manifests = Manifests {
            cluster,
            groups: Vec::new(),
            ssh_keys: Vec::new(),
        };
        clusters.insert(manifests.cluster.name().to_owned(), manifests);
    }
    let mut taken = BTreeSet::new();
    let id =
        |cluster: &str, it: &Document| (cluster.to_owned(), it.kind(), identity(it).to_owned());
    for part in parts {
        let name = part.cluster_name().unwrap_or_default().to_owned();
        if let Entry::Vacant(entry) = clusters.entry(name.clone())
            && let Some(manifests) = stored(&name)
        {
            taken.extend(manifests.all().map(|it| id(&name, it)));
            entry.insert(manifests);
        }
        match clusters.get_mut(&name) {
            Some(_) if taken.contains(&id(&name, &part)) => problems.push(exists(&part)),
            Some(manifests) => manifests.add(part),
            None => problems.push(orphan(&part, clusters.keys().map(String::as_str))),
        }
    }
    for manifests in clusters.values_mut() {
        manifests.groups.sort_by(|a, b| a.name().cmp(b.name()));
    }
    Problems(problems).or(clusters.into_values().collect())
}

/// Like [`gather`], but each document takes the place of the stored one of its kind and name.
///
/// It keeps that one's creation time and `configBase`, and gets the next generation if its `spec`
/// differs. A document that replaces nothing is refused, or with `force` added.
pub fn replace(
    docs: Vec<Document>,
    stored: impl Fn(&str) -> Option<Manifests>,
    force: bool,
) -> Result<Vec<Manifests>, Problems> {
    let names = cluster_names(&docs);
    let clusters: BTreeMap<&str, Manifests> = names
        .iter()
        .filter_map(|name| Some((name.as_str(), stored(name)?)))
        .collect();
    let (mut docs, mut problems) = without_repeats(docs);
    let olds = || clusters.values().flat_map(Manifests::all);
    let by_name = BTreeMap::from_iter(olds().map(|old| (full_name(old), old)));
    for document in &mut docs {
        let cluster = document.cluster_name().and_then(|name| clusters.get(name));
        let old = by_name.get(&full_name(document)).copied();
        match old {
            Some(old) => document.succeed(old),
            // If the cluster is missing, `gather` gives a better error for a group or a key.
            None if force || (cluster.is_none() && document.kind() != Kind::Cluster) => {}
            None => problems
                .push(about(document, "does not exist").with_help("add --force to create it")),
        }
    }
    let given = BTreeSet::from_iter(docs.iter().map(full_name));
    let mut all = Vec::from_iter(
        olds()
            .filter(|old| !given.contains(&full_name(old)))
            .cloned(),
    );
    all.extend(docs);
    let gathered = gather(all, |_| None).unwrap_or_else(|more| {
        problems.extend(more.0);
        Vec::new()
    });
    Problems(problems).or(gathered)
}

fn full_name(document: &Document) -> (Kind, Option<String>, String) {
    let cluster = document.cluster_name().map(str::to_owned);
    (document.kind(), cluster, document.name().to_owned())
}

/// What distinguishes documents of one kind and cluster. SSH keys are all named `admin`.
fn identity(document: &Document) -> &str {
    match document.kind() {
        Kind::SshCredential => document.value()["spec"]["publicKey"]
            .as_str()
            .unwrap_or("")
            .trim(),
        _ => document.name(),
    }
}

fn without_repeats(documents: Vec<Document>) -> (Vec<Document>, Vec<Problem>) {
    let (mut kept, mut problems) = (Vec::new(), Vec::new());
    let mut seen = BTreeMap::new();
    for document in documents {
        let cluster = document.cluster_name().map(str::to_owned);
        match seen.entry((document.kind(), cluster, identity(&document).to_owned())) {
            Entry::Vacant(entry) => {
                entry.insert(document.place("metadata.name"));
                kept.push(document);
            }
            Entry::Occupied(first) => {
                let first = first
                    .get()
                    .as_ref()
                    .map(|place| format!(", first at {place}"));
                let message = format!("is given twice{}", first.unwrap_or_default());
                problems.push(about(&document, &message).with_help("remove one of them"));
            }
        }
    }
    (kept, problems)
}

fn about(document: &Document, message: &str) -> Problem {
    let message = format!("{} {} {message}", document.kind(), quoted(document.name()));
    Problem::new(document.place("metadata.name"), message)
}

fn exists(document: &Document) -> Problem {
    about(document, "already exists").with_help(match document.kind() {
        Kind::SshCredential => "the cluster has this key; leave the document out",
        Kind::Cluster => "`kedger update cluster --yes` builds it or continues building it, and `kedger replace -f` changes it; for another cluster, choose another name",
        _ => "choose another name, or leave this document out",
    })
}

fn orphan<'a>(document: &Document, clusters: impl Iterator<Item = &'a str>) -> Problem {
    let Some(name) = document.cluster_name() else {
        return about(document, "does not say which cluster it belongs to").with_help(format!(
            "add `{CLUSTER_LABEL}: <cluster name>` under metadata.labels"
        ));
    };
    let help = match nearest(name, clusters) {
        Some(near) => format!("did you mean {near}?"),
        None => "create the cluster first, or give its manifest along with this one".to_owned(),
    };
    let label = path::key("metadata.labels", CLUSTER_LABEL);
    document
        .problem(&label, format!("there is no cluster {}", quoted(name)))
        .with_help(help)
}
