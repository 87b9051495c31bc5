//! Plans, for people and for programs.

use kedger_cluster::{Cost, Outdated, Quota};
use kedger_engine::{Action, Plan};
use serde_json::{Value, json};

pub fn describe_plan(cluster: &str, plan: &Plan) -> String {
    if plan.changes.is_empty() {
        return format!(
            "No changes need to be applied to {cluster}: there is nothing to change.\n"
        );
    }
    let rows = plan.changes.iter().map(|change| {
        [
            format!("  {}", change.action),
            change.name.kind.to_owned(),
            change.name.name.clone(),
            change.detail.clone(),
        ]
    });
    let counts = [Action::Create, Action::Update, Action::Delete]
        .map(|action| format!("{} to {action}", plan.count(action)));
    format!(
        "Plan for {cluster}:\n\n{}\n{}, {} unchanged.\n",
        super::columns(rows),
        counts.join(", "),
        plan.unchanged
    )
}

pub fn describe_outdated(machines: &[Outdated]) -> String {
    if machines.is_empty() {
        return String::new();
    }
    let rows = machines
        .iter()
        .map(|one| [format!("  {}", one.machine), one.reasons.join(", ")]);
    format!(
        "\nThese machines need replacing, which `kedger rolling-update cluster --yes` does:\n\n{}\n",
        super::columns(rows)
    )
}

pub fn describe_quotas(quotas: &[Quota]) -> String {
    if quotas.is_empty() {
        return String::new();
    }
    let heading = ["  QUOTA", "NEEDED", "FREE"].map(str::to_owned);
    let rows = quotas.iter().map(|quota| {
        let free = quota.free.map(|free| free.to_string());
        [
            format!("  {}", quota.name),
            quota.needed.to_string(),
            free.unwrap_or_else(|| "no limit".to_owned()),
        ]
    });
    format!("\n{}", super::columns([heading].into_iter().chain(rows)))
}

pub(super) fn amount(cents: u64, currency: &str) -> String {
    format!("{}.{:02} {currency}", cents / 100, cents % 100)
}

pub fn describe_cost(cost: &Cost) -> String {
    let amount = |cents: u64| amount(cents, &cost.currency);
    let change = match cost.planned_cents.cmp(&cost.now_cents) {
        std::cmp::Ordering::Equal => "unchanged".to_owned(),
        std::cmp::Ordering::Greater => format!("+{}", amount(cost.planned_cents - cost.now_cents)),
        std::cmp::Ordering::Less => format!("-{}", amount(cost.now_cents - cost.planned_cents)),
    };
    format!(
        "Monthly price: {} ({change}), before tax and traffic.\n",
        amount(cost.planned_cents)
    )
}

pub fn plan_document(cluster: &str, plan: &Plan, applied: bool) -> Value {
    json!({ "cluster": cluster, "applied": applied, "changes": plan.changes, "unchanged": plan.unchanged })
}
