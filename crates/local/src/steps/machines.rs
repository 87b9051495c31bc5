//! Machines: made, or started again.

use std::net::{Ipv4Addr, SocketAddr};

use kedger_cloud::{BootstrapEndpoints, Machine, MachinePlan, UserData};
use kedger_engine::{Done, Found, Handle, Name, Work};
use kedger_machines::{MachineSpec, MachineState, Stop, file_server_address};

use super::{START, Steps};
use crate::addresses;
use crate::error::failure;
use crate::settings::own_image;

impl<'a> Steps<'a, '_> {
    pub(super) fn machine(
        &mut self,
        inputs: Vec<Done>,
        plan: &'a MachinePlan,
        address: Ipv4Addr,
        user_data: &'a dyn UserData,
    ) -> Handle<Machine> {
        if let Some(state) = self.inventory.machine(&plan.name) {
            return self.existing_machine(inputs, plan, state);
        }
        let (site, host, machine) = (self.site, &self.inventory.cloud.host, move || {
            addresses::machine(address)
        });
        let name = Name::new("machine", &plan.name);
        let balancer = self.balancer_spec();
        let api = SocketAddr::from((balancer.address, balancer.port));
        let mirror = self
            .blueprint
            .downloads
            .as_ref()
            .map(|_| file_server_address(self.blueprint.spec.network_cidr));
        let (cloud, downloads) = (&self.inventory.cloud, &self.blueprint.downloads);
        let work = Work::new(move |_, _| async move {
            let shared = downloads
                .iter()
                .map(|downloads| (downloads.cache.to_owned(), cloud.programs()))
                .collect();
            let image = own_image(&plan.image)
                .map_or_else(|| Ok(host.image()), |folder| host.image_at(folder))
                .map_err(failure)?;
            let labels = [("group".to_owned(), plan.group.clone())].into();
            let endpoints = BootstrapEndpoints {
                nat_route: None,
                mtu: None,
                api,
                downloads: mirror.map(|address| format!("http://{address}")),
            };
            let user_data = user_data.issue(plan, &endpoints).await?;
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

    fn existing_machine(
        &mut self,
        inputs: Vec<Done>,
        plan: &'a MachinePlan,
        state: &MachineState,
    ) -> Handle<Machine> {
        let (site, address) = (self.site, state.spec.address);
        // A detached volume cannot be attached again until its stale mount is gone.
        let lost = self
            .lost_volume(plan)
            .filter(|_| plan.is_set_up && state.running);
        let found = match lost {
            Some(volume) => Found::Differs(format!("restart it, to mount {volume} again")),
            None if state.running => Found::Matches(addresses::machine(address)),
            None => Found::Differs(START.to_owned()),
        };
        let work = Work::new(move |_, _| async move {
            if lost.is_some() {
                site.stop_machine(&plan.name, Stop::Cut)
                    .await
                    .map_err(failure)?;
            }
            site.start_machine(&plan.name).await.map_err(failure)?;
            Ok(addresses::machine(address))
        });
        self.graph
            .ensure(Name::new("machine", &plan.name), inputs, found, work)
    }

    fn lost_volume(&self, plan: &MachinePlan) -> Option<&'a str> {
        let is_own = |name: &str| {
            let mut all = self.blueprint.volumes.iter();
            all.any(|one| one.name == name && one.machine == plan.name)
        };
        let mut volumes = self.inventory.found.volumes.iter();
        let lost = volumes.find(|state| state.attached_to.is_none() && is_own(&state.name));
        lost.map(|state| state.name.as_str())
    }
}
