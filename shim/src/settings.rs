//! Which hooks are on, and what they say about their work.

use std::fmt;
use std::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

use jitperf_guest as guest;

/// A part of the library that the user can switch off. Each value is one bit of a set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hook {
    CApi = 1,
    PerfMap = 2,
    Frames = 4,
    Gdb = 8,
    Jvmti = 16,
    RuntimeLog = 32,
    /// Reads interpreted frames at each sample.
    Sampler = 64,
    /// Samples each thread with a timer of its own.
    Timer = 128,
}

/// The bits of `SETTINGS` above those of the hooks.
const DEBUG: u16 = 1 << 8;
const DEBUG_FUNCTIONS: u16 = 1 << 9;
const IS_READ: u16 = 1 << 10;

/// The set of hooks that are off, and the bits above. It is 0 until the environment has been read.
static SETTINGS: AtomicU16 = AtomicU16::new(0);

impl Hook {
    const ALL: [Self; 8] = [
        Self::CApi,
        Self::PerfMap,
        Self::Frames,
        Self::Gdb,
        Self::Jvmti,
        Self::RuntimeLog,
        Self::Sampler,
        Self::Timer,
    ];

    /// The name in `JITPERF_DISABLE_HOOKS` and in debugging lines.
    fn name(self) -> &'static str {
        match self {
            Self::CApi => "c-api",
            Self::PerfMap => "perf-map",
            Self::Frames => "register-frame",
            Self::Gdb => "gdb",
            Self::Jvmti => "jvmti",
            Self::RuntimeLog => "runtime-log",
            Self::Sampler => "python",
            Self::Timer => "timer",
        }
    }

    #[inline]
    pub(crate) fn is_on(self) -> bool {
        settings() & self as u16 == 0
    }

    /// Notes that the hook has logged a function.
    #[inline]
    pub(crate) fn fired(self, function: fmt::Arguments<'_>) {
        static FIRED: AtomicU8 = AtomicU8::new(0);
        let settings = settings();
        if settings & DEBUG != 0 {
            let is_first_time = FIRED.fetch_or(self as u8, Relaxed) & self as u8 == 0;
            if is_first_time {
                self.debug(format_args!("fired"));
            }
        }
        if settings & DEBUG_FUNCTIONS != 0 {
            self.debug(format_args!("logged {function}"));
        }
    }

    /// Prints a line if the user has asked for such lines.
    #[cold]
    pub(crate) fn debug(self, text: fmt::Arguments<'_>) {
        if settings() & DEBUG != 0 {
            guest::print(&format!("jitperf[{}]: {}: {text}\n", std::process::id(), self.name()));
        }
    }
}

/// The environment is read when a hook first has work, so other processes do not pay for it.
#[inline]
fn settings() -> u16 {
    if SETTINGS.load(Relaxed) == 0 {
        SETTINGS.store(IS_READ | disabled_hooks() | debug_level(), Relaxed);
    }
    SETTINGS.load(Relaxed)
}

/// Switches all hooks off for good. They then say nothing either.
pub(crate) fn switch_hooks_off() {
    SETTINGS.store(IS_READ | all_hooks(), Relaxed);
}

fn all_hooks() -> u16 {
    Hook::ALL.iter().fold(0, |set, &hook| set | hook as u16)
}

/// How `jitperf record` wants runtimes switched on.
#[derive(Clone, Copy)]
pub(crate) struct Switching {
    pub(crate) keeps_inlining: bool,
}

/// Returns `None` unless the library is to switch runtimes on by itself.
pub(crate) fn switching() -> Option<Switching> {
    let words = variable("JITPERF_RUNTIMES");
    let has = |wanted| words.split(',').any(|word| word == wanted);
    if !has("on") {
        return None;
    }
    // The recording may be over, or out of this process's reach.
    let directory = variable("JITPERF_DIR");
    if !directory.is_empty() && !crate::sys::can_write_in(&directory) {
        return None;
    }
    Some(Switching { keeps_inlining: !has("no-inlining") })
}

/// The value of an environment variable. It is empty if the variable is not set.
pub(crate) fn variable(name: &str) -> String {
    guest::variable(name).unwrap_or_default().to_string_lossy().into_owned()
}

#[cold]
fn disabled_hooks() -> u16 {
    let names = variable("JITPERF_DISABLE_HOOKS");
    let mut disabled = 0;
    for name in names.split([',', ' ']).filter(|name| !name.is_empty()) {
        if name == "all" {
            disabled |= all_hooks();
        } else if let Some(&hook) = Hook::ALL.iter().find(|hook| hook.name() == name) {
            disabled |= hook as u16;
        } else {
            let known = Hook::ALL.map(Hook::name).join(", ");
            guest::warn(&format!("jitperf: JITPERF_DISABLE_HOOKS: {name:?} is none of {known}, all\n"));
        }
    }
    disabled
}

#[cold]
fn debug_level() -> u16 {
    match variable("JITPERF_DEBUG").as_str() {
        "" | "0" | "off" | "no" | "false" => 0,
        "2" => DEBUG | DEBUG_FUNCTIONS,
        _ => DEBUG,
    }
}
