//! A command's errors, for a program that has asked for JSON.

use kedger_cluster::Error;
use serde_json::{Map, Value, json};

pub fn errors_document(error: &Error) -> Value {
    let errors: Vec<_> = match error {
        Error::Input(problems) => (problems.0.iter())
            .map(|problem| {
                let subjects = Vec::from_iter(problem.place.as_ref().map(ToString::to_string));
                let details = Map::from_iter(problem.help.iter().map(|it| ("help".into(), json!(it))));
                json!({ "code": "invalid-input", "subjects": subjects, "message": problem.message, "details": details })
            })
            .collect(),
        Error::Failed(failures) => (failures.iter())
            .map(|failure| {
                let mut details = Map::new();
                for (label, text) in &failure.details {
                    let earlier = details.get(*label).and_then(Value::as_str);
                    let lines = Vec::from_iter(earlier.into_iter().chain([text.as_str()]));
                    details.insert((*label).to_owned(), lines.join("\n").into());
                }
                json!({ "code": failure.code, "subjects": failure.subjects, "message": failure.message, "details": details })
            })
            .collect(),
        Error::Interrupted => Vec::new(),
    };
    json!({ "errors": errors })
}
