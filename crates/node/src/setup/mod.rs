//! The set-up program, and the stages that distributions share.

mod again;
mod images;
mod report;
mod stage_failure;

use kedger_release::{Arch, Download};
use kedger_spec::{Distro, Role, UpdatePolicy};

pub use again::INSTALL_SCRIPT;
pub(crate) use again::STOP;
pub(crate) use images::{IMAGES_STAGE, containerd_settings};
pub use report::{Report, State};
pub use stage_failure::StageFailure;

use crate::{Error, File, Node, NodeEndpoints, quote};

/// The set-up program. Its commands are described at its top.
pub const PROGRAM: &str = "/usr/local/lib/kedger/setup";
/// The unit that runs it.
pub const UNIT: &str = "kedger-setup";
/// Where it appends a line for each [`Report`].
pub const REPORTS: &str = "/var/lib/kedger/stages";

/// A download that is already unpacked here, in a folder named by its checksum, is used in place.
pub const CACHE: &str = "/var/cache/kedger";

/// The unit that runs a distribution's `host` script at every boot.
pub(crate) const HOST_UNIT: &str = include_str!("kedger-host.service");

const PROXY: &str = "/etc/kedger/proxy";
const LIBRARY: &str = "/usr/local/lib/kedger";

/// The names of the stages whose failures diagnosis recognizes.
pub mod stage {
    pub const IMAGE: &str = "image";
    pub const NETWORK: &str = "network";
    pub const PACKAGES: &str = "packages";
    pub const UPDATES: &str = "updates";
    pub const DOWNLOAD: &str = "download";
    pub const RUNTIME: &str = "runtime";
    pub const IMAGES: &str = "images";
    pub const SECRETS: &str = "secrets";
    /// The stage name in reports before the first stage begins.
    pub const START: &str = "start";
}

/// A named part of the set-up: a shell script that may be run again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stage(pub &'static str, pub &'static str);

pub(crate) const IMAGE_STAGE: Stage = Stage(stage::IMAGE, include_str!("scripts/image.sh"));
pub(crate) const NETWORK_STAGE: Stage = Stage(stage::NETWORK, include_str!("scripts/network.sh"));
pub(crate) const PACKAGES_STAGE: Stage =
    Stage(stage::PACKAGES, include_str!("scripts/packages.sh"));
pub(crate) const DOWNLOAD_STAGE: Stage =
    Stage(stage::DOWNLOAD, include_str!("scripts/download.sh"));
pub(crate) const UPDATES_STAGE: Stage = Stage(stage::UPDATES, include_str!("scripts/updates.sh"));
/// Waits for the files that come over SSH.
pub(crate) const SECRETS_STAGE: Stage = Stage(stage::SECRETS, include_str!("scripts/secrets.sh"));

/// A download and where it goes: to a file, or an archive's members to a folder.
pub(crate) struct Fetch<'a> {
    pub download: &'a Download,
    pub destination: String,
}

/// A machine's set-up, as its distribution describes it.
pub(crate) struct Setup<'a> {
    pub node: &'a Node<'a>,
    pub node_endpoints: &'a NodeEndpoints,
    pub fetches: Vec<Fetch<'a>>,
    pub stages: Vec<Stage>,
    /// Further variables for the stages.
    pub settings: Vec<(&'static str, String)>,
}

