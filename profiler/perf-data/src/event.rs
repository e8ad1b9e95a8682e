//! What a record says.

use std::ops::Range;

use crate::cursor::Cursor;
use crate::record::{HEADER_SIZE, MISC_AT};
use crate::sample::addresses;
use crate::{Mode, Record, Sample, Schema, Stall, kind};

// The bits of a record's `misc`.
pub(crate) const MISC_CPUMODE_MASK: u16 = 7;
pub(crate) const MISC_KERNEL: u16 = 1;
pub(crate) const MISC_USER: u16 = 2;
/// This bit marks a data mapping in MMAP, an `exec` in COMM, and in FORK a process that is older than the recording.
pub(crate) const MISC_VARIANT: u16 = 1 << 13;
pub(crate) const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
pub(crate) const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

pub(crate) const PROT_READ: u32 = 1;
pub(crate) const PROT_EXEC: u32 = 4;

/// The room that a record has for a build id.
pub(crate) const BUILD_ID_FIELD: usize = 20;
/// The room that MMAP2 has for a [`FileIdentity`].
pub(crate) const IDENTITY_FIELD: usize = 24;

/// A parsed record.
pub enum Event<'a> {
    Sample(Sample<'a>),
    /// A sample that is too short for its fields.
    MalformedSample,
    DeferredChain(DeferredChain<'a>),
    Mmap(Mmap<'a>),
    /// A thread has a new name.
    Comm {
        pid: u32,
        tid: u32,
        name: &'a [u8],
        is_exec: bool,
    },
    /// Without `inherits`, the thread was there before the recording.
    Fork {
        child: Task,
        parent: Task,
        inherits: bool,
    },
    Exit(Task),
    Stall(Stall),
    /// The kernel had no room for this many records.
    Lost(u64),
    /// The kernel has paused an event that interrupted too often.
    Throttle,
    BuildId(BuildId<'a>),
    TimeConversion(TimeConversion),
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Task {
    pub pid: u32,
    pub tid: u32,
}

/// The user-space part of the call chain of a thread's earlier samples. Those have the same cookie.
pub struct DeferredChain<'a> {
    pub pid: u32,
    pub tid: u32,
    pub cookie: u64,
    chain: &'a [[u8; 8]],
}

impl DeferredChain<'_> {
    /// Leaf first.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        addresses(self.chain, Mode::User).map(|(_, address)| address)
    }
}

#[derive(Clone)]
pub struct Mmap<'a> {
    pub pid: u32,
    pub range: Range<u64>,
    pub file_offset: u64,
    pub executable: bool,
    pub path: &'a [u8],
    pub identity: FileIdentity,
}

/// What a mapping says about its file, besides the path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    Unknown,
    Inode { major: u32, minor: u32, inode: u64 },
    BuildId(Vec<u8>),
}

/// The build id of the file at a path.
pub struct BuildId<'a> {
    pub path: &'a [u8],
    pub id: &'a [u8],
}

/// How the CPU's counter maps to perf's own clock.
#[derive(Clone, Copy)]
pub struct TimeConversion {
    shift: u32,
    multiplier: u64,
    zero: u64,
}

impl TimeConversion {
    pub fn nanoseconds(self, cycles: u64) -> u64 {
        self.zero.wrapping_add(((u128::from(cycles) * u128::from(self.multiplier)) >> self.shift) as u64)
    }
}

