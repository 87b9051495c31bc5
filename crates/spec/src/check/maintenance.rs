//! Rolling updates, operating system updates, backups, and the OIDC provider.

use std::time::Duration;

use super::field::Field;
use crate::manifests::is_backup_store;
use crate::problem::quoted;
use crate::{Amount, Backups, Oidc, Role, RollingUpdate, UpdatePolicy, parse_duration};

const MAX_AMOUNT: u32 = 5000;
// kOps' defaults.
const INTERVAL: Duration = Duration::from_secs(15 * 60);
const RETENTION_DAYS: u32 = 90;
const SHORTEST_INTERVAL: Duration = Duration::from_secs(10);

/// The settings of a cluster for all its groups, or of one group.
#[derive(Clone, Copy, Default)]
pub(super) struct Maintenance {
    pub rolling_update: RollingUpdate,
    pub update_policy: UpdatePolicy,
}

impl Maintenance {
    /// These settings, overridden by those in `spec`.
    pub fn overridden(self, spec: &Field, role: Option<Role>) -> Self {
        let (roll, usual) = (spec.get("rollingUpdate"), self.rolling_update);
        let (surge, unavailable) = (roll.get("maxSurge"), roll.get("maxUnavailable"));
        let (own_surge, own_unavailable) = (surge.parse(amount), unavailable.parse(amount));
        if role == Some(Role::ControlPlane) && own_surge.is_some_and(|one| !is_nothing(one)) {
            surge.refuse_with(
                "a control plane cannot surge",
                "its replacement needs its volumes; remove it",
            );
        }
        let rolling_update = RollingUpdate {
            max_surge: own_surge.unwrap_or(usual.max_surge),
            max_unavailable: own_unavailable.or(usual.max_unavailable),
            drain_and_terminate: roll
                .get("drainAndTerminate")
                .boolean()
                .unwrap_or(usual.drain_and_terminate),
        };
        if own_surge.is_some_and(is_nothing) && own_unavailable.is_some_and(is_nothing) {
            surge.refuse_with(
                "cannot be zero when maxUnavailable is",
                "no machine could ever be replaced; raise one of them",
            );
        }
        let policies = [
            ("automatic", UpdatePolicy::Automatic),
            ("external", UpdatePolicy::External),
        ];
        Self {
            rolling_update,
            update_policy: spec
                .get("updatePolicy")
                .choice(&policies)
                .unwrap_or(self.update_policy),
        }
    }
}

fn is_nothing(amount: Amount) -> bool {
    matches!(amount, Amount::Count(0) | Amount::Percent(0))
}

fn amount(text: &str) -> Result<Amount, String> {
    let amount = match text.strip_suffix('%') {
        Some(share) => share
            .parse()
            .ok()
            .filter(|share| *share <= 100)
            .map(Amount::Percent),
        None => text
            .parse()
            .ok()
            .filter(|count| *count <= MAX_AMOUNT)
            .map(Amount::Count),
    };
    amount.ok_or_else(|| {
        format!(
            "{} is neither a number of machines nor a share such as 25%",
            quoted(text)
        )
    })
}

/// One backup holds all etcd clusters, so the settings of `main` apply to all.
pub(super) fn backups(spec: &Field) -> Backups {
    let mut backups = Backups {
        store: None,
        interval: INTERVAL,
        retention_days: RETENTION_DAYS,
    };
    for cluster in spec.get("etcdClusters").items() {
        let store = store(&cluster.at("backups.backupStore"));
        let interval = cluster.at("manager.backupInterval").parse(interval);
        let days = cluster.at("manager.backupRetentionDays").number(1, 36_500);
        if cluster.value()["name"] == "main" {
            backups.store = store;
            backups.interval = interval.unwrap_or(INTERVAL);
            backups.retention_days = days.unwrap_or(RETENTION_DAYS);
        }
    }
    backups
}

fn store(field: &Field) -> Option<String> {
    let address = field.text()?;
    let host = address
        .split_once("://")
        .and_then(|(_, rest)| rest.split('/').next());
    if host.is_some_and(|host| host.contains(['@', ':'])) {
        let help = "write only the bucket and its folder; the key goes in KEDGER_BACKUP_ACCESS_KEY_ID and KEDGER_BACKUP_SECRET_ACCESS_KEY";
        field.refuse_with("must hold no login and no port", help);
        return None;
    }
    if !is_backup_store(&address) {
        field.warn(
            "is not applied",
            "give an s3:// or swift:// address, or an absolute path; until then, backups go beside the state",
        );
        return None;
    }
    Some(address)
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    match interval >= SHORTEST_INTERVAL {
        true => Ok(interval),
        false => Err(format!("must be at least {SHORTEST_INTERVAL:?}")),
    }
}

pub(super) fn oidc(spec: &Field) -> Option<Oidc> {
    let server = spec.get("kubeAPIServer");
    let mut keys = server.value().as_object()?.iter();
    keys.find(|(key, value)| key.starts_with("oidc") && !value.is_null() && *value != "")?;
    let is_https = |url: &str| match url.starts_with("https://") {
        true => Ok(()),
        false => Err("must begin with https://".to_owned()),
    };
    let is_pair = |text: &str| match text.split_once('=') {
        Some((claim, _)) if !claim.is_empty() => Ok(()),
        _ => Err(format!("{} must be written claim=value", quoted(text))),
    };
    let claims = server.get("oidcRequiredClaim").items();
    let oidc = Oidc {
        username_claim: server.get("oidcUsernameClaim").plain(),
        username_prefix: server.get("oidcUsernamePrefix").plain(),
        groups_claim: server.get("oidcGroupsClaim").plain(),
        groups_prefix: server.get("oidcGroupsPrefix").plain(),
        ca_file: server.get("oidcCAFile").plain(),
        required_claims: claims
            .iter()
            .filter_map(|claim| claim.text_that(is_pair))
            .collect(),
        ..Oidc::default()
    };
    let issuer_url = server.get("oidcIssuerURL").required().text_that(is_https);
    let client_id = server.get("oidcClientID").required().plain();
    Some(Oidc {
        issuer_url: issuer_url?,
        client_id: client_id?,
        ..oidc
    })
}
