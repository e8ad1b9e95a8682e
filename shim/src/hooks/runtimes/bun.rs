//! Bun writes a dump of its own if a variable says so. It aborts if it cannot, so no child may inherit the variable.

use std::ffi::CStr;

use super::known::Strings;
use super::start;
use crate::hooks::confinement;
use crate::settings::{self, Hook, Switching};

pub(super) fn switch_on(_: Switching, _: &[&CStr]) {
    let directory = settings::variable("JITPERF_DIR");
    if directory.is_empty() || !settings::variable("BUN_JSC_useJITDump").is_empty() || has_file_size_limit() {
        return;
    }
    if !Strings::of_program()
        .is_some_and(|strings| strings.have("useJITDump\0") && strings.have("jitDumpDirectory\0"))
    {
        return Hook::RuntimeLog
            .debug(format_args!("left Bun as it is, because this version has no useJITDump"));
    }
    start::set_variable(c"BUN_JSC_jitDumpDirectory", &directory);
    start::set_variable(c"BUN_JSC_useJITDump", "1");
    // An older Bun among the children would refuse to start with either.
    let variables = vec!["BUN_JSC_useJITDump=1".into(), format!("BUN_JSC_jitDumpDirectory={directory}")];
    confinement::keep_from_children(variables, start::SPENT);
}

fn has_file_size_limit() -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur != libc::RLIM_INFINITY
}
