//! The step that points the metrics' Services at the machines.

use futures::future::try_join_all;
use kedger_addons::Reference;
use kedger_cloud::{Blueprint, Machine};
use kedger_engine::{Done, Graph, Handle, Name, Work};
use kedger_remote::kubernetes::{AnyKind, Kube};
use kedger_workloads::from_kube;

use crate::desired::charts::address;

/// `machines` are those of the blueprint's nodes. The endpoints only follow from them, so no plan
/// lists this step. It comes after the `addons`, since Kubernetes deletes Endpoints that have no Service.
pub(super) fn point_services<'a>(
    graph: &mut Graph<'a>,
    blueprint: &'a Blueprint,
    (kube, addons): (&Handle<Kube>, Vec<Done>),
    machines: Vec<Handle<Machine>>,
) -> Option<Done> {
    blueprint.spec.monitoring.as_ref()?;
    let work = Work::new(
        move |(kube, machines, _): (Kube, Vec<Machine>, _), _| async move {
            let nodes = blueprint.nodes().zip(&machines);
            let nodes =
                Vec::from_iter(nodes.map(|(plan, it)| (&*plan.name, plan.role, it.address)));
            let kinds = &AnyKind::new(kube);
            let objects = kedger_node::metrics::endpoints(&blueprint.spec, &nodes);
            let applying = objects.into_iter().map(|object| async move {
                let reference = Reference::to(&object)?;
                kinds
                    .apply(address(&reference), &object)
                    .await
                    .map_err(from_kube)
            });
            try_join_all(applying).await.map(drop)
        },
    );
    let name = Name::new("metrics endpoints of", &blueprint.spec.name);
    Some(
        graph
            .wait(name, (kube.clone(), machines, addons), work)
            .done(),
    )
}
