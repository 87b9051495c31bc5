//! OpenSSH public keys. No message repeats the input, which may be a private key.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The types that sshd accepts by default, and how many fields follow the type in each.
const TYPES: [(&str, usize); 7] = [
    ("ssh-ed25519", 1),
    ("ssh-rsa", 2),
    ("ecdsa-sha2-nistp256", 2),
    ("ecdsa-sha2-nistp384", 2),
    ("ecdsa-sha2-nistp521", 2),
    ("sk-ssh-ed25519@openssh.com", 2),
    ("sk-ecdsa-sha2-nistp256@openssh.com", 3),
];

/// The keys in `text`, one on each line, with their white space tidied.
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
    let known = TYPES.iter().find(|(name, _)| words.first() == Some(name));
    let (Some((name, count)), Some(encoded)) = (known, words.get(1)) else {
        return Err("this is not an OpenSSH public key, which begins with \
                    ssh-ed25519, ssh-rsa or ecdsa-sha2-");
    };
    let blob = STANDARD.decode(encoded).unwrap_or_default();
    let whole = fields(&blob).is_some_and(|f| f.len() == count + 1 && f[0] == name.as_bytes());
    let tidy = words.join(" ");
    if !whole || tidy.contains(char::is_control) {
        return Err("this SSH public key is cut short or damaged; copy it again, as one line");
    }
    Ok(tidy)
}

/// Splits SSH's wire format, in which each field follows its length.
fn fields(mut blob: &[u8]) -> Option<Vec<&[u8]>> {
    let mut fields = Vec::new();
    while !blob.is_empty() {
        let (length, rest) = blob.split_first_chunk()?;
        let length = usize::try_from(u32::from_be_bytes(*length))
            .ok()
            .filter(|n| *n > 0)?;
        let (field, rest) = rest.split_at_checked(length)?;
        fields.push(field);
        blob = rest;
    }
    Some(fields)
}
