//! User data, in cloud-init's format.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kedger_pki::SshKey;
use serde_json::{Value, json};

use crate::{File, setup};

/// The account that kedger and operators log in to, whatever the image's own is called.
pub const LOGIN_USER: &str = "kedger";

/// How a new machine is reached.
pub struct Login<'a> {
    /// The SSH host key that it presents until kedger first connects.
    pub host_key: &'a SshKey,
    pub authorized_keys: Vec<&'a str>,
}

/// User data that writes `files`, enables the SSH login and starts the set-up.
pub fn cloud_config(hostname: &str, login: &Login, files: &[File]) -> String {
    let mut config = config(login, files);
    config["hostname"] = hostname.into();
    text(&config)
}

/// The same for many machines, each of which keeps the host name that its cloud gives it.
pub fn shared_cloud_config(login: &Login, files: &[File]) -> String {
    text(&config(login, files))
}

fn config(login: &Login, files: &[File]) -> Value {
    json!({
        "users": ["default", {
            "name": LOGIN_USER,
            "shell": "/bin/bash",
            "sudo": "ALL=(ALL) NOPASSWD:ALL",
            "ssh_authorized_keys": login.authorized_keys,
        }],
        "ssh_keys": {
            "ed25519_private": login.host_key.private.expose(),
            "ed25519_public": login.host_key.public,
        },
        "write_files": files.iter().map(write_file).collect::<Vec<_>>(),
        "runcmd": [[setup::PROGRAM, "start"]],
    })
}

fn text(config: &Value) -> String {
    // JSON is YAML in which every string is quoted, so none can be taken for a number or a date.
    format!(
        "#cloud-config\n{}\n",
        escape_unprintable(&config.to_string())
    )
}

fn write_file(file: &File) -> Value {
    let text = file.expose();
    let mut entry =
        json!({ "path": file.path, "permissions": format!("{:04o}", file.mode), "content": text });
    if !text.is_ascii() {
        entry["encoding"] = "b64".into();
        entry["content"] = BASE64_STANDARD.encode(text).into();
    }
    entry
}

/// YAML refuses, or folds, some characters that JSON leaves bare. They occur only inside strings.
fn escape_unprintable(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(c))
            }
            c => text.push(c),
        }
    }
    text
}
