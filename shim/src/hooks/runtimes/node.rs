//! V8's flags for its log are not allowed in `NODE_OPTIONS`, but Node exports the function that sets them.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;

use super::log_stream;
use crate::settings::{self, Hook, Switching};
use crate::sys;

/// Node refuses a snapshot that was made with other flags, and has no code to name without a JIT.
const LEAVE_ALONE: [&str; 4] =
    ["--snapshot-blob", "--build-snapshot", "--jitless", "--experimental-sea-config"];

pub(super) fn switch_on(switching: Switching, arguments: &[&CStr]) {
    let Some(set_flags) = sys::global_symbol(c"_ZN2v82V823SetFlagsFromCommandLineEPiPPcb") else { return };
    let variable = settings::variable("NODE_OPTIONS");
    let given = arguments.iter().filter_map(|it| it.to_str().ok()).chain(variable.split_whitespace());
    let given: Vec<_> = given.map(name_of).collect();
    if let Some(flag) = given.iter().find(|flag| LEAVE_ALONE.contains(&flag.as_str())) {
        return Hook::RuntimeLog.debug(format_args!("left Node as it is, because of {flag}"));
    }
    let mut flags =
        vec!["--interpreted-frames-native-stack".to_owned(), "--no-compact-code-space".to_owned()];
    if given.iter().any(|flag| writes_the_log(flag) || may_pause_the_log(flag)) {
        flags.push("--perf-basic-prof".into());
    }
    if !given.iter().any(|flag| writes_the_log(flag)) && log_stream::prepare() {
        flags.extend(["--log-code".into(), format!("--logfile={}", log_stream::V8_LOG)]);
    }
    if !switching.keeps_inlining {
        flags.extend(["--no-turbo-inlining".into(), "--no-maglev-inlining".into()]);
    }
    let flags: Vec<_> = flags.into_iter().filter_map(|flag| CString::new(flag).ok()).collect();
    let mut words = vec![c"node".as_ptr()];
    words.extend(flags.iter().map(|flag| flag.as_ptr()));
    let mut count = words.len() as c_int;
    // Asked to take the flags that it knows out of a command line, V8 passes over the others in silence.
    type SetFlags = unsafe extern "C" fn(count: &mut c_int, words: *mut *const c_char, takes_them_out: bool);
    // SAFETY: that is the type in the function's name, and V8 has not started yet. It copies the flags' values.
    unsafe { transmute::<*mut c_void, SetFlags>(set_flags.as_ptr())(&mut count, words.as_mut_ptr(), true) };
}

/// A flag of V8's without its value, in one spelling.
pub(super) fn name_of(flag: &str) -> String {
    flag.split('=').next().unwrap_or(flag).replace('_', "-")
}

/// A program may have flags such as `--log-level` of its own.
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

/// V8 logs nothing while its own CPU profiler runs. Its perf map goes on.
pub(super) fn may_pause_the_log(flag: &str) -> bool {
    flag.starts_with("--cpu-prof") || flag.starts_with("--inspect")
}
