//! Tells which switches this version of a runtime knows. Many refuse to start with one that they do not.

use std::ops::Range;
use std::path::Path;

use jitperf_object::Header;
use memmap2::Mmap;
use object::NativeEndian;
use object::read::elf::{FileHeader, SectionHeader};

use crate::sys;

/// The constant data of the running program, among which are the names of its switches.
pub(super) struct Strings {
    file: Mmap,
    constants: Range<usize>,
}

impl Strings {
    pub(super) fn of_program() -> Option<Self> {
        let file = sys::map_file(Path::new("/proc/self/exe"))?;
        let constants = constants_in(&file).unwrap_or(0..file.len());
        Some(Self { file, constants })
    }

    pub(super) fn have(&self, text: &str) -> bool {
        let constants = self.file.get(self.constants.clone()).unwrap_or_default();
        memchr::memmem::find(constants, text.as_bytes()).is_some()
    }

    /// Whether V8 or Dart has a flag such as `--no-compact-code-space`, which it keeps as `compact_code_space`.
    pub(super) fn have_flag(&self, flag: &str) -> bool {
        let name = flag.split('=').next().unwrap_or(flag).trim_start_matches("--").trim_start_matches("no-");
        self.have(&(name.replace('-', "_") + "\0"))
    }
}

/// These programs have about 100 MB, of which most is code.
fn constants_in(file: &[u8]) -> Option<Range<usize>> {
    let sections = Header::parse(file).ok()?.sections(NativeEndian, file).ok()?;
    let (offset, size) = sections.section_by_name(NativeEndian, b".rodata")?.1.file_range(NativeEndian)?;
    Some(offset as usize..offset.checked_add(size)? as usize)
}
