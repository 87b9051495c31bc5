//! `clouds.yaml`, `secure.yaml` and `clouds-public.yaml`: where they are and how they are merged.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::PathBuf;

use kedger_engine::Failure;
use kedger_spec::Verbatim;
use serde_json::Value;

use super::options::{Options, Written};
use super::{Environment, profiles};

struct File {
    name: String,
    document: Verbatim,
}

/// The options of the cloud that is named, or else of the only one.
pub(super) fn cloud(environment: &Environment, name: Option<&str>) -> Result<Options, Failure> {
    let clouds = find(environment, "clouds", Some("OS_CLIENT_CONFIG_FILE"))?;
    let secure = find(environment, "secure", Some("OS_CLIENT_SECURE_FILE"))?;
    let files: Vec<File> = clouds.into_iter().chain(secure).collect();
    let (name, home) = choose(environment, &files, name)?;
    let over = |profile: Vec<Written>| {
        let mut options = Options::of_file(format!("cloud {name} in {}", home.name));
        options.overlay(profile);
        for file in &files {
            options.overlay(file.layer(&["clouds", name])?);
        }
        Ok::<_, Failure>(options)
    };
    let mut options = over(profile(environment, &over(Vec::new())?)?)?;
    let region = region(&options, environment.get("OS_REGION_NAME"))?;
    options.overlay(region);
    options.overlay_variables(environment);
    Ok(options)
}

/// The cloud's name, and the first file that has it.
fn choose<'a>(
    environment: &Environment,
    files: &'a [File],
    wanted: Option<&'a str>,
) -> Result<(&'a str, &'a File), Failure> {
    let names: BTreeSet<&str> = files.iter().flat_map(File::clouds).collect();
    let only = names.first().copied().filter(|_| names.len() == 1);
    if let Some(name) = wanted.or(only)
        && let Some(home) = files.iter().find(|file| file.clouds().any(|n| n == name))
    {
        return Ok((name, home));
    }
    let names = Vec::from_iter(names).join(", ");
    let folders = folders(environment);
    let folders = Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy()));
    Err(match (files.first(), wanted) {
        (None, None) => Failure::permanent(
            "there are no credentials for OpenStack: OS_AUTH_URL and OS_CLOUD are not set",
        )
        .help("source the project's openrc file, or set OS_CLOUD to a cloud in clouds.yaml"),
        (None, Some(name)) => {
            Failure::permanent(format!("OS_CLOUD is {name:?}, but there is no clouds.yaml"))
                .with("searched", folders.join("\n"))
                .help("put it in one of these, or name it in OS_CLIENT_CONFIG_FILE")
        }
        (Some(file), _) if names.is_empty() => {
            Failure::permanent(format!("{} has no cloud", file.at(&["clouds"])))
                .help("each cloud's name belongs under `clouds:`, indented")
        }
        (Some(file), wanted) => Failure::permanent(match wanted {
            Some(name) => format!("{} has no cloud {name:?}", file.name),
            None => format!("{} has several clouds, and OS_CLOUD is not set", file.name),
        })
        .with("clouds", names)
        .help("set OS_CLOUD to one of these"),
    })
}

/// The options that a cloud's `profile` stands for.
fn profile(environment: &Environment, own: &Options) -> Result<Vec<Written>, Failure> {
    let Some(name) = own.text("profile")? else {
        return Ok(Vec::new());
    };
    let file = find(environment, "clouds-public", None)?;
    let layer = file.map(|file| file.layer(&["public-clouds", &name]));
    let layer = layer.transpose()?.unwrap_or_default();
    if layer.is_empty() && !own.has("auth_url") && environment.get("OS_AUTH_URL").is_none() {
        return profiles::built_in(&name, own);
    }
    Ok(layer)
}

/// The name and the `values` of the entry of `regions` that is wanted, or else of the first.
fn region(options: &Options, wanted: Option<&str>) -> Result<Vec<Written>, Failure> {
    fn name(region: &Value) -> Option<&str> {
        region.as_str().or(region["name"].as_str())
    }
    let Some(regions) = options.value("regions") else {
        return Ok(Vec::new());
    };
    let regions = regions.as_array().map(Vec::as_slice);
    let regions = regions.filter(|regions| regions.iter().all(|one| name(one).is_some()));
    let regions = regions.ok_or_else(|| options.fault("regions", "is not a list of names"))?;
    let own = options.region()?;
    let wanted = wanted.or(own.as_deref());
    let is_wanted = |region: &&Value| wanted.is_none_or(|wanted| name(region) == Some(wanted));
    let Some(region) = regions.iter().find(is_wanted) else {
        let (Some(wanted), [_, ..]) = (wanted, regions) else {
            return Ok(Vec::new());
        };
        let names = Vec::from_iter(regions.iter().filter_map(name));
        return Err(options
            .fault("regions", &format!("does not have {wanted:?}"))
            .with("regions", names.join(", "))
            .help("set OS_REGION_NAME to one of these"));
    };
    let origin = |keys: &[&str]| options.fault("regions", &keys.join(".")).message;
    let mut layer = flatten(&region["values"], origin);
    layer.push(Written {
        key: "region_name".to_owned(),
        value: name(region).into(),
        origin: origin(&["name"]),
    });
    Ok(layer)
}

