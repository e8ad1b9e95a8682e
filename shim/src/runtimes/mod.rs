//! All that the library knows of particular runtimes. Each has a module here, and a row in `for_each_runtime!`.
//!
//! A runtime is switched on from inside its own process, so that no other program inherits a switch. The module
//! `support` has the tools for that, and [`crate::sampler`] has those for reading an interpreter's frames.
#![allow(unsafe_code)]

mod bun;
mod cpython;
mod dart;
mod declared;
mod deno;
mod erlang;
mod hotspot;
mod lua;
mod node;
mod php;
mod ruby;
mod support;
mod v8;

use std::ffi::{CStr, c_char, c_int};

use libc::FILE;

use crate::guard::as_guest;
use crate::settings::{self, Hook, Switching};
use crate::sys::{self, LoadedLibrary};

/// Runs `$body` once for each runtime, in this order, with `$R` as the runtime's type.
///
/// The list is a macro and not an array, because every process runs it at its start and at each `write`. This way a
/// method that a runtime lacks costs nothing, and the loader has no table of pointers to relocate.
macro_rules! for_each_runtime {
    ($R:ident => $body:expr) => {
        for_each_runtime!($R => $body, [
            bun::Bun,
            cpython::CpythonRuntime,
            dart::Dart,
            deno::Deno,
            hotspot::Hotspot,
            lua::Lua,
            node::Node,
            php::Php,
            ruby::Ruby,
            v8::V8,
            // Erlang ignores the program's name, so the runtimes that go by the name come first.
            erlang::Erlang,
        ])
    };
    ($R:ident => $body:expr, [$($runtime:ty,)*]) => {
        $({
            type $R = $runtime;
            $body;
        })*
    };
}

/// The moments at which a runtime can act. Each method does nothing by default.
///
/// A runtime may also export functions that the host calls, from an `exports` module of its own.
trait RuntimeHooks {
    /// Runs before `main` in every process, so it must cost next to nothing where the runtime is absent.
    fn at_load() {}

    /// The same, but after the process's timers have started.
    fn before_main() {}

    /// Starts the sampler if this file holds the runtime's interpreter. The file has just called a function that
    /// interpreters call at their start. This runs inside [`as_guest`], and only if a recorder listens.
    fn start_interpreter_in(_library: &LoadedLibrary) -> Option<()> {
        None
    }

    /// Whether this process may be the runtime. `name` is the last component of its first argument.
    ///
    /// This too runs in every process. Compare with a pattern, since `==` may call libc and cost a symbol's look-up.
    fn is_program(_name: &[u8]) -> bool {
        false
    }

    /// Undoes any harm that this library's mere presence does to the program. It runs if `is_program` holds.
    fn make_harmless(_arguments: &[&CStr]) {}

    /// Makes the runtime tell of its code. It runs next, if `jitperf record` wants runtimes switched on.
    fn switch_on(_switching: Switching, _arguments: &[&CStr]) {}

    /// A stream for `fopen` to return instead of opening `path`, which must be null or a string.
    unsafe fn replace_stream(_path: *const c_char) -> Option<*mut FILE> {
        None
    }

    /// The host has opened `path` for writing.
    fn file_opened(_path: &[u8], _fd: c_int) {}

    /// Whether `fd` is the runtime's log. Every `write` of every process asks this.
    fn is_log(_fd: c_int) -> bool {
        false
    }

    /// The host is about to write the `size` bytes at `address` to the runtime's log.
    fn log_written(_address: usize, _size: usize) {}

    /// Whether `fd` is a temporary log that we have asked for, and that the host would write through to the disk.
    fn needs_no_sync(_fd: c_int) -> bool {
        false
    }

    /// The host has named this code in its perf map. This runs inside [`as_guest`].
    fn perf_map_line(_name: &[u8], _address: usize, _size: usize) {}
}

/// The runtimes' share of the library's constructor. `count` and `arguments` must be those of `main`.
#[inline]
pub(crate) unsafe fn at_load(count: c_int, arguments: *const *const c_char) {
    for_each_runtime!(R => R::at_load());
    if count < 1 {
        return;
    }
    // SAFETY: the caller's promise.
    let argument = |index| unsafe { CStr::from_ptr(*arguments.add(index)) };
    let name = sys::file_name(argument(0).to_bytes());
    if let Some(start) = find_start(name) {
        let arguments: Vec<_> = (0..count as usize).map(argument).collect();
        start(&arguments);
    }
}

/// See [`RuntimeHooks::before_main`].
#[inline]
pub(crate) fn before_main() {
    for_each_runtime!(R => R::before_main());
}

/// See [`RuntimeHooks::start_interpreter_in`].
pub(crate) fn start_interpreter_in(library: &LoadedLibrary) -> Option<()> {
    for_each_runtime!(R => if R::start_interpreter_in(library).is_some() {
        return Some(());
    });
    None
}

/// The [`start`] of the first runtime that a program with this name may be.
#[inline]
fn find_start(name: &[u8]) -> Option<fn(&[&CStr])> {
    for_each_runtime!(R => if R::is_program(name) {
        return Some(start::<R>);
    });
    None
}

#[cold]
fn start<R: RuntimeHooks>(arguments: &[&CStr]) {
    R::make_harmless(arguments);
    let switching = as_guest(|| settings::switching().filter(|_| Hook::RuntimeLog.is_on()));
    if let Some(switching) = switching.flatten() {
        // This runs outside `as_guest`, which blocks signals. They would stay blocked after an `exec`.
        jitperf_guest::keeping_errno(|| R::switch_on(switching, arguments));
    }
}

/// See [`RuntimeHooks::replace_stream`]. `path` must be null or a string.
#[inline]
pub(crate) unsafe fn replace_stream(path: *const c_char) -> Option<*mut FILE> {
    // SAFETY: the caller's promise.
    unsafe {
        for_each_runtime!(R => if let Some(stream) = R::replace_stream(path) {
            return Some(stream);
        });
    }
    None
}

/// See [`RuntimeHooks::file_opened`].
#[inline]
pub(crate) fn file_opened(path: &[u8], fd: c_int) {
    for_each_runtime!(R => R::file_opened(path, fd));
}

/// Whether `fd` is the log of some runtime.
#[inline]
pub(crate) fn is_log(fd: c_int) -> bool {
    for_each_runtime!(R => if R::is_log(fd) {
        return true;
    });
    false
}

/// See [`RuntimeHooks::needs_no_sync`].
#[inline]
pub(crate) fn needs_no_sync(fd: c_int) -> bool {
    for_each_runtime!(R => if R::needs_no_sync(fd) {
        return true;
    });
    false
}

/// Shows the `size` bytes at `address` to the runtime whose log `fd` is, if there is such a runtime.
pub(crate) fn log_written(fd: c_int, address: usize, size: usize) {
    for_each_runtime!(R => if R::is_log(fd) {
        R::log_written(address, size);
    });
}

/// See [`RuntimeHooks::perf_map_line`].
pub(crate) fn perf_map_line(name: &[u8], address: usize, size: usize) {
    for_each_runtime!(R => R::perf_map_line(name, address, size));
}
