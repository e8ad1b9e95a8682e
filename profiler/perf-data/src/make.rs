//! The records that the kernel does not write: JIT code's mappings, and what was there before sampling began.

use crate::event::*;
use crate::{KERNEL_PID, KERNEL_TEXT, Record, Schema, kind};

const MAP_PRIVATE: u32 = 2;
/// Of a thread. The kernel stops at 15 bytes, but readers go by the size of the record.
const LONGEST_NAME: usize = 200;

pub(crate) fn record(kind: u32, misc: u16, write_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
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

/// Ids are cut or filled to a fixed size. Returns the size that counts.
fn write_build_id(out: &mut Vec<u8>, id: &[u8]) -> u8 {
    let id = &id[..id.len().min(BUILD_ID_FIELD)];
    out.extend(id);
    out.resize(out.len() + BUILD_ID_FIELD - id.len(), 0);
    id.len() as u8
}

pub(crate) fn build_id_entry(entry: &BuildId<'_>) -> Vec<u8> {
    const HOST_PID: i32 = -1;
    record(0, MISC_USER | MISC_BUILD_ID_SIZE, |out| {
        out.extend(HOST_PID.to_le_bytes());
        let size = write_build_id(out, entry.id);
        out.extend([size, 0, 0, 0]);
        write_text(out, entry.path);
    })
}

impl Schema {
    fn make(
        &self,
        (kind, misc): (u32, u16),
        ids: [u32; 2],
        time: u64,
        body: impl FnOnce(&mut Vec<u8>),
    ) -> Record {
        let bytes = record(kind, misc, |out| {
            body(out);
            self.write_trailer(out, ids, time);
        });
        Record { bytes: bytes.into(), time, offset: 0 }
    }

    pub fn mmap(&self, mmap: &Mmap<'_>, time: u64) -> Record {
        let (mut misc, protection) = if mmap.executable {
            (MISC_USER, PROT_READ | PROT_EXEC)
        } else {
            (MISC_USER | MISC_VARIANT, PROT_READ)
        };
        let mut identity = Vec::new();
        match &mmap.identity {
            FileIdentity::Unknown => {}
            FileIdentity::Inode { major, minor, inode } => {
                identity = [&major.to_le_bytes()[..], &minor.to_le_bytes(), &inode.to_le_bytes()].concat();
            }
            FileIdentity::BuildId(id) => {
                misc |= MISC_MMAP_BUILD_ID;
                identity.resize(4, 0);
                identity[0] = write_build_id(&mut identity, id);
            }
        }
        identity.resize(24, 0);
        self.make((kind::MMAP2, misc), [mmap.pid; 2], time, |out| {
            out.extend([mmap.pid; 2].map(u32::to_le_bytes).as_flattened());
            let words = [mmap.range.start, mmap.range.end - mmap.range.start, mmap.file_offset];
            out.extend(words.map(u64::to_le_bytes).as_flattened());
            out.extend(identity);
            out.extend([protection, MAP_PRIVATE].map(u32::to_le_bytes).as_flattened());
            write_text(out, mmap.path);
        })
    }

    /// The kernel's mapping. perf finds modules within it by itself.
    pub fn kernel_mmap(&self, start: u64) -> Record {
        self.make((kind::MMAP, MISC_KERNEL), [KERNEL_PID, 0], 0, |out| {
            out.extend([KERNEL_PID, 0].map(u32::to_le_bytes).as_flattened());
            out.extend([start, u64::MAX - start, start].map(u64::to_le_bytes).as_flattened());
            write_text(out, KERNEL_TEXT);
        })
    }

    pub fn comm(&self, Task { pid, tid }: Task, name: &[u8], time: u64) -> Record {
        self.comm_with(0, [pid, tid], name, time)
    }

    /// A COMM record that perf takes for an `exec`, but keeps the mappings through. It claims user mode, which
    /// the kernel's never do, so that jitperf knows it for its own.
    pub fn false_exec(&self, pid: u32, name: &[u8], time: u64) -> Record {
        self.comm_with(MISC_USER | MISC_VARIANT, [pid; 2], name, time)
    }

    fn comm_with(&self, misc: u16, ids: [u32; 2], name: &[u8], time: u64) -> Record {
        self.make((kind::COMM, misc), ids, time, |out| {
            out.extend(ids.map(u32::to_le_bytes).as_flattened());
            write_text(out, &name[..name.len().min(LONGEST_NAME)]);
        })
    }

    pub fn lost(&self, count: u64, time: u64) -> Record {
        self.make((kind::LOST, 0), [0; 2], time, |out| {
            out.extend([0, count].map(u64::to_le_bytes).as_flattened())
        })
    }
}
