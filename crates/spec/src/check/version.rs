//! The distribution and its version. Either may be inferred from the other.

use semver::Version;

use super::Context;
use super::field::Field;
use crate::Distro;
use crate::problem::quoted;

/// The distribution that a manifest's two fields choose, if they choose one.
pub(crate) fn chosen_distro(distribution: Option<&str>, version: Option<&str>) -> Option<Distro> {
    let Some(name) = distribution else {
        let version = version.and_then(|text| Version::parse(bare(text)).ok());
        return Some(version.as_ref().and_then(Distro::of).unwrap_or_default());
    };
    let mut all = Distro::ALL.into_iter();
    all.find(|one| one.name().eq_ignore_ascii_case(name))
}

pub(super) fn distro(spec: &Field) -> Option<Distro> {
    let field = spec.get("distribution");
    if !field.is_absent() {
        return field.choice(&Distro::ALL.map(|one| (one.name(), one)));
    }
    chosen_distro(None, spec.get("kubernetesVersion").value().as_str())
}

/// The version, and the channel if that is all that the manifest names. The version is then a guess.
pub(super) fn read(
    spec: &Field,
    distro: Distro,
    cx: &Context,
) -> Option<(Version, Option<String>)> {
    let usual = distro.first_build(&cx.defaults.kubernetes_version);
    let default = distro.channel("stable");
    let parse = |text: &str| {
        let (version, channel) = match channel(text, distro, &usual) {
            Some((guess, channel)) => (guess, Some(channel)),
            None => (exact(text, distro)?, None),
        };
        let (oldest, newest) = distro.minors().into_inner();
        let name = match distro {
            Distro::Kubernetes => "Kubernetes",
            other => other.name(),
        };
        match version.major == 1 && (oldest..=newest).contains(&version.minor) {
            true => Ok((version, channel)),
            false => Err(format!(
                "{name} {} is not supported; use 1.{oldest} to 1.{newest}",
                bare(text)
            )),
        }
    };
    let field = spec.get("kubernetesVersion");
    field.or(Some((usual.clone(), default)), |field| field.parse(parse))
}

fn channel(text: &str, distro: Distro, usual: &Version) -> Option<(Version, String)> {
    let name = distro.channel(text)?;
    let first = Version::parse(&format!("{}.0", bare(&name)));
    let guess = first.map_or_else(|_| usual.clone(), |first| distro.first_build(&first));
    Some((guess, name))
}

fn exact(text: &str, distro: Distro) -> Result<Version, String> {
    let shown = quoted(text);
    let example = distro.first_build(&Version::new(1, 34, 3));
    let unknown = || match distro {
        Distro::Kubernetes => format!("{shown} is not a version such as {example}"),
        _ => format!(
            "{shown} is neither a version such as v{example} nor a channel: stable, latest or one such as v1.34"
        ),
    };
    let Ok(version) = Version::parse(bare(text)) else {
        return Err(match Version::parse(&format!("{}.0", bare(text))) {
            Ok(full) => format!("{shown} has no patch number; give one, as in {full}"),
            Err(_) if Distro::K3s.channel(text).is_some() => {
                format!("{}; only k3s and rke2 have channels", unknown())
            }
            Err(_) => unknown(),
        });
    };
    let minor = version.minor;
    match Distro::of(&version).ok_or_else(unknown)? {
        own if own == distro => Ok(version),
        own if distro == Distro::Kubernetes => Err(format!(
            "{shown} is a version of {own}, and the distribution is {distro}"
        )),
        own => Err(format!(
            "{shown} is a version of {own}, and the distribution is {distro}; give one such as v{}, or the channel v1.{minor}",
            distro.first_build(&version)
        )),
    }
}

fn bare(text: &str) -> &str {
    text.strip_prefix('v').unwrap_or(text)
}
