//! Dart takes flags only on its command line, so the process starts again with more.

use std::env;
use std::ffi::CStr;

use super::known::Strings;
use super::{dart_log, start};
use crate::settings::Switching;
use crate::sys;

const PERF_MAP: &CStr = c"--generate-perf-events-symbols";

/// Only the listing of optimised code has its source positions and its inlined functions.
const LISTING: [&CStr; 3] = [c"--disassemble-optimized", c"--trace-source-positions", dart_log::FLAG];

pub(super) fn switch_on(switching: Switching, arguments: &[&CStr]) {
    let Ok(program) = env::current_exe() else { return };
    // Newer SDKs have a `dart` that compiles nothing itself, and starts `dartvm`.
    let is_vm = program.ends_with("dartvm")
        || (program.ends_with("dart") && !program.with_file_name("dartvm").exists());
    if !is_vm || sys::global_symbol(c"Dart_SetVMFlags").is_none() {
        return;
    }
    if arguments.contains(&dart_log::FLAG) {
        return dart_log::expect();
    }
    // The user's own listings and traces go to the same log.
    let logs = |argument: &&CStr| {
        ["--disassemble", "--trace", "--print", "--redirect"]
            .iter()
            .any(|it| argument.to_bytes().starts_with(it.as_bytes()))
    };
    let options = arguments[1..].iter().take_while(|argument| argument.to_bytes().starts_with(b"-"));
    let Some(strings) = Strings::of_program() else { return };
    let knows = |flag: &CStr| strings.have_flag(&flag.to_string_lossy());
    let mut flags = Vec::new();
    if !arguments.contains(&PERF_MAP) && knows(PERF_MAP) {
        flags.push(PERF_MAP);
    }
    if switching.keeps_inlining
        && !options.copied().any(|option| logs(&option))
        && LISTING.into_iter().all(knows)
    {
        flags.extend(LISTING);
    }
    if !flags.is_empty() {
        start::again_with(&flags, &program, arguments);
    }
}
