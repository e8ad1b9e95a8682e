//! What makes each runtime describe its code. To add a runtime, add rows.
//!
//! In values, `{shim}` is the path of the preload library and `{helpers}` the folder of [`HELPERS`].

pub(super) struct Switch {
    pub(super) when: &'static [Condition],
    pub(super) place: Place,
    pub(super) value: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Condition {
    Shim,
    /// Whole stacks count for more than full speed: the user did not ask to keep inlining.
    NoInlining,
    /// The working directory cannot be written to.
    ReadOnly,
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
    /// The first argument of the program with this name.
    Argument(&'static str),
}

use Condition::*;
use Place::*;

const NODE: Place = Before("NODE_OPTIONS", " ");
const JAVA: Place = Before("JAVA_TOOL_OPTIONS", " ");

pub(super) const SWITCHES: &[Switch] = &[
    // Dormant agents wake, and the records that only `perf inject --jit` needs are left out.
    Switch { when: &[], place: Set("JITPERF_ENABLED"), value: "1" },
    Switch { when: &[], place: Unset("JITPERF_STOCK_PERF"), value: "0" },
    Switch { when: &[Shim], place: After("LD_PRELOAD", ":"), value: "{shim}" },
    // AddressSanitizer would refuse to start behind a preloaded library.
    Switch { when: &[Shim], place: Before("ASAN_OPTIONS", ":"), value: "verify_asan_link_order=0" },
    Switch { when: &[], place: Before("PYTHONPATH", ":"), value: "{helpers}" },
    Switch {
        when: &[],
        place: NODE,
        value: "--perf-basic-prof --interpreted-frames-native-stack --require {helpers}/node-tidy.cjs",
    },
    Switch { when: &[NoInlining], place: NODE, value: "--require {helpers}/node-no-inlining.cjs" },
    // If V8 cannot create its log, it writes the log to standard output.
    Switch { when: &[ReadOnly], place: Argument("node"), value: "--no-logfile-per-isolate" },
    Switch { when: &[ReadOnly], place: Argument("node"), value: "--logfile={helpers}/v8.log" },
    Switch { when: &[], place: Argument("dart"), value: "--generate-perf-events-symbols" },
    Switch { when: &[], place: JAVA, value: "-XX:+PreserveFramePointer" },
    Switch { when: &[NoInlining], place: JAVA, value: "-XX:-Inline" },
    // Interpreted methods have no names, so compile after 16 calls instead of 256.
    Switch {
        when: &[NoInlining],
        place: JAVA,
        value: "-XX:Tier3InvocationThreshold=16 -XX:Tier0InvokeNotifyFreqLog=4",
    },
    Switch { when: &[Shim], place: JAVA, value: "-agentpath:{shim}" },
];

/// Scripts for what no variable can do, by file name. One may leave a `*.note` beside itself for the user.
pub(super) const HELPERS: &[(&str, &str)] = &[
    ("sitecustomize.py", include_str!("sitecustomize.py")),
    ("node-tidy.cjs", include_str!("node-tidy.cjs")),
    ("node-no-inlining.cjs", include_str!("node-no-inlining.cjs")),
];

/// Programs that run the command in their arguments.
pub(super) const LAUNCHERS: &[&str] = &[
    "chrt", "env", "ionice", "nice", "nohup", "numactl", "setarch", "setsid", "stdbuf", "taskset", "time",
    "timeout",
];
