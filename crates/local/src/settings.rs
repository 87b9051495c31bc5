//! What manifests may ask of this cloud.

use kedger_spec::Spec;

/// The one image and the one machine type that this cloud has.
pub(crate) const IMAGE: &str = "debian-13";
pub(crate) const MACHINE_TYPE: &str = "container";
/// The setting that gives machines internet access.
pub(crate) const EGRESS: &str = "cloudConfig.local.egress";

pub(crate) fn has_egress(spec: &Spec) -> bool {
    spec.settings
        .get(EGRESS)
        .and_then(serde_json::Value::as_bool)
        .unwrap_or(false)
}

/// An image that is a path is the operator's own root file system.
pub(crate) fn own_image(image: &str) -> Option<&std::path::Path> {
    image.starts_with('/').then(|| image.as_ref())
}