impl Setup<'_> {
    pub fn files(self) -> Result<Vec<File>, Error> {
        let stages: Vec<_> = self.stages.iter().map(|stage| stage.0).collect();
        let machine = match self.node.release.arch {
            Arch::Amd64 => "x86_64",
            Arch::Arm64 => "aarch64",
        };
        let gateway = self.node_endpoints.gateway.as_ref();
        let resolvers: Vec<_> = gateway
            .iter()
            .flat_map(|(_, resolvers)| resolvers)
            .map(ToString::to_string)
            .collect();
        let updates = match self.node.group.update_policy {
            UpdatePolicy::Automatic => "1",
            UpdatePolicy::External => "0",
        };
        let mut settings = vec![
            ("STAGES", stages.join(" ")),
            ("CACHE", CACHE.to_owned()),
            ("ARCH", machine.to_owned()),
            ("NETWORK", self.node.spec.network_cidr.to_string()),
            ("MAC_PREFIX", self.node.mac_prefix.to_owned()),
            (
                "GATEWAY",
                gateway.map(|(via, _)| via.to_string()).unwrap_or_default(),
            ),
            ("RESOLVERS", resolvers.join(" ")),
            ("UPDATES", updates.to_owned()),
        ];
        let customization = &self.node.group.customization;
        let proxy = self.node.spec.proxy_variables();
        settings.extend([
            ("PACKAGES", packages(self.node).join(" ")),
            (
                "CPU_POLICY",
                (customization
                    .kubelet
                    .get("cpu-manager-policy")
                    .unwrap_or("none"))
                .to_owned(),
            ),
        ]);
        let apt_proxy = self.node.spec.egress_proxy.iter();
        let apt_proxy =
            apt_proxy.map(|it| quote::fill(include_str!("apt-proxy.conf"), &[("url", &it.url)]));
        let apt = quote::fill(include_str!("apt.conf"), &[("on", updates)])
            + &apt_proxy.collect::<String>();
        let pool = self.node.pool;
        settings.extend(pool.map(|pool| ("PROVIDER", pool.provider_prefix.to_owned())));
        settings.extend_from_slice(&self.settings);
        let downloads: Result<String, _> =
            self.fetches.iter().map(|fetch| self.line(fetch)).collect();
        let mut files = vec![
            File::plain("/etc/kedger/settings", quote::shell_variables(&settings)?),
            // Download URLs may differ between operators, so they do not count as a configuration change.
            File::plain("/etc/kedger/downloads", downloads?).standing_for(""),
            File::plain(
                "/etc/systemd/networkd.conf.d/kedger.conf",
                include_str!("networkd.conf"),
            ),
            File::plain("/etc/apt/apt.conf.d/99kedger", apt),
            // A shell reads the same lines as systemd does.
            File::plain(PROXY, quote::environment_file(&proxy)),
            // An updated library must not restart every member of etcd on the same morning.
            File::plain(
                "/etc/needrestart/conf.d/kedger.conf",
                include_str!("needrestart.conf"),
            ),
            script("setup", include_str!("scripts/setup.sh")),
            script("common", include_str!("scripts/common.sh")),
            unit(UNIT, include_str!("kedger-setup.service")),
        ];
        files.extend(self.image_list()?);
        if self.node.group.role != Role::Bastion {
            files.extend(crate::tools::files(self.node, self.node_endpoints)?);
        }
        files.extend(self.stages.into_iter().map(Stage::file));
        Ok(files)
    }

    fn line(&self, fetch: &Fetch) -> Result<String, Error> {
        let download = fetch.download;
        let url = url(self.node_endpoints, download)?;
        let words = ["fetch", &url, &download.sha256, &fetch.destination];
        quote::shell_line(
            words
                .into_iter()
                .chain(download.members.iter().map(String::as_str)),
        )
    }
}

/// Where a machine gets a download from.
pub(crate) fn url(node_endpoints: &NodeEndpoints, download: &Download) -> Result<String, Error> {
    Ok(match &node_endpoints.mirror {
        Some(mirror) => format!(
            "{}/{}",
            mirror.trim_end_matches('/'),
            kedger_release::url_path(&download.path)
        ),
        None => download
            .official_url
            .clone()
            .ok_or_else(|| Error::NoSource(download.path.clone()))?,
    })
}

/// The packages that this machine needs in addition to those that every machine needs.
fn packages<'a>(node: &Node<'a>) -> Vec<&'a str> {
    // Before 1.32 kube-proxy runs it. k3s and rke2 bring their own.
    let needs_conntrack = node.spec.distribution == Distro::Kubernetes
        && node.spec.kube_proxy
        && node.group.role != Role::Bastion
        && !node.at_least(32);
    let own = node.group.customization.packages.iter().map(String::as_str);
    own.chain(needs_conntrack.then_some("conntrack")).collect()
}

impl Stage {
    pub fn file(self) -> File {
        script(&format!("stages/{}", self.0), self.1)
    }
}

/// One of the set-up's scripts.
pub(crate) fn script(name: &str, text: &str) -> File {
    File::script(format!("{LIBRARY}/{name}"), &without_comments(text))
}

/// Clouds limit the size of user data.
pub(crate) fn without_comments(script: &str) -> String {
    let needed = |line: &&str| !line.is_empty() && !line.trim_start().starts_with("# ");
    let lines = script.lines().filter(needed);
    lines.flat_map(|line| [line, "\n"]).collect()
}

pub(crate) fn unit(name: &str, text: impl Into<String>) -> File {
    File::plain(format!("/etc/systemd/system/{name}.service"), text)
}

pub(crate) fn volume_script() -> File {
    script("volume", include_str!("scripts/volume.sh"))
}

/// The unit that mounts the volume of the etcd member `name`, with [`volume_script`].
pub(crate) fn volume_unit(name: &str, device: &str, folder: &str) -> File {
    let arguments = quote::unit_arguments(&[device.to_owned(), folder.to_owned()]);
    let values = [("name", name), ("arguments", &arguments)];
    let text = quote::fill(include_str!("etcd-volume.service"), &values);
    unit(&format!("{name}-volume"), text)
}
