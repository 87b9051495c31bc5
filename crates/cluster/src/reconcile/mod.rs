//! One reconciliation: a graph from what exists to the blueprint, in which every step starts as soon
//! as it can. It creates, starts and repairs, and disturbs no machine that works.

mod addons;
mod api;
mod api_filter;
mod backups;
mod credential;
mod data_volumes;
mod former_node;
mod health;
mod keys;
mod labels;
mod machines;
mod members;
mod metrics;
mod nodes;
pub(crate) mod pools;
mod preparations;

use std::collections::BTreeSet;

use kedger_cloud::{Cost, Infrastructure, Inventory};
use kedger_engine::{Action, AfterFailure, Failure, Graph, Handle, Name, Plan, Work};
use kedger_plan::Depth;
use kedger_spec::Role;

use self::addons::AddonSteps;
use self::api_filter::FilterSteps;
use self::backups::BackupSteps;
use self::credential::CredentialSteps;
pub(crate) use self::former_node::delete_outgoing_node;
use self::health::HealthStep;
use self::machines::MachineSteps;
use self::members::EtcdSteps;
pub(crate) use self::members::MAIN;
use self::nodes::NodeSteps;
pub(crate) use self::nodes::{certify, delete_node};
use self::preparations::Preparations;
use crate::Error;
use crate::execute::{Steps, Supervisor, Uploader};
use crate::observe::Snapshot;

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub steps: Steps<'a>,
    pub snapshot: &'a Snapshot<'a>,
    pub inventory: &'a dyn Inventory,
    pub uploader: &'a Uploader,
    /// The machines that a rolling update has yet to take.
    pub scheduled: &'a BTreeSet<String>,
    pub depth: Depth,
    /// Whether the operation has changed the cluster already, so that a backup is due.
    pub has_changed: bool,
}

pub(crate) struct Reconciled {
    pub plan: Plan,
    pub cost: Option<Cost>,
    pub manifests_digest: String,
    /// Whether the cluster was seen to work.
    pub works: bool,
    /// Whether the API's addresses are all known, and the external one is what it was.
    pub api_stays: bool,
    /// Whether the external address changes, or is not known yet.
    pub api_may_move: bool,
    /// The running machines that the cloud's steps interrupt, such as one that has lost a volume.
    pub interrupted: Vec<String>,
}

/// Declares the graph and, unless it is a preview, runs it. Just before that it calls `before_run`
/// with whether the graph changes anything.
pub(crate) async fn run(
    request: Request<'_>,
    before_run: impl AsyncFnOnce(bool) -> Result<(), Error>,
) -> Result<Reconciled, Error> {
    let Request {
        steps,
        snapshot,
        inventory,
        depth,
        ..
    } = request;
    let (kedger, state, config) = (steps.kedger, snapshot.state, &snapshot.config);
    let supervisor = Supervisor::new(snapshot, request.uploader);
    let parts = Parts {
        addons: AddonSteps::prepare(steps, snapshot, depth).await?,
        backups: BackupSteps::prepare(kedger, snapshot, depth).await?,
        machines: MachineSteps::new(snapshot, request.uploader, &supervisor.watch),
        filters: FilterSteps::new(snapshot),
        etcd: EtcdSteps::new(kedger, snapshot, &supervisor.watch),
        nodes: NodeSteps::new(snapshot, request.scheduled),
        credential: CredentialSteps::new(snapshot),
        health: HealthStep::new(snapshot, &supervisor.watch),
        supervisor: &supervisor,
    };
    let machines = config.blueprint.machines.iter();
    config.measure_user_data(machines.filter(|plan| !snapshot.seen.exists(&plan.name)))?;
    let before = state.read(|record| Some(record.api.as_ref()?.external));
    let outdated = state.read(|it| kedger_plan::outdated(&config.cluster.spec, it, &snapshot.seen));
    let outdated = BTreeSet::from_iter(outdated.into_iter().map(|it| it.machine));
    let mut graph = Graph::new();
    let mut preparations = Preparations::new(snapshot);
    parts.filters.update_running(&mut graph, &mut preparations);
    let running = preparations.all();
    let infrastructure =
        inventory.converge(&mut graph, &config.blueprint, &parts.machines, &running)?;
    (parts.filters).update_others(&mut graph, &infrastructure, depth, &mut preparations)?;
    let now = infrastructure.api.known().map(|api| api.external);
    let mut interrupted = Vec::from_iter(&infrastructure.machines);
    interrupted.retain(|(name, it)| it.known().is_none() && snapshot.seen.is_running(name));
    let interrupted = interrupted.into_iter().map(|it| it.0.clone()).collect();
    let works = declare(&mut graph, &infrastructure, preparations, &parts, request)?;
    let plan = graph.plan();
    if steps.options.apply {
        before_run(!plan.is_empty()).await?;
        // The cluster's location is stored before anything is created there.
        state.store(|_| {}).await?;
        let deadline = steps.deadline();
        let outcome =
            match depth > Depth::Infrastructure && steps.options.rolling.fail_on_validate_error {
                true => supervisor.run(kedger, graph, deadline).await,
                false => kedger.run(graph, deadline, AfterFailure::Stop).await,
            };
        parts.health.remove_test_pods().await;
        outcome?;
        if depth == Depth::Verified {
            state.store(|record| record.upgrading = false).await?;
        }
        if !config.blueprint.withdrawn.is_empty() {
            let (work, name) = (
                |_, _| snapshot.hosts().sync_targets(None),
                &config.cluster.spec.name,
            );
            (steps.each((Action::Update, "balancer of"), [name], work)).await?;
        }
    }
    Ok(Reconciled {
        plan,
        cost: inventory.cost(&config.blueprint, &outdated),
        manifests_digest: parts.addons.manifests_digest(),
        works: works.is_some_and(|works| works.known() == Some(&true)),
        api_stays: now.is_some() && now == before,
        api_may_move: before.is_some() && before != infrastructure.api_address,
        interrupted,
    })
}

