//! What a record says.

use std::ops::Range;

use crate::cursor::Cursor;
use crate::sample::addresses;
use crate::{Mode, Record, Sample, Schema, kind};

const MISC_CPUMODE_MASK: u16 = 7;
pub(crate) const MISC_KERNEL: u16 = 1;
pub(crate) const MISC_USER: u16 = 2;
/// A data mapping in MMAP, an `exec` in COMM, and in FORK a process that was there before the recording.
pub(crate) const MISC_VARIANT: u16 = 1 << 13;
pub(crate) const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
pub(crate) const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
pub(crate) const PROT_READ: u32 = 1;
pub(crate) const PROT_EXEC: u32 = 4;
pub(crate) const BUILD_ID_FIELD: usize = 20;

pub enum Event<'a> {
    Sample(Sample<'a>),
    /// A sample that is too short for its fields.
    MalformedSample,
    DeferredChain(DeferredChain<'a>),
    Mmap(Mmap<'a>),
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

/// The part in user space of a thread's earlier samples.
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
            self.side_band(record).unwrap_or(Event::Other)
        }
    }

    fn side_band<'a>(&self, record: &'a Record) -> Option<Event<'a>> {
        let mut body = Cursor(record.body());
        let variant = record.misc() & MISC_VARIANT != 0;
        Some(match record.kind() {
            kind::MMAP | kind::MMAP2 => Event::Mmap(Mmap::parse(record)?),
            kind::COMM => {
                let is_exec = variant && record.misc() & MISC_CPUMODE_MASK != MISC_USER;
                Event::Comm { pid: body.u32()?, tid: body.u32()?, name: body.text(), is_exec }
            }
            kind::FORK | kind::EXIT => {
                let (pid, parent_pid, tid, parent_tid) = (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
                let (child, parent) = (Task { pid, tid }, Task { pid: parent_pid, tid: parent_tid });
                match record.kind() {
                    kind::FORK => Event::Fork { child, parent, inherits: !variant },
                    _ => Event::Exit(child),
                }
            }
            kind::LOST => Event::Lost(Cursor::at(body.0, 8).u64()?),
            kind::THROTTLE => Event::Throttle,
            kind::CALLCHAIN_DEFERRED => {
                let (cookie, count) = (body.u64()?, body.u64()?);
                let (pid, tid) = self.ids_of(record).unwrap_or((u32::MAX, u32::MAX));
                Event::DeferredChain(DeferredChain { pid, tid, cookie, chain: body.words(count)? })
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
    /// For a mapping, the thread that made it.
    pub fn mapping_task(&self) -> Option<Task> {
        let mut body = Cursor(self.body());
        Some(Task { pid: body.u32()?, tid: body.u32()? })
    }
}

impl<'a> Mmap<'a> {
    fn parse(record: &'a Record) -> Option<Self> {
        let mut body = Cursor(record.body());
        let (pid, _tid, start, size, file_offset) =
            (body.u32()?, body.u32()?, body.u64()?, body.u64()?, body.u64()?);
        let (mut identity, mut executable) = (FileIdentity::Unknown, record.misc() & MISC_VARIANT == 0);
        if record.kind() == kind::MMAP2 {
            identity = FileIdentity::parse(body.take(24)?, record.misc())?;
            // `perf inject --jit` leaves the protection at 0.
            let (protection, _flags) = (body.u32()?, body.u32()?);
            executable = protection & PROT_EXEC != 0 || (protection == 0 && executable);
        }
        let range = start..start.saturating_add(size);
        Some(Self { pid, range, file_offset, executable, path: body.text(), identity })
    }
}

impl FileIdentity {
    fn parse(bytes: &[u8], misc: u16) -> Option<Self> {
        let mut fields = Cursor(bytes);
        Some(if misc & MISC_MMAP_BUILD_ID == 0 {
            let (major, minor, inode) = (fields.u32()?, fields.u32()?, fields.u64()?);
            if inode == 0 { Self::Unknown } else { Self::Inode { major, minor, inode } }
        } else {
            let id = bytes[4..].get(..bytes[0].into())?;
            if id.is_empty() { Self::Unknown } else { Self::BuildId(id.to_vec()) }
        })
    }
}

impl<'a> BuildId<'a> {
    pub(crate) fn parse(record: &'a [u8]) -> Option<Self> {
        let misc = Cursor::at(record, 4).u16()?;
        let mut body = Cursor::at(record, 12);
        let field = body.take(24)?;
        let size = if misc & MISC_BUILD_ID_SIZE == 0 { BUILD_ID_FIELD } else { field[BUILD_ID_FIELD].into() };
        Some(Self { id: field.get(..size)?, path: body.text() })
    }
}
