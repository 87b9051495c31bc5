//! Operating statuses, as Octavia's health manager derives them from an amphora's verdicts.

use kedger_datacenter::{Health, TargetHealth};
use serde::Serialize;

use super::snapshot::{Balancer, Member, Pool, Snapshot};

const ONLINE: &str = "ONLINE";
const OFFLINE: &str = "OFFLINE";
const DEGRADED: &str = "DEGRADED";
const ERROR: &str = "ERROR";
const DRAINING: &str = "DRAINING";
const NO_MONITOR: &str = "NO_MONITOR";

type Status = &'static str;

/// A status to write into one of Octavia's tables.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Change {
    pub table: &'static str,
    pub id: String,
    pub status: Status,
}

impl Snapshot {
    /// Where the database differs from the verdicts. A balancer that Octavia is changing is left alone.
    pub(super) fn status_changes(&self, verdicts: &[TargetHealth]) -> Vec<Change> {
        let mut manager = Manager {
            snapshot: self,
            verdicts,
            changes: Vec::new(),
        };
        let balancers = self.balancers.iter();
        for balancer in balancers.filter(|it| it.provisioning_status == "ACTIVE") {
            manager.judge_balancer(balancer);
        }
        manager.changes
    }
}

struct Manager<'a> {
    snapshot: &'a Snapshot,
    verdicts: &'a [TargetHealth],
    changes: Vec<Change>,
}

impl Manager<'_> {
    fn judge_balancer(&mut self, balancer: &Balancer) {
        let snapshot = self.snapshot;
        let listeners: Vec<_> = snapshot.listeners_of(balancer).collect();
        let mut pools = Vec::new();
        for listener in &listeners {
            let status = if balancer.enabled && listener.enabled {
                ONLINE
            } else {
                OFFLINE
            };
            self.set("listener", &listener.id, &listener.operating_status, status);
            if let Some(pool) = snapshot.pool_of(listener) {
                // Listeners may share a pool.
                let is_used = listeners
                    .iter()
                    .any(|it| it.enabled && it.pool == listener.pool);
                pools.push(self.judge_pool(pool, balancer.enabled && is_used && pool.enabled));
            }
        }
        let worst = [ERROR, DEGRADED].into_iter().find(|it| pools.contains(it));
        let status = if balancer.enabled {
            worst.unwrap_or(ONLINE)
        } else {
            OFFLINE
        };
        self.set(
            "load_balancer",
            &balancer.id,
            &balancer.operating_status,
            status,
        );
    }

    fn judge_pool(&mut self, pool: &Pool, is_served: bool) -> Status {
        let snapshot = self.snapshot;
        let mut members = Vec::new();
        for member in snapshot.members_of(pool) {
            let status = match is_served && member.enabled {
                true => self.judge_member(member, pool),
                false => OFFLINE,
            };
            self.set("member", &member.id, &member.operating_status, status);
            members.push(status);
        }
        let has_working = members.contains(&ONLINE);
        let status = match (is_served, members.contains(&ERROR)) {
            (false, _) => OFFLINE,
            (true, false) => ONLINE,
            (true, true) if has_working => DEGRADED,
            (true, true) => ERROR,
        };
        self.set("pool", &pool.id, &pool.operating_status, status);
        status
    }

    fn judge_member(&self, member: &Member, pool: &Pool) -> Status {
        let verdict = self.verdicts.iter().find(|it| it.server == member.id);
        match verdict.map(|it| it.health) {
            _ if member.is_draining() => DRAINING,
            _ if self.snapshot.monitor_of(pool).is_none() => NO_MONITOR,
            Some(Health::Healthy) => ONLINE,
            Some(Health::Unhealthy) => ERROR,
            Some(Health::Unknown) | None => OFFLINE,
        }
    }

    fn set(&mut self, table: &'static str, id: &str, stored: &str, status: Status) {
        if stored != status {
            self.changes.push(Change {
                table,
                id: id.into(),
                status,
            });
        }
    }
}
