//! The IDs of the resources that the cluster's controllers use. A name would stop working when
//! somebody renames the resource, and the autoscaler would then silently do without it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::api::{Id, Resource};

/// By the resource's kind, and the name that kedger or the spec knows it by.
#[derive(Default)]
pub(crate) struct Ids(Mutex<BTreeMap<(&'static str, String), Id>>);

impl Ids {
    pub fn insert<T: Resource>(&self, name: &str, resource: &T) {
        (self.lock()).insert((T::KIND, name.to_owned()), resource.id());
    }

    /// The ID, or the name of a resource that does not exist yet. That makes the plan show a change to the
    /// add-on, whose step then gets the ID.
    pub fn id_or_name<T: Resource>(&self, name: &str) -> String {
        let id = self.lock().get(&(T::KIND, name.to_owned())).copied();
        id.map_or_else(|| name.to_owned(), |id| id.to_string())
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<(&'static str, String), Id>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
