//! The flags of commands that disrupt machines in use.

use std::time::Duration;

use kedger_cluster::RollingUpdateOptions;

use crate::arguments::{self, Flag};

#[derive(clap::Args)]
pub struct RollingUpdateFlags {
    /// How long draining a node may take; 0 for no limit
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = arguments::duration)]
    drain_timeout: Duration,
    /// A pause after each drain
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = arguments::duration)]
    post_drain_delay: Duration,
    /// How long a machine may take to come back, and the cluster to be healthy again
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = arguments::duration)]
    validation_timeout: Duration,
    /// How many times in a row the cluster must pass validation after each machine
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    validate_count: u32,
    /// Stop if a node cannot be drained
    #[arg(long, switch(true))]
    fail_on_drain_error: bool,
    /// Stop if the cluster fails validation
    #[arg(long, switch(true))]
    fail_on_validate_error: bool,
}

impl RollingUpdateFlags {
    pub fn rolling(&self, cloud_only: bool) -> RollingUpdateOptions {
        let unless_zero = |limit: Duration| {
            if limit.is_zero() {
                Duration::MAX
            } else {
                limit
            }
        };
        RollingUpdateOptions {
            drain_timeout: unless_zero(self.drain_timeout),
            validation_timeout: unless_zero(self.validation_timeout),
            validate_count: self.validate_count,
            post_drain_delay: self.post_drain_delay,
            fail_on_drain_error: self.fail_on_drain_error,
            fail_on_validate_error: self.fail_on_validate_error,
            cloud_only,
        }
    }
}
