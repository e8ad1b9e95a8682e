//! Which threads have a timer, so that perf's samples of the same time are dropped.

use jitperf_perf_data::Event;
use jitperf_sampler::timer::{Coverage, News, Notice};
use rustc_hash::{FxHashMap, FxHashSet};

use super::tasks::TaskEvent;

#[derive(Default)]
pub(super) struct TimedThreads {
    /// By tid.
    threads: FxHashMap<u32, TimedThread>,
    /// The processes to which the tracer gives timers.
    traced: FxHashSet<u32>,
}

struct TimedThread {
    pid: u32,
    since: u64,
    /// When the timer stopped covering all of the thread's time.
    handed_over_at: u64,
    later_coverage: Coverage,
}

impl TimedThreads {
    pub(super) fn hear(&mut self, notice: &Notice<'_>) {
        let Notice { pid, tid, time, news } = *notice;
        match news {
            News::ProgramStarted { .. } | News::Forked { .. } | News::ThreadStarted => {
                let thread =
                    TimedThread { pid, since: time, handed_over_at: u64::MAX, later_coverage: Coverage::All };
                self.threads.insert(tid, thread);
            }
            News::HandedOver(coverage) => {
                if let Some(thread) = self.threads.get_mut(&tid) {
                    thread.handed_over_at = time;
                    thread.later_coverage = coverage;
                }
            }
            News::Retired => self.threads.retain(|_, thread| thread.pid != pid),
            News::ThreadEnded | News::InterpreterFound { .. } | News::Mappings { .. } => {}
        }
    }

    /// Notices are heard before the kernel's records of the same round, so an entry may be newer than the event.
    pub(super) fn observe(&mut self, event: &TaskEvent<'_>) {
        let mut forget_older = |tid| {
            if self.threads.get(&tid).is_some_and(|thread| thread.since < event.time) {
                self.threads.remove(&tid);
            }
        };
        for &tid in &event.ended_threads {
            forget_older(tid);
        }
        match event.event {
            Event::Fork { child, .. } => forget_older(child.tid),
            Event::Comm { pid, is_exec: true, .. } => _ = self.traced.remove(&pid),
            Event::Exit(task) => _ = self.traced.remove(&task.tid),
            _ => {}
        }
    }

    pub(super) fn add_traced(&mut self, pid: u32) {
        self.traced.insert(pid);
    }

    pub(super) fn is_traced(&self, pid: u32) -> bool {
        self.traced.contains(&pid)
    }

    /// Whether the process's first thread has got a timer.
    pub(super) fn has_timers(&self, pid: u32) -> bool {
        self.threads.contains_key(&pid)
    }

    /// Whether the thread's timer stands for a moment at which it was in the kernel, or else in user space.
    pub(super) fn covers(&self, tid: u32, time: u64, is_in_kernel: bool) -> bool {
        let Some(thread) = self.threads.get(&tid).filter(|thread| thread.since <= time) else { return false };
        time <= thread.handed_over_at || (is_in_kernel && thread.later_coverage == Coverage::Kernel)
    }
}

#[test]
fn a_timer_covers_its_thread_from_its_start_and_outlasts_the_record_of_an_earlier_exec() {
    let mut timed = TimedThreads::default();
    timed.hear(&Notice { pid: 1, tid: 1, time: 10, news: News::ProgramStarted { parent: 0, name: b"" } });
    timed.hear(&Notice { pid: 1, tid: 1, time: 20, news: News::HandedOver(Coverage::Kernel) });
    let exec = |time| {
        let event = Event::Comm { pid: 1, tid: 1, name: b"", is_exec: true };
        TaskEvent { event, time, ended_threads: vec![1] }
    };
    timed.observe(&exec(5));
    assert_eq!([9, 15, 25].map(|time| timed.covers(1, time, false)), [false, true, false]);
    assert!(timed.covers(1, 25, true));
    timed.observe(&exec(30));
    assert!(!timed.covers(1, 35, true));
}
