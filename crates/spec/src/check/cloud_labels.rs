//! The `cloudLabels` that were written as another cloud's tags, and that this cloud cannot hold.

use super::field::Field;
use crate::check_label;

const FIELD: &str = "cloudLabels";

/// `settings` are the paths that the cloud reads in this kind of manifest.
pub(super) fn warn_about_unfit(root: &Field, settings: &[&str]) {
    let (spec, is_read) = (root.get("spec"), settings.contains(&FIELD));
    // The cloud itself reports a value that is not a mapping.
    if !is_read || !spec.value()[FIELD].is_object() {
        return;
    }
    for (key, field) in spec.get(FIELD).entries() {
        let value = field.value();
        let text = value.as_str().map(str::to_owned);
        let text =
            text.or_else(|| (value.is_number() || value.is_boolean()).then(|| value.to_string()));
        if let Err(fault) = check_label(key, &text.unwrap_or_default()) {
            field.warn("is left out, since this cloud takes no such label", fault);
        }
    }
}
