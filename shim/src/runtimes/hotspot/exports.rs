//! The three ways in which the agent starts: from the JVM's command line, by an attach, and under `jitperf record`.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{mem, ptr};

use jitperf_agent::{Agent, Settings};
use jitperf_guest::{Shared, keeping_errno};

use super::events::{self, METHOD_LAYOUT};
use super::ffi::{self, Interface, Jvmti};
use super::internals::{self, MethodLayout};
use crate::guard::as_guest;
use crate::settings::{self, Hook};
use crate::sys::LoadedLibrary;

/// A JVM does not start if an agent fails, so `Agent_OnLoad` always returns this.
const OK: i32 = 0;
/// `JNI_EDETACHED`, which is what a JVM gives in place of an environment between its start and its live phase.
const STILL_STARTING: i32 = -2;

/// The environment that gets the events.
static SUBSCRIBED: Shared<Option<Jvmti>> = Shared::new();

type AgentEntryPoint = unsafe extern "C" fn(Interface, *const c_char, *const c_void) -> i32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum JvmPhase {
    /// The JVM is loading the agents of its command line.
    OnLoad,
    Later,
}

/// How much the agent logs when it starts in a running JVM.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LoggedDetail {
    MachineCode,
    /// Also interpreted methods and the whole names of threads, which only `jitperf record` can use.
    ForRecord,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn Agent_OnLoad(vm: Interface, options: *const c_char, reserved: *const c_void) -> i32 {
    // SAFETY: the arguments are the JVM's.
    unsafe {
        if let Some(other) = intended_entry_point(vm, c"Agent_OnLoad", JvmPhase::OnLoad) {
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
        if let Some(other) = intended_entry_point(vm, c"Agent_OnAttach", JvmPhase::Later) {
            return other(vm, options, reserved);
        }
        let option = options.as_ref().map_or(&[][..], |options| CStr::from_ptr(options).to_bytes());
        if let Some(rest) = option.strip_prefix(b"dormant") {
            as_guest(|| make_dormant(rest.strip_prefix(b"=")));
        } else if option == b"replay" {
            start_late(vm, LoggedDetail::ForRecord);
        } else {
            start_late(vm, LoggedDetail::MachineCode);
        }
    }
    OK
}

/// Waits until the JVM can serve an agent, and returns whether it can. `vm` must be a JVM.
///
/// A JVM listens for tools before that, and only its listening thread waits here. If the agent failed and were loaded
/// again, the JVM would print its warning about agents each time.
unsafe fn wait_for_start(vm: Interface) -> bool {
    const PAUSE: Duration = Duration::from_millis(10);
    // Together the pauses are shorter than the recorder's wait for an answer.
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
    settings.enabled = true;
    settings.dormant = true;
    // The program has not asked for a dump. The recorder reads a failure from the dump itself.
    settings.quiet = true;
    if let Some(directory) = directory {
        settings.directory = Some(OsStr::from_bytes(directory).into());
    }
    let _may_be_configured_already = Agent::configure(settings);
}

/// The JVM's own library calls this as soon as it loads a class for the program. That is the earliest that an
/// agent can start without being named in the options. The JVM would announce such an option, and some of its features
/// refuse to work with one.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn JVM_FindLoadedClass(jni: Interface, loader: usize, name: usize) -> usize {
    type FindLoadedClass = unsafe extern "C-unwind" fn(Interface, usize, usize) -> usize;
    static HAS_BEEN_CALLED: OnceLock<()> = OnceLock::new();
    let Some(address) = real_find_loaded_class() else { return 0 };
    let is_first_call = HAS_BEEN_CALLED.get().is_none() && HAS_BEEN_CALLED.set(()).is_ok();
    // SAFETY: the arguments are the JVM's, and the function is the one that they were meant for.
    unsafe {
        if is_first_call
            && as_guest(settings::switching).flatten().is_some()
            && let Some(vm) = ffi::vm_of(jni)
            && let Some(jvm) = LoadedLibrary::at(address)
        {
            keeping_errno(|| {
                internals::sparing_virtual_threads(&jvm, || start_late(vm, LoggedDetail::ForRecord))
            });
        }
        let real = mem::transmute::<*const c_void, FindLoadedClass>(ptr::with_exposed_provenance(address));
        real(jni, loader, name)
    }
}

