//! The records, as both reading and writing see them. Field names are the specification's.

pub(crate) const MAGIC: u32 = 0x4A69_5444;

pub(crate) const LOAD: u32 = 0;
pub(crate) const MOVE: u32 = 1;
pub(crate) const DEBUG_INFO: u32 = 2;
pub(crate) const CLOSE: u32 = 3;
pub(crate) const UNWINDING_INFO: u32 = 4;
/// The JITDebugInfo2 extension.
pub(crate) const DEBUG_INFO_2: u32 = 0x3150_4D54;

/// Every record starts with its id, size and timestamp.
pub(crate) const PREFIX_SIZE: usize = 16;
pub(crate) const LOAD_FIXED_SIZE: usize = 56;
pub(crate) const DEBUG_INFO_FIXED_SIZE: usize = 32;
pub(crate) const DEBUG_ENTRY_FIXED_SIZE: usize = 16;
pub(crate) const UNWINDING_INFO_FIXED_SIZE: usize = 40;

/// The header at the start of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// 1, though the specification says 2 and some producers follow it.
    pub version: u32,
    /// The `e_machine` of the code.
    pub elf_mach: u32,
    /// The process, as it sees itself.
    pub pid: u32,
    /// When the dump was made. Several producers use another clock here than in their records.
    pub timestamp: u64,
    /// [`Header::ARCH_TIMESTAMP`], or 0.
    pub flags: u64,
}

impl Header {
    /// The size in bytes.
    pub const SIZE: usize = 40;
    /// The flag that says that timestamps come from the CPU's counter, not from `CLOCK_MONOTONIC`.
    pub const ARCH_TIMESTAMP: u64 = 1;

    /// A header of the version that every perf accepts, with no flags.
    pub fn new(elf_mach: u32, pid: u32, timestamp: u64) -> Self {
        Self { version: 1, elf_mach, pid, timestamp, flags: 0 }
    }
}

/// A function has been compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The same as `code_addr` in practice.
    pub vma: u64,
    /// Where the code runs.
    pub code_addr: u64,
    /// A number that no other load in the dump has.
    pub code_index: u64,
    /// The name, with no NUL. It need not be UTF-8.
    pub name: &'a [u8],
    /// The machine code.
    pub code: &'a [u8],
}

impl Load<'_> {
    /// The size in bytes of a load record with a name and code of these lengths.
    #[inline]
    pub const fn size_for(name_len: usize, code_len: usize) -> usize {
        LOAD_FIXED_SIZE + name_len + 1 + code_len
    }
}

/// A function has moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The same as `new_code_addr` in practice.
    pub vma: u64,
    /// Where the code was.
    pub old_code_addr: u64,
    /// Where the code is now.
    pub new_code_addr: u64,
    /// The size of the code.
    pub code_size: u64,
    /// The `code_index` of the function's load.
    pub code_index: u64,
}

impl Move {
    /// The size of the record in bytes.
    pub const SIZE: usize = 64;
    /// The size in bytes of the mark that stands in for it.
    pub const MARK_SIZE: usize = crate::mark::RELOCATED_SIZE;
}

/// The source line of the code from one address up to the next entry's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DebugEntry<'a> {
    /// The first address.
    pub code_addr: u64,
    /// The line, from 1.
    pub line: u32,
    /// The column, or 0.
    pub discrim: u32,
    /// The source file, with no NUL.
    pub file: &'a [u8],
}

impl DebugEntry<'_> {
    /// The size in bytes of a debug record that holds these entries.
    #[inline]
    pub fn record_size<'a>(entries: impl Iterator<Item = DebugEntry<'a>>) -> usize {
        entries.fold(DEBUG_INFO_FIXED_SIZE, |size, entry| {
            size.saturating_add(DEBUG_ENTRY_FIXED_SIZE + entry.file.len() + 1)
        })
    }
}

/// Unwind tables for the next load.
///
/// perf takes `eh_frame` to lie at the first multiple of 8 after the code, counted from the code's start,
/// with `eh_frame_hdr` straight after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnwindingInfo<'a> {
    /// How many bytes after the code perf should treat as holding the tables.
    pub mapped_size: u64,
    /// The `.eh_frame` section.
    pub eh_frame: &'a [u8],
    /// The `.eh_frame_hdr` section.
    pub eh_frame_hdr: &'a [u8],
}

impl UnwindingInfo<'_> {
    /// The size of the record in bytes.
    #[inline]
    pub const fn size(&self) -> usize {
        UNWINDING_INFO_FIXED_SIZE + self.eh_frame.len() + self.eh_frame_hdr.len()
    }
}