/// The options in a mapping's `auth`, and after them its own.
fn flatten(mapping: &Value, origin: impl Fn(&[&str]) -> String) -> Vec<Written> {
    let mut layer = Vec::new();
    for (above, mapping) in [(&["auth"][..], &mapping["auth"]), (&[], mapping)] {
        for (key, value) in mapping.as_object().into_iter().flatten() {
            layer.push(Written {
                key: key.clone(),
                value: value.clone(),
                origin: origin(&[above, &[key.as_str()]].concat()),
            });
        }
    }
    layer
}

impl File {
    fn clouds(&self) -> impl Iterator<Item = &str> {
        let clouds = self.document.value["clouds"].as_object();
        clouds.into_iter().flatten().map(|(name, _)| name.as_str())
    }

    fn at(&self, keys: &[&str]) -> String {
        let place = self.document.place(keys);
        place.map_or_else(|| self.name.clone(), ToString::to_string)
    }

    /// The options under these keys, which are none if the keys are not there.
    fn layer(&self, keys: &[&str]) -> Result<Vec<Written>, Failure> {
        let under = |keys: &[&str]| keys.iter().fold(&self.document.value, |at, key| &at[key]);
        for keys in [keys, &[keys, &["auth"]].concat()] {
            if !matches!(under(keys), Value::Object(_) | Value::Null) {
                let (at, path) = (self.at(keys), keys.join("."));
                return Err(Failure::permanent(format!("{at}: {path} is not a mapping"))
                    .help("write each option as `name: value`, indented on a line of its own"));
            }
        }
        Ok(flatten(under(keys), |below| {
            format!("{}: {}", self.at(&[keys, below].concat()), below.join("."))
        }))
    }
}

/// In the order in which they are searched.
fn folders(environment: &Environment) -> Vec<PathBuf> {
    let variable = |name| environment.get(name).map(PathBuf::from);
    let home = variable("SNAP_REAL_HOME").or_else(|| variable("HOME"));
    let in_home = |folder| home.as_ref().map(|home| home.join(folder));
    let macos = in_home("Library/Application Support").filter(|_| cfg!(target_os = "macos"));
    let shared = match environment.get("XDG_CONFIG_DIRS") {
        Some(list) => std::env::split_paths(list).collect(),
        None => vec![environment.system.join("xdg")],
    };
    let own = [variable("XDG_CONFIG_HOME"), macos, in_home(".config")];
    let parents = own.into_iter().flatten().chain(shared);
    let parents = parents.chain([environment.system.clone()]);
    let mut folders = vec![environment.current.clone()];
    folders.extend(parents.map(|parent| parent.join("openstack")));
    folders.dedup();
    folders
}

/// The first file of this name that may be read. One that `variable` names must be there: another
/// would often have a cloud of the same name, since the dashboard calls them all `openstack`.
fn find(
    environment: &Environment,
    stem: &str,
    variable: Option<&str>,
) -> Result<Option<File>, Failure> {
    let named = variable.and_then(|variable| environment.get(variable));
    let names = ["yaml", "yml", "json"].map(|suffix| format!("{stem}.{suffix}"));
    let within = |folder: PathBuf| names.each_ref().map(|name| folder.join(name));
    let paths = match named {
        Some(path) => vec![environment.path(path)],
        None => folders(environment).into_iter().flat_map(within).collect(),
    };
    for path in paths {
        use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        let name = path.display().to_string();
        match std::fs::read(&path) {
            Ok(bytes) => return parse(name, &bytes).map(Some),
            Err(error)
                if named.is_none()
                    && matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {}
            Err(error) => {
                let failure = Failure::permanent(format!("cannot read {name}: {error}"));
                return Err(failure.with("named by", named.and(variable).unwrap_or_default()));
            }
        }
    }
    Ok(None)
}

fn parse(name: String, bytes: &[u8]) -> Result<File, Failure> {
    let document = Verbatim::parse(&name, bytes).map_err(|mut problem| {
        let help = problem.help.take().unwrap_or_default();
        Failure::permanent(problem).help(help)
    })?;
    Ok(File { name, document })
}
