//! Kubeconfigs: writing one, and changing the user's own without harming the rest of it.
//!
//! Several files are one configuration, as for kubectl: the first to define a name wins. A file
//! that is changed keeps its meaning and its order, but not its comments or layout. The functions
//! block, for a few seconds at most when another program holds a file's lock.

mod access;
mod dialect;
mod disk;
mod document;
mod files;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::pem::Pem;

pub use access::Access;
use document::{Document, Node, Section};
use files::Files;

use crate::{Error, Result};

/// The user's kubeconfig files: those in `KUBECONFIG`, or else `~/.kube/config`.
pub fn paths() -> Result<Vec<PathBuf>> {
    paths_from(
        std::env::var_os("KUBECONFIG").as_deref(),
        std::env::home_dir(),
    )
}

/// The file among [`paths`] that new entries go to.
pub fn default_path() -> Result<PathBuf> {
    files::default_of(&paths()?).cloned()
}

fn paths_from(variable: Option<&OsStr>, home: Option<PathBuf>) -> Result<Vec<PathBuf>> {
    let listed: Vec<_> = std::env::split_paths(variable.unwrap_or_default())
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    if listed.is_empty() {
        return Ok(vec![home.ok_or(Error::NoKubeconfig)?.join(".kube/config")]);
    }
    Ok(listed)
}

/// Adds or renews the cluster, user and context named `access.name`, and makes the context
/// current. Returns the file that holds the context.
///
/// Without `access.client`, a user of that name stays as it is, and a context keeps the user
/// that it has. Entries of that name that are another cluster's are an error, and stay.
pub fn merge(paths: &[PathBuf], access: &Access) -> Result<PathBuf> {
    Files::edit(paths, |files| put(files, access))?
}

fn put(files: &mut Files, access: &Access) -> Result<PathBuf> {
    let name = &access.name;
    if let Some(entry) = foreign_entry(files, access) {
        let name = name.clone();
        return Err(Error::ForeignEntry { entry, name });
    }
    files
        .home_of(Section::Clusters, name)
        .edit(|document| access.put_cluster(document));
    if access.has_login() {
        let file = files.home_of(Section::Users, name);
        file.edit(|document| access.put_user(document));
        file.make_private();
    }
    let has_user = files.find(Section::Users, name).is_some();
    files
        .home_of_current_context()
        .edit(|document| document.set_current_context(name));
    let file = files.home_of(Section::Contexts, name);
    file.edit(|document| access.put_context(document, has_user));
    Ok(file.path().to_owned())
}

/// Whether [`merge`] has nothing to do, and kubectl has a user for the cluster.
pub fn is_current(paths: &[PathBuf], access: &Access) -> Result<bool> {
    let mut files = Files::read(paths)?;
    let has_user = files.find(Section::Users, &access.name).is_some();
    Ok(has_user && put(&mut files, access).is_ok() && !files.is_changed())
}

/// The kind of an entry that [`merge`] would overwrite, though it is another cluster's.
fn foreign_entry(files: &Files, access: &Access) -> Option<&'static str> {
    let name = access.name.as_str();
    let own = certificates([&*access.ca, &access.former_cas].concat().as_bytes());
    let is_ours = |cluster: &Node| match trusted_by(cluster) {
        trusted if trusted.is_empty() => cluster
            .text("server")
            .is_none_or(|server| server == access.server),
        trusted => !trusted.is_disjoint(&own),
    };
    let cluster = files.find(Section::Clusters, name);
    let leads_elsewhere =
        |context: &Node| context.text("cluster").is_some_and(|other| other != name);
    let mut contexts = files
        .documents()
        .flat_map(|it| it.bodies(Section::Contexts));
    if cluster.is_some_and(|cluster| !is_ours(cluster)) {
        Some("cluster")
    } else if files
        .find(Section::Contexts, name)
        .is_some_and(leads_elsewhere)
    {
        Some("context")
    } else {
        let is_others = contexts.any(|it| it.text("user") == Some(name) && leads_elsewhere(it));
        (cluster.is_none() && access.has_login() && is_others).then_some("user")
    }
}

