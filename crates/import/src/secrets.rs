//! Keeps an input's secrets out of all that is printed.
//!
//! Some are known by their keys. Those in commands and arguments can only be recognized by pattern.

use kedger_spec::{Problem, Problems};
use serde_json::Value;

/// Anything shorter is found in harmless text too often.
const SHORTEST: usize = 6;
/// From this length on, a match with a name or a label is not treated as a coincidence.
const UNMISTAKABLE: usize = 16;
const HETZNER_TOKEN_LENGTH: usize = 64;

/// How the names of credentials end, without their dashes and underscores.
const NAMES: [&str; 12] = [
    "accesskey",
    "apikey",
    "authkey",
    "licensekey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "setupkey",
    "token",
];

#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// Notes every text under one of `keys`, wherever that is: a misplaced secret is still one.
    pub fn collect(&mut self, value: &Value, keys: &[&str]) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.collect(item, keys)),
            Value::Object(entries) => {
                for (key, value) in entries {
                    match value.as_str() {
                        Some(text) if keys.contains(&key.as_str()) => self.add(text.trim()),
                        _ => self.collect(value, keys),
                    }
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, text: &str) {
        let all = [text].into_iter().chain(url_password(text));
        let all = all.filter(|one| one.len() >= SHORTEST && !one.starts_with('$'));
        self.0.extend(all.map(str::to_owned));
    }

    /// Whether a command or an argument holds a known secret, or seems to hold one.
    pub fn may_be_in(&self, text: &str) -> bool {
        let words: Vec<_> = text
            .split(|c: char| c.is_whitespace() || "\"'\\?&;,".contains(c))
            .filter(|word| !word.is_empty())
            .collect();
        self.0.iter().any(|secret| text.contains(secret))
            || text.contains("PRIVATE KEY-----")
            || tokens(text).next().is_some()
            || (0..words.len()).any(|at| gives_credential(words[at], words.get(at + 1).copied()))
    }

    /// Whether a secret is there beyond doubt.
    pub fn are_in(&self, text: &str) -> bool {
        let mut long = self.0.iter().filter(|one| one.len() >= UNMISTAKABLE);
        long.any(|secret| text.contains(secret)) || tokens(text).next().is_some()
    }

    /// A message may quote a value that contains a secret.
    pub fn mask(&self, mut problem: Problem) -> Problem {
        for text in [&mut problem.message].into_iter().chain(&mut problem.help) {
            let seen: Vec<_> = tokens(text).map(str::to_owned).collect();
            for secret in self.0.iter().chain(&seen) {
                *text = text.replace(secret, "(secret)");
            }
            // Long values are quoted only in part.
            if let Some((quote, rest)) = text.split_once("\"...") {
                let kept = quote.trim_end_matches(|c: char| !c.is_whitespace() && c != '"');
                *text = format!("{kept}\"...{rest}");
            }
        }
        problem
    }

    pub fn mask_all(&self, problems: Vec<Problem>) -> Problems {
        Problems(problems.into_iter().map(|one| self.mask(one)).collect())
    }
}

/// The words that look like one of Hetzner's tokens. A checksum has letters of one case only.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.len() == HETZNER_TOKEN_LENGTH)
        .filter(|word| word.contains(char::is_uppercase) && word.contains(char::is_lowercase))
}

fn url_password(text: &str) -> Option<&str> {
    let (login, _) = text.split_once("://")?.1.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    (!user.contains('/') && !password.ends_with('/')).then_some(password)
}

/// `NAME=value`, `--name value`, `name: value`, `Bearer value`, or an address with a password.
fn gives_credential(word: &str, next: Option<&str>) -> bool {
    let is_literal = |value: &str| {
        !value.starts_with(['$', '/', '-', '|', '`']) && !["", "true", "false"].contains(&value)
    };
    let is_name = |name: &str| {
        let name = name.to_ascii_lowercase().replace(['-', '_'], "");
        NAMES.iter().any(|end| name.ends_with(end))
    };
    let next = next.unwrap_or_default();
    let assigns = word.match_indices(['=', ':']).any(|(at, _)| {
        let value = Some(&word[at + 1..]).filter(|value| !value.is_empty());
        is_name(&word[..at]) && is_literal(value.unwrap_or(next))
    });
    let introduces = word == "Bearer" || word.starts_with('-') && is_name(word);
    assigns || introduces && is_literal(next) || url_password(word).is_some_and(is_literal)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_by_their_looks() {
        let secrets = Secrets::default();
        for text in [
            "tailscale up --authkey tskey-1",
            "export API_TOKEN=\"abc\"",
            "helm install a --set=db.password=abc",
            "curl -H 'Authorization: Bearer abc' example.org",
            "curl 'https://example.org/?a=1&token=abc'",
            "git clone https://me:abc@example.org/a",
            "echo 'password: abc' >a",
            &format!("echo {}", "aB".repeat(32)),
        ] {
            assert!(secrets.may_be_in(text), "{text}");
        }
        for text in [
            "token-auth-file=/etc/tokens",
            "automount-token=false",
            "tailscale up --authkey \"$(cat /root/key)\"",
            "apt-key add key.asc",
            "curl https://example.org:8443/@scope/a",
            "kubectl get secret a",
            &format!("echo {} | sha256sum -c", "ab".repeat(32)),
        ] {
            assert!(!secrets.may_be_in(text), "{text}");
        }
    }
}
