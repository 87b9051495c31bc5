//! An empty folder, and everything that it can be filled from.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kedger_release::{Arch, Component, Release};
use semver::Version;
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::server::{Reply, Server, TOKEN};
use crate::checksum::{base_name, of_bytes};
use crate::fill::{Order, fill};
use crate::sources::Sources;
use crate::{Builds, Event, Location, Report, Result};

pub static VERSION: Version = Version::new(1, 34, 3);
pub const KUBELET: &str = "release/v1.34.3/bin/linux/amd64/kubelet";
pub const OFFICIAL_KUBELET: &str = "dl.k8s.io/release/v1.34.3/bin/linux/amd64/kubelet";

pub struct World {
    pub server: Server,
    pub sources: Sources,
    pub folder: PathBuf,
    pub events: Arc<Mutex<Vec<Event>>>,
    /// Bound but not listening, so that its port refuses connections.
    closed: TcpSocket,
    _temporary: TempDir,
}

impl World {
    pub async fn new() -> Self {
        let server = Server::start().await;
        let temporary = tempfile::tempdir().unwrap();
        let mut sources = Sources {
            official_base: Some(server.url.clone()),
            programs: temporary.path().to_owned(),
            pinned_sum: |path| (path == KUBELET).then(|| &*of_bytes(path.as_bytes()).leak()),
            ..Sources::default()
        };
        sources.http.pause = Duration::ZERO;
        sources.http.use_proxy = false;
        for tool in ["micromamba", "mmdebstrap"] {
            let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/tests/package-tool.sh");
            std::os::unix::fs::symlink(script, temporary.path().join(tool)).unwrap();
        }
        for arch in Arch::ALL {
            publish_files(&server, arch);
        }
        publish_images(&server);
        let closed = TcpSocket::new_v4().unwrap();
        closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let folder = temporary.path().join("mirror");
        Self {
            server,
            sources,
            folder,
            events: Arc::default(),
            closed,
            _temporary: temporary,
        }
    }

    pub fn cut_off(&mut self) {
        let address = self.closed.local_addr().unwrap();
        self.sources.official_base = Some(format!("http://{address}/").parse().unwrap());
    }

    pub async fn fill(&self, builds: Builds) -> Result<Release> {
        self.fill_with(Order { builds, ..order() }).await
    }

    pub async fn fill_with(&self, order: Order<'_>) -> Result<Release> {
        let events = self.events.clone();
        let report: Report = Arc::new(move |event| events.lock().unwrap().push(event));
        fill(&self.sources, &self.folder, order, &report).await
    }

    pub async fn resolve(&self, mirror: Option<&Location>) -> Result<Release> {
        crate::resolve::resolve(&self.sources, mirror, &VERSION, Arch::Amd64).await
    }

    pub fn location(&self) -> Location {
        Location::Folder(self.folder.clone())
    }

    pub fn warnings(&self) -> String {
        let events = self.events.lock().unwrap();
        let warnings = events.iter().filter_map(|event| match event {
            Event::Warning(warning) => Some(warning.as_str()),
            Event::Fetching(_) => None,
        });
        warnings.collect()
    }

    pub fn has_leftovers(&self) -> bool {
        let mut entries = fs::read_dir(&self.folder).unwrap();
        entries.any(|entry| {
            entry
                .unwrap()
                .file_name()
                .to_string_lossy()
                .contains("partial")
        })
    }
}

pub fn order() -> Order<'static> {
    Order {
        version: &VERSION,
        arch: Arch::Amd64,
        upstream: None,
        builds: Builds::Auto,
    }
}

/// Every file below a folder, by relative path.
pub fn files_below(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let (mut files, mut pending) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else {
            let name = path.strip_prefix(folder).unwrap().display().to_string();
            files.insert(name, fs::read(path).unwrap());
        }
    }
    files
}

pub fn untar(archive: impl Read) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(archive).entries().unwrap() {
        let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        files.insert(
            String::from_utf8(entry.path_bytes().to_vec()).unwrap(),
            bytes,
        );
    }
    files
}

/// Each file holds its own path.
fn publish_files(server: &Server, arch: Arch) {
    for (component, file) in Release::outline(&VERSION, arch).unwrap().files {
        let address = file.official_url.unwrap().replace("https://", "");
        let storage = format!("storage/{}", file.path);
        server.set(&address, Reply::Redirect(format!("/{storage}")));
        server.set(&storage, Reply::Body(file.path.clone().into()));
        let line = |arch| {
            let path = component.official_path(&file.version, arch);
            format!("{}  {}\n", of_bytes(path.as_bytes()), base_name(&path))
        };
        let both = Arch::ALL.map(line).concat();
        let listing = match component {
            Component::Etcd => both,
            Component::Runc => {
                format!("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n{both}")
            }
            Component::Containerd | Component::CniPlugins => line(arch),
            _ => of_bytes(file.path.as_bytes()),
        };
        server.set(
            &component.checksum_file(&address, arch),
            Reply::Body(listing.into()),
        );
    }
}

fn publish_images(server: &Server) {
    let guarded = |reply| Reply::Guarded(Box::new(reply));
    let grant = json!({"token": TOKEN}).to_string();
    server.set(
        "token?service=s&scope=pull%2Clist",
        Reply::Body(grant.into()),
    );
    for image in Release::outline(&VERSION, Arch::Amd64)
        .unwrap()
        .images
        .values()
    {
        let (name, tag) = image.reference.split_once(':').unwrap();
        let base = name.replacen('/', "/v2/", 1);
        let store = |kind: &str, content: String| {
            let sum = of_bytes(content.as_bytes());
            let redirect = Reply::Redirect(format!("/storage/{sum}"));
            server.set(&format!("{base}/{kind}/sha256:{sum}"), guarded(redirect));
            server.set(&format!("storage/{sum}"), Reply::Body(content.into()));
            json!({"digest": format!("sha256:{sum}")})
        };
        let platforms = [("windows", "amd64"), ("linux", "arm64"), ("linux", "amd64")];
        let manifests = platforms.map(|(os, arch)| {
            let blob = |what| store("blobs", format!("{what} for {os}/{arch}"));
            let manifest = json!({"config": blob("config"), "layers": [blob("layer")]});
            let mut entry = store("manifests", manifest.to_string());
            entry["platform"] = json!({"os": os, "architecture": arch});
            entry
        });
        let index = json!({"manifests": manifests}).to_string();
        server.set(
            &format!("{base}/manifests/{tag}"),
            guarded(Reply::Body(index.into())),
        );
    }
}
