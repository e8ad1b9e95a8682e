//! Bun writes a dump of its own if a variable says so. It aborts if it cannot, so no child may inherit the variable.

use std::ffi::CStr;

use super::RuntimeHooks;
use super::support::{ProgramStrings, start};
use crate::hooks::confinement;
use crate::settings::{self, Hook, Switching};

pub(super) struct Bun;

impl RuntimeHooks for Bun {
    #[inline]
    fn is_program(name: &[u8]) -> bool {
        matches!(name, b"bun" | b"bun.exe" | b"bunx" | b"bun-profile")
    }

    fn switch_on(_: Switching, _: &[&CStr]) {
        let directory = settings::variable("JITPERF_DIR");
        if directory.is_empty() || user_has_chosen() || has_file_size_limit() {
            return;
        }
        if !can_write_a_dump() {
            Hook::RuntimeLog.debug(format_args!("left Bun as it is, because this version has no useJITDump"));
            return;
        }
        start::set_variable(c"BUN_JSC_jitDumpDirectory", &directory);
        start::set_variable(c"BUN_JSC_useJITDump", "1");
        // An older Bun among the children would refuse to start with either variable.
        let variables = vec!["BUN_JSC_useJITDump=1".into(), format!("BUN_JSC_jitDumpDirectory={directory}")];
        confinement::keep_from_children(variables, start::SPENT);
    }
}

fn user_has_chosen() -> bool {
    !settings::variable("BUN_JSC_useJITDump").is_empty()
}

fn can_write_a_dump() -> bool {
    let Some(strings) = ProgramStrings::read() else { return false };
    strings.contain("useJITDump\0") && strings.contain("jitDumpDirectory\0")
}

fn has_file_size_limit() -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur != libc::RLIM_INFINITY
}
