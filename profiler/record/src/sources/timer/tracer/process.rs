//! One traced process: which of its threads have timers, and what each stop is used for.

use std::collections::hash_map::Entry;
use std::{io, mem};

use jitperf_engine::SECOND;
use jitperf_perf_data::Task;
use jitperf_sampler::SIGNAL;
use jitperf_sampler::timer::News;
use jitperf_target::procfs;
use rustc_hash::FxHashMap;

use super::Outlet;
use super::obstacles::{self, Obstacle, Traits};
use super::sample::SampleTaker;
use super::timers::{BorrowedThread, RemoteTimers};
use crate::clock;
use crate::halt::risk::{self, Risk};
use crate::sources::interpreter::ProcessInterpreter;
use crate::sys::ptrace::{self, Following, SIGNAL_BIT, Stop};

/// At the end, a busy process soon stops by itself. After so many nanoseconds, a thread is interrupted at any risk.
const PATIENCE_WHEN_LEAVING: u64 = SECOND / 10;
/// A new child stops at its first calls, so that it can be let go before it starts a setuid program.
const CALL_STOPS_OF_A_CHILD: u32 = 512;

pub(super) struct TracedProcess {
    pid: u32,
    threads: FxHashMap<u32, TracedThread>,
    timers: RemoteTimers,
    /// The timers that are still to be deleted.
    spent_timers: Vec<u32>,
    samples: SampleTaker,
    /// A pending tick swallows the same signal from the program, and Go waits for that one for ever. So a program that
    /// sends the signal to its threads gets the ticks too.
    passes_ticks_on: bool,
    /// The thread that has been asked to pause, and has not yet.
    interrupted: Option<u32>,
    /// For so many more stops, the process also stops at each system call.
    watched_call_stops: u32,
    leaving_since: Option<u64>,
}

#[derive(Default)]
struct TracedThread {
    timer: Timer,
    mask: Mask,
    has_ticked: bool,
    /// Its nanoseconds on a CPU at the last look.
    run_time: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Timer {
    #[default]
    Wanted,
    Running(u32),
    /// The recording is over, and the timer is still to be deleted.
    Ending(u32),
    /// It has failed, or has been given up.
    Absent,
}

/// A thread that blocks the signal would have no samples, so the signal is unblocked for it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Mask {
    #[default]
    AsSet,
    /// A tick was waiting at the last look. Every thread blocks all signals for a moment now and then.
    Suspect,
    ToUnblock,
    /// The next tick is the one that has waited, so it does not show where its time was spent.
    JustUnblocked,
    Unblocked,
}

impl Mask {
    fn is_changed(self) -> bool {
        matches!(self, Self::JustUnblocked | Self::Unblocked)
    }
}

impl TracedProcess {
    pub(super) fn seize(
        pid: u32,
        interpreter: Option<ProcessInterpreter>,
        traits: Traits,
        following: Following,
    ) -> Result<Self, Obstacle> {
        let mut process = Self::new(pid, interpreter, traits)?;
        let threads = &mut process.threads;
        let mut refusal = None;
        // A thread that is not traced yet may start another, so the list is read until it has nothing new.
        loop {
            let count_before = threads.len();
            for tid in procfs::threads(pid).unwrap_or_default() {
                let Entry::Vacant(entry) = threads.entry(tid) else { continue };
                match ptrace::seize(tid, following) {
                    Ok(()) => _ = entry.insert(TracedThread::default()),
                    Err(error) => refusal = Some(error),
                }
            }
            if threads.len() == count_before {
                break;
            }
        }
        if threads.is_empty() {
            return Err(refusal.map_or(Obstacle::Privileged, Obstacle::Refused));
        }
        Ok(process)
    }

    /// A process that is traced already, and has just started a new program.
    pub(super) fn after_exec(pid: u32, traits: Traits) -> io::Result<Self> {
        let mut process = Self::new(pid, None, traits)?;
        process.threads.insert(pid, TracedThread::default());
        Ok(process)
    }

    pub(super) fn set_interpreter(&mut self, interpreter: ProcessInterpreter) {
        self.samples.set_interpreter(interpreter);
    }

    /// A new child of this process, which is traced already.
    pub(super) fn child(&self, pid: u32) -> Option<Self> {
        if self.is_leaving() {
            return None;
        }
        Some(Self {
            pid,
            threads: FxHashMap::default(),
            timers: self.timers.in_child(pid).ok()?,
            spent_timers: Vec::new(),
            samples: self.samples.in_child(),
            passes_ticks_on: self.passes_ticks_on,
            interrupted: None,
            watched_call_stops: CALL_STOPS_OF_A_CHILD,
            leaving_since: None,
        })
    }

