//! The system calls that only Linux has.

pub(crate) use imp::*;

#[cfg(target_os = "linux")]
mod imp {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsFd;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use rustix::fs::{CWD, FileType, Mode};
    use rustix::mount::{MoveMountFlags, OpenTreeFlags, UnmountFlags};
    use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

    /// Moves the calling thread into a network namespace permanently.
    pub(crate) fn enter_network(namespace: &File) -> io::Result<()> {
        Ok(move_into_link_name_space(
            namespace.as_fd(),
            Some(LinkNameSpaceType::Network),
        )?)
    }

    pub(crate) fn unmount(path: &Path) -> io::Result<()> {
        Ok(rustix::mount::unmount(path, UnmountFlags::DETACH)?)
    }

    /// Mounts `folder` at `at` in a mount namespace, in place of what else is mounted there.
    pub(crate) fn bind_into(folder: &Path, namespace: &File, at: &Path) -> io::Result<()> {
        let identity =
            |path: &Path| std::fs::metadata(path).map(|found| (found.dev(), found.ino()));
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let (wanted, tree) = (
            identity(folder)?,
            rustix::mount::open_tree(CWD, folder, flags)?,
        );
        let inside = || {
            #[allow(deprecated, reason = "it is unsound only with the flag for files")]
            rustix::thread::unshare(UnshareFlags::FS)?;
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount))?;
            if identity(at).is_ok_and(|found| found == wanted) {
                return Ok(());
            }
            // It fails if nothing is mounted there.
            let _ = unmount(at);
            std::fs::create_dir_all(at)?;
            let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH;
            Ok(rustix::mount::move_mount(&tree, "", CWD, at, flags)?)
        };
        // On a separate thread, since entering the namespace is permanent.
        let outcome = std::thread::scope(|scope| scope.spawn(inside).join());
        outcome.unwrap_or_else(|_| Err(io::Error::other("the thread that mounts has panicked")))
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

    pub(crate) fn bind_into(_: &Path, _: &File, _: &Path) -> io::Result<()> {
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
