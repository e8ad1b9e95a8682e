//! Moves of code that another dump loaded, as when a forked child moves what it has inherited.

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::{JitCode, Placement};
use crate::Finding;
use crate::processes::Processes;
use crate::summary::Tally;
use crate::timeline::Timeline;

/// A move whose own dump has no load for it.
#[derive(Clone, Copy)]
pub(super) struct StrayMove {
    pub(super) offset: u64,
    pub(super) time: u64,
    pub(super) from: u64,
    pub(super) to: u64,
}

impl JitCode {
    pub(super) fn apply_stray_moves(
        &mut self,
        processes: &Processes,
        process: usize,
        moves: &[StrayMove],
        dump: PathBuf,
    ) -> Option<Finding> {
        let mut loads = self.processes[process].loads.occupants().to_vec();
        let mut moved = FxHashMap::<u64, Placement>::default();
        let mut unmatched = Tally::default();
        for stray in moves {
            let loaded = || {
                Some(*self.find(processes, (process, stray.from, stray.time), true, &mut (0..0))?.placement)
            };
            match moved.remove(&stray.from).or_else(loaded).filter(|old| old.start == stray.from) {
                Some(old) => {
                    let new = Placement { start: stray.to, time: stray.time, ..old };
                    moved.insert(stray.to, new);
                    loads.push(new);
                }
                None => unmatched.add(stray.offset),
            }
        }
        self.processes[process].loads = Timeline::new(loads);
        unmatched.finding("move", |count| {
            Finding::fault(
                &dump,
                format!("{count} of code that was never loaded, skipped"),
                "log the load first",
            )
        })
    }
}
