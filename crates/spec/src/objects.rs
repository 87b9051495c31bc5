//! Kubernetes objects that the operator wants applied: YAML of any shape.

use serde_json::Value;

use crate::yaml::{self, Dialect, Fault};
use crate::{Place, Problem, Problems};

/// Bundles of CRDs run to several megabytes.
const MAX_BYTES: usize = 32 << 20;

/// A value as YAML that Go's programs read back unchanged.
pub fn write_yaml(value: &Value) -> String {
    yaml::write(value)
}

/// The documents of a YAML or JSON text, without the empty ones. `name` is for messages.
///
/// Unquoted values mean what they do to kubectl: `0644` is octal, and `yes` is true.
pub fn parse_yaml(name: &str, text: &str) -> Result<Vec<Value>, Problems> {
    let problem = |fault: Fault| {
        let (file, line) = (name.to_owned(), fault.line);
        Problem::new(Some(Place::Line { file, line }), fault.message).with_help(fault.help)
    };
    let too_large = |line| {
        let message = format!("the text expands to more than {} MiB", MAX_BYTES >> 20);
        problem(Fault::new(line, message, "use fewer aliases, or split it"))
    };
    if text.len() > MAX_BYTES {
        return Err(too_large(1).into());
    }
    let text = yaml::decode(text.as_bytes()).map_err(problem)?;
    let (nodes, mut faults) = yaml::parse(&text, Dialect::KUBERNETES);
    faults.sort_by_key(|fault| fault.line);
    Problems(faults.into_iter().map(problem).collect()).or(())?;

    let (mut values, mut allowance) = (Vec::new(), MAX_BYTES);
    for node in nodes {
        let value = node.expand(&mut allowance);
        values.push(value.ok_or_else(|| too_large(node.line))?);
    }
    values.retain(|value| !value.is_null());
    Ok(values)
}
