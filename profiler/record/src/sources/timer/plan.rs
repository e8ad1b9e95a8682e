//! Divides the work between timers and perf.
//!
//! A timer sees short threads and time in the kernel for any user, with interpreted frames, but only at the rate of the
//! kernel's tick. perf is faster, and may have the kernel's frames. So a thread starts with a timer, and perf then takes
//! over whatever it can see.

use jitperf_engine::SECOND;
use jitperf_sampler::LONGEST_STACK;
use jitperf_sampler::timer::{Clock, Confinement, Coverage, TimerSettings};
use jitperf_target::procfs;

use crate::{RecordOptions, machine, sys};

/// When a timer's signal can reach a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    /// Only on its way back to user space, so that no call is interrupted.
    AfterCalls,
    /// At the tick, even during a call. Older kernels do this.
    AtTicks,
    /// At any moment, as under gVisor.
    AtAnyTime,
}

/// What perf can sample in this recording.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PerfReach {
    Nothing,
    UserSpace,
    Everything,
}

pub(super) struct Kernel {
    /// In nanoseconds.
    tick: u64,
    delivery: Delivery,
    seccomp_filters: u64,
}

impl Kernel {
    pub(super) fn running() -> Self {
        // From these versions on, CONFIG_POSIX_CPU_TIMERS_TASK_WORK is always set.
        let first_safe_version = if cfg!(target_arch = "aarch64") { (5, 16) } else { (5, 9) };
        let delivery = if machine::is_gvisor() {
            Delivery::AtAnyTime
        } else if machine::kernel_version() < first_safe_version {
            Delivery::AtTicks
        } else {
            Delivery::AfterCalls
        };
        let status = procfs::status_text(std::process::id()).unwrap_or_default();
        Self {
            tick: sys::tick_length(),
            delivery,
            seccomp_filters: Confinement::parse(&status).seccomp_filters,
        }
    }
}

/// Which of the processes without the preload library the tracer gives timers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tracing {
    Nothing,
    /// perf sees all but their interpreted frames in the kernel.
    Interpreters,
    Everything,
}

pub(super) struct Plan {
    pub(super) settings: TimerSettings,
    /// The rate of the recording's samples.
    pub(super) frequency: u32,
    pub(super) tracing: Tracing,
    /// Whether time in the kernel is wanted, and timers must leave it out.
    pub(super) misses_kernel: bool,
}

impl Plan {
    pub(super) fn new(
        options: &RecordOptions,
        wanted_frequency: u32,
        perf: PerfReach,
        kernel: &Kernel,
    ) -> Self {
        let tick_rate = (SECOND as f64 / kernel.tick as f64).round() as u32;
        let is_faster_than_ticks = wanted_frequency > tick_rate;
        // A tick that finds the thread in user space interrupts no call, on any Linux.
        let misses_kernel = kernel.delivery == Delivery::AtTicks && !options.user_only;
        let clock = if options.user_only || misses_kernel { Clock::User } else { Clock::UserAndKernel };

        // What stays with the timer where perf's samples lack the kernel. Only an expiry at every tick shows where the
        // tick has found the thread.
        let for_kernel = match clock {
            Clock::User => Coverage::Nothing,
            Clock::UserAndKernel if is_faster_than_ticks => Coverage::Kernel,
            Clock::UserAndKernel => Coverage::All,
        };
        let (later_coverage, later_coverage_with_walker) = match perf {
            PerfReach::Nothing => (Coverage::All, Coverage::All),
            PerfReach::UserSpace => (for_kernel, for_kernel),
            PerfReach::Everything => (Coverage::Nothing, for_kernel),
        };

        // A traced thread keeps its timer for all its time, and so cannot be sampled faster than the tick.
        let insists_on_rate = is_faster_than_ticks && options.frequency.is_some();
        let leaves_command_alone = !options.setup && options.attach.is_empty();
        let tracing = match perf {
            // No tracer can keep gVisor's signals out of system calls.
            PerfReach::Nothing if kernel.delivery == Delivery::AtAnyTime => Tracing::Nothing,
            PerfReach::Nothing => Tracing::Everything,
            _ if misses_kernel || leaves_command_alone => Tracing::Nothing,
            // Nothing else reads the frames of a command's interpreter that lacks the preload library.
            _ if options.user_only || insists_on_rate => {
                if options.attach.is_empty() {
                    Tracing::Interpreters
                } else {
                    Tracing::Nothing
                }
            }
            PerfReach::UserSpace => Tracing::Everything,
            PerfReach::Everything => Tracing::Interpreters,
        };

        let frequency =
            if perf == PerfReach::Nothing { wanted_frequency.min(tick_rate) } else { wanted_frequency };
        let settings = TimerSettings {
            clock,
            interval: SECOND / u64::from(wanted_frequency.min(tick_rate)),
            later_coverage,
            later_coverage_with_walker,
            stack_size: options.stack_size.map_or(LONGEST_STACK, |size| size as usize),
            sends_mappings: perf == PerfReach::Nothing,
            shields_calls: kernel.delivery == Delivery::AtAnyTime,
            seccomp_filters: kernel.seccomp_filters,
        };
        Self { settings, frequency, tracing, misses_kernel }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(frequency: u32, perf: PerfReach, delivery: Delivery) -> Plan {
        let kernel = Kernel { tick: 4_000_000, delivery, seccomp_filters: 0 };
        Plan::new(&RecordOptions::default(), frequency, perf, &kernel)
    }

    fn coverage(plan: &Plan) -> [Coverage; 2] {
        [plan.settings.later_coverage, plan.settings.later_coverage_with_walker]
    }

    #[test]
    fn timers_keep_what_perf_cannot_see() {
        let today = |frequency, perf| plan(frequency, perf, Delivery::AfterCalls);
        assert_eq!(coverage(&today(999, PerfReach::Everything)), [Coverage::Nothing, Coverage::Kernel]);
        assert_eq!(coverage(&today(999, PerfReach::UserSpace)), [Coverage::Kernel; 2]);
        assert_eq!(coverage(&today(19, PerfReach::UserSpace)), [Coverage::All; 2]);
        let alone = today(999, PerfReach::Nothing);
        assert_eq!((coverage(&alone), alone.frequency), ([Coverage::All; 2], 250));
    }

    #[test]
    fn an_old_kernel_gets_no_signal_during_a_call() {
        let alone = plan(999, PerfReach::Nothing, Delivery::AtTicks);
        assert!(alone.settings.clock == Clock::User && alone.misses_kernel);
        let root = plan(999, PerfReach::Everything, Delivery::AtTicks);
        assert_eq!((coverage(&root), root.tracing), ([Coverage::Nothing; 2], Tracing::Nothing));
    }

    #[test]
    fn gvisor_gets_the_shield_and_no_tracer() {
        let alone = plan(999, PerfReach::Nothing, Delivery::AtAnyTime);
        assert!(alone.settings.shields_calls && alone.tracing == Tracing::Nothing);
    }
}
