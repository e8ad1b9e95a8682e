//! Deno exports nothing of V8, but takes its flags from a variable.

use std::ffi::CStr;

use super::known::Strings;
use super::{log_stream, node, start};
use crate::hooks::confinement;
use crate::settings::{self, Switching};

pub(super) fn switch_on(switching: Switching, arguments: &[&CStr]) {
    let users = settings::variable("DENO_V8_FLAGS");
    let lists =
        arguments.iter().filter_map(|it| it.to_str().ok()?.strip_prefix("--v8-flags=")).chain([&*users]);
    let mut given = lists.flat_map(|list| list.split(',')).map(node::name_of);
    if given.any(|flag| node::writes_the_log(&flag) || flag == "--jitless") || !log_stream::prepare() {
        return;
    }
    let logfile = format!("--logfile={}", log_stream::V8_LOG);
    let mut flags =
        vec!["--interpreted-frames-native-stack", "--no-compact-code-space", "--log-code", &logfile];
    if arguments.iter().filter_map(|it| it.to_str().ok()).any(node::may_pause_the_log) {
        flags.push("--perf-basic-prof");
    }
    if !switching.keeps_inlining {
        flags.extend(["--no-turbo-inlining", "--no-maglev-inlining"]);
    }
    let Some(strings) = Strings::of_program() else { return };
    flags.retain(|flag| strings.have_flag(flag));
    if flags.is_empty() {
        return;
    }
    let mut ours = flags.join(",");
    if !users.is_empty() {
        ours += ",";
    }
    start::set_variable(c"DENO_V8_FLAGS", &format!("{ours}{users}"));
    // A child without this library would write the log to a file.
    let replacement = if users.is_empty() { start::SPENT } else { "DENO_V8_FLAGS=" };
    confinement::keep_from_children(vec![format!("DENO_V8_FLAGS={ours}")], replacement);
}

/// Unless it may run anything, Deno refuses to start a program while `LD_PRELOAD` is set. Its children then go
/// without this library.
pub(super) fn allow_children(arguments: &[&CStr]) {
    let has = |words: &[&CStr]| arguments.iter().any(|argument| words.contains(argument));
    let is_limited =
        |it: &&CStr| [&b"--allow-run="[..], b"--deny-run"].iter().any(|flag| it.to_bytes().starts_with(flag));
    let may_run_anything = has(&[c"-A", c"--allow-all", c"--allow-run"])
        || matches!(arguments.get(1), Some(&it) if it == c"task" || it == c"eval");
    if !may_run_anything || arguments.iter().any(is_limited) {
        // SAFETY: it is the environment, and the runtime has started no thread yet.
        unsafe { confinement::withdraw_library(confinement::environ, |_| true) };
    }
}
