//! The API's load balancer and its targets.

use std::net::{Ipv4Addr, SocketAddr};

use kedger_cloud::{Api, Blueprint, MachinePlan};
use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use kedger_machines::{BalancerSpec, Target};

use super::{START, Steps};
use crate::addresses;
use crate::error::failure;

pub(crate) const BALANCER: &str = "api";

pub(crate) fn targets(blueprint: &Blueprint) -> Result<Vec<Target>, Failure> {
    let target = |plan: &MachinePlan| {
        Ok(Target {
            name: plan.name.clone(),
            address: addresses::of_machine(blueprint.spec.network_cidr, plan)?,
            port: blueprint.api_port,
        })
    };
    let planes = blueprint.control_planes();
    let serving = planes.filter(|plan| !blueprint.withdrawn.contains(&plan.name));
    serving.map(target).collect()
}

impl Steps<'_, '_> {
    pub(super) fn balancer_spec(&self) -> BalancerSpec {
        BalancerSpec {
            name: BALANCER.to_owned(),
            address: addresses::of_balancer(self.blueprint.spec.network_cidr),
            port: self.blueprint.api_port,
            health_path: self.blueprint.api_health_path.map(str::to_owned),
            second_port: self.blueprint.join_port,
        }
    }

    pub(super) fn balancer(&mut self, inputs: (Done, Option<Done>)) -> Handle<Api> {
        let (site, spec) = (self.site, self.balancer_spec());
        let internal = SocketAddr::from((spec.address, spec.port));
        let api = move |host_port| Api {
            internal,
            external: SocketAddr::from((Ipv4Addr::LOCALHOST, host_port)),
            alternatives: Vec::new(),
        };
        let what = format!("{internal}, and a port on this computer's loopback");
        let found = match self.inventory.found.balancers.first() {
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

    pub(super) fn targets(&mut self, balancer: Done) -> Result<Done, Failure> {
        let (site, name) = (self.site, self.balancer_spec().name);
        let targets = targets(self.blueprint)?;
        let what = "the control planes".to_owned();
        let found = match self.inventory.found.balancers.first() {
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
}
