//! Says when to look for the runtimes of a process. A look reads each of its binaries, so most processes get only one.

use jitperf_perf_data::Event;
use jitperf_runtimes::LoadedRuntime;
use rustc_hash::FxHashMap;

use super::round::Wakeups;
use super::tasks::TaskEvent;

/// The nanoseconds from the mapping of a file with a runtime's usual name to the look. The loader is done by then, and a
/// process that ends sooner costs nothing.
const AFTER_USUAL_NAME: u64 = 25_000_000;
/// A runtime under any other name is found so long after the start of its program.
const AFTER_START: u64 = 250_000_000;

/// What a source has made of each process's runtimes.
pub(super) struct RuntimeSearch<T> {
    /// By pid.
    pub(super) found: FxHashMap<u32, T>,
    /// By pid, the time of the next look.
    due: FxHashMap<u32, u64>,
}

impl<T> RuntimeSearch<T> {
    pub(super) fn new() -> Self {
        Self { found: FxHashMap::default(), due: FxHashMap::default() }
    }

    /// Looks at a process at `time`, or sooner if that is planned already.
    pub(super) fn plan(&mut self, pid: u32, time: u64) {
        let due = self.due.entry(pid).or_insert(time);
        *due = time.min(*due);
    }

    /// `has_ended` says whether the process with this id has no thread left. Returns what was made of a program that has ended.
    pub(super) fn observe(&mut self, event: &TaskEvent<'_>, has_ended: impl Fn(u32) -> bool) -> Option<T> {
        let has_usual_name = |path| jitperf_runtimes::in_file_named(&String::from_utf8_lossy(path)).is_some();
        match &event.event {
            Event::Mmap(mmap)
                if mmap.executable && !self.found.contains_key(&mmap.pid) && has_usual_name(mmap.path) =>
            {
                self.plan(mmap.pid, event.time + AFTER_USUAL_NAME);
            }
            Event::Fork { child, parent, .. } if child.pid != parent.pid => {
                let has_runtime = self.found.contains_key(&parent.pid) || self.due.contains_key(&parent.pid);
                if has_runtime {
                    self.plan(child.pid, event.time + AFTER_USUAL_NAME);
                }
            }
            Event::Comm { pid, is_exec: true, .. } => {
                self.due.insert(*pid, event.time + AFTER_START);
                return self.found.remove(pid);
            }
            Event::Exit(task) if has_ended(task.pid) => {
                self.due.remove(&task.pid);
                return self.found.remove(&task.pid);
            }
            _ => {}
        }
        None
    }

    pub(super) fn request_wakeups(&self, wakeups: &mut Wakeups<'_>) {
        if let Some(&due) = self.due.values().min() {
            wakeups.at(due);
        }
    }

    /// Looks at the processes that are due.
    pub(super) fn run(&mut self, now: u64, mut make: impl FnMut(u32, &[LoadedRuntime]) -> Option<T>) {
        for (pid, _) in self.due.extract_if(|_, due| *due <= now) {
            if let Some(made) = make(pid, &jitperf_runtimes::in_process(pid)) {
                self.found.insert(pid, made);
            }
        }
    }
}
