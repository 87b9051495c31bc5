//! The `local` cloud: a cluster's machines as containers on this computer.
//!
//! It turns blueprints into calls of `kedger-machines`, which does the work on the host.

mod addresses;
mod error;
mod evidence;
mod marks;
mod preflight;
mod resources;
mod settings;
mod steps;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use ipnet::Ipv4Net;
use kedger_cloud::{
    Blueprint, Cloud, CloudInstance, DeleteOptions, Environment, Infrastructure, Intent, Inventory,
    Listeners, Owner, PreflightResult, Provider, ProviderState, Serial, TargetHealth, UserData,
};
use kedger_engine::{Failure, Graph};
use kedger_machines::Host;
use kedger_release::Arch;
use kedger_spec::{CloudRules, Defaults, Manifests, Networking, Problem, Role, Spec};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

use self::error::failure;
use self::resources::{LocalCloud, LocalInventory};
use self::settings::{EGRESS, IMAGE, MACHINE_TYPE};

const DEFAULT_FOLDER: &str = "/var/lib/kedger";

#[derive(Clone, Copy, Debug)]
pub struct Local;

#[derive(Serialize, Deserialize)]
struct Location {
    folder: PathBuf,
}

impl Location {
    fn chosen(environment: &Environment) -> Result<Self, Failure> {
        let chosen = environment
            .get("KEDGER_LOCAL_DIR")
            .filter(|folder| !folder.is_empty());
        let folder = std::path::absolute(chosen.unwrap_or(DEFAULT_FOLDER.into()));
        folder
            .map(|folder| Self { folder })
            .map_err(unusable_folder)
    }
}

fn unusable_folder(cause: impl std::fmt::Display) -> Failure {
    Failure::permanent(format!("KEDGER_LOCAL_DIR cannot be used: {cause}"))
}

#[async_trait]
impl Provider for Local {
    fn rules(&self) -> CloudRules {
        CloudRules {
            defaults: Defaults {
                kubernetes_version: semver::Version::new(1, 34, 3),
                networking: Networking::Kubenet,
                image: Some(IMAGE.to_owned()),
                machine_type: Some(MACHINE_TYPE.to_owned()),
                network_cidr: Some(const { Ipv4Net::new_assert(Ipv4Addr::new(172, 28, 0, 0), 16) }),
                ..Defaults::kops()
            },
            default_zone: Some("local".to_owned()),
            networking: vec![Networking::Kubenet, Networking::Cni],
            roles: vec![Role::ControlPlane, Role::Node],
            needs_gateway: false,
            controllers: false,
            settings: vec![EGRESS],
            ..CloudRules::basic("local")
        }
    }

    fn check(&self, manifests: &Manifests) -> Vec<Problem> {
        let value = manifests
            .cluster
            .value()
            .pointer(&format!("/spec/{}", EGRESS.replace('.', "/")));
        let wrong = value.filter(|value| !value.is_boolean() && !value.is_null());
        wrong
            .map(|_| {
                manifests
                    .cluster
                    .problem(&format!("spec.{EGRESS}"), "must be true or false")
            })
            .into_iter()
            .collect()
    }

    fn serves_downloads(&self) -> bool {
        true
    }

    fn is_on_this_computer(&self) -> bool {
        true
    }

    fn shared_folder(&self) -> Option<&'static str> {
        Some(kedger_machines::LENT)
    }

    fn estimate(&self, spec: &Spec) -> PreflightResult {
        let arch = Arch::host().unwrap_or(Arch::Amd64);
        PreflightResult {
            architectures: spec
                .groups
                .iter()
                .map(|group| (group.name.clone(), arch))
                .collect(),
            mtu: Some(1500),
            notes: preflight::notes(spec),
            ..PreflightResult::default()
        }
    }

    fn default_location(&self, environment: &Environment) -> Result<serde_json::Value, Failure> {
        serde_json::to_value(Location::chosen(environment)?).map_err(unusable_folder)
    }

    fn has_credentials(&self, environment: &Environment) -> bool {
        Location::chosen(environment)
            .is_ok_and(|location| Host::new(location.folder).site_ids().is_ok())
    }

    async fn discover(
        &self,
        name: &str,
        environment: &Environment,
    ) -> Result<Vec<String>, Failure> {
        marks::find(&Host::new(Location::chosen(environment)?.folder), name)
    }

    fn open(
        &self,
        owner: &Owner,
        location: &serde_json::Value,
        _: Arc<dyn ProviderState>,
    ) -> Result<Box<dyn Cloud>, Failure> {
        let location = Location::deserialize(location).map_err(|error| {
            Failure::permanent(format!(
                "the state does not say where {} lives: {error}",
                owner.name
            ))
        })?;
        let host = Host::new(location.folder);
        Ok(Box::new(LocalCloud {
            site: host.site(&owner.id),
            host,
            name: owner.name.clone(),
        }))
    }
}

