//! Bun writes a dump of its own if a variable says so. It aborts if it cannot, so no child may inherit the variable.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use jitperf_guest::keeping_errno;

use super::RuntimeHooks;
use super::support::{ProgramStrings, start};
use crate::hooks::confinement;
use crate::settings::{self, Hook, Switching};
use crate::sys::{self, DeviceAndInode};

/// The directory in which we have asked Bun to write its dump.
static DIRECTORY: OnceLock<String> = OnceLock::new();
static DUMP: OnceLock<DeviceAndInode> = OnceLock::new();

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
        DIRECTORY.get_or_init(|| directory);
    }

    #[inline]
    fn file_opened(path: &[u8], fd: c_int) {
        if let Some(directory) = DIRECTORY.get()
            && path.starts_with(directory.as_bytes())
            && path.ends_with(b".dump")
            && let Some(identity) = keeping_errno(|| sys::file_identity(fd))
        {
            DUMP.get_or_init(|| identity);
        }
    }

    /// Bun logs from a queue, and waits for the disk after each function. On a busy disk the queue falls behind by
    /// seconds, and what is in it when Bun exits is never logged.
    #[inline]
    fn needs_no_sync(fd: c_int) -> bool {
        DUMP.get().is_some_and(|&dump| keeping_errno(|| sys::file_identity(fd)) == Some(dump))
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
