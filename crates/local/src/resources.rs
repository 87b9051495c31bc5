//! A cluster's site, and what it holds.

use std::path::PathBuf;

use kedger_machines::{Host, Labels, MachineState, Site};

/// One cluster's site on this host.
#[derive(Clone)]
pub(crate) struct LocalCloud {
    pub host: Host,
    pub site: Site,
    pub name: String,
}

impl LocalCloud {
    /// Where unpacked downloads are, for the machines of all clusters.
    pub fn programs(&self) -> PathBuf {
        self.host.data_dir().join("programs")
    }
}

/// A snapshot of a site's resources.
pub(crate) struct LocalInventory {
    pub cloud: LocalCloud,
    pub found: kedger_machines::Inventory,
    pub marks: Labels,
}

impl LocalInventory {
    pub fn machine(&self, name: &str) -> Option<&MachineState> {
        self.found
            .machines
            .iter()
            .find(|state| state.spec.name == name)
    }
}
