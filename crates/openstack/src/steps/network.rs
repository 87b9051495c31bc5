//! The network, its subnets and their router. Existing ones are used as they are.

use std::collections::BTreeMap;

use kedger_engine::{Done, Failure, Found, Handle, Name, Work};
use serde_json::{Value, json};

use super::{Steps, found};
use crate::layout::External;
use crate::listing::list;
use crate::marks::CLUSTER;
use crate::model::{Network, Port, Resource, Router, Subnet, read};
use crate::project::{Project, not_created};

const GATEWAY: &str = "external_gateway_info";

/// By their names in the spec.
pub(super) type Subnets<'a> = BTreeMap<&'a str, Handle<Subnet>>;

impl<'a> Steps<'a, '_> {
    pub(super) fn network(&mut self) -> Handle<Network> {
        if let Some(borrowed) = &self.layout.borrowed_network {
            return self.graph.given((), borrowed.clone());
        }
        let marks = &self.project.marks;
        let mut fields =
            json!({ "name": marks.cluster(), "description": marks.description(CLUSTER) });
        hint(
            &mut fields,
            &self.layout.settings.network.availability_zone_hints,
        );
        let found = found(
            self.inventory.find(&self.inventory.networks, CLUSTER),
            self.spec.network_cidr,
        );
        let names = (marks.cluster().to_owned(), CLUSTER.to_owned());
        self.simple(names, found, (), move |()| fields.clone())
    }

    pub(super) fn subnets(&mut self, network: &Handle<Network>) -> Subnets<'a> {
        let (inventory, marks) = (self.inventory, &self.project.marks);
        let resolvers = &self.layout.resolvers;
        // Resolvers that the operator has set by hand stay, unless the spec names some.
        let are_stated = !self.layout.settings.router.dns_servers.is_empty();
        let mut handles = Subnets::new();
        for (purpose, wanted) in &self.layout.subnets {
            let name = format!("{purpose}.{}", marks.cluster());
            let borrowed = inventory
                .subnets
                .iter()
                .find(|subnet| Some(&subnet.id) == wanted.borrowed.as_ref());
            let handle = match (borrowed, inventory.find(&inventory.subnets, purpose)) {
                (Some(borrowed), _) => self.graph.given((), borrowed.clone()),
                (None, Some(own)) if are_stated && own.dns_nameservers != *resolvers => {
                    let fields = move |()| json!({ "dns_nameservers": resolvers });
                    self.repair((&name, own), "set its resolvers", (), fields)
                }
                (None, own) => {
                    let names = (name.clone(), purpose.clone());
                    self.simple(
                        names,
                        found(own, wanted.range),
                        network.clone(),
                        move |network| {
                            json!({
                                "name": name,
                                "description": marks.description(purpose),
                                "network_id": network.id,
                                "ip_version": 4,
                                "cidr": wanted.range,
                                "dns_nameservers": resolvers,
                            })
                        },
                    )
                }
            };
            handles.insert(purpose, handle);
        }
        handles
    }

    /// The router that gets the pod routes, and the steps that give the subnets egress.
    pub(super) fn router(&mut self, subnets: &Subnets<'a>) -> (Option<Handle<Router>>, Vec<Done>) {
        if !self.layout.makes_subnets() {
            let mut routers = self.inventory.routers.iter();
            let borrowed =
                routers.find(|router| Some(&router.id) == self.layout.borrowed_router.as_ref());
            return (
                borrowed.map(|router| self.graph.given((), router.clone())),
                Vec::new(),
            );
        }
        let router = self.own_router();
        let links = subnets
            .iter()
            .map(|(name, subnet)| self.interface(name, &router, subnet));
        let links = links.collect();
        (Some(router), links)
    }

    fn own_router(&mut self) -> Handle<Router> {
        let (project, external) = (self.project, self.layout.external.as_ref());
        let name = project.marks.cluster().replace('.', "-");
        let existing = self.inventory.find(&self.inventory.routers, CLUSTER);
        let detail = external.map(|external| format!("with its gateway on {}", external.name));
        let has_gateway = move |router: &Router| {
            external
                .is_none_or(|external| router.external_gateway_info.network_id == external.network)
        };
        let found = match existing {
            Some(router) if !has_gateway(router) => Found::Differs(detail.unwrap_or_default()),
            _ => found(existing, detail.unwrap_or_default()),
        };
        let mut fields = json!({});
        if existing.is_none() {
            fields = json!({ "name": name, "description": project.marks.description(CLUSTER) });
            hint(
                &mut fields,
                &self.layout.settings.router.availability_zone_hints,
            );
        }
        let work =
            Work::new(move |(), _| write_router(project, existing, fields.clone(), external))
                .or_look(move |()| async move {
                    // Neutron gives it its gateway after it has made it.
                    match project.look::<Router>(CLUSTER).await? {
                        Some(router) if !has_gateway(&router) => {
                            write_router(project, Some(&router), json!({}), external)
                                .await
                                .map(Some)
                                .map_err(Failure::in_doubt)
                        }
                        found => Ok(found),
                    }
                });
        self.graph
            .ensure(Name::new(Router::KIND, name), (), found, work)
    }

    fn interface(&mut self, name: &str, router: &Handle<Router>, subnet: &Handle<Subnet>) -> Done {
        let project = self.project;
        let linked = router.known().zip(subnet.known());
        let found = match linked
            .is_some_and(|(router, subnet)| joins(&self.inventory.ports, router, subnet))
        {
            true => Found::Matches(()),
            false => Found::Missing(String::new()),
        };
        let work = Work::new(move |(router, subnet), _| link(project, router, subnet)).or_look(
            move |(router, subnet)| async move {
                Ok(is_linked(project, &router, &subnet).await?.then_some(()))
            },
        );
        let name = Name::new("router interface", format!("on {name}"));
        self.graph
            .ensure(name, (router.clone(), subnet.clone()), found, work)
            .done()
    }
}

