//! Finds the interpreters in a command's processes that lack the preload library, which would announce them.
//!
//! Those are static programs, musl's, and programs whose environment was cleared.

use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use super::untimed::{MILLISECOND, TIME_TO_LOAD, has_preload_library};
use crate::sources::interpreter::ProcessInterpreter;
use crate::sources::warnings::Warnings;
use crate::sys;

/// A process that has used less CPU time is not worth a search.
const FIRST_SEARCH: u64 = 4 * MILLISECOND;
/// A VM that has not declared its frames after so much CPU time is taken to have none.
const LAST_SEARCH: u64 = 2000 * MILLISECOND;

/// By pid.
#[derive(Default)]
pub(super) struct Searches(FxHashMap<u32, Search>);

struct Search {
    /// The process's CPU time when it started its program.
    start: u64,
    /// After how much more it is searched next.
    patience: u64,
}

impl Searches {
    pub(super) fn add(&mut self, pid: u32) {
        self.0.insert(pid, Search { start: sys::cpu_time_of(pid).unwrap_or(0), patience: FIRST_SEARCH });
    }

    pub(super) fn remove(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    /// Searches the processes that are due, and returns those that have an interpreter.
    pub(super) fn run(&mut self, warnings: &mut Warnings) -> Vec<(u32, ProcessInterpreter)> {
        let mut found = Vec::new();
        self.0.retain(|&pid, search| {
            let Some(used) = sys::cpu_time_of(pid).map(|time| time.saturating_sub(search.start)) else {
                return false;
            };
            if used < search.patience {
                return true;
            }
            search.patience = 2 * used;
            if has_preload_library(&procfs::mappings(pid).unwrap_or_default()) {
                return false;
            }
            let loaded = jitperf_runtimes::in_process(pid);
            if let Some(interpreter) = ProcessInterpreter::among(&loaded, pid, warnings) {
                found.push((pid, interpreter));
                return false;
            }
            let may_yet_declare = loaded.iter().any(|loaded| !loaded.runtime.is_shown_by_its_binary());
            used < if may_yet_declare { LAST_SEARCH } else { TIME_TO_LOAD }
        });
        found
    }
}
