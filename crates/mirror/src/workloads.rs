//! Which images a chart's objects run.

use std::collections::BTreeSet;

use kedger_release::is_at_least;
use serde_json::Value;

use crate::{ImageName, Result};

/// The images of every container in the objects that a chart of `chart_version` renders, and those
/// that Calico's operator starts for them.
pub fn images_of(objects: &[Value], chart_version: &str) -> Result<BTreeSet<ImageName>> {
    let named = objects.iter().map(pod_of).flat_map(containers_of);
    let named = named.filter_map(|container| container["image"].as_str().map(str::to_owned));
    let all = named.chain(calico_images(objects, chart_version));
    all.map(|reference| reference.parse()).collect()
}

/// The spec of the pods that an object stands for, or null.
pub fn pod_of(object: &Value) -> &Value {
    match object["kind"].as_str() {
        Some("Pod") => &object["spec"],
        Some("CronJob") => &object["spec"]["jobTemplate"]["spec"]["template"]["spec"],
        _ => &object["spec"]["template"]["spec"],
    }
}

/// A pod's containers, init containers included.
pub fn containers_of(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = [&pod["initContainers"], &pod["containers"]];
    lists.into_iter().filter_map(Value::as_array).flatten()
}

/// The operator has these names compiled in, each with the version of its chart for a tag.
fn calico_images(objects: &[Value], version: &str) -> Vec<String> {
    let find = |kind: &str| {
        let mut all = objects.iter();
        all.find(|it| it["apiVersion"] == "operator.tigera.io/v1" && it["kind"] == kind)
    };
    let Some(installation) = find("Installation").map(|object| &object["spec"]) else {
        return Vec::new();
    };
    let is_set = |key| installation[key].as_str().is_some_and(|it| !it.is_empty());
    // With these, the images come from the user's own registry.
    if ["registry", "imagePath", "imagePrefix"]
        .into_iter()
        .any(is_set)
    {
        return Vec::new();
    }
    let components: [(&[&str], bool); 6] = [
        (&["cni", "kube-controllers", "node", "typha"], true),
        (
            &["pod2daemon-flexvol"],
            installation["flexVolumePath"] != "None",
        ),
        (
            &["csi", "node-driver-registrar"],
            installation["kubeletVolumePluginPath"] != "None",
        ),
        (&["apiserver"], find("APIServer").is_some()),
        (&["goldmane"], find("Goldmane").is_some()),
        (&["whisker", "whisker-backend"], find("Whisker").is_some()),
    ];
    let registry = match is_at_least(version, "3.30.4") {
        true => "quay.io",
        false => "docker.io",
    };
    let version = version.trim_start_matches('v');
    let started = components.iter().filter(|(_, is_started)| *is_started);
    (started.flat_map(|(names, _)| *names))
        .map(|name| format!("{registry}/calico/{name}:v{version}"))
        .collect()
}
