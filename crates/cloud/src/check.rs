//! Manifest checks that several clouds share.

use kedger_spec::Field;

/// For clouds whose firewalls stand between kedger and the machines.
pub fn check_ssh_access(spec: &Field) {
    let field = spec.get("sshAccess");
    let mut ranges = field.value().as_array().into_iter().flatten();
    if ranges.all(|range| range.as_str().is_some_and(|text| text.contains(':'))) {
        field.refuse_with(
            "allows no IPv4 address, but kedger sets machines up over SSH",
            "list the range that kedger runs from, such as 203.0.113.7/32",
        );
    }
}
