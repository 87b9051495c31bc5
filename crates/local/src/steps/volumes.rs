//! Volumes, and their attachment.

use kedger_cloud::VolumePlan;
use kedger_engine::{Done, Found, Handle, Name, Work};
use kedger_machines::device_path;

use super::Steps;
use crate::error::failure;

impl<'a> Steps<'a, '_> {
    /// It depends on the network only so that a partly created site always includes its network.
    pub(super) fn volume(&mut self, network: Done, plan: &'a VolumePlan) -> Done {
        let site = self.site;
        let mut volumes = self.inventory.found.volumes.iter();
        let found = match volumes.find(|state| state.name == plan.name) {
            None => Found::Missing(format!("{} GB", plan.size_gb)),
            Some(state) if state.size_gb < plan.size_gb => {
                Found::Differs(format!("{} GB -> {} GB", state.size_gb, plan.size_gb))
            }
            Some(_) => Found::Matches(()),
        };
        let work = Work::new(move |(), _| async move {
            site.ensure_volume(&plan.name, plan.size_gb)
                .await
                .map_err(failure)
        });
        self.graph
            .ensure(Name::new("volume", &plan.name), network, found, work)
            .done()
    }

    pub(super) fn attachment(&mut self, inputs: Vec<Done>, plan: &'a VolumePlan) -> Handle<String> {
        let site = self.site;
        let attached = self.inventory.found.volumes.iter().any(|state| {
            state.name == plan.name && state.attached_to.as_ref() == Some(&plan.machine)
        });
        let found = if attached {
            Found::Matches(device_path(&plan.name))
        } else {
            Found::Missing(format!("to {}", plan.machine))
        };
        let work = Work::new(move |_, _| async move {
            site.attach_volume(&plan.name, &plan.machine)
                .await
                .map_err(failure)
        });
        self.graph
            .ensure(Name::new("attachment", &plan.name), inputs, found, work)
    }
}
