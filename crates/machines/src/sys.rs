//! The system calls that only Linux has.

pub(crate) use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;
    use std::path::Path;

    use rustix::fs::{CWD, FileType, Mode};
    use rustix::mount::UnmountFlags;
    use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

    /// Moves the calling thread, for good.
    pub(crate) fn enter_network(namespace: &File) -> io::Result<()> {
        Ok(move_into_link_name_space(
            namespace.as_fd(),
            Some(LinkNameSpaceType::Network),
        )?)
    }

    pub(crate) fn unmount(path: &Path) -> io::Result<()> {
        Ok(rustix::mount::unmount(path, UnmountFlags::DETACH)?)
    }

    pub(crate) fn make_block_device(path: &Path, device: u64) -> io::Result<()> {
        let mode = Mode::RUSR | Mode::WUSR;
        Ok(rustix::fs::mknodat(
            CWD,
            path,
            FileType::BlockDevice,
            mode,
            device,
        )?)
    }

    pub(crate) fn device_major(path: &Path) -> io::Result<u32> {
        Ok(rustix::fs::major(rustix::fs::stat(path)?.st_dev))
    }

    /// The magic number of the file system that holds `path`.
    pub(crate) fn file_system(path: &Path) -> io::Result<u32> {
        Ok(rustix::fs::statfs(path)?.f_type as u32)
    }
}

#[cfg(not(target_os = "linux"))]
mod imp {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    fn unsupported<T>() -> io::Result<T> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "local machines need Linux",
        ))
    }

    pub(crate) fn enter_network(_: &File) -> io::Result<()> {
        unsupported()
    }

    pub(crate) fn unmount(_: &Path) -> io::Result<()> {
        unsupported()
    }

    pub(crate) fn make_block_device(_: &Path, _: u64) -> io::Result<()> {
        unsupported()
    }

    pub(crate) fn device_major(_: &Path) -> io::Result<u32> {
        unsupported()
    }

    pub(crate) fn file_system(_: &Path) -> io::Result<u32> {
        unsupported()
    }
}
