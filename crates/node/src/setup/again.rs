//! Running some of the set-up's stages once more, on a machine that is in use.

use std::collections::BTreeSet;

use super::stage;
use crate::customization::CUSTOMIZATION;
use crate::{Error, File, NodeComponent, NodeConfig, quote};

/// Puts the files of the archive on its standard input in place, so that the set-up can start again.
pub const INSTALL_SCRIPT: &str = include_str!("scripts/install.sh");

/// The stage in which each distribution stops the components that have new files.
pub(crate) const STOP: &str = "stop";

impl NodeConfig {
    /// The files that make a machine download its programs without restarting anything.
    pub fn for_downloading(&self) -> Result<Vec<File>, Error> {
        let mut stages = vec![stage::DOWNLOAD, stage::RUNTIME];
        // k3s and rke2 may be stopped, and import the images themselves as they start.
        stages.extend(
            self.restart
                .contains(&stage::RUNTIME)
                .then_some(stage::IMAGES),
        );
        self.rerun(&BTreeSet::new(), &stages, true)
    }

    /// The files that make a running machine import its images and do nothing else.
    pub fn for_importing(&self) -> Result<Vec<File>, Error> {
        self.rerun(&BTreeSet::new(), &[stage::DOWNLOAD, stage::IMAGES], false)
    }

    /// The files that apply changes to those components.
    pub fn for_changing(&self, components: &BTreeSet<NodeComponent>) -> Result<Vec<File>, Error> {
        let for_images = |stage| components.contains(&NodeComponent::Images).then_some(stage);
        let mut stages = vec![stage::NETWORK, stage::UPDATES, stage::PACKAGES];
        stages.extend(for_images(stage::DOWNLOAD));
        if !components.iter().all(|component| component.is_quiet()) {
            stages.extend(&self.restart);
        }
        stages.extend(for_images(stage::IMAGES));
        self.rerun(&NodeComponent::with_dependants(components), &stages, false)
    }

    /// The files that make a broken machine stop those components and install their new files, without
    /// waiting for anything to run. A machine that never finished its set-up then runs all of it.
    pub fn for_repair(
        &self,
        components: &BTreeSet<NodeComponent>,
        is_set_up: bool,
    ) -> Result<Vec<File>, Error> {
        let components = NodeComponent::with_dependants(components);
        match is_set_up {
            true => self.rerun(&components, &[STOP, CUSTOMIZATION.0], false),
            false => self.order(&components, vec![("FIRST", STOP.to_owned())]),
        }
    }

    fn rerun(
        &self,
        components: &BTreeSet<NodeComponent>,
        stages: &[&str],
        downloads_programs: bool,
    ) -> Result<Vec<File>, Error> {
        let mut orders = vec![("STAGES", stages.join(" "))];
        orders.extend((!downloads_programs).then(|| ("ONLY_IMAGES", "yes".to_owned())));
        self.order(components, orders)
    }

    /// The components' files, and the variables that tell the set-up what to do with them.
    fn order(
        &self,
        components: &BTreeSet<NodeComponent>,
        mut orders: Vec<(&str, String)>,
    ) -> Result<Vec<File>, Error> {
        let words: Vec<_> = components.iter().map(|one| format!("{one:?}")).collect();
        orders.push(("ASPECTS", words.join(" ")));
        let mut components = components.clone();
        components.insert(NodeComponent::Setup);
        let mut files: Vec<_> = self.files(&components).cloned().collect();
        // This file comes last, so an archive that has it is complete.
        files.push(File::plain(
            "/var/lib/kedger/again",
            quote::shell_variables(&orders)?,
        ));
        Ok(files)
    }
}
