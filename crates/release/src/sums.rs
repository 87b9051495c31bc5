//! SHA-256 sums that are known without asking the host that serves the file.

/// In the format of `sha256sum`, with paths below a mirror.
const SUMS: &str = include_str!("sums.txt");

/// The sum of the official file at `path` below a mirror, if it is pinned.
pub fn pinned_sum(path: &str) -> Option<&'static str> {
    SUMS.lines()
        .filter_map(|line| line.split_once("  "))
        .find_map(|(sum, pinned)| (pinned == path).then_some(sum))
}

/// The versions of Kubernetes whose sums are pinned, which include a late patch of each recent minor.
pub fn known_versions() -> impl Iterator<Item = semver::Version> {
    SUMS.lines().filter_map(|line| {
        let (_, rest) = line.split_once("  release/v")?;
        rest.split_once('/')?.0.parse().ok()
    })
}
