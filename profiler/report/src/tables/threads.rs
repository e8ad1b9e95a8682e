//! Each thread's time in each state.

use std::cmp::Reverse;
use std::io::{self, Write};

use jitperf_code::text::{counted, printable};
use jitperf_stacks::{FrameLabel, State};
use rustc_hash::FxHashMap;

use super::state_times::{LEAST_SHOWN, StateColumns, StateTimes, seconds};
use crate::View;

#[derive(Default)]
struct ThreadTimes {
    by_state: StateTimes,
    /// The part of the blocked time in which the thread waited for a lock that has a frame.
    for_locks: u64,
}

pub(super) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let report = view.report;
    let mut threads = Vec::from_iter(times_of_threads(view));
    threads.sort_by_key(|(thread, times)| {
        let by_state = times.by_state;
        (view.is_idle(*thread), Reverse((by_state.of(State::Running), by_state.sum())), *thread)
    });
    writeln!(out, "{}: {}", report.title(), counted(threads.len() as u64, "thread"))?;

    let columns = StateColumns::new(report, &State::OF_THREADS);
    writeln!(out, "\n{}     PID      TID  Thread", columns.heading())?;
    for (index, times) in threads.iter().take(report.options.rows) {
        let thread = &report.stacks.threads[*index as usize];
        let name = printable(&thread.name);
        write!(out, "{}{:8} {:8}  {name}", columns.row(&times.by_state), thread.pid, thread.tid)?;
        if times.for_locks >= LEAST_SHOWN {
            write!(out, "  [{} blocked for locks]", seconds(times.for_locks))?;
        }
        writeln!(out, "{}", if view.is_idle(*index) { "  [idle]" } else { "" })?;
    }
    if threads.len() > report.options.rows {
        writeln!(out, "and {} more; see --rows", threads.len() - report.options.rows)?;
    }
    Ok(())
}

/// By the index of the thread.
fn times_of_threads(view: &View) -> FxHashMap<u32, ThreadTimes> {
    let mut threads = FxHashMap::<u32, ThreadTimes>::default();
    for (sample, node) in view.samples_in_any_state().filter(|(sample, _)| sample.state.is_of_thread()) {
        let times = threads.entry(sample.thread).or_default();
        times.by_state.add(sample);
        if view.tree.value(node).and_then(|leaf| view.label(leaf)) == Some(FrameLabel::Lock) {
            times.for_locks = times.for_locks.saturating_add(sample.weight);
        }
    }
    threads
}
