//! Finding the store from the flag, the environment and kOps' settings.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kedger_spec::{Place, Verbatim};
use serde_json::Value;

use crate::objects::Address;
use crate::{Error, Result};

const VARIABLES: [&str; 2] = ["KEDGER_STATE_STORE", "KOPS_STATE_STORE"];
/// Relative to the home folder. Only the first that exists is read.
const KOPS_SETTINGS: [&str; 2] = [".kops.yaml", ".kops/config"];
const KOPS_KEY: &str = "kops_state_store";

/// Where a store is.
#[derive(Debug)]
pub enum Location {
    Folder(PathBuf),
    /// The folder that is used when none is named.
    Default(PathBuf),
    Bucket(Address),
    Container(Address),
}

/// The part of the environment that the lookup reads.
pub struct Environment<'a> {
    pub home: Option<PathBuf>,
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
    pub file: &'a dyn Fn(&Path) -> io::Result<Vec<u8>>,
}

impl Environment<'_> {
    /// The store's location. An empty variable counts as none.
    pub fn locate(&self, flag: Option<&str>) -> Result<Location> {
        self.locate_by(flag, None)
    }

    /// The same, with that file of settings instead of kOps' usual ones.
    pub fn locate_by(&self, flag: Option<&str>, settings: Option<&Path>) -> Result<Location> {
        if let Some(address) = flag {
            if address.trim().is_empty() {
                return Err(Error::refused(
                    "--state is empty",
                    "name a store, or leave the flag out",
                ));
            }
            return self.parse(address.into(), "--state");
        }
        for name in VARIABLES {
            if let Some(address) = (self.variable)(name).filter(|address| !address.is_empty()) {
                return self.parse(address, name);
            }
        }
        match self.kops_setting(settings)? {
            Some((address, file)) => {
                self.parse(address.into(), &format!("{KOPS_KEY} in {}", file.display()))
            }
            None => self.default_folder().map(Location::Default),
        }
    }

    fn kops_setting(&self, named: Option<&Path>) -> Result<Option<(String, PathBuf)>> {
        let usual = (self.home.iter()).flat_map(|home| KOPS_SETTINGS.map(|file| home.join(file)));
        for path in named.map(Path::to_owned).into_iter().chain(usual) {
            let found = match (self.file)(&path) {
                Ok(bytes) => address_in(&bytes),
                Err(cause)
                    if named.is_none()
                        && matches!(
                            cause.kind(),
                            ErrorKind::NotFound | ErrorKind::NotADirectory
                        ) =>
                {
                    continue;
                }
                Err(cause) => Err(cause.to_string()),
            };
            return match found {
                Ok(address) => Ok(address.map(|address| (address, path))),
                Err(reason) => Err(Error::KopsSettings { path, reason }),
            };
        }
        Ok(None)
    }

    pub fn default_folder(&self) -> Result<PathBuf> {
        // The XDG specification says to ignore a relative path.
        let xdg = (self.variable)("XDG_STATE_HOME")
            .map(PathBuf::from)
            .filter(|p| p.is_absolute());
        let base = xdg.or_else(|| Some(self.home.as_ref()?.join(".local/state")));
        Ok(base.ok_or(Error::NoStore)?.join("kedger"))
    }

    /// Parses an address. `origin` is where it came from.
    pub fn parse(&self, address: OsString, origin: &str) -> Result<Location> {
        let unsupported = |reason| Error::Unsupported {
            origin: origin.to_owned(),
            reason,
        };
        let path = match address.to_string_lossy().split_once("://") {
            None => PathBuf::from(&address),
            Some(("file", "")) => return Err(unsupported("file:// lacks a path".to_owned())),
            Some(("file", _)) => {
                std::ffi::OsStr::from_bytes(&address.as_bytes()["file://".len()..]).into()
            }
            Some((scheme @ ("s3" | "hos"), rest)) => {
                return Address::parse(scheme, rest, "bucket")
                    .map(Location::Bucket)
                    .map_err(unsupported);
            }
            Some((scheme @ "swift", rest)) => {
                return Address::parse(scheme, rest, "container")
                    .map(Location::Container)
                    .map_err(unsupported);
            }
            // The rest is left out of the message, since a URL can hold a password.
            Some((scheme, _)) => {
                return Err(unsupported(format!(
                    "it is at {scheme}://, not in a folder, in S3 or in Swift"
                )));
            }
        };
        // A shell leaves the tilde in `--state=~/x` as it is.
        match (path.strip_prefix("~"), &self.home) {
            (Ok(rest), Some(home)) => Ok(Location::Folder(home.join(rest))),
            (Ok(_), None) => Err(unsupported("there is no home folder for its ~".to_owned())),
            (Err(_), _) => Ok(Location::Folder(path)),
        }
    }
}

