//! The status of clusters, for people.

use jiff::Timestamp;
use kedger_cluster::{Condition, Status};

use super::{amount, columns, printable, table};

/// More nodes would not fit on a screen, so only those that are not ready are listed then.
const MOST_NODES: usize = 12;
const UNKNOWN: &str = "unknown";

pub fn describe_status(status: &Status) -> String {
    let about = [&status.cloud, &status.distribution].into_iter().flatten();
    let about = Vec::from_iter(about.map(String::as_str)).join(", ");
    let mut lines = vec![
        ("Cluster", format!("{} ({about})", status.name)),
        ("Health", format!("{:?}", status.health)),
    ];
    lines.extend(status.problems.iter().map(|it| ("Problem", it.clone())));
    lines.extend(status.warnings.iter().map(|it| ("Warning", it.clone())));
    let upgrade = match (upgrade(status), &status.newest_version) {
        (Some(newer), _) => format!(" ({newer} is available)"),
        (None, Some(_)) => " (the newest)".to_owned(),
        (None, None) => String::new(),
    };
    lines.push(("Version", version(status) + &upgrade));
    lines.extend(status.api.clone().map(|api| ("API", api)));
    lines.extend(status.etcd.iter().map(|etcd| {
        let healthy = etcd.members.iter().filter(|it| it.is_healthy).count();
        let leader = etcd.members.iter().find(|it| it.is_leader);
        let leader = leader.map_or("no leader".to_owned(), |it| format!("leader {}", it.name));
        let size = etcd
            .size_bytes
            .map(|it| format!(", {:.1} MiB", it as f64 / 1_048_576.0));
        let (name, members, size) = (&etcd.name, etcd.members.len(), size.unwrap_or_default());
        (
            "etcd",
            format!("{name}: {healthy} of {members} members healthy, {leader}{size}"),
        )
    }));
    if status.health != Condition::NotBuilt {
        lines.push((
            "Last backup",
            last_backup(status).unwrap_or(UNKNOWN.to_owned()),
        ));
    }
    let expiry = status.next_expiry.iter();
    lines.extend(expiry.map(|it| {
        (
            "Next expiry",
            format!("{} ({})", it.time.strftime("%F"), it.name),
        )
    }));
    lines.push(("Waiting", waiting(status)));
    lines.extend(cost(status).map(|cost| ("Cost", cost + " a month, before tax and traffic")));
    let lines = columns(
        lines
            .into_iter()
            .map(|(label, text)| [label.to_owned(), text]),
    );
    printable(&format!("{lines}\n{}{}", groups(status), nodes(status)))
}

fn groups(status: &Status) -> String {
    let rows = status.groups.iter().map(|group| {
        [
            group.name.clone(),
            group.role.clone(),
            group.machine_type.clone(),
            format!("{}/{}", group.ready, group.machines),
            group.min.to_string(),
            group.max.to_string(),
        ]
    });
    table(
        ["GROUP", "ROLE", "MACHINETYPE", "READY", "MIN", "MAX"],
        rows,
    )
}

fn nodes(status: &Status) -> String {
    let is_short = status.nodes.len() <= MOST_NODES;
    let shown = status.nodes.iter().filter(|it| is_short || !it.is_ready);
    let rows = Vec::from_iter(shown.take(MOST_NODES).map(|node| {
        let address = node.address.map(|it| it.to_string()).unwrap_or_default();
        [
            node.name.clone(),
            node.state.to_owned(),
            node.version.clone().unwrap_or_default(),
            address,
        ]
    }));
    let rest = match status.nodes.len() - rows.len() {
        0 => String::new(),
        rest => format!("`kedger get instances` lists {rest} more machines.\n"),
    };
    match rows.is_empty() {
        true => rest,
        false => format!(
            "\n{}{rest}",
            table(["MACHINE", "STATE", "VERSION", "ADDRESS"], rows)
        ),
    }
}

pub fn describe_all(all: &[Status]) -> String {
    let rows = all.iter().map(|status| {
        let ready = status.nodes.iter().filter(|it| it.is_ready).count();
        let waiting = status.waiting.fields.len() + status.waiting.machines_to_replace.len();
        [
            Some(status.name.clone()),
            status.cloud.clone(),
            Some(format!("{:?}", status.health)),
            status.kubernetes_version.as_ref().map(ToString::to_string),
            upgrade(status),
            status
                .cloud
                .as_ref()
                .map(|_| format!("{ready}/{}", status.nodes.len())),
            last_backup(status),
            status.cloud.as_ref().map(|_| waiting.to_string()),
            cost(status),
            status.api.clone(),
        ]
        .map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    });
    let headings = [
        "NAME", "CLOUD", "HEALTH", "VERSION", "UPGRADE", "READY", "BACKUP", "WAITING", "COST",
        "API",
    ];
    let problems = all.iter().filter_map(|it| {
        let first = it.problems.first()?.lines().next()?;
        Some(format!("{}: {}\n", it.name, printable(first)))
    });
    let problems = String::from_iter(problems);
    table(headings, rows) + if problems.is_empty() { "" } else { "\n" } + &problems
}

fn version(status: &Status) -> String {
    let version = status.kubernetes_version.as_ref();
    version.map_or(UNKNOWN.to_owned(), ToString::to_string)
}

pub(super) fn upgrade(status: &Status) -> Option<String> {
    let newest = status.newest_version.as_ref();
    newest
        .filter(|it| Some(*it) > status.kubernetes_version.as_ref())
        .map(ToString::to_string)
}

fn last_backup(status: &Status) -> Option<String> {
    Some(
        match Timestamp::now()
            .duration_since(status.last_backup?)
            .as_mins()
        {
            minutes @ ..120 => format!("{}m ago", minutes.max(0)),
            minutes => format!("{}h ago", minutes / 60),
        },
    )
}

fn cost(status: &Status) -> Option<String> {
    let price = status.monthly_cost.as_ref()?;
    Some(amount(price.cents, &price.currency))
}

fn waiting(status: &Status) -> String {
    let waiting = &status.waiting;
    match (waiting.fields.len(), waiting.machines_to_replace.len()) {
        (0, 0) => "nothing".to_owned(),
        (fields, machines) => format!(
            "edited fields: {fields}, machines to replace: {machines}; `kedger reconcile cluster` shows them"
        ),
    }
}
