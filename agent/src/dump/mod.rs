//! The dump: a file to which whole groups of records are appended.

mod choice;
mod file;
mod mapped;
mod pager;

use std::path::Path;

use file::DumpFile;
use jitdump_format::{Endian, Header, Writer};
use jitperf_guest as guest;
use mapped::Mapped;

use crate::group::Stamp;
use crate::{Error, Settings, sys};

/// A group of records in pieces, so that the code is copied only once. The first piece starts with a record.
pub(crate) type Parts<'a> = [&'a [u8]; 3];

const DEFAULT_DIRECTORIES: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub(crate) struct Dump {
    file: DumpFile,
    /// Where the last whole group ends.
    length: u64,
    max_size: u64,
    /// Without it, groups are appended by system calls.
    mapped: Option<Mapped>,
}

impl Dump {
    #[cold]
    pub(crate) fn create(settings: &Settings, stamp: Stamp) -> Result<Self, Error> {
        if guest::is_vfork_child() {
            return Err(Error::Reentered);
        }
        let _no_cancel = guest::NoCancel::new();
        let create_in = |parent: &Path| Self::create_in(parent, settings, stamp);
        if let Some(chosen) = &settings.directory {
            return create_in(chosen);
        }
        let [usual, others @ ..] = DEFAULT_DIRECTORIES.map(Path::new);
        create_in(usual)
            .or_else(|error| others.into_iter().find_map(|other| create_in(other).ok()).ok_or(error))
    }

    fn create_in(parent: &Path, settings: &Settings, stamp: Stamp) -> Result<Self, Error> {
        let mut header = Header::new(sys::CPU.elf_machine().into(), stamp.pid, stamp.time);
        if settings.arch_timestamp {
            header.flags |= Header::ARCH_TIMESTAMP;
        }
        let mut writer = Writer::new(Vec::new(), Endian::NATIVE);
        writer.header(&header);

        let mut file = DumpFile::create(parent, stamp.pid, settings.mode, &writer.into_inner())?;
        let (length, file_system) = (Header::SIZE as u64, sys::file_system(parent).unwrap_or(0));
        let maps = choice::suits_mapping(settings.backend, file_system) && file.hide_name().is_ok();
        let mapped =
            maps.then(|| Mapped::new(length, file_system == choice::TMPFS, settings.background_thread));
        Ok(Self { file, length, max_size: settings.max_size, mapped })
    }

    pub(crate) fn path(&self) -> &Path {
        self.file.path()
    }

    #[inline]
    pub(crate) fn append(&mut self, parts: Parts<'_>) -> Result<(), Error> {
        let end = self.length + parts.iter().map(|part| part.len() as u64).sum::<u64>();
        if !self.mapped.as_mut().is_some_and(|mapped| mapped.store(self.length, end, parts)) {
            self.append_slowly(end, parts)?;
        }
        self.length = end;
        Ok(())
    }

    #[cold]
    fn append_slowly(&mut self, end: u64, parts: Parts<'_>) -> Result<(), Error> {
        let _no_cancel = guest::NoCancel::new();
        if end > self.max_size {
            self.trim();
            return Err(Error::SizeCap(self.max_size));
        }
        if let Some(mapped) = &mut self.mapped
            && mapped.prepare(&mut self.file, self.length..end, self.max_size).is_ok()
            && mapped.store(self.length, end, parts)
        {
            return Ok(());
        }
        // Whatever stops the mapping from growing, writes may still work. If not, they fail at the true end.
        self.trim();
        self.mapped = None;
        self.file.append(self.length, parts)
    }

    /// Cuts off the zeros that wait for more records. If more do come, so do new zeros.
    pub(crate) fn trim(&mut self) {
        if let Some(mapped) = &mut self.mapped {
            mapped.forget_room(self.length);
            self.file.cut(self.length);
        }
    }
}
