//! The steps towards a blueprint.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use kedger_cloud::{
    Api, Bearings, Blueprint, Downloads, Infrastructure, Machine, MachinePlan, UserData, VolumePlan,
};
use kedger_engine::{Done, Failure, Found, Graph, Handle, Name, Work};
use kedger_machines::{
    BalancerSpec, MachineSpec, NetworkSpec, Route, Site, Target, device_path, file_server_address,
};

use crate::{IMAGE, Stock, addresses, failure, has_way_out, own_image, removal};

const START: &str = "start it";

struct Steps<'a, 'g> {
    stock: &'a Stock,
    site: &'a Site,
    blueprint: &'a Blueprint,
    graph: &'g mut Graph<'a>,
}

pub(crate) fn declare<'a>(
    stock: &'a Stock,
    graph: &mut Graph<'a>,
    blueprint: &'a Blueprint,
    user_data: &'a dyn UserData,
) -> Result<Infrastructure, Failure> {
    let mut paths = removal::surplus(stock, graph, blueprint);
    let mut steps = Steps {
        stock,
        site: &stock.cloud.site,
        blueprint,
        graph,
    };
    let network = steps.network();
    let image = steps.image();
    let mirror = blueprint
        .downloads
        .as_ref()
        .map(|downloads| steps.mirror((network, image), &downloads.folder));
    let programs = blueprint
        .downloads
        .as_ref()
        .and_then(|downloads| steps.programs(downloads));
    let api = steps.balancer((network, image));
    paths.push(steps.targets(api.done())?);

    let mut machines = BTreeMap::new();
    for plan in &blueprint.machines {
        let address = addresses::of_machine(blueprint.spec.network_cidr, plan)?;
        let inputs = [Some(network), image, mirror, programs]
            .into_iter()
            .flatten()
            .collect();
        machines.insert(
            plan.name.clone(),
            steps.machine(inputs, plan, address, user_data),
        );
        paths.push(steps.route(network, plan, address));
    }
    let mut volumes = BTreeMap::new();
    for plan in &blueprint.volumes {
        let inputs = [
            Some(steps.volume(network, plan)),
            machines.get(&plan.machine).map(Handle::done),
        ];
        volumes.insert(
            plan.name.clone(),
            steps.attachment(inputs.into_iter().flatten().collect(), plan),
        );
    }
    Ok(Infrastructure {
        api,
        machines,
        volumes,
        paths,
    })
}

