//! Checks on a release that was read from an index.
//!
//! Its paths are written to here, and its paths, members and references reach commands that run
//! as root on nodes.

use kedger_release::{Component, Download, ImageRole, Origin, Release, upstream_version};
use semver::Version;

use crate::checksum::{base_name, is_sum};
use crate::index::INDEX_FILE;

type Verdict = Result<(), String>;
type PinnedSum = fn(&str) -> Option<&'static str>;

pub(crate) fn release(release: &Release, pinned_sum: PinnedSum) -> Verdict {
    let lacks = |what: String| format!("Kubernetes {} lacks {what}", release.kubernetes);
    release
        .downloads()
        .try_for_each(|file| download(file, pinned_sum))?;
    let needed = Component::needed_by(&release.kubernetes);
    if let Some(name) = needed.iter().find(|name| !release.files.contains_key(name)) {
        return Err(lacks(name.to_string()));
    }
    for (name, file) in &release.files {
        let is_extra = *name == Component::Rke2Images && needed.contains(&Component::Rke2)
            || *name == Component::Crictl && needed.contains(&Component::Kubelet);
        require(
            needed.contains(name) || is_extra,
            &file.path,
            "is of another distribution",
        )?;
        component(release, *name, file)?;
    }
    for role in ImageRole::ALL {
        let image = release
            .images
            .get(&role)
            .ok_or_else(|| lacks(format!("the {role} image")))?;
        let reference = &image.reference;
        let plain = reference.contains('/')
            && !reference.contains('+')
            && is_path(&reference.replace(':', "_"));
        require(plain, reference, "is not an image reference")?;
        if let Some(archive) = &image.archive {
            let bare = archive.official_url.is_none() && archive.members.is_empty();
            require(
                bare,
                &archive.path,
                "is an image, so it has no address or members",
            )?;
        }
    }
    Ok(())
}

pub(crate) fn tool(
    (program, pin): (&str, &Version),
    file: &Download,
    pinned_sum: PinnedSum,
) -> Verdict {
    download(file, pinned_sum)?;
    let is_alone = match file.members.as_slice() {
        [] => base_name(&file.path) == program,
        [member] => base_name(member) == program,
        _ => false,
    };
    require(
        is_alone,
        &file.path,
        &format!("does not hold {program} alone"),
    )?;
    // Sums are pinned by path, so another path would bypass the check.
    let is_current = file.version == pin.to_string();
    let in_place =
        file.origin != Origin::Official || !is_current || pinned_sum(&file.path).is_some();
    require(
        in_place,
        &file.path,
        "is marked official, but is not at the official address",
    )
}

fn download(file: &Download, pinned_sum: PinnedSum) -> Verdict {
    let path = &file.path;
    require(
        is_path(path) && path != INDEX_FILE,
        path,
        "is not a plain relative path",
    )?;
    require(is_name(&file.version), &file.version, "is not a version")?;
    require(is_sum(&file.sha256), path, "has no SHA-256 sum")?;
    let agrees = pinned_sum(path).is_none_or(|pinned| pinned == file.sha256);
    require(agrees, path, "has another sum than the official file")?;
    file.members.iter().try_for_each(|member| {
        let plain = is_path(member.strip_prefix("./").unwrap_or(member));
        require(plain, member, "is not a plain relative path")
    })
}

fn component(release: &Release, name: Component, file: &Download) -> Verdict {
    let (path, version, arch) = (&file.path, &file.version, release.arch);
    let in_step = match name.product() {
        Some(_) => *version == release.kubernetes.to_string(),
        None => {
            !name.is_kubernetes() || *version == upstream_version(&release.kubernetes).to_string()
        }
    };
    require(in_step, path, "is of another Kubernetes version")?;
    let shaped = file.members.is_empty() == name.members(version, arch).is_empty();
    require(shaped, path, "has the wrong members")?;
    if file.origin != Origin::Official {
        return require(
            file.official_url.is_none(),
            path,
            "is not official, so it has no address",
        );
    }
    // Sums are pinned by path, so another path would bypass the check.
    let in_place = *path == name.official_path(version, arch)
        && file.official_url == Some(name.official_url(version, arch));
    require(
        in_place,
        path,
        "is marked official, but is not at the official address",
    )
}

fn require(holds: bool, subject: &str, complaint: &str) -> Verdict {
    if holds {
        Ok(())
    } else {
        Err(format!("{subject:?} {complaint}"))
    }
}

pub(crate) fn is_path(path: &str) -> bool {
    path.len() <= 255 && path.split('/').all(is_name)
}

/// The first character rules out `..`, hidden files and what a program would take for an option.
pub(crate) fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-' | '+'))
}
