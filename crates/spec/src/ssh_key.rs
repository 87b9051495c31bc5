//! OpenSSH public keys. No message repeats the input, which may be a private key.

use ssh_key::PublicKey;

/// The types that sshd accepts by default.
const TYPES: [&str; 7] = [
    "ssh-ed25519",
    "ssh-rsa",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
];

/// The keys in `text`, one on each line, with their white space normalized.
pub(crate) fn parse(text: &str) -> Result<Vec<String>, String> {
    if text.contains("PRIVATE KEY-----") || text.contains("PuTTY-User-Key-File") {
        return Err("this is a private key; give the public one, whose file ends in .pub".into());
    }
    let lines = text
        .lines()
        .map(str::trim)
        .filter(|l| !l.is_empty() && !l.starts_with('#'));
    let keys = lines.map(key).collect::<Result<Vec<_>, _>>()?;
    if keys.is_empty() {
        Err("there is no SSH public key in it".into())
    } else {
        Ok(keys)
    }
}

fn key(line: &str) -> Result<String, &'static str> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let known = TYPES.iter().find(|name| words.first() == Some(name));
    let (Some(name), Some(encoded)) = (known, words.get(1)) else {
        return Err("this is not an OpenSSH public key, which begins with \
                    ssh-ed25519, ssh-rsa or ecdsa-sha2-");
    };
    let whole = PublicKey::from_openssh(&format!("{name} {encoded}")).is_ok();
    let clean_up = words.join(" ");
    if !whole || clean_up.contains(char::is_control) {
        return Err("this SSH public key is cut short or damaged; copy it again, as one line");
    }
    Ok(clean_up)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_is_accepted_whole_and_refused_when_cut_short() {
        let keys = parse(include_str!("../tests/it/public_keys.txt")).unwrap();
        assert_eq!(keys.len(), TYPES.len());
        for (key, name) in keys.iter().zip(TYPES) {
            assert!(key.starts_with(name), "{key}");
            let refusal = parse(&key[..key.len() - " me".len() - 4]).unwrap_err();
            assert!(refusal.contains("cut short"), "{refusal}");
        }
    }
}
