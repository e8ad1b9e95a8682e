//! Makes up for perf's records of context switches, from what `/proc` counts for each thread.
//!
//! The counters say how long a thread has run and has waited for a CPU. For the rest of the time it was blocked. So the
//! amounts are right, and only their order between two looks is assumed.

use std::mem;

use jitperf_perf_data::{State, Task};
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use crate::sources::round::ContextSwitch;
use crate::sources::tasks::Tasks;

#[derive(Default)]
pub(super) struct InferredSwitches {
    /// By tid.
    threads: FxHashMap<u32, WatchedThread>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counters {
    running: u64,
    preempted: u64,
    /// How often the thread has got a CPU.
    slices: u64,
}

struct WatchedThread {
    task: Task,
    /// The time before this has been accounted for.
    since: u64,
    is_blocked: bool,
    counters: Option<Counters>,
    /// The counters lag, so they may grow by more than the time between two looks. The excess is kept for later.
    excess: Counters,
}

impl Counters {
    fn of(tid: u32) -> Option<Self> {
        let read = procfs::schedstat(tid)?;
        Some(Self { running: read.sum_exec_runtime, preempted: read.run_delay, slices: read.pcount })
    }
}

fn is_blocked(tid: u32) -> bool {
    // A thread that is traced stops at each sample, which is no wait of the program's.
    procfs::stat(tid).is_some_and(|stat| matches!(stat.state, 'S' | 'D' | 'T'))
}

impl InferredSwitches {
    /// Appends each thread's switches since the last look. All are earlier than `now`.
    pub(super) fn look(&mut self, tasks: &Tasks, now: u64, switches: &mut Vec<ContextSwitch>) {
        let until = now - 1;
        let mut earlier = mem::take(&mut self.threads);
        for task in tasks.all() {
            let counters = Counters::of(task.tid);
            let mut thread = earlier.remove(&task.tid).unwrap_or_else(|| {
                switches.push(ContextSwitch { task, time: until, new_state: State::Running });
                WatchedThread { task, since: until, is_blocked: false, counters, excess: Counters::default() }
            });
            let sleeps_on = thread.is_blocked && counters.is_some() && counters == thread.counters;
            if sleeps_on {
                thread.since = until;
            } else {
                thread.advance(until, counters, is_blocked(task.tid), switches);
            }
            self.threads.insert(task.tid, thread);
        }
    }

    /// Whether the thread has not got a CPU since the last look.
    pub(super) fn has_not_run(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.counters == Counters::of(tid))
    }
}

impl WatchedThread {
    fn advance(
        &mut self,
        until: u64,
        counters: Option<Counters>,
        is_blocked: bool,
        out: &mut Vec<ContextSwitch>,
    ) {
        let task = self.task;
        let mut switch = |time, new_state| out.push(ContextSwitch { task, time, new_state });
        let (Some(old), Some(new)) = (self.counters, counters) else {
            // gVisor has no counters, so only the present state is known.
            if is_blocked != self.is_blocked {
                switch(until, if is_blocked { State::Blocked } else { State::Running });
            }
            self.is_blocked = is_blocked;
            return;
        };
        // A thread that could run all the time has nothing new to tell until its counters move.
        if old == new && !is_blocked {
            return;
        }

        let span = until.saturating_sub(self.since);
        self.excess.running += new.running.saturating_sub(old.running);
        self.excess.preempted += new.preempted.saturating_sub(old.preempted);
        let running = self.excess.running.min(span);
        let preempted = self.excess.preempted.min(span - running);
        self.excess.running -= running;
        self.excess.preempted -= preempted;

        let blocked = span - running - preempted;
        let blocked_at_end = match (self.is_blocked, is_blocked) {
            (_, false) => 0,
            (false, true) => blocked,
            (true, true) => blocked / 2,
        };
        let wakes_at = self.since + blocked - blocked_at_end;
        if !self.is_blocked && wakes_at > self.since {
            switch(self.since, State::Blocked);
        }
        switch(wakes_at, State::Preempted);
        switch(wakes_at + preempted, State::Running);
        if is_blocked {
            switch(until - blocked_at_end, State::Blocked);
        }
        self.since = until;
        self.is_blocked = is_blocked;
        self.counters = counters;
    }
}

#[test]
fn the_time_that_no_counter_has_is_blocked_and_an_excess_is_kept() {
    let counters = |running, preempted| Some(Counters { running, preempted, slices: 0 });
    let task = Task { pid: 1, tid: 1 };
    let mut thread = WatchedThread {
        task,
        since: 100,
        is_blocked: true,
        counters: counters(0, 0),
        excess: Counters::default(),
    };
    let mut switches = Vec::new();
    thread.advance(200, counters(30, 10), true, &mut switches);
    thread.advance(300, counters(150, 10), false, &mut switches);
    thread.advance(400, counters(200, 10), true, &mut switches);
    let mut totals = [0; 3];
    for pair in switches.windows(2) {
        totals[pair[0].new_state as usize] += pair[1].time - pair[0].time;
    }
    // The first wait has 30 before the first switch, and the last has 30 after the last.
    assert_eq!((switches[0].time, totals, switches.last().unwrap().time), (130, [200, 30, 10], 370));
}
