//! The archives that stand-ins come in. The same files always give the same bytes.

use anyhow::Result;
use flate2::write::GzEncoder;
use flate2::{Compression, Crc};

pub(super) fn tar_gz<'a>(
    mode: u32,
    files: impl IntoIterator<Item = (impl AsRef<str>, &'a [u8])>,
) -> Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        tar.append_data(&mut header, path.as_ref(), content)?;
    }
    Ok(tar.into_inner()?.finish()?)
}

/// An uncompressed zip archive after `head`, which Python runs as a program.
pub(super) fn zip(head: &str, files: &[(&str, &[u8])]) -> Result<Vec<u8>> {
    const VERSION: [u8; 2] = [20, 0];
    /// No flags, no compression, and the first moment of 1980.
    const PLAIN: [u8; 8] = [0, 0, 0, 0, 0, 0, 0x21, 0];
    let size = |bytes: &[u8]| u32::try_from(bytes.len()).map(u32::to_le_bytes);
    let (mut body, mut directory) = (head.as_bytes().to_vec(), Vec::new());
    for (name, content) in files {
        let mut crc = Crc::new();
        crc.update(content);
        let (crc, length) = (crc.sum().to_le_bytes(), size(content)?);
        let (name, offset) = (name.as_bytes(), size(&body)?);
        // The upper half of the name's length is where that of the extra field goes.
        let header = [&VERSION[..], &PLAIN, &crc, &length, &length, &size(name)?].concat();
        body.extend([b"PK\x03\x04", &header[..], name, content].concat());
        directory.extend(
            [
                b"PK\x01\x02",
                &VERSION[..],
                &header,
                &[0; 10],
                &offset,
                name,
            ]
            .concat(),
        );
    }
    let count = u16::try_from(files.len())?.to_le_bytes();
    let place = [size(&directory)?, size(&body)?].concat();
    let end = [b"PK\x05\x06", &[0; 4][..], &count, &count, &place, &[0; 2]].concat();
    Ok([body, directory, end].concat())
}

/// A Zstandard file of one skippable frame, which unpacks to nothing.
pub(super) fn empty_zstd(note: &str) -> Result<Vec<u8>> {
    const SKIPPABLE: u32 = 0x184D_2A50;
    let length = u32::try_from(note.len())?.to_le_bytes();
    Ok([&SKIPPABLE.to_le_bytes()[..], &length, note.as_bytes()].concat())
}
