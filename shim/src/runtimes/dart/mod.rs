//! Dart takes flags only on its command line, so the process starts again with more flags.
//!
//! Names come from Dart's perf map. Lines and inlined functions come from its [`listing`] of optimised code.

mod listing;

use std::env;
use std::ffi::{CStr, c_int};
use std::path::Path;

use super::RuntimeHooks;
use super::support::{ProgramStrings, start};
use crate::settings::Switching;
use crate::sys;

const PERF_MAP_FLAG: &CStr = c"--generate-perf-events-symbols";
const LISTING_FLAGS: [&CStr; 3] =
    [c"--disassemble-optimized", c"--trace-source-positions", listing::REDIRECT_FLAG];

pub(super) struct Dart;

impl RuntimeHooks for Dart {
    #[inline]
    fn is_program(name: &[u8]) -> bool {
        matches!(name, b"dart" | b"dartvm")
    }

    fn switch_on(switching: Switching, arguments: &[&CStr]) {
        let Ok(program) = env::current_exe() else { return };
        if !is_the_vm(&program) {
            return;
        }
        let has_started_again = arguments.contains(&listing::REDIRECT_FLAG);
        if has_started_again {
            listing::expect();
            return;
        }
        let Some(strings) = ProgramStrings::read() else { return };
        let is_known = |flag: &CStr| strings.contain_flag(&flag.to_string_lossy());
        let mut flags = Vec::new();
        if !arguments.contains(&PERF_MAP_FLAG) && is_known(PERF_MAP_FLAG) {
            flags.push(PERF_MAP_FLAG);
        }
        if switching.keeps_inlining
            && !user_wants_the_log(arguments)
            && LISTING_FLAGS.into_iter().all(is_known)
        {
            flags.extend(LISTING_FLAGS);
        }
        if !flags.is_empty() {
            start::again_with(&flags, &program, arguments);
        }
    }

    #[inline]
    fn file_opened(path: &[u8], fd: c_int) {
        listing::file_opened(path, fd);
    }

    #[inline]
    fn is_log(fd: c_int) -> bool {
        listing::is_open_as(fd)
    }

    fn log_written(address: usize, size: usize) {
        listing::read(address, size);
    }

    fn perf_map_line(name: &[u8], address: usize, size: usize) {
        listing::note_name(name, address, size);
    }
}

fn is_the_vm(program: &Path) -> bool {
    // Newer SDKs have a `dart` that compiles nothing itself, and starts `dartvm`.
    let has_the_name = program.ends_with("dartvm")
        || (program.ends_with("dart") && !program.with_file_name("dartvm").exists());
    has_the_name && sys::global_symbol(c"Dart_SetVMFlags").is_some()
}

/// The user's own listings and traces go to the same log as ours, and would be lost with it.
fn user_wants_the_log(arguments: &[&CStr]) -> bool {
    const PREFIXES: [&[u8]; 4] = [b"--disassemble", b"--trace", b"--print", b"--redirect"];
    let arguments = arguments[1..].iter().map(|argument| argument.to_bytes());
    let mut vm_options = arguments.take_while(|argument| argument.starts_with(b"-"));
    vm_options.any(|option| PREFIXES.iter().any(|prefix| option.starts_with(prefix)))
}
