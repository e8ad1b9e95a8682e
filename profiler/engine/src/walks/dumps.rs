//! The code that walkers have found in processes which do not log it. It comes as small jitdumps.

use std::collections::VecDeque;

use jitperf_code::{Change, DumpReader};
use jitperf_sampler::DumpPiece;
use rustc_hash::FxHashMap;

use crate::{Process, SECOND};

/// A process can write any messages at all. Beyond this size, the dumps that no sample has claimed keep new ones out.
const MOST_KEPT_BYTES: usize = 256 << 20;
/// What a dump takes beside its bytes, if it is its process's only one.
const OVERHEAD: usize = 256;
/// If a process has had no sample for so long after a walk, it has ended.
const LONGEST_WAIT: u64 = 60 * SECOND;

#[derive(Default)]
pub(super) struct FoundCode {
    /// By pid, in the order of their arrival.
    dumps: FxHashMap<u32, VecDeque<FoundDump>>,
    kept_bytes: usize,
}

struct FoundDump {
    time: u64,
    size: u64,
    bytes: Vec<u8>,
}

impl FoundCode {
    pub(super) fn receive(&mut self, piece: &DumpPiece<'_>) {
        if self.kept_bytes > MOST_KEPT_BYTES {
            return;
        }
        let dumps = self.dumps.entry(piece.pid).or_default();
        if piece.offset == 0 {
            dumps.push_back(FoundDump { time: piece.time, size: piece.size_of_dump, bytes: Vec::new() });
            self.kept_bytes += OVERHEAD;
        }
        if let Some(dump) = dumps.back_mut().filter(|dump| dump.bytes.len() as u64 == piece.offset) {
            dump.bytes.extend_from_slice(piece.bytes);
            self.kept_bytes += piece.bytes.len();
        }
    }

    /// Loads what has been found up to `found_by` into the process, as of `time`. Returns the number of functions.
    pub(super) fn load(&mut self, process: &mut Process, found_by: u64, time: u64, machine: u16) -> u64 {
        let Some(dumps) = self.dumps.get_mut(&process.pid) else { return 0 };
        let mut functions = 0;
        while let Some(index) = dumps.iter().position(|dump| dump.time <= found_by)
            && let Some(dump) = dumps.remove(index)
        {
            self.kept_bytes -= dump.bytes.len() + OVERHEAD;
            // The walker sends a dump again if there was no room for all of it.
            if dump.bytes.len() as u64 != dump.size {
                continue;
            }
            for change in DumpReader::changes_in(dump.bytes.into(), machine) {
                functions += u64::from(change.effect.is_function());
                let _only_a_move_fails = process.apply(Change { time, ..change });
            }
        }
        functions
    }

    pub(super) fn forget_before(&mut self, time: u64) {
        self.dumps.retain(|_, dumps| {
            dumps.back().is_some_and(|last| time.saturating_sub(last.time) < LONGEST_WAIT)
        });
        self.kept_bytes = self.dumps.values().flatten().map(|dump| dump.bytes.len() + OVERHEAD).sum();
    }
}
