//! The objects that a cluster needs once its API answers.

use std::sync::Arc;

use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Work};
use kedger_remote::kubernetes::Kube;

use super::Up;
use crate::error::from_kube;
use crate::recipe::any_release;

/// What the plan says of something inside a cluster that cannot be looked at.
pub(super) const UNSEEN: &str = "if it differs, once the API answers";

impl<'a> Up<'a> {
    pub(super) fn install_addons(
        &'a self,
        graph: &mut Graph<'a>,
        kube: &Handle<Kube>,
    ) -> Result<Vec<Done>, Failure> {
        let cluster = &self.recipe.cluster;
        let release = self
            .ledger
            .read(|record| any_release(&record.releases).cloned())?;
        let addons = cluster.distribution.addons(&cluster.spec, &release)?;
        let founded = self.ledger.read(|record| record.founded);
        let steps = addons.into_iter().map(|addon| {
            let found = match &self.seen.inside {
                Some(inside) if inside.current_addons.contains(&addon.name) => Found::Matches(()),
                Some(_) => Found::Differs(addon.summary),
                None if founded => Found::Differs(UNSEEN.to_owned()),
                None => Found::Missing(addon.summary),
            };
            let objects = Arc::new(addon.objects);
            let work = Work::new(move |kube: Kube, _| {
                let objects = Arc::clone(&objects);
                async move {
                    for object in objects.iter() {
                        kube.apply(object).await.map_err(from_kube)?;
                    }
                    Ok(())
                }
            });
            graph
                .ensure(Name::new("add-on", addon.name), kube.clone(), found, work)
                .done()
        });
        Ok(steps.collect())
    }
}
