//! The client that writes numbered ConfigMaps, and never tries one twice.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use kedger_remote::k8s_openapi::api::core::v1::ConfigMap;
use kedger_remote::kube::api::{Api, PostParams};

use super::{Connection, Log, PACE, every, patiently};
use crate::operator::Operator;
use crate::support::eventually;

const NAMESPACE: &str = "writes";

pub(super) async fn write(mut connection: Connection, log: Arc<Mutex<Log>>) {
    let mut ticks = every(PACE);
    for number in 0u64.. {
        ticks.tick().await;
        let mut object = ConfigMap::default();
        object.metadata.name = Some(number.to_string());
        let outcome = patiently(async {
            let objects = Api::namespaced(connection.client()?, NAMESPACE);
            let created = objects.create(&PostParams::default(), &object).await;
            created.map(drop).map_err(|error| error.to_string())
        });
        let outcome = outcome.await;
        let mut log = log.lock().unwrap();
        log.acknowledged.extend(outcome.is_ok().then_some(number));
        log.api.note(outcome);
    }
}

pub fn missing(operator: &Operator, mut numbers: Vec<u64>) -> Vec<u64> {
    let list = format!("get configmaps --namespace {NAMESPACE} --no-headers");
    let table = eventually("the writes", || operator.kubectl(&list).result());
    let number = |row: &str| row.split(' ').next()?.parse().ok();
    let present: BTreeSet<u64> = table.lines().filter_map(number).collect();
    numbers.retain(|number| !present.contains(number));
    numbers
}
