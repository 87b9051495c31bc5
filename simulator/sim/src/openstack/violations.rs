//! Telling a malformed request from one that a correct client can see refused.

use axum::http::StatusCode;
use serde_json::Value;

/// The services answer 400 to both, so only their words tell.
const MALFORMED: &[&str] = &[
    // Nova, Cinder, Keystone and Octavia hold requests to schemas.
    "Invalid input for field",
    "Invalid input for query parameters",
    "Additional properties are not allowed",
    "does not match any of the regexes",
    "is a required property",
    "Malformed request",
    "API Version String",
    "Invalid filters",
    // All that Cinder says of a version header for another service.
    "either malformed or otherwise incorrect",
    // Keystone.
    "Expecting to find",
    // Glance.
    "does not match schema",
    // Neutron.
    "Unrecognized attribute",
    "invalid attribute for",
    "Failed to parse request",
    "not allowed in POST",
    "Cannot update read-only attribute",
    "in request body",
    "Resource body required",
    "Body contains invalid data",
    "is not in a CIDR format",
    // Octavia.
    "Unknown attribute",
    "Unknown argument",
    "Missing argument",
    "arguments are either duplicate or invalid",
    "Supplied sort",
    "Supplied pagination limit",
];
const LONGEST_MESSAGE: usize = 300;

/// What was wrong with the request, if this reply says that it was malformed.
pub(super) fn find(status: StatusCode, body: &[u8]) -> Option<String> {
    let message = message(body);
    let is_malformed = match status {
        StatusCode::BAD_REQUEST => {
            let is_neutrons_value =
                message.starts_with("Invalid input for") && message.contains(". Reason: ");
            is_neutrons_value || MALFORMED.iter().any(|words| message.contains(words))
        }
        StatusCode::METHOD_NOT_ALLOWED
        | StatusCode::NOT_ACCEPTABLE
        | StatusCode::UNSUPPORTED_MEDIA_TYPE => true,
        _ => false,
    };
    let message: String = message.chars().take(LONGEST_MESSAGE).collect();
    is_malformed.then(|| format!("{} {message}", status.as_u16()))
}

/// On one line. Each service wraps its message in its own way.
fn message(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let wrapped = json.as_object().into_iter().flat_map(|it| it.values());
    let found = [&json["faultstring"], &json["message"]]
        .into_iter()
        .chain(wrapped.map(|it| &it["message"]))
        .find_map(Value::as_str);
    let text = found.map_or_else(|| String::from_utf8_lossy(body), Into::into);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn judge(status: u16, body: Value) -> Option<String> {
        find(status.try_into().ok()?, body.to_string().as_bytes())
    }

    #[test]
    fn a_malformed_request_is_a_violation_in_any_services_wrapping() {
        let message = "Invalid input for cidr. Reason: 'x' is not a valid IP subnet.";
        for body in [
            json!({"NeutronError": {"type": "HTTPBadRequest", "message": message}}),
            json!({"badRequest": {"code": 400, "message": message}}),
            json!({"faultcode": "Client", "faultstring": message}),
        ] {
            assert_eq!(judge(400, body), Some(format!("400 {message}")));
        }
        let page = find(StatusCode::NOT_ACCEPTABLE, b"No such\n version");
        assert_eq!(page.as_deref(), Some("406 No such version"));
    }

    #[test]
    fn a_refusal_that_a_correct_client_can_meet_is_none() {
        for (status, message) in [
            (400, "Invalid volume: Volume status must be available"),
            (400, "Invalid input for operation: 10.0.0.0/8 overlaps"),
            (400, "Bad router request: Router already has a port"),
            (409, "Quota exceeded for resources: ['port']."),
        ] {
            assert_eq!(judge(status, json!({"error": {"message": message}})), None);
        }
    }
}
