//! How large the rings can be. They are locked memory, of which an ordinary user has little.

use jitperf_target::procfs;
use rustix::process::{Resource, getrlimit};

use crate::machine;

const KIB: u64 = 1 << 10;
/// Even where there is no limit, all the rings together take no more bytes than this.
const LARGEST_TOTAL: u64 = 256 << 20;
/// A ring should hold the samples of this many milliseconds, in case the recorder gets no CPU for so long.
const LONGEST_STALL: u64 = 16;
const SMALLEST_FITTED_STACK: u32 = 32 << 10;
/// The bytes that a sample takes besides its stack, rounded up generously.
pub(super) const SAMPLE_OVERHEAD: u32 = 512;

/// The numbers of CPUs that need rings.
#[derive(Clone, Copy)]
pub(super) struct CpuCounts {
    /// The program may run on these now.
    pub(super) used: u64,
    /// These get [`RingSizes::SPARE`].
    pub(super) spare: u64,
}

/// The sizes of one CPU's rings, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct RingSizes {
    pub(super) samples: u64,
    pub(super) tracking: u64,
}

impl RingSizes {
    /// For a CPU on which the program may not run now. The program may still change its affinity.
    pub(super) const SPARE: Self = Self::in_kib(256, 32);

    const fn in_kib(samples: u64, tracking: u64) -> Self {
        Self { samples: samples * KIB, tracking: tracking * KIB }
    }

    /// The bytes that both rings lock. Each ring also has a control page.
    fn locked(self, page_size: u64) -> u64 {
        self.samples + self.tracking + 2 * page_size
    }

    /// The sizes to try for each used CPU, best first. Another recording of this user's may have taken some of the
    /// `budget`, so the kernel may still refuse any of them.
    pub(super) fn choices(budget: u64, cpus: CpuCounts, page_size: u64) -> impl Iterator<Item = Self> {
        let mut choices = Vec::new();
        for samples in [8192, 4096, 2048, 1024, 512] {
            for tracking in [256, 128, 32] {
                let sizes = Self::in_kib(samples, tracking);
                let locked = cpus.used * sizes.locked(page_size) + cpus.spare * Self::SPARE.locked(page_size);
                if locked <= budget.min(LARGEST_TOTAL) {
                    choices.push(sizes);
                }
            }
        }
        // The smallest sizes are tried whatever the budget is.
        choices.extend([Self::in_kib(256, 128), Self::SPARE, Self::in_kib(128, 32)]);
        choices.into_iter().filter(move |sizes| sizes.tracking >= page_size)
    }

    /// The stack size, at most `wanted`, with which the ring holds enough samples. In a ring, every sample takes the
    /// whole stack size.
    pub(super) fn fit_stack(self, wanted: u32, frequency: u32) -> u32 {
        let samples = (u64::from(frequency).min(1000) * LONGEST_STALL).div_ceil(1000).next_power_of_two();
        let room = u32::try_from(self.samples / samples).unwrap_or(u32::MAX).max(SMALLEST_FITTED_STACK);
        if room >= wanted { wanted } else { room - SAMPLE_OVERHEAD }
    }
}

/// How many bytes this user may lock for rings, on a machine with this many CPUs.
pub(super) fn budget(cpus: u64) -> u64 {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let may_lock_any = procfs::status(std::process::id())
        .is_some_and(|status| status.capeff & CAP_IPC_LOCK != 0)
        || machine::kernel_setting("perf_event_paranoid") == Some(-1);
    if may_lock_any {
        return u64::MAX;
    }
    let Some(process_limit) = getrlimit(Resource::Memlock).current else { return u64::MAX };
    let for_each_cpu = machine::kernel_setting("perf_event_mlock_kb").unwrap_or(0) as u64 * KIB;
    process_limit.saturating_add(cpus * for_each_cpu)
}

#[test]
fn an_ordinary_user_gets_sixteen_samples_and_a_ring_for_mappings_on_any_machine() {
    let best = |used, spare| {
        RingSizes::choices((used + spare) * 516 * KIB + 8192 * KIB, CpuCounts { used, spare }, 4096)
            .next()
            .unwrap()
    };
    for cpus in 1..=128 {
        let rings = best(cpus, 0);
        assert!(cpus * rings.locked(4096) <= cpus * 516 * KIB + 8192 * KIB && rings.tracking >= 32 * KIB);
        assert!(rings.samples / u64::from(rings.fit_stack(65528, 999)) >= 16, "{cpus} CPUs");
    }
    assert_eq!([11, 128].map(|cpus| best(cpus, 0).fit_stack(65528, 999)), [65528, 32256]);
    assert_eq!(best(128, 0).fit_stack(65528, 99), 65528);
    assert_eq!(best(4, 124).samples, 8192 * KIB, "the CPUs of a container get what the others leave");
}
