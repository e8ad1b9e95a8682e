//! The records that describe processes: read from the recording, and made for JIT code.

use std::ops::Range;

use super::cursor::Cursor;
use super::{Events, Record, kind};

const MISC_CPUMODE_MASK: u16 = 7;
const MISC_USER: u16 = 2;
/// A data mapping in MMAP, an `exec` in COMM, and in FORK a process that was there before the recording.
const MISC_VARIANT: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
const PROT_READ: u32 = 1;
const PROT_EXEC: u32 = 4;
const MAP_PRIVATE: u32 = 2;
const BUILD_ID_FIELD: usize = 20;

pub(crate) enum SideBand<'a> {
    Mmap(Mmap<'a>, FileIdentity<'a>),
    Comm { pid: u32, tid: u32, name: &'a [u8], is_exec: bool },
    Fork { pid: u32, parent_pid: u32, tid: u32, parent_tid: u32, inherits: bool },
    Lost(u64),
    BuildId(BuildId<'a>),
    TimeConversion(TimeConversion),
}

pub(crate) struct Mmap<'a> {
    pub(crate) pid: u32,
    pub(crate) range: Range<u64>,
    pub(crate) file_offset: u64,
    pub(crate) executable: bool,
    pub(crate) path: &'a [u8],
}

/// What a mapping says about its file, besides the path.
pub(crate) enum FileIdentity<'a> {
    Unknown,
    Inode { major: u32, minor: u32, inode: u64 },
    BuildId(&'a [u8]),
}

pub(crate) struct BuildId<'a> {
    pub(crate) path: &'a [u8],
    pub(crate) id: &'a [u8],
}

/// How the CPU's counter maps to perf's own clock.
#[derive(Clone, Copy)]
pub(crate) struct TimeConversion {
    shift: u32,
    multiplier: u64,
    zero: u64,
}

impl TimeConversion {
    pub(crate) fn nanoseconds(self, cycles: u64) -> u64 {
        self.zero.wrapping_add(((u128::from(cycles) * u128::from(self.multiplier)) >> self.shift) as u64)
    }
}

impl<'a> SideBand<'a> {
    pub(crate) fn parse(record: &Record<'a>) -> Option<Self> {
        let mut body = Cursor(record.body());
        let variant = record.misc & MISC_VARIANT != 0;
        Some(match record.kind {
            kind::MMAP | kind::MMAP2 => {
                let (pid, _tid, start, size, file_offset) =
                    (body.u32()?, body.u32()?, body.u64()?, body.u64()?, body.u64()?);
                let (mut identity, mut executable) = (FileIdentity::Unknown, !variant);
                if record.kind == kind::MMAP2 {
                    identity = FileIdentity::parse(body.take(24)?, record.misc)?;
                    // `perf inject --jit` leaves the protection at 0.
                    let (protection, _flags) = (body.u32()?, body.u32()?);
                    executable = protection & PROT_EXEC != 0 || (protection == 0 && !variant);
                }
                let range = start..start.saturating_add(size);
                Self::Mmap(Mmap { pid, range, file_offset, executable, path: body.text() }, identity)
            }
            kind::COMM => {
                let is_exec = variant && record.misc & MISC_CPUMODE_MASK != MISC_USER;
                Self::Comm { pid: body.u32()?, tid: body.u32()?, name: body.text(), is_exec }
            }
            kind::FORK => {
                let (pid, parent_pid, tid, parent_tid) = (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
                Self::Fork { pid, parent_pid, tid, parent_tid, inherits: !variant }
            }
            kind::LOST => Self::Lost(Cursor::at(body.0, 8).u64()?),
            kind::HEADER_BUILD_ID => Self::BuildId(BuildId::parse(record.bytes)?),
            kind::TIME_CONV => {
                let shift = body.u64().filter(|&shift| shift < 64)? as u32;
                let multiplier = body.u64().filter(|&multiplier| multiplier != 0)?;
                Self::TimeConversion(TimeConversion { shift, multiplier, zero: body.u64()? })
            }
            _ => return None,
        })
    }
}

impl<'a> FileIdentity<'a> {
    fn parse(bytes: &'a [u8], misc: u16) -> Option<Self> {
        let mut fields = Cursor(bytes);
        Some(if misc & MISC_MMAP_BUILD_ID != 0 {
            Self::BuildId(bytes[4..].get(..bytes[0].into())?)
        } else {
            Self::Inode { major: fields.u32()?, minor: fields.u32()?, inode: fields.u64()? }
        })
    }
}

impl<'a> BuildId<'a> {
    pub(super) fn parse(record: &'a [u8]) -> Option<Self> {
        let misc = Cursor::at(record, 4).u16()?;
        let mut body = Cursor::at(record, 12);
        let field = body.take(24)?;
        let size = if misc & MISC_BUILD_ID_SIZE == 0 { BUILD_ID_FIELD } else { field[BUILD_ID_FIELD].into() };
        Some(Self { id: field.get(..size)?, path: body.text() })
    }
}

fn record(kind: u32, misc: u16, write_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &[0; 2]].concat();
    write_body(&mut out);
    let size = out.len() as u16;
    out[6..8].copy_from_slice(&size.to_le_bytes());
    out
}

fn write_text(out: &mut Vec<u8>, text: &[u8]) {
    out.extend(text);
    out.resize((out.len() + 1).next_multiple_of(8), 0);
}

pub(super) fn build_id_record(entry: &BuildId<'_>) -> Vec<u8> {
    const HOST_PID: i32 = -1;
    let id = &entry.id[..entry.id.len().min(BUILD_ID_FIELD)];
    record(0, MISC_USER | MISC_BUILD_ID_SIZE, |out| {
        out.extend(HOST_PID.to_le_bytes());
        out.extend(id);
        out.resize(out.len() + BUILD_ID_FIELD - id.len(), 0);
        out.extend([id.len() as u8, 0, 0, 0]);
        write_text(out, entry.path);
    })
}

pub(crate) fn mmap_record(events: &Events, mmap: &Mmap<'_>, time: u64) -> Vec<u8> {
    let (misc, protection) =
        if mmap.executable { (0, PROT_READ | PROT_EXEC) } else { (MISC_VARIANT, PROT_READ) };
    record(kind::MMAP2, MISC_USER | misc, |out| {
        out.extend([mmap.pid; 2].map(u32::to_le_bytes).as_flattened());
        let words = [mmap.range.start, mmap.range.end - mmap.range.start, mmap.file_offset, 0, 0, 0];
        out.extend(words.map(u64::to_le_bytes).as_flattened());
        out.extend([protection, MAP_PRIVATE].map(u32::to_le_bytes).as_flattened());
        write_text(out, mmap.path);
        events.write_trailer(out, mmap.pid, time);
    })
}

/// A COMM record that perf takes for an `exec`, but keeps the mappings through. It claims user mode, which
/// the kernel's never do, so that jitperf knows it for its own.
pub(crate) fn false_exec_record(events: &Events, pid: u32, name: &[u8], time: u64) -> Vec<u8> {
    record(kind::COMM, MISC_USER | MISC_VARIANT, |out| {
        out.extend([pid; 2].map(u32::to_le_bytes).as_flattened());
        write_text(out, &name[..name.len().min(15)]);
        events.write_trailer(out, pid, time);
    })
}