impl<'a> Steps<'a, '_> {
    fn network(&mut self) -> Done {
        let (site, cidr, way_out) = (
            self.site,
            self.blueprint.spec.network_cidr,
            has_way_out(&self.blueprint.spec),
        );
        let what = format!("{cidr}, with {} way out", if way_out { "a" } else { "no" });
        let found = match &self.stock.found.network {
            None => Found::Missing(what),
            Some(state) if state.spec != (NetworkSpec { cidr, way_out }) => Found::Differs(what),
            Some(state) if !state.up => Found::Differs(START.to_owned()),
            Some(_) => Found::Matches(()),
        };
        let work = Work::new(move |(), _| async move {
            site.ensure_network(&NetworkSpec { cidr, way_out })
                .await
                .map_err(failure)
        });
        self.graph
            .ensure(
                Name::new("network", &self.stock.cloud.name),
                (),
                found,
                work,
            )
            .done()
    }

    /// All clusters share the image, so no deletion removes it. The balancer and the mirror run from it too.
    fn image(&mut self) -> Option<Done> {
        let host = &self.stock.cloud.host;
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
    fn programs(&mut self, downloads: &'a Downloads) -> Option<Done> {
        let folder = self.stock.cloud.programs();
        let missing = downloads
            .programs
            .iter()
            .any(|program| program.sha256.is_empty() || !folder.join(&program.sha256).is_dir());
        // Without the programs that it was set up with, a machine that is started would not work.
        let needed = self.blueprint.machines.iter().any(|plan| {
            self.stock
                .machine(&plan.name)
                .is_none_or(|state| !state.running)
        });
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

    fn mirror(&mut self, inputs: (Done, Option<Done>), folder: &'a Path) -> Done {
        let site = self.site;
        let what = format!("serves {}", folder.display());
        let found = match &self.stock.found.file_server {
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
                Name::new("mirror", &self.stock.cloud.name),
                inputs,
                found,
                work,
            )
            .done()
    }

    fn balancer_spec(&self) -> BalancerSpec {
        BalancerSpec {
            name: "api".to_owned(),
            address: addresses::of_balancer(self.blueprint.spec.network_cidr),
            port: self.blueprint.api_port,
            health_path: self.blueprint.api_health_path.to_owned(),
        }
    }

    fn balancer(&mut self, inputs: (Done, Option<Done>)) -> Handle<Api> {
        let (site, spec) = (self.site, self.balancer_spec());
        let internal = SocketAddr::from((spec.address, spec.port));
        let api = move |host_port| Api {
            internal,
            external: SocketAddr::from((Ipv4Addr::LOCALHOST, host_port)),
            alternatives: Vec::new(),
        };
        let what = format!("{internal}, and a port on this computer's loopback");
        let found = match self.stock.found.balancers.first() {
            None => Found::Missing(what),
            Some(state) if state.spec != spec => Found::Differs(what),
            Some(state) if !state.running => Found::Differs(START.to_owned()),
            Some(state) => Found::Matches(api(state.host_port)),
        };
        let name = Name::new("balancer", &spec.name);
        let work = Work::new(move |_, _| {
            let spec = spec.clone();
            async move { site.ensure_balancer(&spec).await.map(api).map_err(failure) }
        });
        self.graph.ensure(name, inputs, found, work)
    }

    fn targets(&mut self, balancer: Done) -> Result<Done, Failure> {
        let (site, blueprint, name) = (self.site, self.blueprint, self.balancer_spec().name);
        let target = |plan: &MachinePlan| {
            let address = addresses::of_machine(blueprint.spec.network_cidr, plan)?;
            Ok(Target {
                name: plan.name.clone(),
                address,
                port: blueprint.api_port,
            })
        };
        let targets = blueprint
            .control_planes()
            .map(target)
            .collect::<Result<Vec<_>, Failure>>()?;
        let what = "the control planes".to_owned();
        let found = match self.stock.found.balancers.first() {
            None => Found::Missing(what),
            Some(state) if state.targets != targets => Found::Differs(what),
            Some(_) => Found::Matches(()),
        };
        let step = Name::new("targets", &name);
        let work = Work::new(move |(), _| {
            let (name, targets) = (name.clone(), targets.clone());
            async move { site.set_targets(&name, &targets).await.map_err(failure) }
        });
        Ok(self.graph.ensure(step, balancer, found, work).done())
    }

    fn machine(
        &mut self,
        inputs: Vec<Done>,
        plan: &'a MachinePlan,
        address: Ipv4Addr,
        user_data: &'a dyn UserData,
    ) -> Handle<Machine> {
        let (site, host, machine) = (self.site, &self.stock.cloud.host, move || {
            addresses::machine(address)
        });
        let name = Name::new("machine", &plan.name);
        if let Some(state) = self.stock.machine(&plan.name) {
            let found = if state.running {
                Found::Matches(machine())
            } else {
                Found::Differs(START.to_owned())
            };
            let work = Work::new(move |_, _| async move {
                site.start_machine(&plan.name)
                    .await
                    .map(|()| machine())
                    .map_err(failure)
            });
            return self.graph.ensure(name, inputs, found, work);
        }
        let balancer = self.balancer_spec();
        let api = SocketAddr::from((balancer.address, balancer.port));
        let mirror = self
            .blueprint
            .downloads
            .as_ref()
            .map(|_| file_server_address(self.blueprint.spec.network_cidr));
        let (cloud, downloads) = (&self.stock.cloud, &self.blueprint.downloads);
        let work = Work::new(move |_, _| async move {
            let shared = downloads
                .iter()
                .map(|downloads| (downloads.cache.to_owned(), cloud.programs()))
                .collect();
            let image = own_image(&plan.image)
                .map_or_else(|| Ok(host.image()), |folder| host.image_at(folder))
                .map_err(failure)?;
            let labels = [("group".to_owned(), plan.group.clone())].into();
            let bearings = Bearings {
                way_out: None,
                mtu: None,
                api,
                downloads: mirror.map(|address| format!("http://{address}")),
            };
            let user_data = user_data.issue(plan, &bearings).await?;
            site.create_machine(
                &MachineSpec {
                    name: plan.name.clone(),
                    address,
                    image,
                    shared,
                    labels,
                },
                &user_data,
            )
            .await
            .map_err(failure)?;
            Ok(machine())
        });
        self.graph.ensure(
            name,
            inputs,
            Found::Missing(format!("{} at {address}", plan.role)),
            work,
        )
    }

    fn route(&mut self, network: Done, plan: &MachinePlan, via: Ipv4Addr) -> Done {
        let (site, destination) = (self.site, plan.pod_range);
        let what = format!("to the pods of {}", plan.name);
        let found = match self
            .stock
            .found
            .routes
            .iter()
            .find(|route| route.destination == destination)
        {
            None => Found::Missing(what),
            Some(route) if route.via != via => Found::Differs(what),
            Some(_) => Found::Matches(()),
        };
        let work = Work::new(move |(), _| async move {
            site.ensure_route(&Route { destination, via })
                .await
                .map_err(failure)
        });
        self.graph
            .ensure(Name::new("route", destination), network, found, work)
            .done()
    }

    /// It follows the network only so that whatever exists of a site always includes its network.
    fn volume(&mut self, network: Done, plan: &'a VolumePlan) -> Done {
        let site = self.site;
        let exists = self
            .stock
            .found
            .volumes
            .iter()
            .any(|state| state.name == plan.name);
        let found = if exists {
            Found::Matches(())
        } else {
            Found::Missing(format!("{} GB", plan.size_gb))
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

    fn attachment(&mut self, inputs: Vec<Done>, plan: &'a VolumePlan) -> Handle<String> {
        let site = self.site;
        let attached = self.stock.found.volumes.iter().any(|state| {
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

fn same_folder(one: &Path, other: &Path) -> bool {
    one == other
        || one
            .canonicalize()
            .is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
