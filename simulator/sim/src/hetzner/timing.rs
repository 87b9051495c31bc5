//! How long things take with `--latency published`.

use std::time::Duration;

use jiff::Timestamp;

pub(super) const REQUEST: Duration = Duration::from_millis(100);
/// A network, subnet, route, firewall, placement group, key or balancer service, and small changes.
pub(super) const BRIEF: Duration = Duration::from_secs(1);
/// A balancer, its network or a target.
pub(super) const BALANCER: Duration = Duration::from_secs(3);
pub(super) const VOLUME: Duration = Duration::from_secs(3);
/// Creating or deleting one.
pub(super) const SERVER: Duration = Duration::from_secs(10);
/// Attaching a network or a volume to a server, or detaching it.
pub(super) const ATTACH: Duration = Duration::from_secs(5);
pub(super) const POWER: Duration = Duration::from_secs(5);
/// From a change of labels until firewalls' selectors see it.
pub(super) const SELECTOR_LAG: Duration = Duration::from_secs(3);

/// The present, in whole seconds as the API gives it.
pub(super) fn timestamp() -> String {
    format!("{:.0}", Timestamp::now())
}
