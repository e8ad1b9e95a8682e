//! Has each isolate of a Node tell us of its code, through V8's `JitCodeEventHandler`.
//!
//! That needs no flag, so V8 goes on accepting its code caches and snapshots. But nothing tells a library of a new isolate.
//! So this file exports `getpid`, which Node calls in each isolate before any of the program's code, to set `process.pid`.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;
use std::{mem, ptr};

use jitperf_chain::LoadedBinary;
use jitperf_v8::Layout;

use super::events::{self, Event};
use crate::guard::as_guest;
use crate::sampler;
use crate::sys::{self, LoadedLibrary, cpu};

/// In bytes of a function that only calls another.
const SIZE_OF_A_WRAPPER: usize = 32;

type Isolate = *mut c_void;
type InterruptCallback = unsafe extern "C" fn(Isolate, *mut c_void);

/// The functions of V8's public interface that are needed.
struct Interface {
    try_get_current: unsafe extern "C" fn() -> Isolate,
    in_context: unsafe extern "C" fn(Isolate) -> bool,
    request_interrupt: unsafe extern "C" fn(Isolate, InterruptCallback, *mut c_void),
    set_handler: unsafe extern "C" fn(Isolate, c_int, unsafe extern "C" fn(&Event)),
    /// Node 18 keeps the current isolate under a key of pthreads, and answers with another library's data until it has made
    /// that key. This is the address of the key that it makes next, which cannot be 0.
    later_key: Option<usize>,
    /// Node's own code, and the function of libuv through which it may call `getpid`.
    callers: [Range<usize>; 2],
}

static INTERFACE: OnceLock<Interface> = OnceLock::new();

thread_local! {
    /// The last isolate that this thread has asked to interrupt. V8's helper threads enter isolates too, and may ask again.
    static INTERRUPTED: Cell<Isolate> = const { Cell::new(ptr::null_mut()) };
    /// The isolate that this thread runs, once it has our handler.
    static FOLLOWED: Cell<Isolate> = const { Cell::new(ptr::null_mut()) };
}

/// Prepares to follow the isolates to come. Returns `None` if this version of V8 is not known.
pub(crate) fn follow_isolates() -> Option<()> {
    let program = LoadedLibrary::program();
    let symbol = |name: &CStr| Some(sys::global_symbol(name)?.as_ptr());
    let layout = Layout::identify(&sampler::own_space(), |name| LoadedBinary::symbol(&program, name))?;
    let try_get_current = symbol(c"_ZN2v87Isolate13TryGetCurrentEv")?;
    let library = LoadedLibrary::at(try_get_current.addr())?;
    let in_libuv = symbol(c"uv_os_getpid")?.addr();
    let callers = [library.extent()?, in_libuv..in_libuv + SIZE_OF_A_WRAPPER];
    // SAFETY: the mangled names say that the functions have these types.
    #[expect(clippy::missing_transmute_annotations, reason = "the fields have the types")]
    let interface = unsafe {
        Interface {
            callers,
            try_get_current: mem::transmute(try_get_current),
            in_context: mem::transmute(symbol(c"_ZN2v87Isolate9InContextEv")?),
            request_interrupt: mem::transmute(symbol(c"_ZN2v87Isolate16RequestInterruptEPFvPS0_PvES2_")?),
            set_handler: mem::transmute(symbol(
                c"_ZN2v87Isolate22SetJitCodeEventHandlerENS_19JitCodeEventOptionsEPFvPKNS_12JitCodeEventEE",
            )?),
            later_key: symbol(c"_ZN2v88internal7Isolate28per_isolate_thread_data_key_E")
                .map(|key| key.addr()),
        }
    };
    events::prepare(layout, library);
    INTERFACE.set(interface).ok()
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getpid() -> libc::pid_t {
    naked_asm!(cpu::jump_with_caller!(), sym get_pid)
}

/// This makes the system call itself, as libc's does. A look-up of that function would not be safe in a signal's handler.
extern "C" fn get_pid(_no_argument: usize, caller: usize) -> libc::pid_t {
    // Any other caller may be a signal's handler, as our sampler is, and V8 must not be called there.
    if let Some(interface) = INTERFACE.get()
        && interface.callers.iter().any(|code| code.contains(&caller))
    {
        interface.follow_current_isolate();
    }
    // SAFETY: the call takes no argument, and cannot fail.
    unsafe { libc::syscall(libc::SYS_getpid) as libc::pid_t }
}

impl Interface {
    fn follow_current_isolate(&self) {
        // SAFETY: the key is an `int` that is written once. The isolate is the one that this thread has entered.
        unsafe {
            if self
                .later_key
                .is_some_and(|key| ptr::with_exposed_provenance::<c_int>(key).read_volatile() == 0)
            {
                return;
            }
            let isolate = (self.try_get_current)();
            if isolate.is_null() || INTERRUPTED.get() == isolate || !(self.in_context)(isolate) {
                return;
            }
            // Here V8 may be in any state. It runs the callback when the isolate next enters a function.
            as_guest(|| {
                INTERRUPTED.set(isolate);
                (self.request_interrupt)(isolate, set_handler, ptr::null_mut());
            });
        }
    }
}

unsafe extern "C" fn set_handler(isolate: Isolate, _: *mut c_void) {
    const WITH_EXISTING_CODE: c_int = 1;
    if let Some(interface) = INTERFACE.get()
        && FOLLOWED.replace(isolate) != isolate
    {
        as_guest(events::forget_scripts);
        // SAFETY: V8 has interrupted this isolate for us.
        unsafe { (interface.set_handler)(isolate, WITH_EXISTING_CODE, events::on_event) };
    }
}
