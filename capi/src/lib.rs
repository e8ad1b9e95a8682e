//! The C interface of jitperf's agent. `include/jitperf.h` documents it.
//!
//! A `cdylib` that links this crate (`use jitperf as _;`) exports the same symbols, and they use its own
//! [`Agent::global`].
#![allow(unsafe_code)]
#![allow(clippy::missing_safety_doc, reason = "each pointer is null or what the header says")]

mod argument;
mod declaration;
mod function;
mod observer;
mod outcome;
mod resolve;
mod settings;
mod source;
mod steps;

use std::ffi::{c_char, c_int, c_void};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::ptr;

pub use declaration::CDeclaration;
pub use function::CFunction;
use jitperf_agent::{Agent, Error, FunctionId, Trampoline};
use jitperf_guest::NoCancel;
#[doc(hidden)]
pub use observer::{OBSERVER, Observer};
use outcome::status;
pub use resolve::{CFrame, Visitor, jitperf_resolve};
pub use settings::CSettings;

/// Whether functions are being logged.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_enabled() -> c_int {
    (observer::allows_logging() && Agent::global().is_ok_and(Agent::is_enabled)).into()
}

/// A byte that is 0 while functions may be being logged. While it is not, the header needs no call.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_state_() -> *const u8 {
    static NEVER: u8 = 1;
    if observer::allows_logging() { Agent::global().map_or(&NEVER, Agent::state_address) } else { &NEVER }
}

/// Logs a function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_log(function: *const CFunction) -> c_int {
    status(|| {
        let mut widened = None;
        // SAFETY: the caller's promise covers the struct and what it points at.
        unsafe { argument::sized(function, &mut widened)?.log() }
    })
}

/// Logs that a function has moved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_moved(id: *mut FunctionId, new_address: usize) -> c_int {
    status(|| {
        // SAFETY: the caller's promise.
        let id = unsafe { id.as_mut() }.ok_or(Error::Invalid("the id is null"))?;
        *id = Agent::global()?.moved(*id, new_address as u64)?;
        Ok(())
    })
}

/// Logs that a function is gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_freed(id: *mut FunctionId) -> c_int {
    status(|| {
        // SAFETY: the caller's promise.
        let id = unsafe { id.as_mut() }.ok_or(Error::Invalid("the id is null"))?;
        Ok(Agent::global()?.freed(std::mem::take(id))?)
    })
}

/// Whether the VM should log the code that it has.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_wants_replay() -> c_int {
    (observer::allows_logging() && Agent::global().is_ok_and(Agent::wants_replay)).into()
}

/// The address of a native frame for an interpreted function, or else of code that makes no frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_trampoline_for(
    name: *const c_char,
    file: *const c_char,
    line: u32,
) -> usize {
    let mut trampoline = Trampoline::default();
    status(|| {
        // SAFETY: the caller's promise.
        let (name, file) = unsafe { (argument::string(name), argument::string(file)) };
        if observer::allows_logging() {
            let name = name.ok_or(Error::Invalid("name is null"))?;
            trampoline = Agent::global()?.trampoline(name, file.unwrap_or_default(), line)?;
        }
        Ok(())
    });
    trampoline.address()
}

/// Gives a trampoline back.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_trampoline_release(trampoline: usize) {
    status(|| {
        Agent::global()?.release_at(trampoline);
        Ok(())
    });
}

/// Tells profilers where the interpreter's frames are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_declare_frames(declaration: *const CDeclaration) -> c_int {
    status(|| {
        let mut widened = None;
        // SAFETY: the caller's promise.
        let declaration = unsafe { argument::sized(declaration, &mut widened) }?.declaration();
        let declaration = declaration.ok_or(Error::Invalid("the declaration's stride is beyond 2 GiB"))?;
        if observer::allows_logging() { Ok(Agent::global()?.declare_frames(&declaration)?) } else { Ok(()) }
    })
}

/// Gives the structure from which the declaration's routes start in this thread.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_set_root(root: *const c_void) {
    if let Ok(agent) = Agent::global() {
        agent.set_root(root);
    }
}

/// Gives the settings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_configure(settings: *const CSettings) -> c_int {
    status(|| {
        // SAFETY: the caller's promise covers the struct and what it points at.
        Agent::configure(unsafe { argument::sized(settings, &mut None)?.settings() }?)?;
        Ok(())
    })
}

