//! How large the rings can be. They are locked memory, of which an ordinary user has little.
//!
//! Each CPU has a ring for samples, and one for mappings and forks: a lost sample costs one sample, but a lost
//! mapping costs the names in all later ones.

use jitperf_target::procfs;
use rustix::process::{Resource, getrlimit};

use crate::machine;

const KIB: u64 = 1 << 10;
/// Even where there is no limit, all the rings together take no more.
const MOST: u64 = 256 << 20;
/// In a ring every sample takes the whole stack size. One should ride out this many thousandths of a second.
const LONGEST_STALL: u64 = 16;
const SMALLEST_FITTED_STACK: u32 = 32 << 10;

/// The sizes of one CPU's rings, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rings {
    pub(super) samples: u64,
    pub(super) tracking: u64,
}

impl Rings {
    /// For a CPU on which the program may not run now. It may change that.
    pub(super) const SPARE: Self = Self::new(256, 32);

    const fn new(samples: u64, tracking: u64) -> Self {
        Self { samples: samples * KIB, tracking: tracking * KIB }
    }

    /// Each ring also has a control page.
    fn locked(self, page: u64) -> u64 {
        self.samples + self.tracking + 2 * page
    }

    /// The sizes for each of `used` CPUs, best first, beside `spare` others. Another recording of this user's may
    /// have taken some of the `budget`, so the kernel has the last word.
    pub(super) fn choices(budget: u64, [used, spare]: [u64; 2], page: u64) -> impl Iterator<Item = Self> {
        let large = [8192, 4096, 2048, 1024, 512]
            .into_iter()
            .flat_map(|size| [256, 128, 32].map(|it| Self::new(size, it)));
        let fits = move |rings: &Self| {
            used * rings.locked(page) + spare * Self::SPARE.locked(page) <= budget.min(MOST)
        };
        large
            .filter(fits)
            .chain([Self::new(256, 128), Self::SPARE, Self::new(128, 32)])
            .filter(move |it| it.tracking >= page)
    }

    /// The stack size, at most `wanted`, with which the ring holds enough samples.
    pub(super) fn fit_stack(self, wanted: u32, frequency: u32) -> u32 {
        /// A sample's other fields, generously.
        const OVERHEAD: u32 = 512;
        let samples = (u64::from(frequency).min(1000) * LONGEST_STALL).div_ceil(1000).next_power_of_two();
        let room = u32::try_from(self.samples / samples).unwrap_or(u32::MAX).max(SMALLEST_FITTED_STACK);
        if room >= wanted { wanted } else { room - OVERHEAD }
    }
}

/// How many bytes this user may lock for rings, on a machine with this many CPUs.
pub(super) fn budget(cpus: u64) -> u64 {
    const CAP_IPC_LOCK: u64 = 1 << 14;
    let may_lock_any = procfs::status(std::process::id())
        .is_some_and(|status| status.capeff & CAP_IPC_LOCK != 0)
        || machine::kernel_setting("perf_event_paranoid") == Some(-1);
    let for_each_cpu = machine::kernel_setting("perf_event_mlock_kb").unwrap_or(0) as u64 * KIB;
    let own = getrlimit(Resource::Memlock).current.filter(|_| !may_lock_any);
    own.map_or(u64::MAX, |own| own.saturating_add(cpus * for_each_cpu))
}

#[test]
fn an_ordinary_user_gets_sixteen_samples_and_a_ring_for_mappings_on_any_machine() {
    let best = |used, spare| {
        Rings::choices((used + spare) * 516 * KIB + 8192 * KIB, [used, spare], 4096).next().unwrap()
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
