//! Compares the samples with the CPU time that the kernel has counted.

use jitperf_target::procfs;

/// Less than this is left to rounding, and to the ticks in which the kernel counts.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SHARE: f64 = 0.1;

/// In seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct CpuTime {
    user: f64,
    kernel: f64,
}

impl CpuTime {
    /// Of the processes that are attached to, or else of our children, with all their descendants.
    pub(crate) fn of(attached: &[u32]) -> Self {
        let (ticks, own) = (rustix::param::clock_ticks_per_second() as f64, [std::process::id()]);
        let family = procfs::family(if attached.is_empty() { &own } else { attached });
        family.into_iter().filter_map(procfs::stat).fold(Self::default(), |sum, stat| {
            let (user, kernel) = if stat.pid as u32 == own[0] { (0, 0) } else { (stat.utime, stat.stime) };
            Self {
                user: sum.user + (user as f64 + stat.cutime as f64) / ticks,
                kernel: sum.kernel + (kernel as f64 + stat.cstime as f64) / ticks,
            }
        })
    }

    pub(crate) fn since(self, start: Self) -> Self {
        Self { user: self.user - start.user, kernel: self.kernel - start.kernel }
    }

    /// A cause and a remedy, if much of this time is not among the `sampled` seconds.
    pub(crate) fn shortfall(
        self,
        sampled: f64,
        samples_kernel: bool,
        asked_for_user_only: bool,
    ) -> Option<(String, &'static str)> {
        let total = self.user + if asked_for_user_only { 0.0 } else { self.kernel };
        let missing = total - sampled;
        let is_kernels = !samples_kernel && !asked_for_user_only && self.kernel * 2.0 > missing;
        let (cause, remedy) = if is_kernels {
            ("most of the rest was in the kernel, which you may not sample", "record with sudo to see it")
        } else {
            (
                "threads or processes may have ended before their first sample was due",
                "record at a higher --freq",
            )
        };
        (missing > LEAST_SECONDS.max(total * LEAST_SHARE)).then(|| {
            let share = 100.0 * sampled / total;
            (format!("the samples cover {share:.0}% of {total:.1} s of CPU time; {cause}"), remedy)
        })
    }
}