#[async_trait]
impl Cloud for LocalCloud {
    async fn preflight(
        &self,
        spec: &Spec,
        _: Listeners,
        _: Intent,
    ) -> Result<PreflightResult, Vec<Failure>> {
        let errors = preflight::errors(&self.host, spec);
        if errors.is_empty() {
            Ok(Local.estimate(spec))
        } else {
            Err(errors)
        }
    }

    async fn inventory(&self) -> Result<Box<dyn Inventory>, Failure> {
        let found = self.site.inventory().await.map_err(failure)?;
        Ok(Box::new(LocalInventory {
            cloud: self.clone(),
            found,
            marks: self.site.labels().map_err(failure)?,
        }))
    }

    async fn set_serial(&self, serial: u64) -> Result<(), Failure> {
        let mut marks = self.site.labels().map_err(failure)?;
        if marks.is_empty() {
            return Ok(());
        }
        marks.insert(marks::SERIAL.to_owned(), serial.to_string());
        self.site.set_labels(&marks).await.map_err(failure)
    }

    async fn dial(&self, address: SocketAddr) -> Option<io::Result<TcpStream>> {
        let connecting = async {
            let stream = self.site.connect(address).await?;
            stream.set_nodelay(true)?;
            Ok(stream)
        };
        Some(connecting.await)
    }

    async fn sync_targets(&self, blueprint: &Blueprint) -> Result<(), Failure> {
        let targets = steps::targets(blueprint)?;
        let aiming = self.site.set_targets(steps::BALANCER, &targets);
        aiming.await.map_err(failure)
    }

    async fn remove_machine(&self, name: &str) -> Result<(), Failure> {
        self.site.remove_machine(name).await.map_err(failure)
    }

    async fn share_folder(&self, machine: &str, folder: &Path) -> Result<(), Failure> {
        self.site
            .lend_folder(machine, folder)
            .await
            .map_err(failure)
    }

    async fn balancer_health(&self, _: &Blueprint) -> Result<Vec<TargetHealth>, Failure> {
        evidence::balancer_health(&self.site).await
    }

    async fn console(&self, machine: &str) -> Result<String, Failure> {
        self.site.console(machine).await.map_err(failure)
    }
}

impl Inventory for LocalInventory {
    fn machines(&self) -> Vec<CloudInstance> {
        let instances = self.found.machines.iter().map(|state| CloudInstance {
            name: state.spec.name.clone(),
            id: state.spec.name.clone(),
            machine_type: None,
            machine: Some(addresses::machine(state.spec.address)),
            running: state.running,
            fault: None,
            pool: None,
        });
        instances.collect()
    }

    fn serial(&self) -> Option<Serial> {
        let file = self.cloud.site.labels_file().ok()?;
        Some(Serial {
            value: self.marks.get(marks::SERIAL)?.parse().ok()?,
            removal: format!("remove \"serial\" from {}", file.display()),
        })
    }

    fn volumes_besides(&self, known: &[String]) -> Vec<String> {
        let names = self.found.volumes.iter().map(|state| state.name.clone());
        let names = names.filter(|name| !kedger_cloud::VolumePlan::is_data_name(name));
        names.filter(|name| !known.contains(name)).collect()
    }

    fn converge<'a>(
        &'a self,
        graph: &mut Graph<'a>,
        blueprint: &'a Blueprint,
        user_data: &'a dyn UserData,
        _filters: &[kedger_engine::Done],
    ) -> Result<Infrastructure, Failure> {
        steps::converge(self, graph, blueprint, user_data)
    }

    fn clear<'a>(&'a self, graph: &mut Graph<'a>, options: DeleteOptions) {
        steps::clear(self, graph, options);
    }

    fn kept(&self, options: DeleteOptions) -> Vec<kedger_cloud::Kept> {
        steps::kept(self, options)
    }

    fn protection(&self) -> Option<String> {
        let file = self.cloud.site.labels_file().ok()?;
        marks::protect(&self.marks).then(|| format!("remove \"protected\" from {}", file.display()))
    }
}
