//! Restricts a pool's credential to the pool's node names.
//!
//! Kubernetes approves a CSR for any node name, and an admission policy cannot parse a CSR. It can
//! compare text, though, and in a CSR only DER lengths come before the name. So the policy lists
//! every prefix that a CSR from one of the pool's kubelets can have. The lengths are part of that
//! prefix, which leaves the subject no room for a second name.

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// The autoscaler ends a name with a random number of 63 bits, in hexadecimal without leading zeros.
const DIGITS: RangeInclusive<usize> = 11..=16;
/// The sizes of a P-256 signature. A kubelet whose signature is shorter yet asks again.
const SIGNATURE: RangeInclusive<usize> = 70..=72;
/// A P-256 key and an empty set of attributes.
const AFTER_SUBJECT: usize = 91 + 2;
/// The signature's algorithm, and the head of its bit string.
const BEFORE_SIGNATURE: usize = 12 + 3;

const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const PRINTABLE: u8 = 0x13;
const VERSION: [u8; 3] = [0x02, 0x01, 0x00];
const ORGANIZATION: u8 = 10;
const COMMON_NAME: u8 = 3;

const HEADING: &str = "-----BEGIN CERTIFICATE REQUEST-----\n";

/// A policy for the requests of `user`, and its binding.
pub(super) fn policy(pool: &str, user: &str) -> [Value; 2] {
    const VERSION: &str = "admissionregistration.k8s.io/v1";
    let name = format!("kedger-pool-{pool}");
    let (beginnings, headings) = (json!(beginnings(pool)), json!(headings()));
    let check = |expression: String| json!({ "expression": expression, "message": format!("only a kubelet named {pool}-* may ask"), "reason": "Forbidden" });
    let policy = json!({
        "apiVersion": VERSION,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": { "name": name },
        "spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {
                "matchPolicy": "Equivalent",
                "namespaceSelector": {},
                "objectSelector": {},
                "resourceRules": [{
                    "apiGroups": ["certificates.k8s.io"],
                    "apiVersions": ["*"],
                    "operations": ["CREATE"],
                    "resources": ["certificatesigningrequests"],
                    "scope": "*",
                }],
            },
            "matchConditions": [{ "name": "pool", "expression": format!("request.userInfo.username == {}", json!(user)) }],
            "validations": [
                check(format!("{beginnings}.exists(text, string(object.spec.request).startsWith(text))")),
                // Kubernetes would skip a deliberately broken PEM block, and read the next.
                check(format!("!{headings}.exists(text, string(object.spec.request).substring(16).contains(text))")),
            ],
        },
    });
    let binding = json!({
        "apiVersion": VERSION,
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": { "name": name },
        "spec": { "policyName": name, "validationActions": ["Deny"] },
    });
    [policy, binding]
}

/// The allowed CSR prefixes as a policy sees them: DER, in PEM, in base64 once more.
fn beginnings(pool: &str) -> Vec<String> {
    let forms = DIGITS.flat_map(|digits| SIGNATURE.map(move |signature| (digits, signature)));
    let encode = |(digits, signature)| {
        let text = whole_groups(&der_up_to_digits(pool, digits, signature));
        let lines: Vec<_> = text.as_bytes().chunks(64).collect();
        whole_groups(&[HEADING.as_bytes(), &lines.join(&b'\n')].concat())
    };
    forms.map(encode).collect()
}

/// At any alignment, base64 turns a PEM block's header into one of these.
fn headings() -> [String; 3] {
    [0, 1, 2].map(|start| whole_groups(&HEADING.as_bytes()[start..start + 9]))
}

/// The base64 that does not depend on what follows.
fn whole_groups(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(&bytes[..bytes.len() - bytes.len() % 3])
}

fn der_up_to_digits(pool: &str, digits: usize, signature: usize) -> Vec<u8> {
    let attribute = |kind: u8, text: &str, rest: usize| {
        let value = element(PRINTABLE, text.as_bytes(), rest);
        let pair = [&[0x06, 0x03, 0x55, 0x04, kind], &value[..]].concat();
        element(SET, &element(SEQUENCE, &pair, rest), rest)
    };
    let names = [
        attribute(ORGANIZATION, "system:nodes", 0),
        attribute(COMMON_NAME, &format!("system:node:{pool}-"), digits),
    ];
    let subject = element(SEQUENCE, &names.concat(), digits);
    let rest = digits + AFTER_SUBJECT;
    let signed = element(SEQUENCE, &[&VERSION, &subject[..]].concat(), rest);
    element(SEQUENCE, &signed, rest + BEFORE_SIGNATURE + signature)
}

/// The start of a DER element that goes on for `rest` bytes after `known`.
fn element(tag: u8, known: &[u8], rest: usize) -> Vec<u8> {
    let [.., high, low] = (known.len() + rest).to_be_bytes();
    let length: &[u8] = match (high, low) {
        (0, ..0x80) => &[low],
        (0, _) => &[0x81, low],
        _ => &[0x82, high, low],
    };
    [&[tag], length, known].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_block_is_noticed_wherever_it_begins() {
        for sync in 0..6 {
            let text = format!("{HEADING}{}\n{HEADING}", "A".repeat(sync));
            let seen = BASE64_STANDARD.encode(text);
            assert!(headings().iter().any(|text| seen[16..].contains(text)));
        }
        let single = BASE64_STANDARD.encode(format!("{HEADING}AAAA\n-----END "));
        assert!(!headings().iter().any(|text| single[16..].contains(text)));
    }
}
