//! OCI image archives, as `ctr images import` takes them.

use std::io;
use std::path::Path;

use kedger_release::Arch;
use serde_json::{Value, json};

use crate::archive::{self, Content, Member};
use crate::checksum;

pub(crate) const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// One platform's image.
pub(crate) struct Parts {
    pub(crate) manifest: Vec<u8>,
    pub(crate) manifest_type: String,
    /// The configuration and the layers, by SHA-256 sum.
    pub(crate) blobs: Vec<(String, Content)>,
}

impl Parts {
    /// An image of one uncompressed layer, which is written to `scratch`.
    pub(crate) fn build(
        files: &[Member],
        config: Value,
        arch: Arch,
        scratch: &Path,
    ) -> io::Result<Self> {
        archive::write_tar(scratch, files)?;
        let layer_sum = checksum::of_file(scratch)?;
        let layer_size = std::fs::metadata(scratch)?.len();
        let config = canonical(json!({
            "architecture": arch,
            "os": "linux",
            "config": config,
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{layer_sum}")]},
        }));
        let config_sum = checksum::of_bytes(&config);
        let manifest = canonical(json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": descriptor("application/vnd.oci.image.config.v1+json", &config_sum, config.len() as u64),
            "layers": [descriptor("application/vnd.oci.image.layer.v1.tar", &layer_sum, layer_size)],
        }));
        let blobs = vec![
            (config_sum, Content::Bytes(config)),
            (layer_sum, Content::File(scratch.to_owned())),
        ];
        Ok(Self {
            manifest,
            manifest_type: MANIFEST_TYPE.to_owned(),
            blobs,
        })
    }

    /// Writes an archive in which the image is named `reference`.
    pub(crate) fn write(self, reference: &str, arch: Arch, to: &Path) -> io::Result<()> {
        let sum = checksum::of_bytes(&self.manifest);
        let mut entry = descriptor(&self.manifest_type, &sum, self.manifest.len() as u64);
        entry["platform"] = json!({"architecture": arch, "os": "linux"});
        entry["annotations"] = json!({"io.containerd.image.name": reference});
        let document = |name: &str, value| (name.to_owned(), Content::Bytes(canonical(value)));
        let mut members = vec![
            document("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            document(
                "index.json",
                json!({"schemaVersion": 2, "manifests": [entry]}),
            ),
        ];
        let blobs = [(sum, Content::Bytes(self.manifest))]
            .into_iter()
            .chain(self.blobs);
        members.extend(blobs.map(|(sum, content)| (format!("blobs/sha256/{sum}"), content)));
        archive::write_tar(to, &members)
    }
}

fn descriptor(media_type: &str, sum: &str, size: u64) -> Value {
    json!({"mediaType": media_type, "digest": format!("sha256:{sum}"), "size": size})
}

/// Sorted, because the order of keys otherwise depends on serde_json's features.
fn canonical(mut value: Value) -> Vec<u8> {
    value.sort_all_objects();
    value.to_string().into_bytes()
}
