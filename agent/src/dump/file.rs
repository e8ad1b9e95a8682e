//! The dump's file, in its private directory, and a descriptor that the host may take away at any time.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, IoSlice};
use std::mem;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::Parts;
use crate::{Error, sys};

pub(super) struct DumpFile {
    path: PathBuf,
    file: Option<File>,
    /// The device and the inode, by which a descriptor is known to be still ours.
    identity: (u64, u64),
    hidden: bool,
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
        Self::create_at(&path, &directory, mode, header).inspect_err(|_| {
            let _ = fs::remove_file(&path);
            let _ = fs::remove_dir(&directory);
        })
    }

    fn create_at(path: &Path, directory: &Path, mode: u32, header: &[u8]) -> Result<Self, Error> {
        // Some file systems have no modes to set; theirs are a matter of how they were mounted.
        let readers = mode & 0o044;
        let _ = fs::set_permissions(directory, Permissions::from_mode(0o700 | readers | readers >> 2));
        let (file, identity) = open(OpenOptions::new().create_new(true).mode(0o600), path)
            .map_err(|cause| Error::io("create", path, &cause))?;
        let _ = file.set_permissions(Permissions::from_mode(mode & 0o666));

        let mut dump = Self { path: path.to_owned(), file: Some(file), identity, hidden: false };
        dump.append(0, [header, &[], &[]])?;
        dump.descriptor()
            .and_then(sys::map_marker)
            .map_err(|cause| Error::io("map as executable", path, &cause))?;
        Ok(dump)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Changes to a descriptor whose mappings show another name.
    ///
    /// `perf record --call-graph dwarf` also notes data mappings, and `perf inject` takes each one with the
    /// dump's name for a marker, and converts the whole dump again.
    pub(super) fn hide_name(&mut self) -> io::Result<()> {
        self.file = Some(self.reopen(true)?);
        self.hidden = true;
        Ok(())
    }

    fn reopen(&self, hidden: bool) -> io::Result<File> {
        let (file, identity) = if hidden {
            let alias = self.path.with_file_name("records");
            fs::hard_link(&self.path, &alias)?;
            let opened = open(&mut OpenOptions::new(), &alias);
            fs::remove_file(&alias)?;
            opened?
        } else {
            open(&mut OpenOptions::new(), &self.path)?
        };
        if identity == self.identity { Ok(file) } else { Err(io::Error::from_raw_os_error(libc::ESTALE)) }
    }

    /// The open file. Daemons close every descriptor and use the numbers again, so each use checks it first.
    pub(super) fn descriptor(&mut self) -> io::Result<&File> {
        let file = match self.take_if_ours() {
            Some(file) => file,
            None => self.reopen(self.hidden)?,
        };
        Ok(self.file.insert(file))
    }

    fn take_if_ours(&mut self) -> Option<File> {
        let file = self.file.take()?;
        if sys::identity(&file).is_ok_and(|identity| identity == self.identity) {
            return Some(file);
        }
        // The number is the host's now, and not ours to close.
        mem::forget(file);
        None
    }

    /// Writes a group at the file's end, or leaves the file as it was.
    pub(super) fn append(&mut self, length: u64, parts: Parts<'_>) -> Result<(), Error> {
        let written =
            self.descriptor().and_then(|file| sys::write_all_at(file, &mut parts.map(IoSlice::new), length));
        written.map_err(|cause| {
            self.cut(length);
            Error::io("write", &self.path, &cause)
        })
    }

    /// Shortens the file, if it can. Every reader copes with what would be left.
    pub(super) fn cut(&mut self, length: u64) {
        let _ = self.descriptor().and_then(|file| {
            // If someone has emptied the file, this would grow it, perhaps past the limit.
            if file.metadata()?.len() > length { file.set_len(length) } else { Ok(()) }
        });
    }
}

impl Drop for DumpFile {
    fn drop(&mut self) {
        self.take_if_ours();
    }
}

fn open(options: &mut OpenOptions, path: &Path) -> io::Result<(File, (u64, u64))> {
    let file = options.read(true).write(true).custom_flags(libc::O_NOFOLLOW).open(path)?;
    let file = sys::off_standard_streams(file)?;
    let identity = sys::identity(&file)?;
    Ok((file, identity))
}
