//! The dump: a file to which whole groups of records are appended.

mod choice;
mod compaction;
mod file;
mod live;
mod lookup;
mod mapped;
#[cfg_attr(not(feature = "background-thread"), path = "no_pager.rs")]
mod pager;
mod reader;

use std::fs::File;
use std::path::{Path, PathBuf};

use file::DumpFile;
pub(crate) use file::{remove, remove_if_unused};
use jitdump_format::{Endian, Header, Logging, Writer};
use lookup::Bookmarks;
pub(crate) use lookup::Logged;
use mapped::Mapped;

use crate::platform::group::Stamp;
use crate::platform::sys;
use crate::{Backend, Error, Settings};

/// A group of records and the code that ends it, which is kept apart so that it is copied only once.
pub(crate) type Parts<'a> = [&'a [u8]; 2];

const DEFAULT_DIRECTORIES: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub(crate) struct Dump {
    file: DumpFile,
    /// Where the last whole group ends.
    length: u64,
    max_size: u64,
    /// Without it, groups are appended by system calls.
    mapped: Option<Mapped>,
    bookmarks: Bookmarks,
}

impl Dump {
    pub(crate) fn create(settings: &Settings, stamp: Stamp) -> Result<Self, Error> {
        let create_in = |parent: &Path| Self::create_in(parent, settings, stamp);
        if let Some(chosen) = &settings.directory {
            return create_in(chosen);
        }
        let [usual, others @ ..] = DEFAULT_DIRECTORIES.map(Path::new);
        create_in(usual)
            .or_else(|error| others.into_iter().find_map(|other| create_in(other).ok()).ok_or(error))
    }

    fn create_in(parent: &Path, settings: &Settings, stamp: Stamp) -> Result<Self, Error> {
        let mut file = DumpFile::create(parent, stamp.pid, settings.mode, &header(settings, stamp))?;
        let file_system = sys::file_system(parent).unwrap_or(0);
        let maps = choice::suits_mapping(settings.backend, file_system) && file.hide_name().is_ok();
        Ok(Self::new(file, settings, maps, file_system == choice::TMPFS))
    }

    /// Such a file is mapped only on request: its name cannot be hidden, and others may truncate it.
    pub(crate) fn adopt(file: File, settings: &Settings, stamp: Stamp) -> Result<Self, Error> {
        let file = DumpFile::adopt(file, &header(settings, stamp))?;
        Ok(Self::new(file, settings, settings.backend == Backend::Mmap, false))
    }

    fn new(file: DumpFile, settings: &Settings, maps: bool, on_tmpfs: bool) -> Self {
        let length = Header::SIZE as u64;
        let mapped = maps.then(|| Mapped::new(length, on_tmpfs, settings.background_thread));
        Self { file, length, max_size: settings.max_size, mapped, bookmarks: Bookmarks::default() }
    }

    /// A file that the host has handed over has none.
    pub(crate) fn path(&self) -> Option<&Path> {
        self.file.path()
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    /// How far groups may go. Under all but a tiny cap, that leaves room for the mark that ends the dump.
    pub(crate) fn limit(&self) -> u64 {
        self.max_size - if self.max_size < 4096 { 0 } else { Logging::SIZE as u64 }
    }

    /// Appends a group if that takes no system call.
    #[inline]
    pub(crate) fn store(&mut self, parts: Parts<'_>) -> bool {
        let end = self.length + size_of_group(parts);
        let is_stored = self.mapped.as_mut().is_some_and(|mapped| mapped.store(self.length, end, parts));
        if is_stored {
            self.length = end;
        }
        is_stored
    }

    pub(crate) fn append(&mut self, parts: Parts<'_>) -> Result<(), Error> {
        let (group, limit) = (self.length..self.length + size_of_group(parts), self.limit());
        if group.end > limit {
            return Err(Error::SizeCap(self.max_size));
        }
        if self.store(parts) {
            return Ok(());
        }
        let is_ready =
            self.mapped.as_mut().is_some_and(|mapped| mapped.prepare(&mut self.file, group, limit).is_ok());
        if is_ready && self.store(parts) {
            return Ok(());
        }
        // Whatever stops the mapping from growing, writes may still work. If not, they fail at the true end.
        self.write(parts)
    }

    fn write(&mut self, parts: Parts<'_>) -> Result<(), Error> {
        self.trim();
        self.mapped = None;
        self.file.append(self.length, parts)?;
        self.length += size_of_group(parts);
        Ok(())
    }

    /// Says why no more records follow, if there is room for that.
    pub(crate) fn end_with(&mut self, reason: Logging, time: u64) {
        self.trim();
        if self.length + Logging::SIZE as u64 <= self.max_size {
            let mut mark = Writer::new(Vec::new(), Endian::NATIVE);
            mark.logging(time, reason);
            let _no_room = self.write([&mark.into_inner(), &[]]);
        }
    }

    /// Cuts off the zeros that wait for more records. If more do come, so do new zeros.
    pub(crate) fn trim(&mut self) {
        if let Some(mapped) = &mut self.mapped {
            mapped.forget_room(self.length);
            self.file.cut(self.length);
        }
    }

    /// Lets go of the file, and gives its path.
    pub(crate) fn close(self) -> Option<PathBuf> {
        self.file.close()
    }
}

#[inline]
pub(crate) fn size_of_group(parts: Parts<'_>) -> u64 {
    parts.iter().map(|part| part.len() as u64).sum()
}

fn header(settings: &Settings, stamp: Stamp) -> Vec<u8> {
    let mut header = Header::new(sys::CPU.elf_machine().into(), stamp.pid, stamp.time);
    if settings.arch_timestamp {
        header.flags |= Header::ARCH_TIMESTAMP;
    }
    let mut writer = Writer::new(Vec::new(), Endian::NATIVE);
    writer.header(&header);
    writer.into_inner()
}
