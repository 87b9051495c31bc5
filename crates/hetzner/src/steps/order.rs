//! Ordering a server, in one call with all that it needs.

use std::net::SocketAddrV4;

use kedger_cloud::{BootstrapEndpoints, Machine, MachinePlan, UserData};
use kedger_engine::{Failure, Progress};
use kedger_spec::{Role, Spec};
use serde_json::{Value, json};

use super::attachment::Attachment;
use super::firewalls::{self, Scope};
use super::{labelling, primary_ips};
use crate::api::{Error, Id, Resource, Server, address_on};
use crate::labels::{GROUP, PODS, ROLE, is_spare, range_label};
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
    pub attachment: Attachment<'a>,
    pub api: SocketAddrV4,
    /// The public address that its predecessor had.
    pub primary_ip: Option<Id>,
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
        let ssh_keys = [&[own_key], &self.borrowed_keys[..]].concat();
        let mut fields = base_fields(spec, plan, &ssh_keys);
        fields["user_data"] = json!(self.issue_user_data().await?);
        fields["labels"] = self.labels().await?;
        // A create request cannot set an address, so a server that needs one is attached before it starts.
        if self.attachment.is_reserved() {
            fields["start_after_create"] = json!(false);
        } else {
            fields["networks"] = json!([network]);
        }
        if let Some(primary_ip) = self.primary_ip {
            fields["public_net"]["ipv4"] = json!(primary_ip);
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
        let types = (self.types.0, &self.types.1[..]);
        let server =
            order_first_available(project, (&plan.name, plan), types, fields, &progress).await?;
        let machine = self
            .attachment
            .settle(server.id(), network)
            .await
            .map_err(Failure::in_doubt)?;
        machine.ok_or_else(|| Failure::ambiguous(format!("{} vanished as it was made", plan.name)))
    }

    /// Makes the machine from a spare server, which stays a spare until the last call. So this is
    /// safe to retry. Its volumes are left to their own steps.
    pub async fn rebuild(&self, id: Id, parts: Parts) -> Result<Machine, Failure> {
        let (project, plan, client) = (self.project, self.plan, &self.project.client);
        let (network, (_, firewall, placement), ..) = parts;
        client.await_actions::<Server>(id).await;
        let server: Server = project.read(id).await?;
        if is_spare(&server) {
            if let Some(ip) = self
                .primary_ip
                .filter(|_| server.public_net.address().is_none())
            {
                primary_ips::assign(project, ip, id).await?;
            }
            if let Some(firewall) = firewall {
                firewalls::apply(
                    project,
                    &project.read(firewall).await?,
                    &[Scope::Server(id)],
                )
                .await?;
            }
            if let Some(group) = placement {
                let body = Some(json!({ "placement_group": group }));
                let placing = client.act::<Server>(id, "add_to_placement_group", body);
                // Its predecessor is gone, and a machine that shares a host is better than none.
                if let Err(error) = placing.await {
                    tracing::debug!("{} joins no placement group: {}", plan.name, error.failure);
                }
            }
            if address_on(&server.private_net, network).is_none() {
                self.attachment.join(id, network).await?;
            }
            // Only a rebuild can give an existing server user data.
            let body = json!({ "image": plan.image, "user_data": self.issue_user_data().await? });
            client.act::<Server>(id, "rebuild", Some(body)).await?;
            let fields = json!({ "labels": self.labels().await? });
            (client.update::<Server>(id, &project.naming.body(&plan.name, fields))).await?;
        }
        self.attachment.settle(id, network).await?.ok_or_else(|| {
            Failure::permanent(format!("{} has been deleted meanwhile", plan.name))
                .help("run this again to replace it")
        })
    }

    async fn issue_user_data(&self) -> Result<String, Failure> {
        let (spec, plan) = (self.spec, self.plan);
        let endpoints = BootstrapEndpoints {
            api: self.api.into(),
            downloads: None,
            nat_route: (!layout::is_public(spec, plan)).then(|| layout::nat_route(spec)),
            mtu: None,
        };
        let note = Note::ApiAddress(*self.api.ip());
        self.project.notes.write(&note).await?;
        self.user_data.issue(plan, &endpoints).await
    }

    async fn labels(&self) -> Result<Value, Failure> {
        let (spec, plan) = (self.spec, self.plan);
        let mut labels = json!({ GROUP: plan.group, ROLE: plan.role.to_string(), PODS: range_label(spec.pod_cidr) });
        for (key, value) in labelling::claim(self.project, spec, &plan.group).await? {
            labels[key] = json!(value);
        }
        Ok(labels)
    }
}

/// The request fields that machines and spares have in common.
pub(super) fn base_fields(spec: &Spec, plan: &MachinePlan, ssh_keys: &[String]) -> Value {
    json!({
        "image": plan.image,
        "location": plan.zone,
        "public_net": { "enable_ipv4": layout::is_public(spec, plan), "enable_ipv6": false },
        "ssh_keys": ssh_keys,
    })
}

/// Orders a server for `plan` with each type in turn, until one is not sold out.
pub(super) async fn order_first_available(
    project: &Project,
    (name, plan): (&str, &MachinePlan),
    (mut kind, others): (&str, &[&str]),
    mut fields: Value,
    progress: &Progress,
) -> Result<Server, Error> {
    let (mut others, mut tried) = (others.iter(), Vec::new());
    loop {
        fields["server_type"] = json!(kind);
        tried.push(kind);
        let mut error = match project.create(name, fields.clone()).await {
            Ok(server) => return Ok(server),
            Err(error) => error,
        };
        let Some(next) = others.next().filter(|_| error.is_shortage()) else {
            if error.is_shortage() {
                error.failure = error
                    .failure
                    .with_other_help(shortage_help(project, plan, &tried));
            }
            let ordered = format!("{} in {}", tried.join(", then "), plan.zone);
            error.failure = error.failure.with("ordered", ordered);
            return Err(error);
        };
        progress.status(format!("{kind} is sold out; ordering {next}"));
        kind = next;
    }
}

fn shortage_help(project: &Project, plan: &MachinePlan, tried: &[&str]) -> String {
    let catalogue = project.catalogue.get().into_iter();
    let others = catalogue.flat_map(|all| all.alternatives(&plan.machine_type, &plan.zone));
    let others: Vec<_> = others.filter(|name| !tried.contains(name)).collect();
    let mut help = format!(
        "Hetzner has no room for this now; try later, or give {} another machineType",
        plan.group
    );
    if !others.is_empty() {
        help += &format!(", such as {}", others.join(", "));
    }
    if plan.role == Role::ControlPlane && plan.address.is_none() {
        help += "; to move a cluster that has never run to another location, delete it and create it again";
    }
    help
}