fn address_in(settings: &[u8]) -> Result<Option<String>, String> {
    let settings = Verbatim::parse("", settings).map_err(|problem| match problem.place {
        Some(Place::Line { line, .. }) => format!("line {line} is not valid"),
        _ => "it is not valid YAML".to_owned(),
    })?;
    let settings = match settings.value {
        Value::Object(settings) => Some(settings),
        Value::Null => None,
        _ => return Err("it is not a mapping".to_owned()),
    };
    // kOps reads the key in any case.
    match settings
        .into_iter()
        .flatten()
        .find(|(key, _)| key.eq_ignore_ascii_case(KOPS_KEY))
    {
        None | Some((_, Value::Null)) => Ok(None),
        Some((_, Value::String(address))) => {
            Ok(Some(address).filter(|address| !address.is_empty()))
        }
        Some(_) => Err(format!("{KOPS_KEY} is not a string")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `world` holds variables and files alike.
    fn locate(flag: Option<&str>, world: &[(&str, &str)]) -> Result<String> {
        let get = |name: &str| {
            world
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| *value)
        };
        let environment = Environment {
            home: get("HOME").map(PathBuf::from),
            variable: &|name| get(name).map(OsString::from),
            file: &|path| {
                get(path.to_str().unwrap())
                    .map(Vec::from)
                    .ok_or(ErrorKind::NotFound.into())
            },
        };
        environment.locate(flag).map(|location| match location {
            Location::Folder(path) | Location::Default(path) => path.display().to_string(),
            Location::Bucket(address) | Location::Container(address) => address.to_string(),
        })
    }

    #[test]
    fn each_source_comes_before_the_next() {
        let world = [
            ("KEDGER_STATE_STORE", "/a"),
            ("KOPS_STATE_STORE", "file:///b"),
            ("/h/.kops.yaml", "KOPS_STATE_STORE: ~/c"),
            ("/h/.kops/config", "other: [1]\nkops_state_store: d"),
            ("XDG_STATE_HOME", "/e"),
            ("HOME", "/h"),
        ];
        assert_eq!(locate(Some("/flag"), &world).unwrap(), "/flag");
        let expected = [
            "/a",
            "/b",
            "/h/c",
            "d",
            "/e/kedger",
            "/h/.local/state/kedger",
        ];
        for (index, folder) in expected.into_iter().enumerate() {
            assert_eq!(locate(None, &world[index..]).unwrap(), folder);
        }
        assert!(matches!(locate(None, &[]), Err(Error::NoStore)));
    }

    #[test]
    fn empty_variables_and_a_relative_xdg_path_are_passed_over() {
        let world = [
            ("KOPS_STATE_STORE", ""),
            ("/h/.kops.yaml", ""),
            ("XDG_STATE_HOME", "x"),
            ("HOME", "/h"),
        ];
        assert_eq!(locate(None, &world).unwrap(), "/h/.local/state/kedger");
        assert!(locate(Some(""), &world).is_err());
    }

    #[test]
    fn another_scheme_is_refused_with_its_origin_and_without_its_password() {
        let world = [
            ("HOME", "/h"),
            ("/h/.kops.yaml", "kops_state_store: gs://u:hunter2@b"),
        ];
        let error = locate(None, &world).unwrap_err().to_string();
        assert!(error.contains("/h/.kops.yaml is not supported") && error.contains("gs://"));
        assert!(!error.contains("hunter2"));
    }

    #[test]
    fn a_bucket_address_is_tidied_or_refused_without_being_quoted() {
        assert_eq!(locate(Some("hos://b/"), &[]).unwrap(), "hos://b");
        assert_eq!(locate(Some("s3://b/x/y/"), &[]).unwrap(), "s3://b/x/y");
        assert_eq!(locate(Some("swift://c/x/"), &[]).unwrap(), "swift://c/x");
        for bad in [
            "swift://",
            "swift://u:hunter2@c",
            "s3://",
            "s3://u:hunter2@b",
            "s3://u:hunter2/x@b",
            "s3://b/../hunter2",
            "s3://b/x?hunter2",
        ] {
            let error = locate(Some(bad), &[]).unwrap_err().to_string();
            assert!(
                error.contains("--state") && !error.contains("hunter2"),
                "{error}"
            );
        }
    }

    #[test]
    fn broken_settings_do_not_lead_to_another_store() {
        let world = [("HOME", "/h"), ("/h/.kops.yaml", "kops_state_store: [")];
        assert!(matches!(
            locate(None, &world),
            Err(Error::KopsSettings { .. })
        ));
    }
}
