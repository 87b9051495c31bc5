//! Values files.

use kedger_spec::{Place, Problem, Problems, Source, parse_yaml};
use serde_json::{Value, json};

/// Mappings are merged key by key. Any other value replaces that of an earlier file.
pub fn merge_values(files: &[Source]) -> Result<Value, Problems> {
    let mut merged = json!({});
    for source in files {
        let documents = parse_yaml(&source.name, &source.text()?)?;
        if documents.len() > 1 || !documents.iter().all(Value::is_object) {
            let (file, line) = (source.name.clone(), 1);
            let problem = Problem::new(
                Some(Place::Line { file, line }),
                "a values file must hold one mapping",
            );
            return Err(problem
                .with_help("write `key: value` lines, with no `---` between them")
                .into());
        }
        documents.into_iter().for_each(|it| merge(&mut merged, it));
    }
    Ok(merged)
}

fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                merge(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (earlier, later) => *earlier = later,
    }
}
