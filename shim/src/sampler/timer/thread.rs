//! One thread's timer, and what each of its expiries stands for.
//!
//! Timers are made by system calls, since an older glibc has its functions for them in another library.

use std::cell::Cell;
use std::ffi::{c_int, c_long};
use std::{mem, ptr};

use jitperf_guest as guest;
use jitperf_sampler::timer::{Clock, Coverage, News, SIGNAL_VALUE, Tick, TimerSettings};
use jitperf_sampler::{Lane, Lanes, SIGNAL, STACK_IN_A_SAMPLE, SampleMoment, SampledThread};

use super::{TIMERS, mappings, notify, table};
use crate::sampler::WALKERS;
use crate::sys::cpu;

/// perf misses a thread that ends within one of its periods. So the timer takes so many samples before perf takes over.
const SAMPLES_BEFORE_HAND_OVER: u32 = 3;

/// Only its own thread uses it, in the signal handler or with signals blocked.
#[derive(Default)]
pub(in crate::sampler) struct ThreadTimer {
    entry: Cell<Option<table::Entry>>,
    coverage: Cell<Coverage>,
    samples: Cell<u32>,
    /// The thread's nanoseconds in the kernel at the last expiry, while the timer covers only those.
    kernel_time: Cell<u64>,
}

/// An expiry that is to be a sample.
pub(in crate::sampler) struct Expiry {
    /// In nanoseconds.
    weight: u64,
    stack_size: usize,
}

impl ThreadTimer {
    /// Starts the timer of the current thread, and tells the recorder `news`.
    pub(in crate::sampler) fn start(&self, news: News<'_>) -> Option<()> {
        let timers = super::of_this_process().filter(|timers| !timers.lanes.is_closed())?;
        self.entry.set(Some(table::add(create(&timers.settings)?)?));
        self.coverage.set(Coverage::All);
        self.samples.set(0);
        let is_known_to_recorder = notify(news).is_some();
        // perf goes on sampling a thread whose timer the recorder has not heard of.
        if !is_known_to_recorder && !timers.settings.sends_mappings {
            self.delete();
        }
        Some(())
    }

    /// Call this when the thread ends.
    pub(in crate::sampler) fn end(&self) {
        self.delete();
        if super::lanes_without_perf().is_some() {
            notify(News::ThreadEnded);
        }
    }

    fn delete(&self) {
        // After a raw fork, the id may be that of a timer of the program's.
        if let Some(entry) = self.entry.get()
            && super::of_this_process().is_some()
        {
            entry.delete();
        }
        self.forget();
    }

    pub(super) fn forget(&self) {
        self.entry.set(None);
        self.coverage.set(Coverage::Nothing);
    }

    /// Call this for each of the timer's signals. Returns `None` if the signal is to give no sample.
    pub(in crate::sampler) fn expire(&self, overruns: u32) -> Option<Expiry> {
        let super::Timers { settings, lanes } = TIMERS.get()?;
        if lanes.is_closed() {
            self.delete();
        }
        let weight = match self.coverage.get() {
            Coverage::Nothing => return None,
            Coverage::Kernel => self.new_kernel_time(settings)?,
            Coverage::All if self.hand_over_if_due(settings) => {
                // A sample stands for half an interval on each side of it, and perf has the later half.
                settings.weight(overruns) - settings.interval / 2
            }
            Coverage::All => settings.weight(overruns),
        };
        Some(Expiry { weight, stack_size: settings.stack_size })
    }

    /// Returns whether perf has taken over some or all of the thread's time with this sample.
    fn hand_over_if_due(&self, settings: &TimerSettings) -> bool {
        self.samples.set(self.samples.get().saturating_add(1));
        let has_walker = WALKERS.get().is_some();
        let later = if has_walker { settings.later_coverage_with_walker } else { settings.later_coverage };
        let is_due = later != Coverage::All && self.samples.get() >= SAMPLES_BEFORE_HAND_OVER;
        if !is_due || notify(News::HandedOver(later)).is_none() {
            return false;
        }
        self.coverage.set(later);
        if later == Coverage::Kernel {
            self.kernel_time.set(kernel_time());
        } else {
            self.delete();
        }
        true
    }

    /// The time in the kernel since the last expiry, if the tick that has caused this one found the thread there.
    fn new_kernel_time(&self, settings: &TimerSettings) -> Option<u64> {
        let before = self.kernel_time.get();
        self.kernel_time.set(kernel_time().max(before));
        Some(self.kernel_time.get() - before).filter(|&time| time >= settings.interval / 2)
    }
}

impl Expiry {
    /// Sends the stack and the registers. `depth` is that of the thread's own stack, if it is running on that.
    /// Returns the lane, so that a walk can follow.
    pub(in crate::sampler) fn send<'a>(
        self,
        lanes: Lanes<'a>,
        thread: SampledThread,
        moment: SampleMoment,
        context: &libc::ucontext_t,
        depth: Option<usize>,
    ) -> Option<Lane<'a>> {
        mappings::note_sample();
        let size = depth.unwrap_or(STACK_IN_A_SAMPLE).min(self.stack_size);
        let mut lane = lanes.take_for_stack(thread.tid, moment.time, size)?;
        jitperf_sampler::send_stack(&mut lane, thread.tid, moment, size)?;
        let tick = Tick {
            pid: thread.pid,
            tid: thread.tid,
            moment,
            weight: self.weight,
            is_walked: WALKERS.get().is_some(),
            thread_name: name(),
            registers: &cpu::sampled_registers(context).map(u64::to_le_bytes),
        };
        tick.send(&mut lane)?;
        Some(lane)
    }
}

/// Makes a running timer for the current thread, and returns its id.
fn create(settings: &TimerSettings) -> Option<c_int> {
    // SAFETY: zeros are a valid event.
    let mut event: libc::sigevent = unsafe { mem::zeroed() };
    event.sigev_notify = libc::SIGEV_THREAD_ID;
    event.sigev_notify_thread_id = guest::thread_id().cast_signed();
    event.sigev_signo = SIGNAL;
    event.sigev_value.sival_ptr = ptr::without_provenance_mut(SIGNAL_VALUE);
    let schedule = settings.schedule(jitperf_sampler::now()).map(|number| number as c_long);
    let mut id: c_int = 0;
    // SAFETY: the pointers are valid for the calls, and the schedule is laid out as an `itimerspec`.
    unsafe {
        if libc::syscall(libc::SYS_timer_create, settings.clock.id_for(0), &raw const event, &raw mut id) != 0
        {
            return None;
        }
        libc::syscall(libc::SYS_timer_settime, id, 0, schedule.as_ptr(), 0usize);
    }
    Some(id)
}

/// The nanoseconds of the ticks that have found the current thread in the kernel.
fn kernel_time() -> u64 {
    let read = |clock: Clock| {
        let mut time: [c_long; 2] = [0; 2];
        // SAFETY: the array is laid out as a `timespec`.
        unsafe { libc::syscall(libc::SYS_clock_gettime, clock.id_for(0), time.as_mut_ptr()) };
        time[0] as u64 * 1_000_000_000 + time[1] as u64
    };
    read(Clock::UserAndKernel).saturating_sub(read(Clock::User))
}

/// The kernel's name for the current thread.
pub(super) fn name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the buffer has the size that the kernel requires.
    unsafe { libc::syscall(libc::SYS_prctl, libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}
