//! Finding out whether an OCI archive holds the image that it should, in one pass over its bytes.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};

use kedger_release::Arch;
use ring::digest::{Context, SHA256};
use serde::de::DeserializeOwned;

use crate::oci::{Descriptor, Document, NAME_ANNOTATION, Platform};
use crate::{ImageName, checksum};

/// Larger members are layers, of which only the sums are kept.
const LARGEST_DOCUMENT: u64 = 1 << 20;
const MOST_DOCUMENTS: usize = 32;

/// What is needed to check an archive.
#[derive(Default)]
pub(crate) struct Contents {
    /// Of the whole file.
    pub(crate) sha256: String,
    /// The sum that each member really has, by its path.
    sums: BTreeMap<String, String>,
    /// The members that look like JSON, by their paths.
    documents: BTreeMap<String, Vec<u8>>,
    /// Why it could not be read to its end as a tar archive.
    damage: Option<String>,
}

struct Hashing<R>(R, Context);

impl<R: Read> Hashing<R> {
    fn new(reader: R) -> Self {
        Self(reader, Context::new(&SHA256))
    }

    /// Reads the rest, and gives the sum of all.
    fn finish(mut self) -> io::Result<String> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(hex::encode(self.1.finish()))
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.update(&buffer[..read]);
        Ok(read)
    }
}

impl Contents {
    pub(crate) fn read(archive: impl Read) -> io::Result<Self> {
        let mut file = Hashing::new(BufReader::with_capacity(1 << 17, archive));
        let mut contents = Self::default();
        contents.damage = contents
            .note_members(&mut file)
            .err()
            .map(|it| it.to_string());
        contents.sha256 = file.finish()?;
        Ok(contents)
    }

    fn note_members(&mut self, file: impl Read) -> io::Result<()> {
        for entry in tar::Archive::new(file).entries()? {
            let entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let path = path.trim_start_matches("./").to_owned();
            let is_small = entry.size() <= LARGEST_DOCUMENT;
            let (mut member, mut bytes) = (Hashing::new(entry), Vec::new());
            if is_small && self.documents.len() < MOST_DOCUMENTS {
                member.read_to_end(&mut bytes)?;
            }
            if bytes.trim_ascii_start().starts_with(b"{") {
                self.documents.insert(path.clone(), bytes);
            }
            self.sums.insert(path, member.finish()?);
        }
        Ok(())
    }

    /// Says why a node of `arch` would not get the image `name` from this archive.
    pub(crate) fn check(&self, name: &ImageName, arch: Arch) -> Result<(), String> {
        if self.damage.is_some() {
            return Err("it is not a whole tar archive".to_owned());
        }
        let entry = self.entry_named(&name.in_containerd())?;
        let mut digest = entry.digest;
        let mut manifest: Document = self.blob(&digest)?;
        let pinned = name.digest().map(|sum| format!("sha256:{sum}"));
        let mut is_pinned = pinned.as_ref().is_none_or(|pinned| *pinned == digest);
        if manifest.config.is_none() {
            let entry = manifest.entry_for(arch);
            let entry = entry.ok_or_else(|| format!("it has no image for linux/{arch}"))?;
            digest = entry.digest.clone();
            manifest = self.blob(&digest)?;
        }
        // An archive of one platform has the pinned index as a blob, which lists its manifest.
        let index = pinned.and_then(|pinned| self.blob::<Document>(&pinned).ok());
        is_pinned |= index.is_some_and(|it| it.manifests.iter().any(|it| it.digest == digest));
        if !is_pinned {
            return Err(format!("its image has the digest {digest}"));
        }
        let config = manifest.config.ok_or("its manifest has no configuration")?;
        let platform: Platform = self.blob(&config.digest)?;
        if !platform.is(arch) {
            return Err(format!("it is for {platform}, and not for linux/{arch}"));
        }
        let mut layers = manifest.layers.iter();
        layers.try_for_each(|layer| self.path_of(&layer.digest).map(drop))
    }

    fn entry_named(&self, wanted: &str) -> Result<Descriptor, String> {
        let mut entries = self.document::<Document>("index.json")?.manifests;
        let name = |entry: &Descriptor| entry.annotations.get(NAME_ANNOTATION).cloned();
        match (entries.iter()).position(|entry| name(entry).as_deref() == Some(wanted)) {
            Some(position) => Ok(entries.swap_remove(position)),
            None => Err(match entries.iter().find_map(name) {
                Some(other) => format!("its image is {}", other.escape_debug()),
                None => format!("its image lacks the annotation {NAME_ANNOTATION}"),
            }),
        }
    }

    /// Where the blob with that digest is, provided that it is intact.
    fn path_of(&self, digest: &str) -> Result<String, String> {
        let sum = checksum::of_digest(digest);
        let sum = sum.ok_or_else(|| format!("{digest:?} is not a SHA-256 digest"))?;
        let path = format!("blobs/sha256/{sum}");
        match self.sums.get(&path) {
            Some(actual) if actual == sum => Ok(path),
            Some(actual) => Err(format!("its blob {digest} has the digest sha256:{actual}")),
            None => Err(format!("it lacks the blob {digest}")),
        }
    }

    fn blob<T: DeserializeOwned>(&self, digest: &str) -> Result<T, String> {
        self.document(&self.path_of(digest)?)
    }

    fn document<T: DeserializeOwned>(&self, path: &str) -> Result<T, String> {
        let bytes = self.documents.get(path);
        let bytes =
            bytes.ok_or_else(|| format!("it is not an OCI archive: {path} is no JSON file"))?;
        serde_json::from_slice(bytes).map_err(|error| format!("its {path} is not valid: {error}"))
    }
}
