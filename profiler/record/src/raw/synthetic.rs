//! Records that the kernel does not write: what was there before sampling began, and the last losses.

use std::io;

use perf_event_open_sys::bindings::*;
use rustix::time::ClockId;

use super::header::{now, padded, u32s, u64s};
use crate::procfs;

/// perf's own record: all that was written before the previous one of these may be sorted and used.
const FINISHED_ROUND: u32 = 68;

fn header(kind: u32, misc: u32, body_size: usize) -> Vec<u8> {
    [u32s([kind]), [misc as u16, 8 + body_size as u16].map(u16::to_ne_bytes).concat()].concat()
}

/// A record with the trailer of the recording's event: a process, a thread and a time.
fn record(kind: u32, misc: u32, fields: &[Vec<u8>], ids: [u32; 2], time: u64) -> Vec<u8> {
    let body = [fields.concat(), u32s(ids), u64s([time])].concat();
    [header(kind, misc, body.len()), body].concat()
}

pub(super) fn finished_round() -> Vec<u8> {
    header(FINISHED_ROUND, 0, 0)
}

pub(super) fn lost(count: u64) -> Vec<u8> {
    record(PERF_RECORD_LOST, 0, &[u64s([0, count])], [0, 0], now(ClockId::Monotonic))
}

/// The kernel's mapping. perf finds modules within it by itself.
pub(super) fn kernel() -> Vec<u8> {
    let start = procfs::kernel_start().unwrap_or(0);
    let ids = [u32::MAX, 0];
    let fields = [u32s(ids), u64s([start, u64::MAX - start, start]), padded(b"[kernel.kallsyms]_text")];
    record(PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL, &fields, ids, 0)
}

/// The names of a running process's threads, and its executable mappings. Markers of dumps are among those.
pub(super) fn process(pid: u32) -> io::Result<Vec<u8>> {
    let mut records = Vec::new();
    for tid in procfs::threads(pid)? {
        let fields = [u32s([pid, tid]), padded(&procfs::thread_name(tid))];
        records.extend(record(PERF_RECORD_COMM, 0, &fields, [pid, tid], 0));
    }
    for map in procfs::mappings(pid)?.iter().filter(|map| map.protection & libc::PROT_EXEC != 0) {
        let fields = [
            u32s([pid, pid]),
            u64s([map.start, map.end - map.start, map.offset]),
            u32s(map.device),
            u64s([map.inode, 0]),
            u32s([map.protection as u32, map.flags as u32]),
            padded(if map.path.is_empty() { b"//anon" } else { &map.path }),
        ];
        records.extend(record(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &fields, [pid, pid], 0));
    }
    Ok(records)
}
