//! Compares the samples with the CPU time that the kernel has counted.

use std::path::Path;

use jitperf_profile::Finding;
use jitperf_target::procfs;

/// Rounding, and the ticks in which the kernel counts, explain a shortfall below either of these.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SHARE: f64 = 0.1;

/// In seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct CpuTime {
    user: f64,
    kernel: f64,
}

/// What has become of the time in the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum KernelTime {
    Sampled,
    /// The user has given `--user-only`.
    Unwanted,
    /// The user may not sample the kernel.
    Forbidden,
}

impl CpuTime {
    /// The time of the attached processes, or else of our children, with all their descendants.
    pub(crate) fn of(attached: &[u32]) -> Self {
        let ticks_per_second = rustix::param::clock_ticks_per_second() as f64;
        let own_pid = std::process::id();
        let family = if attached.is_empty() { procfs::family(&[own_pid]) } else { procfs::family(attached) };
        let mut sum = Self::default();
        for stat in family.into_iter().filter_map(procfs::stat) {
            // These two are the times of children that have ended.
            sum.user += stat.cutime as f64 / ticks_per_second;
            sum.kernel += stat.cstime as f64 / ticks_per_second;
            if stat.pid as u32 != own_pid {
                sum.user += stat.utime as f64 / ticks_per_second;
                sum.kernel += stat.stime as f64 / ticks_per_second;
            }
        }
        sum
    }

    pub(crate) fn since(self, start: Self) -> Self {
        Self { user: self.user - start.user, kernel: self.kernel - start.kernel }
    }

    /// A fault of the recording, if much of this time is not among the sampled seconds.
    pub(crate) fn shortfall(
        self,
        sampled_seconds: f64,
        kernel_time: KernelTime,
        recording: &Path,
    ) -> Option<Finding> {
        let total = if kernel_time == KernelTime::Unwanted { self.user } else { self.user + self.kernel };
        let missing = total - sampled_seconds;
        if missing <= LEAST_SECONDS.max(total * LEAST_SHARE) {
            return None;
        }
        let (cause, remedy) = if kernel_time == KernelTime::Forbidden && self.kernel * 2.0 > missing {
            ("most of the rest was in the kernel, which you may not sample", "record with sudo to see it")
        } else {
            (
                "threads or processes may have ended before their first sample was due",
                "record at a higher --freq",
            )
        };
        let share = 100.0 * sampled_seconds / total;
        let cause = format!("the samples cover {share:.0}% of {total:.1} s of CPU time; {cause}");
        Some(Finding::fault(recording, cause, remedy))
    }
}
