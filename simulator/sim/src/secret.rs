//! Tokens and passwords.

/// Random letters and digits. They guard nothing that is real, so any randomness will do.
pub(crate) fn random(length: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric)
        .take(length)
        .collect()
}
