//! How long Kubernetes supports each minor.

use semver::Version;

/// From <https://kubernetes.io/releases/patch-releases/>.
const ENDS: [(u64, &str); 14] = [
    (24, "2023-07-28"),
    (25, "2023-10-28"),
    (26, "2024-02-28"),
    (27, "2024-07-16"),
    (28, "2024-10-22"),
    (29, "2025-02-28"),
    (30, "2025-07-15"),
    (31, "2025-11-11"),
    (32, "2026-02-28"),
    (33, "2026-06-28"),
    (34, "2026-10-27"),
    (35, "2027-02-28"),
    (36, "2027-06-28"),
    (37, "2027-10-28"),
];

/// The day, as `YYYY-MM-DD`, on which a version's minor stopped getting fixes, or will.
pub fn end_of_life(version: &Version) -> Option<&'static str> {
    let is_its = |minor| version.major == 1 && version.minor == minor;
    ENDS.into_iter()
        .find_map(|(minor, day)| is_its(minor).then_some(day))
}
