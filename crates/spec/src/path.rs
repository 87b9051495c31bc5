//! Paths into a manifest, such as `spec.subnets[0].name`.
//!
//! A key that itself holds a dot or a bracket is quoted, so that no two fields share a path:
//! `spec.nodeLabels["example.org/tier"]`.

/// The path of `key` in the mapping at `parent`.
pub(crate) fn key(parent: &str, key: &str) -> String {
    if key.is_empty() || key.contains(['.', '[', ']']) {
        format!("{parent}[{key:?}]")
    } else if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}

/// The path of an item of the list at `parent`.
pub(crate) fn item(parent: &str, index: usize) -> String {
    format!("{parent}[{index}]")
}

/// `path`, then each of its parents, ending with the document itself, whose path is empty.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    let holders = path.rmatch_indices(['.', '[']).map(|(end, _)| &path[..end]);
    std::iter::once(path).chain(holders).chain([""])
}
