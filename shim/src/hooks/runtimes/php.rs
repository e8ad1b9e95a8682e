//! PHP's JIT writes a perf map if a setting says so. The setting does not switch the JIT on.

use std::env;
use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;

use super::start;
use crate::settings::Switching;
use crate::sys;

pub(super) fn switch_on(_: Switching, arguments: &[&CStr]) {
    let Ok(program) = env::current_exe() else { return };
    let Some(name) = program.file_name().map(OsStrExt::as_bytes) else { return };
    let version = name.strip_prefix(b"php-fpm").or(name.strip_prefix(b"php"));
    let takes_settings =
        version.is_some_and(|version| version.iter().all(|byte| b"0123456789.".contains(byte)));
    let is_chosen =
        arguments.iter().any(|it| memchr::memmem::find(it.to_bytes(), b"opcache.jit_debug").is_some());
    if takes_settings && !is_chosen && sys::global_symbol(c"zend_execute").is_some() {
        start::again_with(&[c"-d", c"opcache.jit_debug=16"], &program, arguments);
    }
}
