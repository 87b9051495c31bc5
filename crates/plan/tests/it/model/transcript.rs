//! One line for each action.

use kedger_plan::{Action, Afterwards, Deletion, PendingUpdate};

pub fn describe(action: &Action) -> String {
    let updates =
        |batch: &[PendingUpdate]| list(batch, |it| format!("{} {:?}", it.plan.name, it.components));
    let names = |batch: &[PendingUpdate]| list(batch, |it| it.plan.name.clone());
    let line = match action {
        Action::Repair(all) => format!(
            "Repair {}",
            list(all, |(name, parts)| format!("{name} {parts:?}"))
        ),
        Action::Defragment(database) => format!("Defragment {}", database.cluster),
        Action::UpdateFiles(batch) => format!("UpdateFiles {}", updates(batch)),
        Action::Download(batch) => format!("Download {}", names(batch)),
        Action::Restart(batch) => format!("Restart {}", updates(batch)),
        Action::Rejoin(batch) => format!("Rejoin {}", names(batch)),
        Action::Delete(all) => format!("Delete {}", list(all, deletion)),
        other => format!("{other:?}"),
    };
    line.replace('"', "")
}

fn deletion(deletion: &Deletion) -> String {
    let member = deletion.leaves_etcd.map_or("", |_| " and its etcd member");
    let rest = match deletion.afterwards {
        Afterwards::KeepEntry => " (its entry stays)",
        Afterwards::ForgetEntry => "",
        Afterwards::DeleteNode => " and its Node",
    };
    format!("{}{member}{rest}", deletion.machine)
}

fn list<T>(all: &[T], one: impl Fn(&T) -> String) -> String {
    Vec::from_iter(all.iter().map(one)).join(", ")
}
