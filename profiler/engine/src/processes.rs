//! The processes that are alive, and the logs that feed them.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use jitdump_format::Logging;
use jitperf_code::{Change, Effect};
use jitperf_perf_data::Task;
use rustc_hash::FxHashMap;

use crate::backlog::Backlog;
use crate::feed::Feed;
use crate::{Mapping, Process, ProcessId, SECOND};

/// A thread is still sampled for a moment after the record of its end, while the kernel takes it apart.
const EXIT_GRACE: u64 = SECOND / 10;

/// When a growing log is read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Round {
    pub(crate) number: u64,
    /// A time that has passed.
    pub(crate) now: u64,
}

#[derive(Default)]
pub(crate) struct Processes {
    by_pid: FxHashMap<u32, Process>,
    begun: u64,
    /// By pid, the logs that are waiting for their process, each with the time from which it is there.
    arriving: FxHashMap<u32, Vec<(u64, Feed)>>,
    /// The threads that have ended, with the times at which to forget them.
    departed: VecDeque<(u64, Task, ProcessId)>,
    /// Address spaces that are over, for the engine to take.
    pub(crate) ended: Vec<Process>,
    /// The same for dumps whose writers have gone on in new ones.
    pub(crate) retired: Vec<Rc<RefCell<Feed>>>,
}

impl Processes {
    fn fresh_id(&mut self) -> ProcessId {
        self.begun += 1;
        ProcessId(self.begun)
    }

    #[inline]
    pub(crate) fn get(&mut self, pid: u32) -> &mut Process {
        self.by_pid.entry(pid).or_insert_with(|| {
            self.begun += 1;
            Process::new(ProcessId(self.begun), pid, None)
        })
    }

