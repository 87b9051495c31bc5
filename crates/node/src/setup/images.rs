//! The images that a node's set-up loads into containerd.

use kedger_release::{Image, ImageRole};
use kedger_spec::{Distro, Runtime};

use super::{Setup, Stage, stage};
use crate::{Error, File, Node, NodeComponent, NodeConfig, quote};

/// It needs containerd to run.
pub(crate) const IMAGES_STAGE: Stage = Stage(stage::IMAGES, include_str!("scripts/images.sh"));

/// How the set-up reaches a distribution's containerd, and where archives wait for it.
pub(crate) fn containerd_settings(
    ctr: &str,
    socket: &str,
    archives: &str,
) -> [(&'static str, String); 3] {
    [("CTR", ctr), ("SOCKET", socket), ("ARCHIVES", archives)]
        .map(|(name, value)| (name, value.to_owned()))
}

impl Node<'_> {
    fn all_images(&self) -> impl Iterator<Item = &Image> {
        self.release.images.values().chain(self.addon_images)
    }

    /// The release's images that the set-up pulls. The operator's registry settings are not in
    /// effect yet, so images that they apply to are left for the kubelet to pull.
    fn pulled_images(&self) -> impl Iterator<Item = &Image> {
        let customization = &self.group.customization;
        let is_plain = customization.runtime == Runtime::default()
            && customization.files.is_empty()
            && customization.hooks.is_empty()
            && self.spec.distro_config.registries.is_none();
        // k3s and rke2 then use their own.
        let has_own_pause = self.spec.distribution != Distro::Kubernetes;
        let images = self.release.images.iter().filter(move |(role, image)| {
            is_plain && image.archive.is_none() && !(has_own_pause && **role == ImageRole::Pause)
        });
        images.map(|(_, image)| image)
    }
}

impl Setup<'_> {
    /// The image list that the download and images stages both read, if there is an images stage.
    pub(super) fn image_list(&self) -> Result<Option<File>, Error> {
        if self.stages.iter().all(|it| it.0 != stage::IMAGES) {
            return Ok(None);
        }
        let mut lines = String::new();
        for Image { reference, archive } in self.node.all_images() {
            if let Some(archive) = archive {
                let url = super::url(self.node_endpoints, archive)?;
                lines += &quote::shell_line(["image", reference, &url, &archive.sha256])?;
            }
        }
        for image in self.node.pulled_images() {
            lines += &quote::shell_line(["pull", &image.reference])?;
        }
        // The images are a separate component.
        Ok(Some(
            File::plain("/etc/kedger/images", lines).standing_for(""),
        ))
    }
}

impl NodeConfig {
    /// A node keeps an image that it has, so only the names count.
    pub(crate) fn note_images(&mut self, node: &Node) {
        self.add(NodeComponent::Images, []);
        for image in node.all_images().filter(|image| image.archive.is_some()) {
            self.note(NodeComponent::Images, &image.reference);
        }
    }
}