/// The address of the JVM's own `JVM_FindLoadedClass`.
fn real_find_loaded_class() -> Option<usize> {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Relaxed) == 0 {
        let find = || LoadedLibrary::all().iter().find_map(|library| library.symbol(c"JVM_FindLoadedClass"));
        ADDRESS.store(keeping_errno(find)?.as_ptr().expose_provenance(), Relaxed);
    }
    Some(ADDRESS.load(Relaxed))
}

/// The entry point `name` of another agent, if the call was meant for that agent. `vm` must be a JVM.
///
/// Many agents call one of their entry points from the other, and the loader sends that call to a preloaded
/// library. Such a call does not come in the `expected` phase, and its caller is the agent that was loaded last.
unsafe fn intended_entry_point(vm: Interface, name: &CStr, expected: JvmPhase) -> Option<AgentEntryPoint> {
    // SAFETY: the caller's promise.
    let jvmti = unsafe { Jvmti::new(vm) }.ok()?;
    let phase = if jvmti.is_starting() { JvmPhase::OnLoad } else { JvmPhase::Later };
    // SAFETY: the environment is not used again.
    unsafe { jvmti.dispose() };
    if phase == expected {
        return None;
    }
    let other = LoadedLibrary::all().iter().rev().find_map(|library| library.symbol(name))?;
    // SAFETY: JVMTI gives both entry points this type.
    Some(unsafe { mem::transmute::<*mut c_void, AgentEntryPoint>(other.as_ptr()) })
}

/// Asks for the events about machine code, unless an earlier call has. `vm` must be a JVM.
unsafe fn subscribe(vm: Interface) -> Option<Jvmti> {
    let earlier = SUBSCRIBED.with(|subscribed| *subscribed);
    if earlier.is_some() || !Hook::Jvmti.is_on() {
        return earlier;
    }
    // SAFETY: the caller's promise.
    let jvmti = unsafe { Jvmti::new(vm) }.map_err(warn_of_refusal).ok()?;
    jvmti.subscribe(&events::callbacks()).map_err(warn_of_refusal).ok()?;
    SUBSCRIBED.with(|subscribed| *subscribed = Some(jvmti));
    Some(jvmti)
}

/// Logs the code that a running JVM has, and all that is to come. `vm` must be a JVM that runs this thread.
unsafe fn start_late(vm: Interface, detail: LoggedDetail) {
    // SAFETY: the caller's promise.
    let Some(jvmti) = (unsafe { subscribe(vm) }) else { return };
    let log_all = || {
        // The profiler learns here that the code of the past is coming.
        as_guest(|| Agent::global().map(Agent::wants_replay));
        if detail == LoggedDetail::ForRecord {
            log_interpreted_methods(jvmti);
            let _short_names_will_do = jvmti.follow_threads();
        }
        // This comes last, since the first samples wait only until the interpreter has its name.
        if let Err(error) = jvmti.replay() {
            warn_of_refusal(error);
        }
    };
    // SAFETY: the caller's promise.
    unsafe { ffi::in_local_frame(vm, log_all) };
}

/// Logs the methods of all classes, present and to come.
fn log_interpreted_methods(jvmti: Jvmti) {
    let Some(jvm) = LoadedLibrary::at(jvmti.address_in_jvm()) else { return };
    internals::keep_source_maps(&jvm);
    let layout = METHOD_LAYOUT.get_or_init(|| MethodLayout::new(&jvm));
    if layout.is_some() {
        for class in jvmti.follow_classes().unwrap_or_default() {
            events::log_class(jvmti, class);
        }
    }
}

fn warn_of_refusal(error: i32) {
    jitperf_guest::warn(&format!("jitperf: this JVM does not tell of its code (JVMTI error {error})\n"));
}