/// What declares each kind of step, and what its steps borrow while they run.
struct Parts<'a> {
    machines: MachineSteps<'a>,
    filters: FilterSteps<'a>,
    etcd: EtcdSteps<'a>,
    nodes: NodeSteps<'a>,
    addons: AddonSteps<'a>,
    credential: CredentialSteps<'a>,
    backups: BackupSteps<'a>,
    health: HealthStep<'a>,
    supervisor: &'a Supervisor<'a>,
}

/// The outline. Each step starts as soon as the steps that it names have ended. Returns the step
/// that says whether the cluster works, if the graph goes that far.
fn declare<'a>(
    graph: &mut Graph<'a>,
    infrastructure: &Infrastructure,
    mut preparations: Preparations<'a>,
    parts: &'a Parts<'a>,
    request: Request<'a>,
) -> Result<Option<Handle<bool>>, Failure> {
    let (snapshot, depth) = (request.snapshot, request.depth);
    let Parts { etcd, nodes, .. } = parts;
    let api = api::remember(graph, snapshot.state, infrastructure);
    if depth == Depth::Infrastructure {
        return Ok(None);
    }
    await_resources(graph, infrastructure, snapshot, parts.supervisor);
    let placed = etcd.place_backup(graph, infrastructure)?;
    let api = graph.after(placed, &api);
    let filters = preparations.all();
    data_volumes::mount(graph, infrastructure, request, &mut preparations)?;
    let machines = parts
        .machines
        .declare(graph, infrastructure, &api, &mut preparations)?;
    let members = etcd.converge_members(graph, infrastructure, placed)?;
    let served = graph.after(machines.recertified, &api);
    let served = graph.after(filters, &served);
    let kube = api::await_ready(graph, snapshot, served)?;
    let followers = etcd.follow_founder(graph, infrastructure, kube.done())?;
    let kube = etcd.catch_up(graph, kube);
    let replaced = etcd.replace_server_nodes(graph, infrastructure, &kube, members)?;
    let (mut set_up, mut control_planes) = (Vec::new(), Vec::new());
    for (plan, machine) in snapshot.awaited.nodes().zip(machines.nodes) {
        let is_control_plane = plan.role == Role::ControlPlane;
        let machine = graph.after(replaced.filter(|_| is_control_plane), &machine);
        control_planes.extend(is_control_plane.then(|| machine.done()));
        set_up.push(machine);
    }
    let (mut rest, resources) = (Vec::new(), &infrastructure.paths);
    if depth >= Depth::Installed {
        let credential =
            (parts.credential).deliver(graph, infrastructure, &kube, &control_planes)?;
        rest = (parts.addons).declare(graph, &kube, &api, resources, &credential);
        rest.extend(credential);
        let after = (&kube, rest.clone());
        rest.extend(metrics::point_services(
            graph,
            &snapshot.awaited,
            after,
            set_up.clone(),
        ));
    }
    rest.extend(preparations.all());
    rest.extend(nodes.clean_up_autoscaled_nodes(graph, &kube));
    rest.extend(nodes.admit_nodes(graph, &kube, set_up)?);
    rest.extend(nodes.retire_nodes(graph, &kube, resources));
    rest.extend(resources.iter().copied().chain(machines.bastions));
    rest.extend(members.into_iter().chain(followers));
    if depth < Depth::Verified {
        return Ok(None);
    }
    let mut schedules = parts.backups.schedule(graph, infrastructure, &rest)?;
    // A rotation may take its next step only once backups name the current keys. Nothing else
    // waits for the schedule.
    let in_use = Some(snapshot.config.cluster.keys.in_use());
    if snapshot.state.read(|record| record.keys_in_use != in_use) {
        rest.append(&mut schedules);
    }
    let rest = keys::settle(graph, snapshot, &kube, rest);
    if request.has_changed || !graph.plan().is_empty() {
        (parts.backups).back_up_changes(graph, infrastructure, rest.clone(), schedules)?;
    }
    let works = parts.health.declare(graph, kube.clone(), rest);
    parts.credential.settle(graph, &kube, &works);
    etcd.end_restore(graph, &works);
    Ok(Some(works))
}

fn await_resources<'a>(
    graph: &mut Graph<'a>,
    infrastructure: &Infrastructure,
    snapshot: &Snapshot,
    supervisor: &'a Supervisor<'a>,
) {
    let machines = infrastructure.machines.values().map(Handle::done);
    let volumes = infrastructure.volumes.values().map(Handle::done);
    let mut steps = Vec::from_iter(machines.chain(volumes).chain([infrastructure.api.done()]));
    steps.extend(&infrastructure.paths);
    let work = Work::new(move |_, _| async move {
        supervisor.start_diagnosing();
        Ok(())
    });
    let name = format!("of {}", snapshot.config.cluster.spec.name);
    graph.wait(Name::new("cloud resources", name), steps, work);
}
