//! What makes each runtime describe its code. To add a runtime, add rows.
//!
//! In values, `{shim}` is the path of the preload library and `{helpers}` a folder that is removed afterwards.

pub(super) struct Switch {
    pub(super) when: &'static [Condition],
    pub(super) place: Place,
    pub(super) value: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Shim,
    /// The user has asked for frames in place of inlined functions.
    NoInlining,
    /// No recording is kept, and dumps are read as they grow.
    Live,
    /// The user has set none of these variables.
    Without(&'static [&'static str]),
}

pub(super) enum Place {
    /// Ahead of what a variable holds, with this separator. Later options win, so the user's still do.
    Before(&'static str, &'static str),
    /// Behind what a variable holds, with this separator.
    After(&'static str, &'static str),
    /// In place of what a variable holds.
    Set(&'static str),
    /// In a variable that the user has not set.
    Unset(&'static str),
}

use Condition::*;
use Place::*;

const RUNTIMES: Place = After("JITPERF_RUNTIMES", ",");

const DOTNET: &[Condition] = &[Shim, Without(&["DOTNET_PerfMapEnabled", "COMPlus_PerfMapEnabled"])];

pub(super) const SWITCHES: &[Switch] = &[
    // Dormant agents wake, and the records that only `perf inject --jit` needs are left out.
    Switch { when: &[], place: Set("JITPERF_ENABLED"), value: "1" },
    Switch { when: &[], place: Unset("JITPERF_STOCK_PERF"), value: "0" },
    Switch { when: &[Live], place: Unset("JITPERF_COMPACT"), value: "1" },
    // The program has not asked for a dump, so it must not hear of a failure to make one.
    Switch { when: &[], place: Set("JITPERF_OPTIONAL"), value: "1" },
    Switch { when: &[Shim], place: After("LD_PRELOAD", ":"), value: "{shim}" },
    // AddressSanitizer would refuse to start behind a preloaded library.
    Switch { when: &[Shim], place: Before("ASAN_OPTIONS", ":"), value: "verify_asan_link_order=0" },
    // The preload library switches Node, Deno, Bun, Java, Dart, Erlang and PHP on from inside.
    Switch { when: &[Shim], place: RUNTIMES, value: "on" },
    Switch { when: &[Shim, NoInlining], place: RUNTIMES, value: "no-inlining" },
    Switch { when: &[NoInlining], place: Before("JAVA_TOOL_OPTIONS", " "), value: "-XX:-Inline" },
    // These run inside programs of any name. No other program reads their variables, and none fails by them.
    Switch { when: DOTNET, place: Set("DOTNET_PerfMapEnabled"), value: "3" },
    Switch { when: DOTNET, place: Set("DOTNET_PerfMapJitDumpPath"), value: "{helpers}" },
    Switch { when: &[Shim], place: Unset("ENABLE_GDBLISTENER"), value: "1" },
    Switch { when: &[Without(&["DNNL_JIT_PROFILE"])], place: Unset("ONEDNN_JIT_PROFILE"), value: "3" },
];