    fn new(pid: u32, interpreter: Option<ProcessInterpreter>, traits: Traits) -> io::Result<Self> {
        Ok(Self {
            pid,
            threads: FxHashMap::default(),
            timers: RemoteTimers::of(pid)?,
            spent_timers: Vec::new(),
            samples: SampleTaker::new(pid, interpreter, traits.has_go_code),
            passes_ticks_on: traits.has_go_code,
            interrupted: None,
            watched_call_stops: 0,
            leaving_since: None,
        })
    }

    /// Whether the thread has been seized, or has had its first stop.
    pub(super) fn has_thread(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid)
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.leaving_since.is_some()
    }

    /// Deals with a stop, and releases its thread.
    pub(super) fn handle(&mut self, tid: u32, mut stop: Stop, outlet: &Outlet) {
        // Any stop may take the place of the pause that was asked for.
        if self.interrupted == Some(tid) {
            self.interrupted = None;
        }
        let is_leaving = self.is_leaving();
        let first_timer = if is_leaving { Timer::Absent } else { Timer::Wanted };
        let thread =
            self.threads.entry(tid).or_insert(TracedThread { timer: first_timer, ..Default::default() });
        match stop {
            Stop::Tick { overruns } => {
                thread.has_ticked = true;
                if thread.mask == Mask::JustUnblocked {
                    thread.mask = Mask::Unblocked;
                } else if matches!(thread.timer, Timer::Running(_)) {
                    self.samples.take(Task { pid: self.pid, tid }, overruns, outlet);
                }
                // The thread is between calls now, so it can be paused at no risk.
                if is_leaving && (thread.mask.is_changed() || self.needs_calls()) {
                    ptrace::interrupt(tid);
                }
                if self.passes_ticks_on {
                    stop = Stop::Signal { number: SIGNAL, is_for_one_thread: true };
                }
            }
            Stop::Signal { number: SIGNAL, is_for_one_thread } => {
                self.passes_ticks_on |= is_for_one_thread;
                // The kernel makes a signal pending again if its thread is found to block it after the stop.
                thread.block_again(tid);
            }
            Stop::Paused | Stop::Suspended => {
                if is_leaving {
                    thread.block_again(tid);
                } else if thread.mask == Mask::ToUnblock {
                    thread.unblock(tid);
                }
                if self.needs_calls() && self.make_calls(tid, outlet).is_some() {
                    return;
                }
            }
            _ => {}
        }
        if self.watched_call_stops > 0 {
            self.watched_call_stops -= 1;
            ptrace::release_until_call(tid, stop);
        } else {
            ptrace::release(tid, stop);
        }
    }

    /// The timers of ended threads can wait for the next new thread.
    fn needs_calls(&self) -> bool {
        match self.leaving_since {
            None => self.threads.values().any(|thread| thread.timer == Timer::Wanted),
            Some(_) => self.timers.has_page(),
        }
    }

    /// Has a paused thread make and delete the timers of all threads, and releases it. If this returns `None`, the
    /// thread has not been touched.
    fn make_calls(&mut self, tid: u32, outlet: &Outlet) -> Option<()> {
        let mut wanting = Vec::new();
        for (&other, thread) in self.threads.iter_mut().filter(|(_, thread)| thread.timer == Timer::Wanted) {
            thread.timer = Timer::Absent;
            wanting.push(other);
        }
        // The process may have entered a sandbox since it was seized.
        if obstacles::is_sandboxed(tid, &outlet.settings) {
            self.timers.abandon_page();
            return None;
        }
        let mut borrowed = self.timers.borrow(tid)?;
        for id in mem::take(&mut self.spent_timers) {
            borrowed.delete_timer(id);
        }
        for other in wanting {
            if let Some(id) = borrowed.start_timer(id_in_own_namespace(other), &outlet.settings) {
                self.threads.entry(other).or_default().timer = Timer::Running(id);
                outlet.notify(self.pid, other, News::ThreadStarted);
            }
        }
        if self.leaving_since.is_some() {
            end_timers(&mut borrowed, tid, &mut self.threads);
        }
        // The thread will pause once more, and must not be left before it has.
        self.interrupted = Some(tid);
        Some(())
    }

    pub(super) fn remove_thread(&mut self, tid: u32, outlet: &Outlet) {
        let timer = self.threads.remove(&tid).map(|thread| thread.timer);
        if let Some(Timer::Running(id) | Timer::Ending(id)) = timer {
            self.spent_timers.push(id);
        }
        if self.interrupted == Some(tid) {
            self.interrupted = None;
        }
        outlet.notify(self.pid, tid, News::ThreadEnded);
    }

    /// Interrupts one thread, if there is work that needs a paused thread and the moment is good enough.
    pub(super) fn stop_a_thread_if_needed(&mut self) {
        if self.interrupted.is_some() {
            return;
        }
        let acceptable = match self.leaving_since {
            None => Risk::Slight,
            Some(time) if clock::now() - time < PATIENCE_WHEN_LEAVING => Risk::Nothing,
            Some(_) => Risk::Certain,
        };
        let needs_calls = self.needs_calls();
        let any_will_do = needs_calls && !self.threads.values().any(TracedThread::has_ending_timer);
        let is_leaving = self.is_leaving();
        let is_useful = |thread: &TracedThread| {
            any_will_do
                || (needs_calls && thread.has_ending_timer())
                || thread.mask == Mask::ToUnblock
                || (is_leaving && thread.mask.is_changed())
        };
        let useful = self.threads.iter().filter(|(_, thread)| is_useful(thread)).map(|(&tid, _)| tid);
        // Of equals the first thread is taken. It is the likeliest to set a seccomp filter, and cannot while we borrow it.
        let mut useful = Vec::from_iter(useful);
        useful.sort_by_key(|&tid| tid != self.pid);
        if let Some((risk, tid)) = risk::safest(useful.into_iter())
            && risk <= acceptable
        {
            ptrace::interrupt(tid);
            self.interrupted = Some(tid);
        }
    }

    pub(super) fn find_threads_that_block_the_signal(&mut self) {
        for (&tid, thread) in &mut self.threads {
            let run_time = procfs::schedstat(tid).map_or(0, |counters| counters.sum_exec_runtime);
            let has_run = mem::replace(&mut thread.run_time, run_time) != run_time;
            if mem::take(&mut thread.has_ticked) {
                if thread.mask == Mask::Suspect {
                    thread.mask = Mask::AsSet;
                }
            } else if has_run && has_waiting_tick(tid) {
                let is_sure = matches!(thread.mask, Mask::Suspect | Mask::ToUnblock);
                thread.mask = if is_sure { Mask::ToUnblock } else { Mask::Suspect };
            }
        }
    }

    pub(super) fn begin_to_leave(&mut self) {
        self.leaving_since = Some(clock::now());
        for thread in self.threads.values_mut() {
            thread.timer = match thread.timer {
                Timer::Running(id) => Timer::Ending(id),
                _ => Timer::Absent,
            };
            if thread.mask == Mask::ToUnblock {
                thread.mask = Mask::AsSet;
            }
        }
    }

    /// Whether nothing of ours is left in the process.
    pub(super) fn is_as_before(&self) -> bool {
        let has_changed_mask = self.threads.values().any(|thread| thread.mask.is_changed());
        !self.needs_calls() && !has_changed_mask && self.interrupted.is_none()
    }
}

