//! Which hooks are on, and what they say about their work.

use std::fmt;
use std::sync::atomic::{AtomicU8, AtomicU16, Ordering::Relaxed};

use jitperf_guest as guest;

/// A way to hear of code. Each value is a bit of a set.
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
}

/// Bits beside those of the hooks that are off.
const DEBUG: u16 = 1 << 8;
const DEBUG_FUNCTIONS: u16 = 1 << 9;
const READ: u16 = 1 << 10;

static SETTINGS: AtomicU16 = AtomicU16::new(0);

impl Hook {
    const ALL: [Self; 7] =
        [Self::CApi, Self::PerfMap, Self::Frames, Self::Gdb, Self::Jvmti, Self::RuntimeLog, Self::Sampler];

    fn name(self) -> &'static str {
        match self {
            Self::CApi => "c-api",
            Self::PerfMap => "perf-map",
            Self::Frames => "register-frame",
            Self::Gdb => "gdb",
            Self::Jvmti => "jvmti",
            Self::RuntimeLog => "runtime-log",
            Self::Sampler => "python",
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
        if settings & DEBUG != 0 && FIRED.fetch_or(self as u8, Relaxed) & self as u8 == 0 {
            self.debug(format_args!("fired"));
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
        SETTINGS.store(READ | disabled_hooks() | debug_level(), Relaxed);
    }
    SETTINGS.load(Relaxed)
}

/// Switches all hooks off for good. They then say nothing either.
pub(crate) fn switch_hooks_off() {
    SETTINGS.store(Hook::ALL.iter().fold(READ, |off, &hook| off | hook as u16), Relaxed);
}

/// How `jitperf record` wants runtimes switched on.
#[derive(Clone, Copy)]
pub(crate) struct Switching {
    pub(crate) keeps_inlining: bool,
}

/// Gives nothing unless the library is to switch runtimes on by itself.
pub(crate) fn switching() -> Option<Switching> {
    let words = variable("JITPERF_RUNTIMES");
    let has = |word| words.split(',').any(|it| it == word);
    // The recording may be over, or out of this process's reach.
    let can_log = |directory: &str| directory.is_empty() || crate::sys::can_write_in(directory);
    (has("on") && can_log(&variable("JITPERF_DIR")))
        .then(|| Switching { keeps_inlining: !has("no-inlining") })
}

pub(crate) fn variable(name: &str) -> String {
    guest::variable(name).unwrap_or_default().to_string_lossy().into_owned()
}

#[cold]
fn disabled_hooks() -> u16 {
    let names = variable("JITPERF_DISABLE_HOOKS");
    names.split([',', ' ']).filter(|name| !name.is_empty()).fold(0, |disabled, name| {
        let hooks = Hook::ALL.iter().filter(|hook| name == "all" || name == hook.name());
        let named = hooks.fold(0, |set, &hook| set | hook as u16);
        if named == 0 {
            let known = Hook::ALL.map(Hook::name).join(", ");
            guest::warn(&format!("jitperf: JITPERF_DISABLE_HOOKS: {name:?} is none of {known}, all\n"));
        }
        disabled | named
    })
}

#[cold]
fn debug_level() -> u16 {
    match variable("JITPERF_DEBUG").as_str() {
        "" | "0" | "off" | "no" | "false" => 0,
        "2" => DEBUG | DEBUG_FUNCTIONS,
        _ => DEBUG,
    }
}