/// Removes what [`merge`] added, and returns whether there was anything.
///
/// Only a cluster entry that trusts a certificate of `ca` is ours, so another cluster of the
/// same name stays. Contexts that the user created stay too, and so does the user entry if one of
/// them uses it with another cluster.
pub fn remove(paths: &[PathBuf], name: &str, ca: &str) -> Result<bool> {
    let certificates = certificates(ca.as_bytes());
    let is_ours = |cluster: &Node| !trusted_by(cluster).is_disjoint(&certificates);
    // Check first, to avoid locking a configuration that has none of our entries.
    if !Files::read(paths)?
        .documents()
        .any(|document| document.get(Section::Clusters, name).is_some_and(is_ours))
    {
        return Ok(false);
    }
    Files::edit(paths, |files| remove_entries(files, name, is_ours))
}

fn remove_entries(files: &mut Files, name: &str, is_ours: impl Fn(&Node) -> bool) -> bool {
    let ours_wins = files.find(Section::Clusters, name).is_some_and(&is_ours);
    let uses = |context: &Node, field| context.text(field) == Some(name);
    let user_is_borrowed = files
        .documents()
        .flat_map(|document| document.bodies(Section::Contexts))
        .any(|context| uses(context, "user") && !uses(context, "cluster"));
    let mut removed = false;
    for file in files.iter_mut() {
        file.edit(|document| {
            // A context or user belongs with the cluster in its own file, if there is one.
            if !document
                .get(Section::Clusters, name)
                .map_or(ours_wins, &is_ours)
            {
                return;
            }
            removed |= document.remove(Section::Clusters, name);
            if document
                .get(Section::Contexts, name)
                .is_some_and(|it| uses(it, "cluster"))
            {
                document.remove(Section::Contexts, name);
            }
            if !user_is_borrowed {
                document.remove(Section::Users, name);
            }
        });
    }
    if removed && files.find(Section::Contexts, name).is_none() {
        for file in files.iter_mut() {
            file.edit(|document| {
                if document.current_context() == Some(name) {
                    document.set_current_context("");
                }
            });
        }
    }
    removed
}

/// The name of the cluster that the current context points to.
pub fn current_cluster(paths: &[PathBuf]) -> Result<Option<String>> {
    let files = Files::read(paths)?;
    let current = files.documents().find_map(Document::current_context);
    let context = current.and_then(|name| files.find(Section::Contexts, name));
    Ok(context
        .and_then(|context| context.text("cluster"))
        .map(str::to_owned))
}

/// The address that the cluster of that name has.
pub fn server_of(paths: &[PathBuf], name: &str) -> Result<Option<String>> {
    let files = Files::read(paths)?;
    let cluster = files.find(Section::Clusters, name);
    Ok(cluster.and_then(|it| it.text("server")).map(str::to_owned))
}

fn trusted_by(cluster: &Node) -> HashSet<Vec<u8>> {
    let mut data = cluster
        .text("certificate-authority-data")
        .unwrap_or_default()
        .to_owned();
    data.retain(|c| !c.is_whitespace());
    certificates(&BASE64_STANDARD.decode(data).unwrap_or_default())
}

/// One certificate in common is proof enough, since bundles differ during a rotation.
fn certificates(bundle: &[u8]) -> HashSet<Vec<u8>> {
    Pem::iter_from_buffer(bundle)
        .map_while(Result::ok)
        .map(|block| block.contents)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_variable_is_a_list_and_comes_before_the_home_folder() {
        let find = |variable: &str| paths_from(Some(variable.as_ref()), Some("/h".into())).unwrap();
        assert_eq!(find(":a::/b"), ["a", "/b"].map(PathBuf::from));
        assert_eq!(find(""), [PathBuf::from("/h/.kube/config")]);
        assert!(matches!(paths_from(None, None), Err(Error::NoKubeconfig)));
    }
}
