//! The names and network settings of autoscaled pools. Nothing here does I/O.
//!
//! Only recent autoscalers can label their servers with the cluster's ID, but all label them with
//! their pool's name. So that name ends with most of the ID, and also proves ownership.

use kedger_spec::Spec;
use ring::digest::{SHA256, digest};

use crate::layout;

/// A server's name is its host name, which has 63 bytes. The autoscaler adds 17 to the pool's.
const LONGEST: usize = 46;
const OF_ID: usize = 8;
/// Distinguishes pools whose names have the same prefix.
const OF_HASH: usize = 4;

/// It has no dot, since a host name would end there.
pub(crate) fn name(cluster_id: &str, cluster: &str, group: &str, zone: &str) -> String {
    let words = match group.ends_with(zone) {
        true => format!("{group}-{cluster}"),
        false => format!("{group}-{zone}-{cluster}"),
    };
    let room = LONGEST - 1 - OF_HASH - OF_ID;
    let words = format!("{words:.room$}").replace('.', "-");
    let hash = hex::encode(digest(&SHA256, format!("{group} {zone}").as_bytes()));
    let words = words.trim_end_matches('-');
    format!("{words}-{hash:.OF_HASH$}{cluster_id:.OF_ID$}")
}

/// Whether the pool's name belongs to that cluster.
pub(crate) fn is_of(pool: &str, cluster_id: &str) -> bool {
    (cluster_id.get(..OF_ID)).is_some_and(|start| pool.ends_with(start))
}

/// For each autoscaled pool, whether its servers get public addresses.
pub(crate) fn exposures(spec: &Spec) -> impl Iterator<Item = bool> {
    spec.groups.iter().flat_map(move |group| {
        let zones = group.pool_sizes().into_iter();
        zones.map(move |(zone, _)| layout::is_public_in(spec, group, zone))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "abcdefgh1234";

    #[test]
    fn a_name_tells_the_group_the_zone_and_the_cluster_and_proves_the_last() {
        let pool = name(ID, "shop.example.com", "gpu", "fsn1");
        assert!(pool.starts_with("gpu-fsn1-shop-example-com-"), "{pool}");
        assert!(is_of(&pool, ID));
        assert!(!is_of(&pool, "abcdefgx1234") && !is_of(&pool, ""));
    }

    #[test]
    fn the_longest_names_stay_apart_and_leave_room_for_a_servers_number() {
        let (cluster, group) = ("c".repeat(63), "g".repeat(57));
        let [one, other] = ["fsn1", "nbg1"].map(|zone| name(ID, &cluster, &group, zone));
        assert_ne!(one, other);
        assert_eq!(format!("{one}-{:x}", i64::MAX).len(), 63);
        assert_ne!(name(ID, "c", "a", "fsn1"), name(ID, "c", "a-fsn1", "fsn1"));
    }
}
