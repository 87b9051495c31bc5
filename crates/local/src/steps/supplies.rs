//! What machines are made from: the image, the programs, and the mirror that serves downloads.

use std::path::Path;

use kedger_cloud::Downloads;
use kedger_engine::{Done, Failure, Found, Name, Work};

use kedger_release::Download;

use super::{START, Steps};
use crate::error::failure;
use crate::settings::IMAGE;

impl<'a> Steps<'a, '_> {
    /// All clusters share the image, so it is never deleted. The load balancer and the mirror run from it too.
    pub(super) fn image(&mut self) -> Option<Done> {
        let host = &self.inventory.cloud.host;
        if host.image_is_built() {
            return None;
        }
        let work = Work::new(move |(), progress: kedger_engine::Progress| async move {
            progress.status("installing Debian's packages, which takes a minute or two");
            host.build_image().await.map(drop).map_err(failure)
        });
        Some(
            self.graph
                .ensure(
                    Name::new("image", IMAGE),
                    (),
                    Found::Missing("built once, for all clusters".to_owned()),
                    work,
                )
                .done(),
        )
    }

    /// Machines run one copy of each program. A copy each would be gigabytes to write and to cache.
    pub(super) fn programs(&mut self, downloads: &'a Downloads) -> Option<Done> {
        let folder = self.inventory.cloud.programs();
        let missing = downloads
            .programs
            .iter()
            .any(|program| program.sha256.is_empty() || !folder.join(&program.sha256).is_dir());
        // Without the programs that it was set up with, a machine that is started would not work.
        let needed = self.blueprint.machines.iter().any(|plan| {
            self.inventory
                .machine(&plan.name)
                .is_none_or(|state| !state.running)
        });
        // An upgrade's programs are for machines that run.
        let is_at_hand = |program: &Download| downloads.folder.join(&program.path).is_file();
        let needed = needed || downloads.programs.iter().all(is_at_hand);
        let found = Found::Missing(format!(
            "unpacked once, for all clusters, in {}",
            folder.display()
        ));
        let work = Work::new(move |(), _| {
            let folder = folder.clone();
            async move {
                for program in &downloads.programs {
                    let unpacked = kedger_mirror::unpack(&downloads.folder, program, &folder).await;
                    unpacked.map_err(|error| Failure::advised(&error, error.help()))?;
                }
                Ok(())
            }
        });
        let name = Name::new(
            "programs",
            format!("Kubernetes {}", self.blueprint.spec.kubernetes_version),
        );
        (missing && needed).then(|| self.graph.ensure(name, (), found, work).done())
    }

    pub(super) fn mirror(&mut self, inputs: (Done, Option<Done>), folder: &'a Path) -> Done {
        let site = self.site;
        let what = format!("serves {}", folder.display());
        let found = match &self.inventory.found.file_server {
            None => Found::Missing(what),
            Some(state) if !same_folder(&state.folder, folder) => Found::Differs(what),
            Some(state) if !state.running => Found::Differs(START.to_owned()),
            Some(_) => Found::Matches(()),
        };
        let work = Work::new(move |_, _| async move {
            // Machines that are set up need no downloads, so an emptied cache must not stop them.
            std::fs::create_dir_all(folder).map_err(|error| {
                Failure::permanent(format!("cannot make {}: {error}", folder.display()))
            })?;
            site.ensure_file_server(folder).await.map_err(failure)
        });
        self.graph
            .ensure(
                Name::new("mirror", &self.inventory.cloud.name),
                inputs,
                found,
                work,
            )
            .done()
    }
}

fn same_folder(one: &Path, other: &Path) -> bool {
    one == other
        || one
            .canonicalize()
            .is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