impl Schema {
    #[inline]
    pub fn event<'a>(&self, record: &'a Record) -> Event<'a> {
        if record.kind() == kind::SAMPLE {
            Sample::parse(self, record).map_or(Event::MalformedSample, Event::Sample)
        } else {
            self.parse_other_than_sample(record).unwrap_or(Event::Other)
        }
    }

    fn parse_other_than_sample<'a>(&self, record: &'a Record) -> Option<Event<'a>> {
        let mut body = Cursor(record.body());
        let is_variant = record.misc() & MISC_VARIANT != 0;
        Some(match record.kind() {
            kind::MMAP | kind::MMAP2 => {
                let mmap = Mmap::parse(record)?;
                Stall::in_mapping(&mmap).map_or(Event::Mmap(mmap), Event::Stall)
            }
            kind::COMM => {
                // See `Schema::false_exec`.
                let is_false_exec = record.misc() & MISC_CPUMODE_MASK == MISC_USER;
                let is_exec = is_variant && !is_false_exec;
                Event::Comm { pid: body.u32()?, tid: body.u32()?, name: body.text(), is_exec }
            }
            kind::FORK | kind::EXIT => {
                let pid = body.u32()?;
                let parent_pid = body.u32()?;
                let child = Task { pid, tid: body.u32()? };
                let parent = Task { pid: parent_pid, tid: body.u32()? };
                if record.kind() == kind::FORK {
                    Event::Fork { child, parent, inherits: !is_variant }
                } else {
                    Event::Exit(child)
                }
            }
            kind::LOST => {
                let _event_id = body.u64()?;
                Event::Lost(body.u64()?)
            }
            kind::THROTTLE => Event::Throttle,
            kind::CALLCHAIN_DEFERRED => {
                let cookie = body.u64()?;
                let length = body.u64()?;
                let Task { pid, tid } = self.task_of(record).unwrap_or(Task { pid: u32::MAX, tid: u32::MAX });
                Event::DeferredChain(DeferredChain { pid, tid, cookie, chain: body.words(length)? })
            }
            kind::HEADER_BUILD_ID => Event::BuildId(BuildId::parse(&record.bytes)?),
            kind::TIME_CONV => {
                let shift = body.u64().filter(|&shift| shift < 64)? as u32;
                let multiplier = body.u64().filter(|&multiplier| multiplier != 0)?;
                Event::TimeConversion(TimeConversion { shift, multiplier, zero: body.u64()? })
            }
            _ => return None,
        })
    }
}

impl Record {
    /// The thread that has made the mapping, if this is a mapping's record.
    pub fn mapping_task(&self) -> Option<Task> {
        let mut body = Cursor(self.body());
        Some(Task { pid: body.u32()?, tid: body.u32()? })
    }
}

impl<'a> Mmap<'a> {
    fn parse(record: &'a Record) -> Option<Self> {
        let mut body = Cursor(record.body());
        let pid = body.u32()?;
        let _tid = body.u32()?;
        let start = body.u64()?;
        let size = body.u64()?;
        let file_offset = body.u64()?;
        let mut identity = FileIdentity::Unknown;
        let mut executable = record.misc() & MISC_VARIANT == 0;
        if record.kind() == kind::MMAP2 {
            identity = FileIdentity::parse(body.take(IDENTITY_FIELD as u64)?, record.misc())?;
            let protection = body.u32()?;
            let _flags = body.u32()?;
            // `perf inject --jit` leaves the protection at 0.
            if protection != 0 {
                executable = protection & PROT_EXEC != 0;
            }
        }
        let range = start..start.saturating_add(size);
        Some(Self { pid, range, file_offset, executable, path: body.text(), identity })
    }
}

impl FileIdentity {
    fn parse(bytes: &[u8], misc: u16) -> Option<Self> {
        let mut fields = Cursor(bytes);
        if misc & MISC_MMAP_BUILD_ID == 0 {
            let major = fields.u32()?;
            let minor = fields.u32()?;
            let inode = fields.u64()?;
            Some(if inode == 0 { Self::Unknown } else { Self::Inode { major, minor, inode } })
        } else {
            // The size is one byte, and three reserved bytes follow.
            let size = fields.take(4)?[0];
            let id = fields.take(size.into())?;
            Some(if id.is_empty() { Self::Unknown } else { Self::BuildId(id.to_vec()) })
        }
    }
}

impl<'a> BuildId<'a> {
    /// Reads a record, or an entry of the feature for build ids, which is laid out like a record.
    pub(crate) fn parse(record: &'a [u8]) -> Option<Self> {
        let misc = Cursor::at(record, MISC_AT).u16()?;
        let mut body = Cursor::at(record, HEADER_SIZE);
        let _pid = body.u32()?;
        let id = body.take(BUILD_ID_FIELD as u64)?;
        // The size is one byte, and three reserved bytes follow. Older perfs leave the size out.
        let stated_size = body.take(4)?[0];
        let size = if misc & MISC_BUILD_ID_SIZE == 0 { BUILD_ID_FIELD } else { stated_size.into() };
        Some(Self { id: id.get(..size)?, path: body.text() })
    }
}
