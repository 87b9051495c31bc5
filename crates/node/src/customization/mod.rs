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

/// Runs after the container runtime has started, and before Kubernetes starts.
pub(crate) const CUSTOMIZATION: Stage = Stage("fittings", include_str!("fittings.sh"));
/// Runs after the node has joined, and reports the hooks that have failed by then.
pub(crate) const HOOKS: Stage = Stage("hooks", include_str!("hooks.sh"));

/// The first place in which a kubelet looks for registries' credentials.
const DOCKER_CONFIG: &str = "/var/lib/kubelet/config.json";

/// The part of its group's customization that applies to one node.
#[derive(Default)]
pub(crate) struct NodeCustomization {
    files: Vec<File>,
    /// The shell commands that the stage runs.
    orders: String,
}

impl NodeCustomization {
    /// `made` are the distribution's own files that exist only with certain settings of the operator's.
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

    /// The list is written even when it is empty, so that dropped items are removed from the machine.
    pub fn into_files(mut self) -> Vec<File> {
        (self.files).push(File::plain("/etc/kedger/fittings", self.orders));
        self.files
    }

    /// The same for a machine that has never been customized.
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

/// Refuses a file asset or a hook that has the same path as another file.
pub(crate) fn without_clashes(files: Vec<File>) -> Result<Vec<File>, Error> {
    let mut paths = BTreeSet::new();
    match files.iter().find(|file| !paths.insert(&file.path)) {
        Some(twice) => Err(Error::Clash(twice.path.clone())),
        None => Ok(files),
    }
}

/// Sets the value under those keys, replacing whatever is in the way.
pub(crate) fn put<'k>(config: &mut Value, keys: impl IntoIterator<Item = &'k str>, value: &Value) {
    let slot = keys.into_iter().fold(config, |holder, key| {
        if !holder.is_object() {
            *holder = Value::Null;
        }
        &mut holder[key]
    });
    slot.clone_from(value);
}

/// If a key's first separator is a dot, its dots and slashes are swapped to get the path.
fn sysctl_path(key: &str) -> String {
    let is_dotted = key.chars().find(|c| "./".contains(*c)) == Some('.');
    let swap = |c| match c {
        '.' if is_dotted => '/',
        '/' if is_dotted => '.',
        c => c,
    };
    key.chars().map(swap).collect()
}
