//! Charts and images in a mirror's folder, made from the cache's BusyBox.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kedger_mirror::ImageName;
use kedger_release::{Arch, ImageRole, Release};
use serde_json::{Value, json};

use crate::operator::{Operator, Ran};

pub struct Mirror(pub PathBuf);

impl Mirror {
    /// A new folder with links to the cache's releases, and no charts.
    pub fn like_the_cache(operator: &Operator, folder: &str) -> Self {
        let cache = kedger_mirror::cache_folder().unwrap();
        Ran::of(operator.command("cp").arg("-rs").arg(cache).arg(folder)).succeeds();
        let own = ["charts", ".kedger-lock"].map(|name| format!("{folder}/{name}"));
        Ran::of(operator.command("rm").arg("-rf").args(own)).succeeds();
        Self(operator.path(folder))
    }

    /// Makes a version of metrics-server's chart run this image on every node.
    pub fn put_chart(&self, version: &str, image: &str) {
        let folder = tempfile::tempdir().unwrap();
        let chart = json!({"apiVersion": "v2", "name": "metrics-server", "version": version});
        for (path, text) in [
            ("Chart.yaml", chart.to_string()),
            ("values.yaml", json!({ "image": image }).to_string()),
            ("templates/all.yaml", include_str!("daemons.yaml").into()),
        ] {
            write(&folder.path().join("chart").join(path), text.as_bytes());
        }
        let path = kedger_release::chart_path("metrics-server", version);
        self.pack(folder.path(), "-czf", &path);
    }

    /// Stores an image that no other equals, built for `arch`, in the place for this computer's
    /// architecture. It gives the reference with the image's digest.
    pub fn put_image(&self, reference: &str, arch: Arch) -> String {
        self.put(reference, arch, false)
    }

    /// The same, for a chart that names the image by its digest.
    pub fn put_image_by_digest(&self, reference: &str) -> String {
        self.put(reference, Arch::host().unwrap(), true)
    }

    fn put(&self, reference: &str, arch: Arch, by_digest: bool) -> String {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        Ran::of(
            Command::new("tar")
                .arg("-xf")
                .arg(busybox())
                .current_dir(root),
        )
        .succeeds();
        let mut index = read(&root.join("index.json"));
        let entry = &mut index["manifests"][0];
        let mut manifest = read(&blob(root, entry));
        let mut config = read(&blob(root, &manifest["config"]));
        config["architecture"] = json!(arch);
        config["config"]["Labels"] = json!({ "name": reference });
        replace(root, &mut manifest["config"], &config);
        replace(root, entry, &manifest);
        let pinned = format!("{reference}@{}", entry["digest"].as_str().unwrap());
        let name: ImageName = if by_digest { &pinned } else { reference }.parse().unwrap();
        entry["annotations"]["io.containerd.image.name"] = json!(name.in_containerd());
        write(&root.join("index.json"), index.to_string().as_bytes());
        self.pack(root, "-cf", &name.path(Arch::host().unwrap()));
        pinned
    }

    fn pack(&self, folder: &Path, flags: &str, path: &str) {
        let archive = self.0.join(path);
        write(&archive, b"");
        let members = fs::read_dir(folder)
            .unwrap()
            .map(|it| it.unwrap().file_name());
        let mut tar = Command::new("tar");
        Ran::of(
            tar.arg(flags)
                .arg(&archive)
                .args(members)
                .current_dir(folder),
        )
        .succeeds();
        write(
            &self.0.join(format!("{path}.sha256")),
            sum(&archive).as_bytes(),
        );
    }
}

fn busybox() -> PathBuf {
    let cache = kedger_mirror::cache_folder().unwrap();
    let releases = read(&cache.join("kedger-index.json"))["releases"].take();
    let releases: Vec<Release> = serde_json::from_value(releases).unwrap();
    let mut own = releases.iter().filter(|it| Some(it.arch) == Arch::host());
    let archive = own.find_map(|it| it.images[&ImageRole::Probe].archive.as_ref());
    cache.join(&archive.unwrap().path)
}

fn blob(root: &Path, descriptor: &Value) -> PathBuf {
    let digest = descriptor["digest"].as_str().unwrap();
    root.join("blobs").join(digest.replace(':', "/"))
}

fn replace(root: &Path, descriptor: &mut Value, document: &Value) {
    let (old, text) = (blob(root, descriptor), document.to_string());
    write(&old, text.as_bytes());
    descriptor["digest"] = json!(format!("sha256:{}", sum(&old)));
    descriptor["size"] = json!(text.len());
    fs::rename(old, blob(root, descriptor)).unwrap();
}

fn sum(path: &Path) -> String {
    Ran::of(Command::new("sha256sum").arg(path)).succeeds()[..64].to_owned()
}

fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_mirror_gets_the_images_that_its_charts_name() {
    const IMAGE: &str = "kedger.invalid/metrics:1";
    let operator = Operator::new();
    let upstream = Mirror::like_the_cache(&operator, "upstream");
    Mirror::like_the_cache(&operator, "own");
    let version = "1.34.3".parse().unwrap();
    upstream.put_chart(
        kedger_release::UpstreamChart::METRICS_SERVER.pin(&version),
        IMAGE,
    );
    let fill = |flags: &str| {
        let mut command = operator.kedger_command(&format!(
            "mirror own --kubernetes-version {version} {flags}"
        ));
        Ran::of(command.env("KEDGER_MIRROR", &upstream.0))
    };
    fill("--image kedger.invalid/other:1").fails_saying(&[
        "warning: kedger.invalid/metrics:1 for",
        "lacks the image kedger.invalid/other:1",
    ]);
    let arch = Arch::host().unwrap();
    upstream.put_image(IMAGE, arch);
    let path = format!("images/kedger.invalid/metrics/1/linux-{arch}.tar");
    assert!(fill("").succeeds().contains(&path));
    let listing = fs::read_to_string(operator.path(&format!("own/{path}.sha256"))).unwrap();
    assert!(listing.starts_with(&sum(&upstream.0.join(path))));
}
