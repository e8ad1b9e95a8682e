//! V8, the engine of Node and Deno.
//!
//! A Node whose objects are known tells of its code in events: see `isolates` and `events`. Deno and any other Node get
//! flags that make V8 write its `log`.

mod events;
mod files;
pub(super) mod isolates;
pub(super) mod log;

use std::ffi::c_char;

use libc::FILE;

use super::RuntimeHooks;

/// Gives each interpreted function a native frame of its own.
pub(super) const INTERPRETED_FRAMES_FLAG: &str = "--interpreted-frames-native-stack";
/// The second flag keeps code from moving.
pub(super) const STACK_FLAGS: [&str; 2] = [INTERPRETED_FRAMES_FLAG, "--no-compact-code-space"];
pub(super) const PERF_MAP_FLAG: &str = "--perf-basic-prof";
pub(super) const NO_INLINING_FLAGS: [&str; 2] = ["--no-turbo-inlining", "--no-maglev-inlining"];

pub(super) struct V8;

impl RuntimeHooks for V8 {
    #[inline]
    unsafe fn replace_stream(path: *const c_char) -> Option<*mut FILE> {
        // SAFETY: the caller gives null or a string.
        unsafe { log::open_if_named(path) }
    }
}

/// A flag without its value, and with `-` for each `_`. V8 accepts both spellings.
pub(super) fn flag_name(flag: &str) -> String {
    flag.split('=').next().unwrap_or(flag).replace('_', "-")
}

/// Whether the flag makes V8 write its log. A prefix is not enough to tell, since a program may have flags such as
/// `--log-level` of its own.
pub(super) fn writes_the_log(flag: &str) -> bool {
    const KINDS: [&str; 12] = [
        "all",
        "code",
        "code-disassemble",
        "deopt",
        "feedback-vector",
        "function-events",
        "ic",
        "internal-timer-events",
        "maps",
        "source-code",
        "source-position",
        "timer-events",
    ];
    ["--prof", "--prof-cpp", "--log", "--logfile"].contains(&flag)
        || flag.strip_prefix("--log-").is_some_and(|kind| KINDS.contains(&kind))
}

/// Whether the flag starts V8's own CPU profiler with the program.
pub(super) fn starts_its_profiler(flag: &str) -> bool {
    ["--cpu-prof", "--prof"].contains(&flag)
}

/// Whether the flag may start V8's own CPU profiler. While that runs, V8 writes its perf map but not its log.
pub(super) fn may_pause_the_log(flag: &str) -> bool {
    flag.starts_with("--cpu-prof") || flag.starts_with("--inspect")
}
