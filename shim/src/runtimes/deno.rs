//! Deno exports nothing of V8, but takes V8's flags from a variable.

use std::ffi::CStr;

use super::support::{ProgramStrings, start};
use super::{RuntimeHooks, v8};
use crate::hooks::confinement;
use crate::settings::{self, Switching};

pub(super) struct Deno;

impl RuntimeHooks for Deno {
    #[inline]
    fn is_program(name: &[u8]) -> bool {
        matches!(name, b"deno")
    }

    /// Unless it may run anything, Deno refuses to start a program while `LD_PRELOAD` is set. Its children then go
    /// without this library.
    fn make_harmless(arguments: &[&CStr]) {
        if !may_run_anything(arguments) {
            // SAFETY: `environ` is the environment, and the runtime has started no thread yet.
            unsafe { confinement::withdraw_library(confinement::environ, |_| true) };
        }
    }

    fn switch_on(switching: Switching, arguments: &[&CStr]) {
        let users_flags = settings::variable("DENO_V8_FLAGS");
        if rules_out_our_log(arguments, &users_flags) || !v8::log::prepare() {
            return;
        }
        let mut flags = Vec::from(v8::STACK_FLAGS);
        flags.extend(v8::log::FLAGS);
        if arguments.iter().filter_map(|argument| argument.to_str().ok()).any(v8::may_pause_the_log) {
            flags.push(v8::PERF_MAP_FLAG);
        }
        if !switching.keeps_inlining {
            flags.extend(v8::NO_INLINING_FLAGS);
        }
        let Some(strings) = ProgramStrings::read() else { return };
        flags.retain(|flag| strings.contain_flag(flag));
        if !flags.is_empty() {
            prepend_flags(&flags, &users_flags);
        }
    }
}

fn may_run_anything(arguments: &[&CStr]) -> bool {
    let allows_all =
        arguments.iter().any(|argument| [c"-A", c"--allow-all", c"--allow-run"].contains(argument));
    let needs_no_permission = arguments.get(1).is_some_and(|command| [c"task", c"eval"].contains(command));
    let sets_limits = arguments.iter().any(|argument| {
        let argument = argument.to_bytes();
        argument.starts_with(b"--allow-run=") || argument.starts_with(b"--deny-run")
    });
    (allows_all || needs_no_permission) && !sets_limits
}

/// Whether the user's flags for V8 put its log to another use, or switch its JIT off.
fn rules_out_our_log(arguments: &[&CStr], users_flags: &str) -> bool {
    let lists = arguments.iter().filter_map(|argument| argument.to_str().ok()?.strip_prefix("--v8-flags="));
    let mut names = lists.chain([users_flags]).flat_map(|list| list.split(',')).map(v8::flag_name);
    names.any(|name| v8::writes_the_log(&name) || name == "--jitless")
}

/// Puts `flags` ahead of the user's in the variable, for this process only. A child without this library would write
/// the log to a file.
fn prepend_flags(flags: &[&str], users_flags: &str) {
    let mut prefix = flags.join(",");
    if !users_flags.is_empty() {
        prefix += ",";
    }
    start::set_variable(c"DENO_V8_FLAGS", &format!("{prefix}{users_flags}"));
    let replacement = if users_flags.is_empty() { start::SPENT } else { "DENO_V8_FLAGS=" };
    confinement::keep_from_children(vec![format!("DENO_V8_FLAGS={prefix}")], replacement);
}
