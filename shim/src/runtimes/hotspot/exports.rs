//! The three ways in which the agent starts.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, ptr};

use jitperf_agent::{Agent, Settings};
use jitperf_guest::{Shared, keeping_errno};

use super::events::{self, LAYOUT};
use super::ffi::{self, Interface, Jvmti};
use super::internals::{self, Layout};
use crate::guard::as_guest;
use crate::settings::{self, Hook};
use crate::sys::Library;

/// A JVM does not start if an agent fails, so every call at its start succeeds.
const OK: i32 = 0;
/// `JNI_EDETACHED`, which is what a JVM gives in place of an environment between its start and its live phase.
const STILL_STARTING: i32 = -2;

/// The environment that gets the events.
static SUBSCRIBED: Shared<Option<Jvmti>> = Shared::new();

type Start = unsafe extern "C" fn(Interface, *const c_char, *const c_void) -> i32;

#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnLoad(vm: Interface, options: *const c_char, reserved: *const c_void) -> i32 {
    // SAFETY: the arguments are the JVM's.
    unsafe {
        if let Some(other) = meant(vm, c"Agent_OnLoad", true) {
            return other(vm, options, reserved);
        }
        subscribe(vm);
    }
    OK
}

/// `jitperf record -p` calls twice: with `dormant` or `dormant=DIRECTORY`, and with `replay` when it has woken the agent.
#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnAttach(vm: Interface, options: *const c_char, reserved: *const c_void) -> i32 {
    // SAFETY: the arguments are the JVM's.
    unsafe {
        if !wait_for_start(vm) {
            return STILL_STARTING;
        }
        if let Some(other) = meant(vm, c"Agent_OnAttach", false) {
            return other(vm, options, reserved);
        }
        let option = options.as_ref().map_or(&[][..], |options| CStr::from_ptr(options).to_bytes());
        match option.strip_prefix(b"dormant") {
            Some(rest) => _ = as_guest(|| make_dormant(rest.strip_prefix(b"="))),
            None => start_late(vm, option == b"replay"),
        }
    }
    OK
}

/// A JVM listens for tools before it can serve an agent. Only its listening thread waits here. To fail and be loaded
/// again would make it print its warning about agents each time. `vm` must be a JVM.
unsafe fn wait_for_start(vm: Interface) -> bool {
    const PAUSE: Duration = Duration::from_millis(10);
    // Together they are shorter than the recorder's wait for an answer.
    const PAUSES: usize = 800;
    for _ in 0..PAUSES {
        // SAFETY: the caller's promise. The environment is not used again.
        match unsafe { Jvmti::new(vm).map(|jvmti| jvmti.dispose()) } {
            Err(STILL_STARTING) => keeping_errno(|| std::thread::sleep(PAUSE)),
            _ => return true,
        }
    }
    false
}

fn make_dormant(directory: Option<&[u8]>) {
    let mut settings = Settings::from_env().unwrap_or_default();
    (settings.enabled, settings.dormant) = (true, true);
    // The program has not asked for a dump. The recorder reads a failure from the dump itself.
    settings.quiet = true;
    if let Some(directory) = directory {
        settings.directory = Some(OsStr::from_bytes(directory).into());
    }
    let _has_one_already = Agent::configure(settings);
}

/// The JVM's own library calls this as soon as it loads a class for the program. That is the earliest that an
/// agent can start without being named in the options, which the JVM would announce, and some features refuse.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn JVM_FindLoadedClass(jni: Interface, loader: usize, name: usize) -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    static HAS_BEGUN: OnceLock<()> = OnceLock::new();
    if NEXT.load(Relaxed) == 0 {
        let find = || Library::all().iter().find_map(|library| library.symbol(c"JVM_FindLoadedClass"));
        let Some(next) = keeping_errno(find) else { return 0 };
        NEXT.store(next.as_ptr().expose_provenance(), Relaxed);
    }
    // SAFETY: the arguments are the JVM's, and the function is the one that they were meant for.
    unsafe {
        if HAS_BEGUN.get().is_none()
            && HAS_BEGUN.set(()).is_ok()
            && as_guest(settings::switching).flatten().is_some()
            && let Some((vm, jvm)) = ffi::vm_of(jni).zip(Library::at(NEXT.load(Relaxed)))
        {
            keeping_errno(|| internals::sparing_virtual_threads(&jvm, || start_late(vm, true)));
        }
        let next = ptr::with_exposed_provenance::<c_void>(NEXT.load(Relaxed));
        mem::transmute::<*const c_void, unsafe extern "C-unwind" fn(Interface, usize, usize) -> usize>(next)(
            jni, loader, name,
        )
    }
}

/// The function of another agent, if the call was meant for that.
///
/// Many agents call one of their entry points from the other, and the loader sends that call to a preloaded
/// library. It is known by coming in the wrong phase, and it comes from the agent that was loaded last.
unsafe fn meant(vm: Interface, entry: &CStr, is_for_startup: bool) -> Option<Start> {
    // SAFETY: the caller gives a JVM, and the environment is not used again.
    let is_starting = unsafe {
        let jvmti = Jvmti::new(vm).ok()?;
        (jvmti.is_starting(), jvmti.dispose()).0
    };
    let find = || Library::all().iter().rev().find_map(|library| library.symbol(entry));
    let other = (is_starting != is_for_startup).then(find)??;
    // SAFETY: JVMTI gives both entry points this type.
    Some(unsafe { mem::transmute::<*mut c_void, Start>(other.as_ptr()) })
}

/// Asks for the events, once. `vm` must be a JVM.
unsafe fn subscribe(vm: Interface) -> Option<Jvmti> {
    let earlier = SUBSCRIBED.with(|subscribed| *subscribed);
    if earlier.is_some() || !Hook::Jvmti.is_on() {
        return earlier;
    }
    // SAFETY: the caller's promise.
    let jvmti = unsafe { Jvmti::new(vm) }.map_err(refused).ok()?;
    jvmti.subscribe(&events::callbacks()).map_err(refused).ok()?;
    SUBSCRIBED.with(|subscribed| *subscribed = Some(jvmti));
    Some(jvmti)
}

/// Logs what a running JVM has, and all that is to come. `vm` must be a JVM that runs this thread.
unsafe fn start_late(vm: Interface, is_for_record: bool) {
    // SAFETY: the caller's promise.
    let Some(jvmti) = (unsafe { subscribe(vm) }) else { return };
    let log_all = || {
        // The profiler learns here that the code of the past is coming.
        as_guest(|| Agent::global().map(Agent::wants_replay));
        // SAFETY: a JVM's table of functions lies in its library.
        let layout = || Layout::new(&Library::at(unsafe { *vm }.addr())?);
        if is_for_record && LAYOUT.get_or_init(layout).is_some() {
            jvmti.follow_classes().into_iter().flatten().for_each(|class| events::log_class(jvmti, class));
        }
        if is_for_record {
            let _short_names_will_do = jvmti.follow_threads();
        }
        // Last, since the first samples wait only until the interpreter has its name.
        jvmti.replay().unwrap_or_else(refused);
    };
    // SAFETY: the caller's promise.
    unsafe { ffi::in_local_frame(vm, log_all) };
}

fn refused(error: i32) {
    jitperf_guest::warn(&format!("jitperf: this JVM does not tell of its code (JVMTI error {error})\n"));
}
