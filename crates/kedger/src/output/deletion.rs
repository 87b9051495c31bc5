//! What a deletion removes and keeps, for people and for programs.

use kedger_cluster::{Deletion, Kept};
use kedger_engine::Plan;
use serde_json::{Value, json};

use super::plan::amount;
use super::table;

pub fn describe_removals(plan: &Plan) -> String {
    if plan.changes.is_empty() {
        return "No cloud resources to delete\n".to_owned();
    }
    let rows = plan.changes.iter().map(|change| {
        [
            change.name.kind.to_owned(),
            change.name.name.clone(),
            change.detail.clone(),
        ]
    });
    table(["TYPE", "NAME", "ID"], rows)
}

pub fn describe_kept(kept: &[Kept]) -> String {
    if kept.is_empty() {
        return String::new();
    }
    let rows = kept.iter().map(|one| {
        let monthly = one.monthly.as_ref();
        let monthly = monthly.map_or("-".to_owned(), |(currency, cents)| amount(*cents, currency));
        [
            one.kind.to_owned(),
            one.name.clone(),
            monthly,
            one.reason.clone(),
        ]
    });
    let prices = || kept.iter().filter_map(|one| one.monthly.as_ref());
    let total = prices().next().map(|(currency, _)| {
        let total = amount(prices().map(|price| price.1).sum(), currency);
        format!("What is kept costs {total} a month, before tax.\n")
    });
    format!(
        "\nKept:\n{}{}",
        table(["TYPE", "NAME", "MONTHLY", "BECAUSE"], rows),
        total.unwrap_or_default()
    )
}

pub fn deletion_document(cluster: &str, deletion: &Deletion, applied: bool) -> Value {
    let kept = deletion.kept.iter().map(|one| {
        let monthly = one.monthly.as_ref();
        let monthly =
            monthly.map(|(currency, cents)| json!({ "currency": currency, "cents": cents }));
        json!({ "kind": one.kind, "name": one.name, "reason": one.reason, "monthlyCost": monthly })
    });
    let mut document = json!({ "cluster": cluster, "applied": applied, "changes": deletion.plan.changes, "unchanged": deletion.plan.unchanged });
    document["kept"] = kept.collect();
    document
}
