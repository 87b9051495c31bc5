//! `spec.cloudControllerManager`.

use crate::check::chart_values::{image, quantity};
use crate::check::field::Field;
use crate::check::flags;
use crate::{CloudController, parse_duration};

pub(super) fn read(block: &Field) -> CloudController {
    let number = |key, least| Some(block.get(key).number(least, 1000)?.to_string());
    let frequency = block.get("nodeStatusUpdateFrequency");
    let frequency = frequency.text_that(|text| parse_duration(text).map(drop));
    let flags = [
        ("concurrent-node-syncs", number("concurrentNodeSyncs", 1)),
        ("node-status-update-frequency", frequency),
        ("v", number("logLevel", 0)),
    ];
    let flags = flags.into_iter();
    CloudController {
        flags: (flags.filter_map(|(flag, value)| Some((flag, value?)))).collect(),
        image: block.get("image").parse(image),
        cpu_request: block.get("cpuRequest").text_that(quantity),
        disabled: disabled(&block.get("controllers")),
    }
}

/// As in the flag, `*` stands for all controllers and `-name` leaves one out.
fn disabled(list: &Field) -> Vec<&'static str> {
    let short = |name: &String| {
        let name = name.trim_end_matches("-controller");
        name.replace("service-lb", "service")
    };
    let names = Vec::from_iter(flags::words(list).iter().map(short));
    let has = |name: &str| names.iter().any(|it| it == name);
    let is_off = |name: &&str| has(&format!("-{name}")) || !has(name) && !has("*");
    let all = CloudController::CONTROLLERS.into_iter();
    let disabled = Vec::from_iter(all.filter(|name| !names.is_empty() && is_off(name)));
    if disabled.contains(&"cloud-node") {
        let help = "no pod runs on a node until that controller has initialized it; add it, or `*`";
        list.refuse_with("leaves out cloud-node", help);
    }
    let is_served = |name: &&String| {
        name.starts_with(['-', '*']) || CloudController::CONTROLLERS.contains(&name.as_str())
    };
    if let Some(name) = names.iter().find(|name| !is_served(name)) {
        let help = "kedger gives nodes their ranges and routes, and runs only cloud-node, cloud-node-lifecycle and service";
        list.warn(format!("{} does not run", crate::quoted(name)), help);
    }
    disabled
}