/// Makes the dump now.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_open() -> c_int {
    status(|| if observer::allows_logging() { Ok(Agent::global()?.open_even_if_off()?) } else { Ok(()) })
}

/// Makes a copy of the descriptor the dump.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_open_descriptor(fd: c_int) -> c_int {
    status(|| {
        const NOT_OPEN: Error = Error::Invalid("the descriptor is not open");
        // SAFETY: it is only duplicated, which the kernel checks.
        let given = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) }).ok_or(NOT_OPEN)?;
        let _no_cancel = NoCancel::new();
        let copy = given.try_clone_to_owned().map_err(|error| match error.raw_os_error() {
            Some(libc::EBADF) | None => NOT_OPEN,
            Some(errno) => Error::Exhausted(errno),
        })?;
        if observer::allows_logging() { Ok(Agent::global()?.open_file(copy.into())?) } else { Ok(()) }
    })
}

/// Switches logging on or off.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_set_enabled(enabled: c_int) {
    if let Ok(agent) = Agent::global() {
        agent.set_enabled(enabled != 0);
    }
}

/// The failure that stopped logging, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_failure() -> c_int {
    status(|| Agent::global()?.failure().map_or(Ok(()), |failure| Err(failure.clone().into())))
}

/// Why this thread's last failed call failed.
#[unsafe(no_mangle)]
pub extern "C" fn jitperf_error_message() -> *const c_char {
    outcome::message()
}

/// Copies the dump's path, and gives its length.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn jitperf_path(buffer: *mut c_char, size: usize) -> usize {
    let path = Agent::global().ok().and_then(Agent::path).unwrap_or_default();
    let path = path.as_os_str().as_bytes();
    if !buffer.is_null() && size > 0 {
        let length = path.len().min(size - 1);
        // SAFETY: the caller promises room for `size` bytes.
        unsafe {
            ptr::copy_nonoverlapping(path.as_ptr(), buffer.cast(), length);
            buffer.add(length).write(0);
        }
    }
    path.len()
}

/// The header's `struct jitperf_api_`. Only ever add to its end.
#[repr(C)]
struct Api {
    struct_size: usize,
    state: extern "C" fn() -> *const u8,
    log: unsafe extern "C" fn(*const CFunction) -> c_int,
    moved: unsafe extern "C" fn(*mut FunctionId, usize) -> c_int,
    configure: unsafe extern "C" fn(*const CSettings) -> c_int,
    open: extern "C" fn() -> c_int,
    set_enabled: extern "C" fn(c_int),
    failure: extern "C" fn() -> c_int,
    error_message: extern "C" fn() -> *const c_char,
    path: unsafe extern "C" fn(*mut c_char, usize) -> usize,
    enabled: extern "C" fn() -> c_int,
    freed: unsafe extern "C" fn(*mut FunctionId) -> c_int,
    wants_replay: extern "C" fn() -> c_int,
    open_descriptor: unsafe extern "C" fn(c_int) -> c_int,
    trampoline_for: unsafe extern "C" fn(*const c_char, *const c_char, u32) -> usize,
    trampoline_release: extern "C" fn(usize),
    resolve: unsafe extern "C" fn(*const usize, usize, Visitor, *mut c_void) -> c_int,
    declare_frames: unsafe extern "C" fn(*const CDeclaration) -> c_int,
    set_root: extern "C" fn(*const c_void),
}

/// The one symbol that the header looks up.
#[unsafe(export_name = "jitperf_api_v1")]
static API: Api = Api {
    struct_size: size_of::<Api>(),
    state: jitperf_state_,
    log: jitperf_log,
    moved: jitperf_moved,
    configure: jitperf_configure,
    open: jitperf_open,
    set_enabled: jitperf_set_enabled,
    failure: jitperf_failure,
    error_message: jitperf_error_message,
    path: jitperf_path,
    enabled: jitperf_enabled,
    freed: jitperf_freed,
    wants_replay: jitperf_wants_replay,
    open_descriptor: jitperf_open_descriptor,
    trampoline_for: jitperf_trampoline_for,
    trampoline_release: jitperf_trampoline_release,
    resolve: jitperf_resolve,
    declare_frames: jitperf_declare_frames,
    set_root: jitperf_set_root,
};
