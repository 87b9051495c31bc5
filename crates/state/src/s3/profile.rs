//! A profile in AWS' shared `config` and `credentials` files.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use crate::{Error, Result, Variables};

pub struct Profile {
    pub name: String,
    values: BTreeMap<String, String>,
}

impl Profile {
    /// The profile that `AWS_PROFILE` names, which must exist, or the default one, which need not.
    pub fn read(variables: &Variables) -> Result<Self> {
        let named = variables.get("AWS_PROFILE");
        let name = named.clone().unwrap_or_else(|| "default".to_owned());
        let config = file(variables, "AWS_CONFIG_FILE", ".aws/config")?;
        let credentials = file(variables, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")?;
        let mut values = BTreeMap::new();
        if name == "default" {
            values.extend(section(&config, &[&name]));
        }
        values.extend(section(&config, &["profile", &name]));
        values.extend(section(&credentials, &[&name]));
        if values.is_empty() && named.is_some() {
            return Err(Error::refused(
                format!("AWS_PROFILE names {name}, and there is no such profile"),
                "check ~/.aws/config and ~/.aws/credentials",
            ));
        }
        Ok(Self { name, values })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).filter(|it| !it.is_empty()).cloned()
    }
}

fn file(variables: &Variables, variable: &str, usual: &str) -> Result<String> {
    let Some(path) = variables
        .path(variable)
        .or_else(|| Some(variables.home()?.join(usual)))
    else {
        return Ok(String::new());
    };
    match std::fs::read_to_string(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(String::new()),
        other => other.map_err(|cause| Error::io("read", path, cause)),
    }
}

/// The settings under the heading made of `words`, without those nested in another setting.
fn section(text: &str, words: &[&str]) -> Vec<(String, String)> {
    let (mut values, mut is_inside, mut nested_beyond) = (Vec::new(), false, None);
    for line in text.lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if let Some((heading, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            is_inside = heading
                .split_whitespace()
                .eq(words.iter().flat_map(|it| it.split(' ')));
            nested_beyond = None;
        } else if let Some((key, value)) = line.split_once('=')
            && is_inside
            && !line.starts_with(['#', ';'])
            && nested_beyond.is_none_or(|outer| indent <= outer)
        {
            nested_beyond = value.is_empty().then_some(indent);
            values.push((key.trim().to_lowercase(), value.trim().to_owned()));
        }
    }
    values
}
