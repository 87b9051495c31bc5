//! `fileAssets`. No message repeats a file's content.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::{RoleScoped, push, roles};
use crate::FileAsset;
use crate::check::field::Field;
use crate::problem::quoted;

// kOps' defaults.
const FOLDER: &str = "/srv/kubernetes/assets";
const MODE: u32 = 0o440;
const OWN_FOLDERS: [&str; 5] = [
    "/etc/kedger/",
    "/etc/kubernetes/pki/",
    "/run/kedger/",
    "/usr/local/lib/kedger/",
    "/var/lib/kedger/",
];

pub(super) fn read(list: &Field) -> Vec<RoleScoped<FileAsset>> {
    let mut all = Vec::new();
    for item in list.items() {
        let (name, path) = (item.get("name"), item.get("path"));
        let path = match (path.is_absent(), name.text()) {
            (true, _) => name.required().parse(|it| place(&format!("{FOLDER}/{it}"))),
            (false, _) => path.parse(place),
        };
        let mode = item.get("mode").parse(mode).unwrap_or(MODE);
        let content = match item.get("isBase64").boolean() {
            Some(true) => item.get("content").parse(decode),
            _ => item.get("content").text().map(String::into_bytes),
        };
        let (content, is_binary) = match String::from_utf8(content.unwrap_or_default()) {
            Ok(text) if !text.contains('\0') => (text, false),
            Ok(text) => (STANDARD.encode(text), true),
            Err(error) => (STANDARD.encode(error.as_bytes()), true),
        };
        let file = FileAsset {
            content,
            is_binary,
            mode,
        };
        match path {
            Some(path) => push(&mut all, &item, path, file),
            None => drop(roles(&item.get("roles"))),
        }
    }
    all
}

fn place(path: &str) -> Result<String, String> {
    let is_step =
        |step: &str| !matches!(step, "" | "." | "..") && step.len() <= 240 && step.trim() == step;
    let mut steps = path.strip_prefix('/').unwrap_or_default().split('/');
    if !steps.all(is_step) || path.contains(char::is_control) || path.len() > 1024 {
        return Err(format!("{} is not a plain absolute path", quoted(path)));
    }
    match OWN_FOLDERS.iter().find(|own| path.starts_with(**own)) {
        Some(own) => Err(format!("{own} is kedger's own folder")),
        None => Ok(path.to_owned()),
    }
}

fn mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|it| *it <= 0o7777);
    mode.ok_or_else(|| format!("{} is not a mode such as 0644", quoted(text)))
}

/// With or without padding and line breaks.
fn decode(text: &str) -> Result<Vec<u8>, String> {
    let bare: String = text.split_whitespace().collect();
    let bytes = STANDARD_NO_PAD.decode(bare.trim_end_matches('='));
    bytes.map_err(|_| "is not Base64, though isBase64 is true".to_owned())
}
