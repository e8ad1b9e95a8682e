//! The dump's file, in its private directory, and the mapping by which profilers find it.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, IoSlice};
use std::mem::ManuallyDrop;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use memmap2::Mmap;

use super::Parts;
use crate::Error;
use crate::platform::sys::{self, Descriptor};

pub(super) struct DumpFile {
    /// A file that the host has handed over has none.
    path: Option<PathBuf>,
    descriptor: Descriptor,
    hidden: bool,
    /// Unless the file is closed on purpose, this stays for profilers that attach.
    marker: Option<ManuallyDrop<Mmap>>,
}

impl DumpFile {
    /// Makes `parent/jitted-XXXXXX/jit-PID.dump` and its marker mapping, or leaves nothing behind.
    ///
    /// In a directory of its own, nobody can plant a link under the name, or truncate the file by opening
    /// the same name for a dump of theirs. perf's libdw unwinder needs the prefix `/tmp/jitted-`.
    pub(super) fn create(parent: &Path, pid: u32, mode: u32, header: &[u8]) -> Result<Self, Error> {
        let directory = sys::make_private_directory(&parent.join("jitted-XXXXXX"))
            .map_err(|cause| Error::io("make a directory in", parent, &cause))?;
        let path = directory.join(format!("jit-{pid}.dump"));
        Self::create_at(&path, &directory, mode, header).inspect_err(|_| remove(&path))
    }

    fn create_at(path: &Path, directory: &Path, mode: u32, header: &[u8]) -> Result<Self, Error> {
        // Some file systems have no modes to set; theirs are a matter of how they were mounted.
        let readers = mode & 0o044;
        let _ = fs::set_permissions(directory, Permissions::from_mode(0o700 | readers | readers >> 2));
        let descriptor = open(OpenOptions::new().create_new(true).mode(0o600), path)
            .map_err(|cause| Error::io("create", path, &cause))?;
        let _ = descriptor.unchecked().set_permissions(Permissions::from_mode(mode & 0o666));
        Self { path: Some(path.to_owned()), descriptor, hidden: false, marker: None }.begin(header)
    }

    pub(super) fn adopt(file: File, header: &[u8]) -> Result<Self, Error> {
        let is_empty = file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0);
        if !is_empty || !sys::has_random_access(&file) {
            return Err(Error::Invalid(
                "the dump must be an empty file, open to read and write but not to append",
            ));
        }
        let descriptor =
            Descriptor::new(file).map_err(|cause| Error::io("use", Path::new(HANDED_OVER), &cause))?;
        Self { path: None, descriptor, hidden: false, marker: None }.begin(header)
    }

    fn begin(mut self, header: &[u8]) -> Result<Self, Error> {
        self.append(0, [header, &[]])?;
        let marker = sys::map_marker(self.descriptor.unchecked());
        self.marker =
            Some(ManuallyDrop::new(marker.map_err(|cause| self.error("map as executable", &cause))?));
        Ok(self)
    }

    pub(super) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(super) fn error(&self, action: &'static str, cause: &io::Error) -> Error {
        Error::io(action, self.path().unwrap_or(Path::new(HANDED_OVER)), cause)
    }

    /// Changes to a descriptor whose mappings show another name.
    ///
    /// `perf record --call-graph dwarf` also notes data mappings, and `perf inject` takes each one with the
    /// dump's name for a marker, and converts the whole dump again.
    pub(super) fn hide_name(&mut self) -> io::Result<()> {
        self.descriptor = self.reopen(true)?;
        self.hidden = true;
        Ok(())
    }

    fn reopen(&self, hidden: bool) -> io::Result<Descriptor> {
        let path = self.path().ok_or(io::Error::from_raw_os_error(libc::EBADF))?;
        let descriptor = if hidden {
            let alias = path.with_file_name("records");
            fs::hard_link(path, &alias)?;
            let opened = open(&mut OpenOptions::new(), &alias);
            fs::remove_file(&alias)?;
            opened?
        } else {
            open(&mut OpenOptions::new(), path)?
        };
        let is_the_dump = descriptor.is_of_same_file(&self.descriptor);
        if is_the_dump { Ok(descriptor) } else { Err(io::Error::from_raw_os_error(libc::ESTALE)) }
    }

    /// The open file, which is opened again if the host has closed it.
    pub(super) fn descriptor(&mut self) -> io::Result<&File> {
        if self.descriptor.get().is_none() {
            let new = self.reopen(self.hidden)?;
            self.descriptor.replace_lost(new);
        }
        Ok(self.descriptor.unchecked())
    }

    /// Writes a group at the file's end, or leaves the file as it was.
    pub(super) fn append(&mut self, length: u64, parts: Parts<'_>) -> Result<(), Error> {
        let written =
            self.descriptor().and_then(|file| sys::write_all_at(file, &mut parts.map(IoSlice::new), length));
        written.map_err(|cause| {
            self.cut(length);
            self.error("write", &cause)
        })
    }

    /// Shortens the file, if it can. Every reader copes with what would be left.
    pub(super) fn cut(&mut self, length: u64) {
        let _ = self.descriptor().and_then(|file| {
            // If someone has emptied the file, this would grow it, perhaps past the limit.
            if file.metadata()?.len() > length { file.set_len(length) } else { Ok(()) }
        });
    }

    /// Lets go of the file, so that a profiler that attaches later does not find it.
    pub(super) fn close(self) -> Option<PathBuf> {
        drop(self.marker.map(ManuallyDrop::into_inner));
        self.path
    }
}

const HANDED_OVER: &str = "the file that was handed over";

/// A forked child inherits the lock with the descriptor and the marker, and [`remove_if_unused`] looks for it.
fn open(options: &mut OpenOptions, path: &Path) -> io::Result<Descriptor> {
    let file = options.read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    sys::try_lock(&file, false);
    Descriptor::new(file)
}

/// Removes a dump that has been closed, unless a forked child still has its names from it.
pub(crate) fn remove_if_unused(path: &Path) -> bool {
    let is_unused = File::open(path).ok().is_none_or(|file| sys::try_lock(&file, true));
    if is_unused {
        remove(path);
    }
    is_unused
}

pub(crate) fn remove(path: &Path) {
    let _ = fs::remove_file(path);
    let _ = path.parent().map(fs::remove_dir);
}
