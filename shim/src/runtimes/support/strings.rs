//! Tells which switches this version of a runtime knows. Many runtimes refuse to start with an unknown switch.

use std::ops::Range;
use std::path::Path;

use jitperf_object::Header;
use memmap2::Mmap;
use object::NativeEndian;
use object::read::elf::{FileHeader, SectionHeader};

use crate::sys;

/// The constant data of the running program, which includes the names of its switches.
pub(crate) struct ProgramStrings {
    file: Mmap,
    constants: Range<usize>,
}

impl ProgramStrings {
    pub(crate) fn read() -> Option<Self> {
        let file = sys::map_file(Path::new("/proc/self/exe"))?;
        let constants = rodata_range(&file).unwrap_or(0..file.len());
        Some(Self { file, constants })
    }

    pub(crate) fn contain(&self, text: &str) -> bool {
        let constants = self.file.get(self.constants.clone()).unwrap_or_default();
        memchr::memmem::find(constants, text.as_bytes()).is_some()
    }

    /// Whether V8 or Dart has a flag such as `--no-compact-code-space`, which it stores as `compact_code_space`.
    pub(crate) fn contain_flag(&self, flag: &str) -> bool {
        let without_value = flag.split('=').next().unwrap_or(flag);
        let name = without_value.trim_start_matches("--").trim_start_matches("no-");
        self.contain(&(name.replace('-', "_") + "\0"))
    }
}

/// Only this part of the file is searched, since a runtime has about 100 MB, of which most is code.
fn rodata_range(file: &[u8]) -> Option<Range<usize>> {
    let sections = Header::parse(file).ok()?.sections(NativeEndian, file).ok()?;
    let (_index, rodata) = sections.section_by_name(NativeEndian, b".rodata")?;
    let (offset, size) = rodata.file_range(NativeEndian)?;
    Some(offset as usize..offset.checked_add(size)? as usize)
}
