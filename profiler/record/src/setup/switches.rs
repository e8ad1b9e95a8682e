//! The switches that are for jitperf's own agent and preload library, whatever the runtime.

use jitperf_runtimes::Condition::{Live, NoInlining, Preloaded};
use jitperf_runtimes::{Switch, Variable};

const RUNTIMES: Variable = Variable::Append { name: "JITPERF_RUNTIMES", separator: "," };

const OWN: &[Switch] = &[
    // Dormant agents wake, and the records that only `perf inject --jit` needs are left out.
    Switch { when: &[], variable: Variable::Replace("JITPERF_ENABLED"), value: "1" },
    Switch { when: &[], variable: Variable::Replace("JITPERF_RECORDING"), value: "1" },
    Switch { when: &[], variable: Variable::Default("JITPERF_STOCK_PERF"), value: "0" },
    Switch { when: &[Live], variable: Variable::Default("JITPERF_COMPACT"), value: "1" },
    // The program has not asked for a dump, so it must not hear of a failure to make one.
    Switch { when: &[], variable: Variable::Replace("JITPERF_OPTIONAL"), value: "1" },
    Switch {
        when: &[Preloaded],
        variable: Variable::Append { name: "LD_PRELOAD", separator: ":" },
        value: "{shim}",
    },
    // AddressSanitizer would refuse to start behind a preloaded library.
    Switch {
        when: &[Preloaded],
        variable: Variable::Prepend { name: "ASAN_OPTIONS", separator: ":" },
        value: "verify_asan_link_order=0",
    },
    // The preload library switches most runtimes on from inside their processes.
    Switch { when: &[Preloaded], variable: RUNTIMES, value: "on" },
    Switch { when: &[Preloaded, NoInlining], variable: RUNTIMES, value: "no-inlining" },
];

/// Our own switches, and those of every runtime.
pub(super) fn all() -> impl Iterator<Item = &'static Switch> {
    OWN.iter().chain(jitperf_runtimes::ALL.iter().flat_map(|runtime| runtime.switches()))
}
