//! The load must notice what it is there to notice.

use std::thread::sleep;
use std::time::Duration;

use super::Load;
use crate::day_two::cluster::Cluster;

const OUTAGE: Duration = Duration::from_secs(3);

#[test]
#[ignore = "slow: scripts/drills runs it"]
fn the_load_notices_a_silent_api_a_silent_service_and_a_lost_write() {
    let Some(cluster) = Cluster::create(1, 1, "1.34.3") else {
        return;
    };
    let load = Load::start(&cluster.operator);
    let verdict_after = |machine: &str, rule: &str| {
        let iptables = |verb| format!("iptables -t raw {verb} PREROUTING -p tcp {rule} -j DROP");
        cluster.site.run(machine, &iptables("-A")).succeeds();
        sleep(OUTAGE);
        cluster.site.run(machine, &iptables("-D")).succeeds();
        let gaps = load.lap();
        [gaps.api, gaps.service].map(|tally| tally.has_only_short_gaps())
    };
    let (plane, worker) = (&cluster.control_planes()[0], &cluster.workers()[0]);
    assert_eq!(verdict_after(worker, "--sport 8080"), [true, false]);
    assert_eq!(verdict_after(plane, "--dport 443"), [false, true]);

    assert_eq!(load.lost(), [0; 0]);
    let number = load.log.lock().unwrap().acknowledged[0];
    (cluster.kubectl(&format!("delete configmap {number} --namespace writes"))).succeeds();
    assert_eq!(load.lost(), [number]);
}
