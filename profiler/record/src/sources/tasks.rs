//! The sampled processes and their threads, as they are now.
//!
//! The engine follows processes too, but on another thread and up to a minute later. The sources cannot wait for
//! that, since they must act on a new thread within a millisecond.

use jitperf_perf_data::{Event, Task};
use rustc_hash::{FxHashMap, FxHashSet};

use super::interpreter::ProcessInterpreter;

#[derive(Default)]
pub(super) struct Tasks {
    /// By pid. A process goes with its last thread.
    processes: FxHashMap<u32, TrackedProcess>,
    /// By tid, since when each sample of the thread has also sent it a signal.
    signalled_since: FxHashMap<u32, u64>,
}

#[derive(Default)]
struct TrackedProcess {
    threads: FxHashSet<u32>,
    /// Whether the process runs an interpreter whose frames can be read.
    is_interpreted: bool,
    /// It is known only if the recorder reads frames from outside.
    interpreter: Option<ProcessInterpreter>,
}

/// A record of a mapping, a name, a fork or an exit, after [`Tasks`] has applied it.
pub(super) struct TaskEvent<'a> {
    pub(super) event: Event<'a>,
    pub(super) time: u64,
    /// The ids of the threads that have ended with it. An `exec` ends all threads of the old program.
    pub(super) ended_threads: Vec<u32>,
}

impl Tasks {
    /// A child inherits its parent's interpreter. After an `exec`, a process has one thread and no interpreter.
    pub(super) fn apply<'a>(&mut self, event: Event<'a>, time: u64) -> TaskEvent<'a> {
        let mut ended_threads = Vec::new();
        match event {
            Event::Fork { child, parent, .. } => {
                if child.pid != parent.pid {
                    let inherited = self.processes.get(&parent.pid).map(TrackedProcess::forked);
                    self.processes.insert(child.pid, inherited.unwrap_or_default());
                }
                self.add_thread(child);
            }
            Event::Comm { pid, tid, is_exec: true, .. } => {
                if let Some(old_program) = self.processes.remove(&pid) {
                    ended_threads.extend(old_program.threads);
                }
                self.add_thread(Task { pid, tid });
            }
            Event::Exit(task) => {
                self.remove_thread(task);
                ended_threads.push(task.tid);
            }
            _ => {}
        }
        for tid in &ended_threads {
            self.signalled_since.remove(tid);
        }
        TaskEvent { event, time, ended_threads }
    }

    /// Adds a thread, such as one that was there before the sampling and so has no record of its start.
    pub(super) fn add_thread(&mut self, task: Task) {
        self.processes.entry(task.pid).or_default().threads.insert(task.tid);
    }

    pub(super) fn has_ended(&self, pid: u32) -> bool {
        !self.processes.contains_key(&pid)
    }

    /// The threads of all processes.
    pub(super) fn all(&self) -> impl Iterator<Item = Task> {
        self.processes
            .iter()
            .flat_map(|(&pid, process)| process.threads.iter().map(move |&tid| Task { pid, tid }))
    }

    fn remove_thread(&mut self, task: Task) {
        let Some(process) = self.processes.get_mut(&task.pid) else { return };
        process.threads.remove(&task.tid);
        if process.threads.is_empty() {
            self.processes.remove(&task.pid);
        }
    }

    /// Notes that the process runs an interpreter. `None` stands for one that only the process itself reads.
    pub(super) fn set_interpreted(&mut self, pid: u32, interpreter: Option<ProcessInterpreter>) {
        let process = self.processes.entry(pid).or_default();
        process.is_interpreted = true;
        process.interpreter = interpreter;
    }

    pub(super) fn is_interpreted(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.is_interpreted)
    }

    /// The process's interpreter, if the recorder reads its frames from outside.
    pub(super) fn interpreter(&self, pid: u32) -> Option<&ProcessInterpreter> {
        self.processes.get(&pid)?.interpreter.as_ref()
    }

    /// Notes that the thread has events of its own from `time` on, whose samples send it a signal.
    pub(super) fn set_signalled(&mut self, task: Task, time: u64) {
        self.add_thread(task);
        self.signalled_since.insert(task.tid, time);
    }

    pub(super) fn was_signalled_at(&self, tid: u32, time: u64) -> bool {
        self.signalled_since.get(&tid).is_some_and(|&since| since <= time)
    }

    pub(super) fn is_any_thread_signalled(&self) -> bool {
        !self.signalled_since.is_empty()
    }

    /// Whether some threads are signalled, and `is_exempt` holds for all others.
    pub(super) fn is_every_thread_signalled_or(&self, is_exempt: impl Fn(u32) -> bool) -> bool {
        let mut threads = self.processes.values().flat_map(|process| &process.threads);
        self.is_any_thread_signalled()
            && threads.all(|&tid| self.signalled_since.contains_key(&tid) || is_exempt(tid))
    }
}

impl TrackedProcess {
    /// A new child of this process, without its thread.
    fn forked(&self) -> Self {
        Self {
            threads: FxHashSet::default(),
            is_interpreted: self.is_interpreted,
            interpreter: self.interpreter.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAIN: Task = Task { pid: 1, tid: 1 };
    const WORKER: Task = Task { pid: 1, tid: 2 };
    const CHILD: Task = Task { pid: 3, tid: 3 };

    /// An interpreter with two threads, of which `MAIN` has been signalled since time 10.
    fn interpreter_with_two_threads() -> Tasks {
        let mut tasks = Tasks::default();
        tasks.set_interpreted(MAIN.pid, None);
        tasks.set_signalled(MAIN, 10);
        tasks.apply(Event::Fork { child: WORKER, parent: MAIN, inherits: true }, 20);
        tasks
    }

    #[test]
    fn a_child_has_its_parents_interpreter_until_it_calls_exec() {
        let mut tasks = interpreter_with_two_threads();
        tasks.apply(Event::Fork { child: CHILD, parent: WORKER, inherits: true }, 30);
        assert!(tasks.is_interpreted(CHILD.pid));
        tasks.set_signalled(CHILD, 40);

        let exec =
            tasks.apply(Event::Comm { pid: CHILD.pid, tid: CHILD.tid, name: b"sh", is_exec: true }, 50);
        assert_eq!(exec.ended_threads, [CHILD.tid]);
        assert!(!tasks.is_interpreted(CHILD.pid) && !tasks.was_signalled_at(CHILD.tid, 60));
        assert!(tasks.is_interpreted(MAIN.pid));
    }

    #[test]
    fn a_process_is_forgotten_with_its_last_thread() {
        let mut tasks = interpreter_with_two_threads();
        tasks.apply(Event::Exit(MAIN), 30);
        assert!(tasks.is_interpreted(MAIN.pid));
        tasks.apply(Event::Exit(WORKER), 40);
        assert!(tasks.processes.is_empty() && !tasks.is_any_thread_signalled());
    }

    #[test]
    fn a_new_thread_is_not_signalled_before_it_has_events() {
        let mut tasks = interpreter_with_two_threads();
        assert!(!tasks.is_every_thread_signalled_or(|_| false));
        tasks.set_signalled(WORKER, 30);
        assert!(tasks.is_every_thread_signalled_or(|_| false));
        assert!(!tasks.was_signalled_at(WORKER.tid, 29) && tasks.was_signalled_at(WORKER.tid, 30));
    }
}
