//! The operator's own charts and manifests, as add-ons.

use kedger_cloud::{Addon, Chart};
use kedger_engine::Failure;
use kedger_spec::UserChart;
use serde_json::Value;

use crate::{Reference, read_objects};

/// An entry of `spec.charts`.
pub fn users_chart(chart: &UserChart) -> Addon {
    Addon {
        name: chart.name.clone(),
        summary: format!("in {}, from {}", chart.namespace, chart.repository),
        objects: Vec::new(),
        chart: Some(Chart {
            repository: chart.repository.clone(),
            name: chart.chart.clone(),
            version: chart.version.clone(),
            namespace: chart.namespace.clone(),
            values: chart.values.clone(),
        }),
    }
}

/// An entry of `spec.addons`, given its text.
pub fn users_manifest(name: &str, text: &str) -> Result<Addon, Failure> {
    let label = format!("the manifest {name}");
    let documents = kedger_spec::parse_yaml(&label, text).map_err(Failure::permanent)?;
    if documents
        .iter()
        .any(|document| document["kind"] == "Addons")
    {
        return Err(Failure::permanent(format!(
            "{label} is a kOps channel, which kedger does not read"
        ))
        .help("list the manifests that it names under spec.addons"));
    }
    let objects = read_objects(&label, text)?;
    let summary = match objects.len() {
        // A truncated file would otherwise remove all that it used to hold.
        0 => {
            return Err(Failure::permanent(format!("{label} holds no objects"))
                .help("to remove its objects, take it out of spec.addons"));
        }
        1 => "1 object".to_owned(),
        count => format!("{count} objects"),
    };
    Ok(Addon {
        name: name.to_owned(),
        summary,
        objects,
        chart: None,
    })
}

/// Refuses add-ons that would undo each other at every update.
pub fn refuse_clashes<'a>(addons: impl IntoIterator<Item = &'a Addon>) -> Result<(), Failure> {
    let mut names = Vec::new();
    let mut objects: Vec<(Reference, &Value, &str)> = Vec::new();
    for addon in addons {
        let name = addon.name.as_str();
        if names.contains(&name) {
            return Err(Failure::permanent(format!(
                "{name} is the name of one of kedger's own add-ons"
            ))
            .help("name yours otherwise, or change kedger's under spec.addonOverrides"));
        }
        names.push(name);
        for object in &addon.objects {
            let reference = Reference::to(object)?;
            let mut earlier = objects.iter();
            let rival =
                earlier.find(|(other, content, _)| other.is(&reference) && *content != object);
            if let Some((_, _, rival)) = rival {
                return Err(Failure::permanent(format!(
                    "{reference} is defined twice, differently: by {rival} and by {name}"
                ))
                .help("keep one of the two"));
            }
            objects.push((reference, object, name));
        }
    }
    Ok(())
}
