//! The processes that are alive, through their forks, `exec`s and exits.

mod logs;

use std::collections::VecDeque;
use std::mem;
use std::rc::Rc;

use jitperf_perf_data::Task;
use rustc_hash::FxHashMap;

pub(crate) use self::logs::TimedMapping;
use self::logs::UnclaimedLog;
use crate::backlog::Backlog;
use crate::feed::{Feed, SharedFeed};
use crate::thread_names::ThreadName;
use crate::{NamedThread, Process, ProcessId, SECOND};

/// A thread is kept for this long after the record of its exit, since it is still sampled while the kernel takes it apart.
const EXIT_GRACE: u64 = SECOND / 10;

#[derive(Default)]
pub(crate) struct Processes {
    by_pid: FxHashMap<u32, Process>,
    last_id: u64,
    /// By pid, the logs that have not been given to their process yet. No list is empty.
    unclaimed_logs: FxHashMap<u32, Vec<UnclaimedLog>>,
    exited_threads: VecDeque<ExitedThread>,
    /// The address spaces that have ended, for the engine to take.
    pub(crate) ended: Vec<Process>,
    /// The dumps whose writers have gone on in new dumps, for the engine to take.
    pub(crate) superseded_logs: Vec<SharedFeed>,
}

struct ExitedThread {
    task: Task,
    process: ProcessId,
    forget_at: u64,
}

impl Processes {
    fn new_id(&mut self) -> ProcessId {
        self.last_id += 1;
        ProcessId(self.last_id)
    }

    /// A process that was there before the recording is added when it is first asked for.
    #[inline]
    pub(crate) fn get(&mut self, pid: u32) -> &mut Process {
        self.by_pid.entry(pid).or_insert_with(|| {
            self.last_id += 1;
            Process::new(ProcessId(self.last_id), NamedThread::new_leader(pid))
        })
    }

    pub(crate) fn contains(&self, pid: u32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    /// Adds a process, and ends the process that had its pid.
    fn begin(&mut self, process: Process) {
        if let Some(previous) = self.by_pid.insert(process.pid, process) {
            self.ended.push(previous);
        }
    }

    /// Gives the process an empty address space. Its first thread stays the same.
    pub(crate) fn exec(&mut self, pid: u32) {
        let id = self.new_id();
        let leader = Rc::clone(&self.get(pid).leader);
        self.begin(Process::new(id, leader));
    }

    /// Returns whether the name has changed.
    pub(crate) fn rename(&mut self, task: Task, name: &[u8]) -> bool {
        self.get(task.pid).threads.get_or_add(task.tid).name.borrow_mut().set(name)
    }

    pub(crate) fn start_thread(&mut self, child: Task, parent: Task) {
        let name = self.name_inherited_from(parent);
        self.get(child.pid).threads.start(child.tid, name);
    }

    pub(crate) fn fork(&mut self, child: Task, parent: Task) {
        let name = self.name_inherited_from(parent);
        let id = self.new_id();
        let mut process = match self.by_pid.get(&parent.pid) {
            Some(parent) => parent.fork(id, child.pid),
            None => Process::new(id, NamedThread::new_leader(child.pid)),
        };
        process.threads.start(child.tid, name);
        self.begin(process);
    }

    fn name_inherited_from(&mut self, parent: Task) -> ThreadName {
        match self.by_pid.get_mut(&parent.pid) {
            Some(process) => process.threads.get_or_add(parent.tid).name.borrow().inherited(),
            None => ThreadName::default(),
        }
    }

    pub(crate) fn exit(&mut self, task: Task, time: u64) {
        if let Some(process) = self.by_pid.get_mut(&task.pid) {
            process.threads.exit(task.tid);
            let forget_at = time.saturating_add(EXIT_GRACE);
            self.exited_threads.push_back(ExitedThread { task, process: process.id, forget_at });
        }
    }

    /// Drops the threads that exited long enough before `time`, and ends the processes that have no thread left.
    #[inline]
    pub(crate) fn forget_exited(&mut self, time: u64, backlog: &Backlog) {
        while let Some(exited) = self.exited_threads.pop_front_if(|exited| exited.forget_at <= time) {
            let Task { pid, tid } = exited.task;
            // The thread's last samples may be among those that wait.
            if backlog.is_waiting(pid)
                && let Some(forget_at) = time.checked_add(EXIT_GRACE)
            {
                self.exited_threads.push_back(ExitedThread { forget_at, ..exited });
                continue;
            }
            let Some(process) = self.by_pid.get_mut(&pid) else { continue };
            if process.id != exited.process {
                continue;
            }
            if process.has_exited() {
                self.ended.extend(self.by_pid.remove(&pid));
            } else {
                process.threads.forget(tid);
            }
        }
    }

    /// Ends every process. Returns the logs that no process has claimed.
    pub(crate) fn end_all(&mut self) -> Vec<Feed> {
        self.ended.extend(mem::take(&mut self.by_pid).into_values());
        self.ended.sort_unstable_by_key(|process| process.id);
        mem::take(&mut self.unclaimed_logs).into_values().flatten().map(|log| log.feed).collect()
    }
}
