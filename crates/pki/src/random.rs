use ring::rand::{SecureRandom, SystemRandom};

use crate::{Error, Result};

const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";

/// `len` random characters from `[a-z0-9]`, each equally likely.
pub fn random_id(len: usize) -> Result<String> {
    let mut id = String::with_capacity(len);
    while id.len() < len {
        let missing = len - id.len();
        id.extend(
            bytes::<32>()?
                .into_iter()
                .filter_map(character)
                .take(missing),
        );
    }
    Ok(id)
}

/// Values past the alphabet are dropped: wrapping them round would favour its first letters.
fn character(byte: u8) -> Option<char> {
    ALPHABET
        .get(usize::from(byte % 64))
        .copied()
        .map(char::from)
}

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| Error::Random)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_is_equally_likely() {
        let all: String = (0..=u8::MAX).filter_map(character).collect();
        for letter in ('a'..='z').chain('0'..='9') {
            assert_eq!(all.matches(letter).count(), 4);
        }
        assert_eq!(all.len(), 36 * 4);
    }

    #[test]
    fn an_id_has_the_length_asked_for() {
        for len in [0, 1, 6, 100] {
            assert_eq!(random_id(len).unwrap().len(), len);
        }
    }
}
