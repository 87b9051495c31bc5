//! What the operator puts on a node: files, hooks, sysctls and registries' credentials.
//!
//! They come over SSH, since they often hold credentials. Only a pool's servers get them in user data.

mod hooks;

use std::collections::BTreeSet;

use kedger_pki::StoredSecret;
use kedger_spec::Hook;
use serde_json::Value;

use crate::quote::shell_line;
use crate::setup::Stage;
use crate::{Error, File, Node};

/// Once the runtime runs, and before Kubernetes does.
pub(crate) const CUSTOMIZATION: Stage = Stage("fittings", include_str!("fittings.sh"));
/// Once the node has joined: it tells of hooks that have failed by then.
pub(crate) const HOOKS: Stage = Stage("hooks", include_str!("hooks.sh"));

/// The first place in which a kubelet looks for registries' credentials.
const DOCKER_CONFIG: &str = "/var/lib/kubelet/config.json";

/// A node's share of its group's fittings.
#[derive(Default)]
pub(crate) struct NodeCustomization {
    files: Vec<File>,
    /// What the stage is to do, as lines for its shell.
    orders: String,
}

impl NodeCustomization {
    /// `made` are the distribution's own files that come and go with the operator's settings.
    pub fn of(node: &Node, mut made: Vec<File>) -> Result<Self, Error> {
        let (customization, mut customized) = (&node.group.customization, Self::default());
        for (index, (path, asset)) in customization.files.iter().enumerate() {
            let mut file = File::plain(path, &asset.content);
            file.mode = asset.mode;
            if asset.is_binary {
                file = File::private(format!("/etc/kedger/assets/{index}"), &asset.content);
                customized.order(&["decode", &file.path, path, &format!("{:04o}", asset.mode)])?;
            }
            match unit_changed_by(path) {
                Some(unit) => customized.order(&["drop_in", path, unit])?,
                None => customized.order(&["keep", path])?,
            }
            let essence = format!("{:o} {}", asset.mode, asset.content);
            customized.files.push(file.standing_for(essence));
        }
        let mut sysctls = String::new();
        for (key, value) in &customization.sysctls {
            sysctls += &format!("{key} = {value}\n");
            customized.order(&["tune", &sysctl_path(key), value])?;
        }
        made.extend(
            (!sysctls.is_empty()).then(|| File::plain("/etc/sysctl.d/99-kedger.conf", sysctls)),
        );
        let logins = node.keys.stored.get(&StoredSecret::DockerConfig);
        made.extend(logins.map(|secret| File::secret(DOCKER_CONFIG, secret.clone())));
        for (name, hook) in &customization.hooks {
            made.extend(hooks::unit(name, hook));
            let verb = if *hook == Hook::Disabled {
                "shun"
            } else {
                "hook"
            };
            customized.order(&[verb, name])?;
        }
        // A dropped file asset stays unless it is a drop-in, since it may have replaced one that the machine needs.
        for file in made {
            customized.order(&["own", &file.path])?;
            customized.files.push(file);
        }
        Ok(customized)
    }

    /// Whether a new machine can do without the stage.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.orders.is_empty()
    }

    /// The list is there even when it is empty, so that what it has dropped goes.
    pub fn into_files(mut self) -> Vec<File> {
        (self.files).push(File::plain("/etc/kedger/fittings", self.orders));
        self.files
    }

    /// The same for a machine that has had none before.
    pub fn into_first_files(self) -> Vec<File> {
        match self.is_empty() {
            true => Vec::new(),
            false => self.into_files(),
        }
    }

    fn order(&mut self, words: &[&str]) -> Result<(), Error> {
        self.orders += &shell_line(words.iter().copied())?;
        Ok(())
    }
}

/// The systemd service that a file at this path is a drop-in for.
pub(crate) fn unit_changed_by(path: &str) -> Option<&str> {
    let (folder, file) = path.strip_prefix("/etc/systemd/system/")?.split_once('/')?;
    let is_read = file.ends_with(".conf") && !file.contains('/');
    (folder.strip_suffix(".d")).filter(|unit| is_read && unit.ends_with(".service"))
}

/// Whether there is anything for the stage [`HOOKS`] to look at.
pub(crate) fn has_hooks(node: &Node) -> bool {
    let mut hooks = node.group.customization.hooks.values();
    hooks.any(|hook| *hook != Hook::Disabled)
}

/// Refuses an asset or a hook that is in the place of another file.
pub(crate) fn without_clashes(files: Vec<File>) -> Result<Vec<File>, Error> {
    let mut paths = BTreeSet::new();
    match files.iter().find(|file| !paths.insert(&file.path)) {
        Some(twice) => Err(Error::Clash(twice.path.clone())),
        None => Ok(files),
    }
}

/// Puts a value under those keys, in place of whatever is in the way.
pub(crate) fn put<'k>(config: &mut Value, keys: impl IntoIterator<Item = &'k str>, value: &Value) {
    let slot = keys.into_iter().fold(config, |holder, key| {
        if !holder.is_object() {
            *holder = Value::Null;
        }
        &mut holder[key]
    });
    slot.clone_from(value);
}

/// If a key's first separator is a dot, dots and slashes have changed places.
fn sysctl_path(key: &str) -> String {
    let is_dotted = key.chars().find(|c| "./".contains(*c)) == Some('.');
    let swap = |c| match c {
        '.' if is_dotted => '/',
        '/' if is_dotted => '.',
        c => c,
    };
    key.chars().map(swap).collect()
}
