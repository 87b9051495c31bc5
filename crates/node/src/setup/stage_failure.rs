//! Classifies the failures that the shared stages report.

use super::{Report, stage};

/// Why a stage has failed, or keeps trying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageFailure {
    Refused,
    Corrupt,
    Untrusted,
    NoRoom,
    /// An image pull fails. The report's message names each such image as a separate word.
    NoImage,
    NoDns,
    NoWayOut,
    /// Another program holds the package manager's lock.
    Locked,
    /// A download or an installation goes wrong in some other way.
    Other,
}

const CANNOT_PULL: &str = "it cannot pull";

/// The download stage's own messages.
const MESSAGES: [(&str, StageFailure); 4] = [
    ("was refused", StageFailure::Refused),
    ("is not the expected file", StageFailure::Corrupt),
    ("does not trust", StageFailure::Untrusted),
    ("cannot store", StageFailure::NoRoom),
];

/// Messages of curl and apt, in the C locale. The first match wins.
const EVIDENCE: [(&str, StageFailure); 10] = [
    ("No space left on device", StageFailure::NoRoom),
    ("curl: (6)", StageFailure::NoDns),
    ("Resolving timed out", StageFailure::NoDns),
    ("failure resolving", StageFailure::NoDns),
    ("curl: (7)", StageFailure::NoWayOut),
    ("Failed to connect", StageFailure::NoWayOut),
    ("Connection timed out", StageFailure::NoWayOut),
    ("Unable to connect", StageFailure::NoWayOut),
    ("Could not get lock", StageFailure::Locked),
    ("Unable to lock", StageFailure::Locked),
];

impl Report {
    /// The kind of failure, if this reports a failing download or package installation.
    pub fn trouble(&self) -> Option<StageFailure> {
        if self.stage == stage::IMAGES && self.message.starts_with(CANNOT_PULL) {
            return Some(StageFailure::NoImage);
        }
        let fetches = [stage::DOWNLOAD, stage::PACKAGES].contains(&self.stage.as_str());
        let find = |table: &[(&str, StageFailure)], text: &str| {
            let known = table.iter().find(|(words, _)| text.contains(words));
            known.map(|(_, trouble)| *trouble)
        };
        (fetches && !self.message.is_empty()).then(|| {
            let known = find(&MESSAGES, &self.message).or(find(&EVIDENCE, &self.evidence));
            known.unwrap_or(StageFailure::Other)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stages_use_the_words_by_which_their_troubles_are_known() {
        assert!(include_str!("scripts/images.sh").contains(CANNOT_PULL));
        for (words, _) in MESSAGES {
            assert!(
                include_str!("scripts/download.sh").contains(words),
                "{words}"
            );
        }
    }
}