    pub(crate) fn contains(&self, pid: u32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    fn begin(&mut self, process: Process) {
        self.ended.extend(self.by_pid.insert(process.pid, process));
    }

    /// False if nothing has changed.
    pub(crate) fn rename(&mut self, Task { pid, tid }: Task, name: &[u8], is_exec: bool) -> bool {
        if is_exec {
            let process = Process::new(self.fresh_id(), pid, Some(Rc::clone(&self.get(pid).leader)));
            self.begin(process);
        }
        self.get(pid).thread(tid).name.borrow_mut().set(name) || is_exec
    }

    pub(crate) fn fork(&mut self, child: Task, parent: Task) {
        let name = self.by_pid.get_mut(&parent.pid).map(|it| it.thread(parent.tid).name.borrow().inherited());
        if child.pid == parent.pid {
            self.get(child.pid).threads.remove(&child.tid);
        } else {
            let id = self.fresh_id();
            let forked = self.by_pid.get(&parent.pid).map(|parent| parent.fork(id, child.pid));
            self.begin(forked.unwrap_or_else(|| Process::new(id, child.pid, None)));
        }
        *self.get(child.pid).thread(child.tid).name.borrow_mut() = name.unwrap_or_default();
    }

    /// As [`Processes::fork`], for a parent that has not got as far as `time`. `mappings` are those that it has made
    /// in between, each with its time.
    pub(crate) fn fork_ahead(
        &mut self,
        child: Task,
        parent: Task,
        mappings: Vec<(u64, Mapping)>,
        time: u64,
        round: Round,
    ) {
        enum Step {
            Map(Mapping),
            /// With the log that it is from.
            Change(Change, Rc<RefCell<Feed>>),
        }
        self.adopt(parent.pid, time);
        self.fork(child, parent);
        let process = self.get(child.pid);
        let mut steps = Vec::new();
        for shared in &process.feeds {
            let mut feed = shared.borrow_mut();
            if feed.owner.is_some_and(|(owner, _)| owner == parent.pid) {
                feed.read(round.number, round.now, false);
                steps.extend(
                    feed.peek_until(time).map(|it| (it.time, Step::Change(it.clone(), Rc::clone(shared)))),
                );
            }
        }
        steps.extend(mappings.into_iter().map(|(time, mapping)| (time, Step::Map(mapping))));
        steps.sort_by_key(|&(time, _)| time);
        for (_, step) in steps {
            match step {
                Step::Map(mapping) => {
                    let mapping = process.original_of(&mapping).unwrap_or(mapping);
                    process.map(mapping);
                }
                Step::Change(Change { effect: Effect::Logging { change, .. }, .. }, feed)
                    if is_gap(change) =>
                {
                    process.unload_all_from(feed.borrow().log.path());
                }
                Step::Change(change, _) => {
                    process.apply(change);
                }
            }
        }
    }

    pub(crate) fn exit(&mut self, task: Task, time: u64) {
        if let Some(process) = self.by_pid.get_mut(&task.pid) {
            process.running.remove(&task.tid);
            self.departed.push_back((time.saturating_add(EXIT_GRACE), task, process.id));
        }
    }

    #[inline]
    pub(crate) fn forget_departed(&mut self, time: u64, backlog: &Backlog) {
        while let Some((_, Task { pid, tid }, id)) = self.departed.pop_front_if(|(due, ..)| *due <= time) {
            // Its last samples may be among those that wait.
            if let Some(later) = time.checked_add(EXIT_GRACE).filter(|_| backlog.holds(pid)) {
                self.departed.push_back((later, Task { pid, tid }, id));
                continue;
            }
            let Some(process) = self.by_pid.get_mut(&pid).filter(|process| process.id == id) else {
                continue;
            };
            if process.has_exited() {
                self.ended.extend(self.by_pid.remove(&pid));
            } else if !process.running.contains(&tid) {
                process.threads.remove(&tid);
            }
        }
    }

    /// Ends every process. Returns the logs that never found theirs.
    pub(crate) fn end_all(&mut self) -> impl Iterator<Item = Feed> + use<> {
        self.ended.extend(self.by_pid.drain().map(|(_, process)| process));
        self.ended.sort_unstable_by_key(|process| process.id);
        std::mem::take(&mut self.arriving).into_values().flatten().map(|(_, feed)| feed)
    }

    /// The log is for whichever process has this pid just after `time`.
    pub(crate) fn expect(&mut self, pid: u32, time: u64, feed: Feed) {
        self.arriving.entry(pid).or_default().push((time, feed));
    }

    /// Gives the process the logs that it has had since before `time`.
    pub(crate) fn adopt(&mut self, pid: u32, time: u64) {
        let Some(mut feeds) = self.arriving.remove(&pid) else { return };
        for (_, mut feed) in feeds.extract_if(.., |(since, _)| *since < time) {
            let process = self.get(pid);
            feed.owner = Some((pid, process.id));
            process.feeds.push(Rc::new(RefCell::new(feed)));
        }
        self.arriving.extend((!feeds.is_empty()).then_some((pid, feeds)));
    }

    /// Applies what the process has logged up to `time`.
    #[inline]
    pub(crate) fn catch_up(&mut self, pid: u32, time: u64, round: Round, backlog: &Backlog) {
        if !self.arriving.is_empty() {
            self.adopt(pid, time);
        }
        let Some(mut feeds) = self.by_pid.get(&pid).filter(|it| it.has_logs()).map(|it| it.feeds.clone())
        else {
            return;
        };
        // A forked child shares its parent's logs, and must not take a parent that waits past its sample.
        feeds.retain(|feed| {
            feed.borrow().owner.is_none_or(|(owner, _)| owner == pid || !backlog.holds(owner))
        });
        feeds.iter().for_each(|feed| feed.borrow_mut().read(round.number, round.now, false));
        // Two logs may describe one address, so their changes are merged by time.
        while let Some(feed) = feeds.iter().min_by_key(|feed| feed.borrow().next_time())
            && self.apply_next(feed, time)
        {}
    }

    fn apply_next(&mut self, shared: &Rc<RefCell<Feed>>, time: u64) -> bool {
        let mut feed = shared.borrow_mut();
        let Some(change) = feed.next_until(time) else { return false };
        // A forked child may go on writing to its parent's dump.
        let is_heir = |process: &Process| process.feeds.iter().any(|other| Rc::ptr_eq(other, shared));
        let heir = feed.log.pid() != Some(change.pid) && self.by_pid.get(&change.pid).is_some_and(is_heir);
        let target = match feed.owner {
            _ if heir => self.by_pid.get_mut(&change.pid),
            Some((pid, id)) => self.by_pid.get_mut(&pid).filter(|process| process.id == id),
            None => None,
        };
        let Some(process) = target else { return true };
        match change.effect {
            Effect::Logging { change: Logging::Continued, .. } => {
                process.feeds.retain(|other| !Rc::ptr_eq(other, shared));
                self.retired.push(Rc::clone(shared));
            }
            Effect::Logging { change, offset } => {
                if is_gap(change) && process.unload_all_from(feed.log.path()) && change != Logging::Slept {
                    feed.gap.get_or_insert((change, offset));
                }
            }
            Effect::Move { offset, .. } => {
                if !process.apply(change) {
                    feed.stray_moves.add(offset);
                }
            }
            _ => drop(process.apply(change)),
        }
        true
    }
}

/// Whether logging stops here. While nothing is logged, any code may be replaced.
fn is_gap(change: Logging) -> bool {
    !matches!(change, Logging::Woken | Logging::Replaying | Logging::Resumed | Logging::Continued)
}
