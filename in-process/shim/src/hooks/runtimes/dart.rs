//! Dart takes flags only on its command line, so the process starts again with one more.

use std::env;
use std::ffi::CStr;

use super::start;
use crate::settings::Switching;
use crate::sys;

const PERF_MAP: &CStr = c"--generate-perf-events-symbols";

pub(super) fn switch_on(_: Switching, arguments: &[&CStr]) {
    let Ok(program) = env::current_exe() else { return };
    // Newer SDKs have a `dart` that compiles nothing itself, and starts `dartvm`.
    let is_vm = program.ends_with("dartvm")
        || (program.ends_with("dart") && !program.with_file_name("dartvm").exists());
    if !is_vm || arguments.contains(&PERF_MAP) || sys::global_symbol(c"Dart_SetVMFlags").is_none() {
        return;
    }
    start::again_with(&[PERF_MAP], &program, arguments);
}
