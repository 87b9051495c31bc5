//! Where a command converges only in its second run. The sweep fails for an operation that is listed
//! here and no longer has the gap, so the list stays true.

use crate::model::Cluster;

pub struct Gap {
    pub what: &'static str,
    pub operations: &'static [&'static str],
    /// Whether it explains why a run that began with this cluster has fallen short.
    pub explains: fn(&Cluster) -> bool,
}

pub const GAPS: [Gap; 3] = [
    Gap {
        what: "a machine that is off, or behind a lost bastion, is inspected only by the next run",
        operations: &[
            "defragment_etcd",
            "reboot",
            "start_stopped_units",
            "repair_a_file_that_was_edited_by_hand",
        ],
        explains: |Cluster { world, .. }| !world.servers.keys().all(|it| world.answers_ssh(it)),
    },
    Gap {
        what: "a run that begins without etcd cannot tell whether it needs defragmenting",
        operations: &["defragment_etcd"],
        explains: |cluster| !cluster.world.api_answers(),
    },
    Gap {
        what: "a founder's lost volume is replaced only once the state says that etcd is founded",
        operations: &["create", "correct_a_cluster_that_never_came_up"],
        explains: |Cluster { world, state }| {
            !state.founded && world.volumes.len() < world.members.len()
        },
    },
];
