//! Ordering a server, in one call with all that it needs.

use std::net::SocketAddrV4;

use kedger_cloud::{Bearings, Machine, MachinePlan, UserData};
use kedger_engine::{Failure, Progress};
use kedger_spec::Spec;
use serde_json::{Value, json};

use super::labelling;
use super::seat::Seat;
use crate::api::{Id, Resource, Server};
use crate::labels::{GROUP, PODS, ROLE, range_label};
use crate::layout;
use crate::notes::Note;
use crate::project::Project;

/// A new server's network; its SSH key, firewall and placement group; and its volumes.
pub(super) type Parts = (Id, (String, Option<Id>, Option<Id>), Vec<Id>, Vec<()>);

#[derive(Clone)]
pub(super) struct Order<'a> {
    pub project: &'a Project,
    pub spec: &'a Spec,
    pub plan: &'a MachinePlan,
    /// The type to order first, and those to fall back on.
    pub types: (&'a str, Vec<&'a str>),
    pub seat: Seat<'a>,
    pub api: SocketAddrV4,
    pub borrowed_keys: Vec<String>,
    pub user_data: &'a dyn UserData,
}

impl Order<'_> {
    pub async fn place(self, parts: Parts, progress: Progress) -> Result<Machine, Failure> {
        let Self {
            project,
            spec,
            plan,
            ..
        } = self;
        let (network, (own_key, firewall, placement), volumes, _) = parts;
        let public = layout::is_public(spec, plan);
        let bearings = Bearings {
            api: self.api.into(),
            downloads: None,
            way_out: (!public).then(|| layout::way_out(spec)),
            mtu: None,
        };
        project
            .notes
            .write(&Note::ApiAddress(*self.api.ip()))
            .await?;
        let ssh_keys = [&[own_key], &self.borrowed_keys[..]].concat();
        let mut fields = json!({
            "image": plan.image,
            "location": plan.zone,
            "labels": { GROUP: plan.group, ROLE: plan.role.to_string(), PODS: range_label(spec.pod_cidr) },
            "public_net": { "enable_ipv4": public, "enable_ipv6": false },
            "ssh_keys": ssh_keys,
            "user_data": self.user_data.issue(plan, &bearings).await?,
        });
        for (key, value) in labelling::claim(project, spec, &plan.group).await? {
            fields["labels"][key] = json!(value);
        }
        // An order cannot choose an address, so one that has to is attached before it first starts.
        if Seat::is_reserved(plan) {
            fields["start_after_create"] = json!(false);
        } else {
            fields["networks"] = json!([network]);
        }
        if let Some(firewall) = firewall {
            fields["firewalls"] = json!([{ "firewall": firewall }]);
        }
        if let Some(placement) = placement {
            fields["placement_group"] = json!(placement);
        }
        if !volumes.is_empty() {
            (fields["volumes"], fields["automount"]) = (json!(volumes), json!(false));
        }
        let server = self.order(fields, &progress).await?;
        let machine = self
            .seat
            .settle(server.id(), network)
            .await
            .map_err(Failure::in_doubt)?;
        machine.ok_or_else(|| Failure::ambiguous(format!("{} vanished as it was made", plan.name)))
    }

    /// Orders each type in turn, until one is not sold out.
    async fn order(&self, mut fields: Value, progress: &Progress) -> Result<Server, Failure> {
        let (plan, mut others) = (self.plan, self.types.1.iter());
        let (mut kind, mut tried) = (self.types.0, Vec::new());
        loop {
            fields["server_type"] = json!(kind);
            tried.push(kind);
            let error = match self.project.create(&plan.name, fields.clone()).await {
                Ok(server) => return Ok(server),
                Err(error) => error,
            };
            let Some(next) = others.next().filter(|_| error.is_shortage()) else {
                let ordered = format!("{} in {}", tried.join(", then "), plan.zone);
                return Err(error.failure.with("ordered", ordered));
            };
            progress.status(format!("{kind} is sold out; ordering {next}"));
            kind = next;
        }
    }
}
