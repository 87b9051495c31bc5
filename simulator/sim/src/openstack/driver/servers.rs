//! Nova's servers and Cinder's volumes.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use kedger_datacenter as real;
use serde_json::json;

use super::snapshot::{Server, Snapshot, Volume};

/// How much of a volume's ID fits in a virtio disk's serial number.
const SERIAL_LENGTH: usize = 20;
const LONGEST_HOST_NAME: usize = 63;
/// Far more than 64 KiB of any real user data unpack to.
const MOST_UNPACKED: u64 = 16 << 20;

impl Snapshot {
    /// The servers that are not Octavia's.
    pub(super) fn machines(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().filter(|server| {
            let id = server.name.strip_prefix("amphora-");
            self.amphorae.iter().all(|amphora| id != Some(&amphora.id))
        })
    }

    pub(super) fn real_servers(&self) -> Vec<real::Server> {
        let servers = self.machines();
        servers.map(|it| server(it, self.metadata(it))).collect()
    }

    /// The documents of Nova's metadata service, by path.
    fn metadata(&self, server: &Server) -> BTreeMap<String, String> {
        let own = self.server_metadata.iter();
        let own = own.filter(|it| it.server == server.id);
        let meta: BTreeMap<_, _> = own.map(|it| (&it.key, &it.value)).collect();
        let keys = server.key_name.iter().zip(&server.key_data);
        let meta_data = json!({
            "uuid": server.id,
            "name": server.name,
            "hostname": format!("{}.novalocal", server.hostname),
            "availability_zone": server.availability_zone,
            "project_id": server.project_id,
            "launch_index": server.launch_index,
            "meta": meta,
            "public_keys": BTreeMap::from_iter(keys),
            "devices": [],
        });
        let given = server.user_data.as_deref().map(user_data);
        let documents = [("meta_data.json", meta_data.to_string())].into_iter();
        documents
            .chain(given.map(|text| ("user_data", text)))
            .map(|(name, text)| (format!("/openstack/latest/{name}"), text))
            .collect()
    }

    pub(super) fn real_volumes(&self) -> Vec<real::Volume> {
        self.volumes.iter().map(|it| self.real_volume(it)).collect()
    }

    fn real_volume(&self, volume: &Volume) -> real::Volume {
        let attachment = self.attachments.iter().find(|it| {
            it.volume == volume.id
                && !self.boot_volumes.contains(it)
                && self.machines().any(|server| server.id == it.server)
        });
        real::Volume {
            id: volume.id.clone(),
            size_gb: volume.size,
            device: format!("virtio-{:.SERIAL_LENGTH$}", volume.id),
            server: attachment.map(|it| it.server.clone()),
        }
    }
}

fn server(server: &Server, metadata: BTreeMap<String, String>) -> real::Server {
    // As cloud-init does with a name that has dots.
    let name = server.hostname.split('.').next().unwrap_or_default();
    let keys = server.key_data.iter().flat_map(|keys| keys.lines());
    real::Server {
        id: server.id.clone(),
        name: format!("{name:.LONGEST_HOST_NAME$}"),
        user_data: server
            .user_data
            .as_deref()
            .map(user_data)
            .unwrap_or_default(),
        ssh_keys: keys.map(Into::into).collect(),
        login: real::Login::DefaultUser,
        powered: matches!(&*server.vm_state, "active" | "resized"),
        boots: server.boots,
        public: None,
        interfaces: Vec::new(),
        metadata,
    }
}

/// The datacenter takes text, so what is compressed is unpacked here and not by cloud-init.
fn user_data(encoded: &str) -> String {
    let encoded: String = encoded.split_whitespace().collect();
    let given = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let mut unpacked = Vec::new();
    let unpacking = GzDecoder::new(&given[..])
        .take(MOST_UNPACKED)
        .read_to_end(&mut unpacked);
    let bytes = if unpacking.is_ok() { unpacked } else { given };
    String::from_utf8_lossy(&bytes).into_owned()
}
