//! User data of several parts, or compressed, in the MIME form that cloud-init reads everywhere.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use kedger_spec::UserDataPart;

/// Hetzner takes 32 KiB, and other clouds more.
const ROOM: usize = 31 << 10;
const BOUNDARY: &str = "kedger-part";
/// Otherwise the operator's `runcmd`, `users` or `write_files` would replace kedger's.
const MERGING: &str = "list(append)+dict(no_replace,recurse_list)+str()";

/// kedger's `cloud_config`, and then the operator's parts.
pub fn user_data(cloud_config: String, parts: &[UserDataPart]) -> String {
    if parts.is_empty() && cloud_config.len() <= ROOM {
        return cloud_config;
    }
    let with = |own: String| {
        let others = parts.iter();
        let others = others.map(|one| part(&one.name, &one.media_type, one.content.as_bytes()));
        let others: String = others.collect();
        format!(
            "Content-Type: multipart/mixed; boundary=\"{BOUNDARY}\"\nMIME-Version: 1.0\n\n\
             {own}{others}--{BOUNDARY}--\n"
        )
    };
    let plain = with(part("kedger", "text/cloud-config", cloud_config.as_bytes()));
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    if plain.len() > ROOM
        && encoder.write_all(cloud_config.as_bytes()).is_ok()
        && let Ok(packed) = encoder.finish()
    {
        return with(part("kedger", "application/gzip", &packed));
    }
    plain
}

fn part(name: &str, media_type: &str, content: &[u8]) -> String {
    let is_bare = |text: &&str| {
        let is_plain = |byte: u8| matches!(byte, b'\n' | b'\t' | b' '..=b'~');
        text.bytes().all(is_plain) && !text.contains(BOUNDARY)
    };
    let (encoding, body) = match str::from_utf8(content).ok().filter(is_bare) {
        Some(text) => ("7bit", text.to_owned()),
        None => ("base64", BASE64_STANDARD.encode(content)),
    };
    format!(
        "--{BOUNDARY}\nContent-Type: {media_type}; charset=\"utf-8\"\n\
         Content-Transfer-Encoding: {encoding}\n\
         Content-Disposition: attachment; filename=\"{name}\"\nMerge-Type: {MERGING}\n\n{body}\n"
    )
}