impl TracedThread {
    fn has_ending_timer(&self) -> bool {
        matches!(self.timer, Timer::Ending(_))
    }

    fn unblock(&mut self, tid: u32) {
        if let Some(mask) = ptrace::mask(tid) {
            ptrace::set_mask(tid, mask & !SIGNAL_BIT);
            self.mask = Mask::JustUnblocked;
        }
    }

    fn block_again(&mut self, tid: u32) {
        if self.mask.is_changed() {
            if let Some(mask) = ptrace::mask(tid) {
                ptrace::set_mask(tid, mask | SIGNAL_BIT);
            }
            self.mask = Mask::AsSet;
        }
    }
}

/// Has the borrowed thread delete the timers at the end of a recording, and our page after the last of them.
///
/// A tick that its thread has blocked stays pending when its timer is deleted, and later makes a call such as
/// `epoll_pwait` fail with EINTR. Only that thread can discard the tick, so it keeps its timer until it is borrowed too.
fn end_timers(borrowed: &mut BorrowedThread<'_>, tid: u32, threads: &mut FxHashMap<u32, TracedThread>) {
    for (&other, thread) in threads.iter_mut() {
        let Timer::Ending(id) = thread.timer else { continue };
        if other == tid || !may_get_waiting_tick(other) {
            borrowed.delete_timer(id);
            thread.timer = Timer::Absent;
        }
    }
    if has_waiting_tick(tid) {
        borrowed.discard_tick();
    }
    if !threads.values().any(TracedThread::has_ending_timer) {
        borrowed.unmap_page();
    }
}

/// Whether the signal is pending and blocked. A program with a handler for it may rely on that, and is left alone.
fn has_waiting_tick(tid: u32) -> bool {
    procfs::status(tid).is_some_and(|status| status.sigpnd & status.sigblk & !status.sigcgt & SIGNAL_BIT != 0)
}

/// As [`has_waiting_tick`], but also if the thread runs with the signal blocked, since its timer may expire at any moment.
fn may_get_waiting_tick(tid: u32) -> bool {
    procfs::status(tid).is_some_and(|status| {
        let is_held_back = status.sigblk & !status.sigcgt & SIGNAL_BIT != 0;
        is_held_back && (status.sigpnd & SIGNAL_BIT != 0 || status.state.starts_with('R'))
    })
}

fn id_in_own_namespace(tid: u32) -> u32 {
    procfs::numbers_in_status(&procfs::status_text(tid).unwrap_or_default(), "NSpid").pop().unwrap_or(tid)
}
