//! SHA-256 sums, and the files that list them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kedger_release::Component;
use ring::digest::{Context, SHA256, digest};

pub(crate) fn of_bytes(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

pub(crate) fn of_file(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut context = Context::new(&SHA256);
    let mut buffer = vec![0; 1 << 17];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(context.finish())),
            read => context.update(&buffer[..read]),
        }
    }
}

pub(crate) fn is_sum(text: &str) -> bool {
    text.len() == 64
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The sum in a digest of the form `sha256:SUM`.
pub(crate) fn of_digest(digest: &str) -> Option<&str> {
    digest.strip_prefix("sha256:").filter(|sum| is_sum(sum))
}

/// The sum of the file at `path` in a listing: a bare sum, or `sha256sum`'s lines, which runc
/// wraps in a PGP signature.
pub(crate) fn find(listing: &str, path: &str) -> Option<String> {
    let named = listing.lines().find_map(|line| sum_for(line, path));
    Some(named.unwrap_or(listing.trim()).to_ascii_lowercase()).filter(|sum| is_sum(sum))
}

/// The listing that a component's upstream project would publish for the file at `path`. Lines of `old`
/// about other files stay, because architectures share etcd's and runc's listings.
pub(crate) fn listing(component: Option<Component>, old: &str, path: &str, sum: &str) -> String {
    if component.is_some_and(Component::is_kubernetes) {
        return sum.to_owned();
    }
    let new = format!("{sum}  {}", base_name(path));
    let others = old.lines().filter(|line| {
        line.split_once(' ').is_some_and(|(sum, _)| is_sum(sum)) && sum_for(line, path).is_none()
    });
    others
        .chain([new.as_str()])
        .flat_map(|line| [line, "\n"])
        .collect()
}

fn sum_for<'a>(line: &'a str, path: &str) -> Option<&'a str> {
    let (sum, name) = line.split_once(' ')?;
    (base_name(name.trim().trim_start_matches('*')) == base_name(path)).then_some(sum)
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
