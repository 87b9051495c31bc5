//! Whether new access lists would shut this computer out.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};

use ipnet::{IpNet, Ipv4Net};
use kedger_engine::Failure;
use kedger_pki::Keys;
use kedger_plan::state::ClusterRecord;
use kedger_remote::Proxy;
use kedger_remote::ssh::Streams;
use kedger_spec::{Manifests, Role, Spec};

use crate::access::ssh_pool::BRIEF;
use crate::access::view::ClusterView;
use crate::{Error, Kedger};

/// Carrier-grade NAT's range.
const SHARED: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10);

impl Kedger {
    /// The refusal, if applying the stored manifests would shut this computer out.
    pub async fn lockout(&self, name: &str) -> Result<Option<Failure>, Error> {
        let (cluster, record) = self.quiet().open(name).await?;
        let Some((applied, stored)) = self.applied(name).await?.zip(cluster.manifests) else {
            return Ok(None);
        };
        self.lockout_by((Some(&applied), &stored), &record, &cluster.keys)
            .await
    }

    /// The same for a change from `old` to `new`. A cluster without `old` is not built yet.
    pub(super) async fn lockout_by(
        &self,
        (old, new): (Option<&Manifests>, &Manifests),
        record: &ClusterRecord,
        keys: &Keys,
    ) -> Result<Option<Failure>, Error> {
        let written = |it: &Manifests| {
            ["kubernetesApiAccess", "sshAccess"].map(|key| it.cluster.value()["spec"][key].clone())
        };
        if old.is_some_and(|old| written(old) == written(new)) {
            return Ok(None);
        }
        let open = |it: &Manifests| self.quiet().assemble(it.clone(), record, keys.clone());
        let (old, new) = (old.and_then(|old| open(old).ok()), open(new)?);
        let everybody = vec![IpNet::V4(Ipv4Net::default())];
        let before = old
            .as_ref()
            .map_or([everybody.clone(), everybody], |it| lists(&it.spec));
        let fields = ["spec.kubernetesApiAccess", "spec.sshAccess"];
        let mut narrowed = Vec::from_iter(fields.into_iter().zip(before).zip(lists(&new.spec)));
        // A tunnel to the API does not pass its list.
        narrowed.drain(..usize::from(self.api_server.is_some()));
        narrowed.retain(|((_, before), after)| {
            let mut ranges = before.iter().filter(|it| matches!(it, IpNet::V4(_)));
            ranges.any(|range| after.iter().all(|it| !it.contains(range)))
        });
        if narrowed.is_empty() || new.provider.is_on_this_computer() {
            return Ok(None);
        }
        let mut address = None;
        if let Some(old) = old {
            let view = self.view_of((old, record.clone()))?;
            let asking = async { Ok(address_seen_by(&view).await) };
            address = self.unless_interrupted(asking).await?;
        }
        let api = record.api.as_ref().map(|api| api.external);
        let Some(address) = address.or_else(|| public_address_towards(api)) else {
            self.note("kedger cannot tell this computer's address, so check that the access lists include it");
            return Ok(None);
        };
        let admits = |list: &[IpNet]| list.iter().any(|range| range.contains(&address));
        narrowed.retain(|((_, before), after)| admits(before) && !admits(after));
        let fields = Vec::from_iter(narrowed.iter().map(|((field, _), _)| *field)).join(" and ");
        let message = format!("{fields} would lock out this computer, whose address is {address}");
        let help = format!(
            "add {} there, or give --allow-lockout",
            IpNet::from(address)
        );
        let is_inside = IpNet::from(new.spec.network_cidr).contains(&address);
        Ok((!fields.is_empty() && !is_inside)
            .then(|| Failure::permanent(message).with_code("lockout").help(help)))
    }
}

fn lists(spec: &Spec) -> [Vec<IpNet>; 2] {
    [spec.api.access.clone(), spec.ssh_access.clone()]
}

/// The address from which the bastion, or else a control plane, sees this computer's connection come.
async fn address_seen_by(view: &ClusterView) -> Option<IpAddr> {
    let ssh_pool = view.ssh_pool().ok()?;
    let instances = ssh_pool.instances().await.ok()?;
    let plans = view.blueprint.machines.iter();
    let plans = plans.filter(|plan| plan.is_set_up && plan.role != Role::Node);
    let running = plans.filter_map(|plan| {
        let seen = instances
            .iter()
            .find(|it| it.name == plan.name && it.running)?;
        Some((plan, seen.machine.as_ref()?))
    });
    let (plan, machine) = running.min_by_key(|(plan, _)| plan.role != Role::Bastion)?;
    let shell = ssh_pool
        .try_connect(&plan.name, machine, BRIEF)
        .await
        .ok()?;
    let mut printed = Vec::new();
    let streams = Streams {
        stdin: &mut tokio::io::empty(),
        stdout: &mut printed,
        stderr: &mut tokio::io::sink(),
        terminal: None,
    };
    shell
        .attach(&["printenv", "SSH_CLIENT"], streams)
        .await
        .ok()?;
    String::from_utf8(printed)
        .ok()?
        .split(' ')
        .next()?
        .parse()
        .ok()
}

/// This computer's own address, unless NAT or a proxy hides it. Connecting a UDP socket only looks up
/// the route, and sends nothing.
fn public_address_towards(api: Option<SocketAddr>) -> Option<IpAddr> {
    let target = api.unwrap_or(([192, 0, 2, 1], 22).into());
    let proxy = Proxy::for_ssh(target, &|name| std::env::var(name).ok());
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).ok()?;
    socket.connect(target).ok()?;
    let IpAddr::V4(own) = socket.local_addr().ok()?.ip() else {
        return None;
    };
    let is_hidden =
        own.is_private() || own.is_loopback() || own.is_link_local() || SHARED.contains(&own);
    (!is_hidden && matches!(proxy, Ok(None))).then_some(own.into())
}
