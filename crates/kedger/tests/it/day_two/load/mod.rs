//! Two clients that use a local cluster all the time, and say how long it was away.
//!
//! One writes numbered objects through the API's balancer. The other calls a Service at the node
//! ports of the nodes that are in service, as a balancer outside the cluster would.

mod api;
mod caller;
mod nodes;
mod proof;
mod tally;
mod writer;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::time::{Interval, MissedTickBehavior};

use self::api::Connection;
pub use self::nodes::Node;
pub use self::tally::Gaps;
use self::tally::Tally;
use super::narration::say;
use crate::local::site::Site;
use crate::operator::Operator;
use crate::support::eventually;
use crate::workload;

/// How often each client tries, and how long it waits for an answer.
const PACE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Load<'a> {
    operator: &'a Operator,
    log: Arc<Mutex<Log>>,
    _clients: Runtime,
}

/// What the clients have seen.
#[derive(Default)]
struct Log {
    api: Tally,
    service: Tally,
    acknowledged: Vec<u64>,
    /// Each state that the nodes were seen in during this lap. The last is the present one.
    nodes: Vec<Vec<Node>>,
}

impl<'a> Load<'a> {
    /// Deploys the Service `web` in the operator's current cluster, and returns once both clients
    /// have been served.
    pub fn start(operator: &'a Operator) -> Self {
        let port = deploy(operator);
        let cluster = operator.kubectl("config current-context").succeeds();
        let site = Site::of(operator, cluster.trim()).inner();
        let connection = || Connection::new(operator.path(".kube/config"));
        let log = Arc::<Mutex<Log>>::default();
        let mut clients = Builder::new_multi_thread();
        let clients = clients.worker_threads(1).enable_all().build().unwrap();
        clients.spawn(writer::write(connection(), log.clone()));
        clients.spawn(nodes::follow(connection(), log.clone()));
        clients.spawn(caller::call(site, port, log.clone()));
        let load = Self {
            operator,
            log,
            _clients: clients,
        };
        load.close_lap();
        load
    }

    /// The nodes as they were last seen.
    pub fn nodes(&self) -> Vec<Node> {
        self.history().pop().unwrap_or_default()
    }

    /// Each state that the nodes were seen in during this lap.
    pub fn history(&self) -> Vec<Vec<Node>> {
        self.log.lock().unwrap().nodes.clone()
    }

    /// Prints and gives the longest gaps since the start, or since the lap before.
    #[track_caller]
    pub fn lap(&self) -> Gaps {
        let gaps = self.close_lap();
        say(&gaps);
        gaps
    }

    /// The acknowledged writes that the cluster does not have.
    pub fn lost(&self) -> Vec<u64> {
        let acknowledged = self.log.lock().unwrap().acknowledged.clone();
        writer::missing(self.operator, acknowledged)
    }

    /// The last lap, after which every write that was ever acknowledged must be there.
    #[track_caller]
    pub fn finish(self) -> Gaps {
        let gaps = self.lap();
        assert_eq!(self.lost(), [0; 0], "acknowledged writes are lost");
        gaps
    }

    /// Waits for both clients' next success, so that a gap which is still open counts in full.
    #[track_caller]
    fn close_lap(&self) -> Gaps {
        let successes = |log: &Log| [log.api.successes, log.service.successes];
        let before = successes(&self.log.lock().unwrap());
        eventually("both clients being served", || {
            let mut log = self.log.lock().unwrap();
            let now = successes(&log);
            if now[0] == before[0] || now[1] == before[1] {
                return Err(format!("API: {}; Service: {}", log.api, log.service));
            }
            log.nodes = Vec::from_iter(log.nodes.pop());
            Ok(Gaps {
                api: log.api.restart(),
                service: log.service.restart(),
            })
        })
    }
}

/// It gives the Service's node port.
fn deploy(operator: &Operator) -> u16 {
    let objects = include_str!("web.yaml").replace("IMAGE", &workload::busybox(operator));
    operator.write("web.yaml", objects);
    operator.kubectl("apply -f web.yaml").succeeds();
    let rollout = "rollout status deployment/web --timeout 2m";
    operator.kubectl(rollout).succeeds();
    let port = operator.kubectl("get service web -o jsonpath={.spec.ports[0].nodePort}");
    port.succeeds().parse().unwrap()
}

fn every(period: Duration) -> Interval {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks
}

async fn patiently<T>(attempt: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let outcome = tokio::time::timeout(PATIENCE, attempt).await;
    outcome.map_err(|_| format!("no answer in {PATIENCE:?}"))?
}
