//! Finds PHP in the process, and has the [`sampler`] read its frames at each sample.
//!
//! PHP's JIT also writes a perf map if a setting says so. The setting does not switch the JIT on.

use std::env;
use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jitperf_chain::ChainWalker;

use super::RuntimeHooks;
use super::support::start;
use crate::sampler::{self, Rank};
use crate::settings::Switching;
use crate::sys::{self, LoadedLibrary};

pub(super) struct Php;

impl RuntimeHooks for Php {
    fn start_interpreter_in(library: &LoadedLibrary) -> Option<()> {
        let php = jitperf_php::Php::identify(&sampler::own_space(), library.if_program_or_named(b"libphp")?)?;
        sampler::start::<ChainWalker<_>>(php.ok(), Rank::Main)
    }

    #[inline]
    fn is_program(name: &[u8]) -> bool {
        matches!(name, [b'p', b'h', b'p', ..])
    }

    fn switch_on(_: Switching, arguments: &[&CStr]) {
        let Ok(program) = env::current_exe() else { return };
        if takes_settings(&program)
            && !user_has_chosen(arguments)
            && sys::global_symbol(c"zend_execute").is_some()
        {
            start::again_with(&[c"-d", c"opcache.jit_debug=16"], &program, arguments);
        }
    }
}

/// Whether the program is `php` or `php-fpm`, with or without a version. These take a setting after `-d`.
fn takes_settings(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().as_bytes();
    let Some(version) = name.strip_prefix(b"php-fpm").or(name.strip_prefix(b"php")) else { return false };
    version.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.')
}

fn user_has_chosen(arguments: &[&CStr]) -> bool {
    arguments.iter().any(|argument| memchr::memmem::find(argument.to_bytes(), b"opcache.jit_debug").is_some())
}
