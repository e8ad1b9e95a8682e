//! The records that the kernel does not write: JIT code's mappings, what was there before sampling began, and all that a
//! recording without perf learns of processes.

use crate::event::*;
use crate::record::{HEADER_SIZE, SIZE_AT};
use crate::{KERNEL_PID, KERNEL_TEXT, Record, Schema, kind};

const MAP_PRIVATE: u32 = 2;
/// The most bytes of a thread's name that are written. The kernel stops at 15, but readers go by the record's size.
const LONGEST_NAME: usize = 200;

/// The bytes of a record with no trailer.
pub(crate) fn record(kind: u32, misc: u16, write_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut out = [&kind.to_le_bytes()[..], &misc.to_le_bytes(), &[0; 2]].concat();
    write_body(&mut out);
    let size = out.len() as u16;
    out[SIZE_AT..HEADER_SIZE].copy_from_slice(&size.to_le_bytes());
    out
}

/// Writes text with a NUL, and pads the record to a multiple of 8 bytes.
fn write_text(out: &mut Vec<u8>, text: &[u8]) {
    out.extend(text);
    out.resize((out.len() + 1).next_multiple_of(8), 0);
}

/// Writes a build id, cut or padded to the size of its field. Returns its size without the padding.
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

fn write_task(out: &mut Vec<u8>, task: Task) {
    out.extend(task.pid.to_le_bytes());
    out.extend(task.tid.to_le_bytes());
}

fn write_words(out: &mut Vec<u8>, words: &[u64]) {
    out.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}

fn write_identity(out: &mut Vec<u8>, identity: &FileIdentity) {
    let start = out.len();
    match identity {
        FileIdentity::Unknown => {}
        FileIdentity::Inode { major, minor, inode } => {
            out.extend(major.to_le_bytes());
            out.extend(minor.to_le_bytes());
            out.extend(inode.to_le_bytes());
        }
        FileIdentity::BuildId(id) => {
            // The size is one byte, and three reserved bytes follow.
            out.extend([0; 4]);
            let size = write_build_id(out, id);
            out[start] = size;
        }
    }
    out.resize(start + IDENTITY_FIELD, 0);
}

impl Schema {
    /// A record with the trailer that this recording's records have.
    fn make(
        &self,
        kind: u32,
        misc: u16,
        task: Task,
        time: u64,
        write_body: impl FnOnce(&mut Vec<u8>),
    ) -> Record {
        let bytes = record(kind, misc, |out| {
            write_body(out);
            self.write_trailer(out, task, time);
        });
        Record { bytes: bytes.into(), time, offset: 0 }
    }

    pub fn mmap(&self, mmap: &Mmap<'_>, time: u64) -> Record {
        let mut misc = MISC_USER;
        if !mmap.executable {
            misc |= MISC_VARIANT;
        }
        if matches!(mmap.identity, FileIdentity::BuildId(_)) {
            misc |= MISC_MMAP_BUILD_ID;
        }
        let protection = if mmap.executable { PROT_READ | PROT_EXEC } else { PROT_READ };
        let main_thread = Task { pid: mmap.pid, tid: mmap.pid };
        self.make(kind::MMAP2, misc, main_thread, time, |out| {
            write_task(out, main_thread);
            write_words(out, &[mmap.range.start, mmap.range.end - mmap.range.start, mmap.file_offset]);
            write_identity(out, &mmap.identity);
            out.extend(protection.to_le_bytes());
            out.extend(MAP_PRIVATE.to_le_bytes());
            write_text(out, mmap.path);
        })
    }

    /// The kernel's mapping. perf finds modules within the mapping by itself.
    pub fn kernel_mmap(&self, start: u64) -> Record {
        let kernel = Task { pid: KERNEL_PID, tid: 0 };
        self.make(kind::MMAP, MISC_KERNEL, kernel, 0, |out| {
            write_task(out, kernel);
            write_words(out, &[start, u64::MAX - start, start]);
            write_text(out, KERNEL_TEXT);
        })
    }

    /// The record that names a thread.
    pub fn comm(&self, task: Task, name: &[u8], time: u64) -> Record {
        self.comm_with(0, task, name, time)
    }

    /// The record by which a process starts a new program.
    pub fn exec(&self, pid: u32, name: &[u8], time: u64) -> Record {
        self.comm_with(MISC_VARIANT, Task { pid, tid: pid }, name, time)
    }

    /// The record of a new thread, or of a new process.
    pub fn fork(&self, child: Task, parent: Task, time: u64) -> Record {
        self.task_record(kind::FORK, child, parent, time)
    }

    /// The record of a thread's end.
    pub fn exit(&self, task: Task, time: u64) -> Record {
        self.task_record(kind::EXIT, task, task, time)
    }

    fn task_record(&self, kind: u32, task: Task, parent: Task, time: u64) -> Record {
        self.make(kind, 0, task, time, |out| {
            for id in [task.pid, parent.pid, task.tid, parent.tid] {
                out.extend(id.to_le_bytes());
            }
            write_words(out, &[time]);
        })
    }

    /// A COMM record that perf takes for an `exec`, although perf keeps the process's mappings. The record claims
    /// user mode, which the kernel's never do, so that jitperf can tell it from a true `exec`.
    pub fn false_exec(&self, pid: u32, name: &[u8], time: u64) -> Record {
        self.comm_with(MISC_USER | MISC_VARIANT, Task { pid, tid: pid }, name, time)
    }

    fn comm_with(&self, misc: u16, task: Task, name: &[u8], time: u64) -> Record {
        self.make(kind::COMM, misc, task, time, |out| {
            write_task(out, task);
            write_text(out, &name[..name.len().min(LONGEST_NAME)]);
        })
    }

    /// The record that says how many records were lost.
    pub fn lost(&self, count: u64, time: u64) -> Record {
        const NO_EVENT_ID: u64 = 0;
        self.make(kind::LOST, 0, Task { pid: 0, tid: 0 }, time, |out| write_words(out, &[NO_EVENT_ID, count]))
    }
}