async fn link(project: &Project, router: Router, subnet: Subnet) -> Result<(), Failure> {
    let path = format!("{}/{}/add_router_interface", Router::PATH, router.id);
    let body = json!({ "subnet_id": subnet.id });
    match project
        .client
        .put::<Value>(Router::SERVICE, &path, "", &body)
        .await
    {
        Ok(_) => Ok(()),
        // Neutron refuses a repeated request, which the client sends after a lost reply.
        Err(_) if is_linked(project, &router, &subnet).await? => Ok(()),
        Err(error) => Err(not_created(error)),
    }
}

async fn is_linked(project: &Project, router: &Router, subnet: &Subnet) -> Result<bool, Failure> {
    let ports = list(&project.client, &[("device_id", &router.id)]).await?;
    Ok(joins(&ports, router, subnet))
}

fn joins(ports: &[Port], router: &Router, subnet: &Subnet) -> bool {
    let mut interfaces = ports.iter().filter(|port| port.is_router_interface());
    interfaces.any(|port| port.device_id == router.id && port.is_on(&subnet.id))
}

/// Makes the router, or changes the one that exists.
async fn write_router(
    project: &Project,
    existing: Option<&Router>,
    mut fields: Value,
    external: Option<&External>,
) -> Result<Router, Failure> {
    let mut subnet = external.and_then(|external| external.subnet.as_ref());
    loop {
        if let Some(external) = external {
            fields[GATEWAY] = json!({ "network_id": external.network });
        }
        if let Some(subnet) = subnet {
            fields[GATEWAY]["external_fixed_ips"] = json!([{ "subnet_id": subnet }]);
        }
        let (client, body) = (&project.client, json!({ Router::KEY: fields }));
        let reply = match existing {
            Some(router) => {
                client
                    .put(
                        Router::SERVICE,
                        &format!("{}/{}", Router::PATH, router.id),
                        Router::KEY,
                        &body,
                    )
                    .await
            }
            None => {
                project
                    .making(client.post(Router::SERVICE, Router::PATH, Router::KEY, &body))
                    .await?
            }
        };
        match reply {
            // Unless a cloud says otherwise, only its administrators may choose the subnet.
            Err(error) if error.status == Some(403) && subnet.is_some() => subnet = None,
            reply => {
                let router = read(reply.map_err(not_created)?)?;
                if existing.is_none() {
                    project.require_marks(std::slice::from_ref(&router)).await?;
                }
                return Ok(router);
            }
        }
    }
}

/// A cloud without the extension refuses even an empty list.
fn hint(fields: &mut Value, zones: &[String]) {
    if !zones.is_empty() {
        fields["availability_zone_hints"] = json!(zones);
    }
}
