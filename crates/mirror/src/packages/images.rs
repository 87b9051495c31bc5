//! What goes into the three images.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use kedger_release::ImageRole;
use serde_json::{Value, json};

use super::Package;
use crate::archive::{Content, Member};
use crate::{Error, Result};

/// A fixed list, because the BusyBox of another architecture cannot be asked.
const APPLETS: &str = include_str!("applets.txt");

/// The files of an image, and how to run it.
pub(super) fn recipe(role: ImageRole, package: &Package) -> Result<(Vec<Member>, Value)> {
    Ok(match role {
        ImageRole::Pause => (
            vec![("catatonit".into(), static_program(package, "catatonit")?)],
            json!({"Entrypoint": ["/catatonit", "-P"], "User": "65535:65535"}),
        ),
        ImageRole::CoreDns => (
            vec![("coredns".into(), static_program(package, "coredns")?)],
            json!({"Entrypoint": ["/coredns"], "User": "65532:65532", "WorkingDir": "/"}),
        ),
        ImageRole::Probe => {
            let mut files = vec![
                ("tmp/".into(), Content::Folder(0o1777)),
                ("bin/".into(), Content::Folder(0o755)),
                ("bin/busybox".into(), static_program(package, "busybox")?),
            ];
            let link = |applet| (format!("bin/{applet}"), Content::Link("busybox"));
            files.extend(APPLETS.split_whitespace().map(link));
            (files, json!({"Cmd": ["sh"], "Env": ["PATH=/bin"]}))
        }
    })
}

fn static_program(package: &Package, name: &str) -> Result<Content> {
    let path = package.program(name)?;
    if needs_loader(&path).map_err(Error::io("read", &path))? {
        let program = format!("{}'s {name} {}", package.name.0, package.build);
        return Err(Error::unusable(
            program,
            "it is not static, and its image has no C library",
        ));
    }
    Ok(Content::Program(path))
}

/// Whether a 64-bit little-endian ELF program has a `PT_INTERP` segment.
fn needs_loader(path: &Path) -> io::Result<bool> {
    const PT_INTERP: u64 = 3;
    let file = File::open(path)?;
    let number = |at: u64, width: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..width], at)
            .map(|()| u64::from_le_bytes(bytes))
    };
    let (table, entry_size, entries) = (number(0x20, 8)?, number(0x36, 2)?, number(0x38, 2)?);
    for entry in 0..entries {
        if number(table.saturating_add(entry * entry_size), 4)? == PT_INTERP {
            return Ok(true);
        }
    }
    Ok(false)
}
