use std::path::PathBuf;

use crate::Error;
use crate::platform::{self, variable};

/// How bytes get into the dump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// `Mmap` where the file system and the profiler suit it, and `Writev` elsewhere.
    #[default]
    Auto,
    /// Stores into a shared mapping, with no system call. Changes to `Writev` if the mapping cannot grow.
    Mmap,
    /// One write for each function. The file never has a tail of zeros, which suits live readers.
    Writev,
}

/// What an [`Agent`](crate::Agent) does. Start from [`Settings::from_env`] to leave users a say.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Whether logging starts switched on. `JITPERF_ENABLED`; true by default.
    pub enabled: bool,
    /// Whether logging waits until a profiler wants it. `JITPERF_ENABLED=auto`; false by default.
    ///
    /// Even if these settings are not from the environment, `JITPERF_ENABLED=1` there overrides this one.
    pub dormant: bool,
    /// Where the private directory `jitted-XXXXXX` is made. `JITPERF_DIR`, else `JITDUMPDIR`; by default the
    /// first of `/tmp`, `/var/tmp` and `/dev/shm` that works.
    pub directory: Option<PathBuf>,
    /// The size in bytes that a dump never outgrows. `JITPERF_MAX_SIZE`; 4 GiB by default.
    pub max_size: u64,
    /// Whether the records of dead code are dropped as the program runs, and not only at the size cap. That suits
    /// only a profiler that reads the dump as it grows. `JITPERF_COMPACT`; false by default.
    pub compact: bool,
    /// The dump's permissions, whatever the umask. `JITPERF_MODE`; `0o600` by default.
    pub mode: u32,
    /// How bytes get into the dump. `JITPERF_BACKEND`.
    pub backend: Backend,
    /// Whether to add the records that `perf inject --jit` needs for whole stacks. `JITPERF_STOCK_PERF`;
    /// true by default.
    pub stock_perf: bool,
    /// Whether a thread takes the dump's page faults off the callers. `JITPERF_THREAD`; false by default.
    pub background_thread: bool,
    /// Whether times come from the CPU's counter, as hardware tracing needs, and not from `CLOCK_MONOTONIC`.
    /// `JITDUMP_USE_ARCH_TIMESTAMP`; false by default.
    pub arch_timestamp: bool,
    /// Whether to keep the one warning about a failure off standard error. `JITPERF_QUIET`; false by default.
    pub quiet: bool,
    /// Whether each function's unwind info is registered with the process's own unwinder, so that exceptions, panics and
    /// `backtrace()` pass through its code. That goes on while logging is dormant or off. `JITPERF_UNWINDER`; false by
    /// default. It needs the feature `unwinder`.
    pub unwinder: bool,
    /// Whether each function is described to gdb and LLDB through GDB's JIT interface. That goes on while logging is
    /// dormant or off. `JITPERF_DEBUGGER`; false by default. It needs the feature `debugger`.
    pub debugger: bool,
    /// Whether the dump is a profiler's wish, so that the program must not hear of its failure. `JITPERF_OPTIONAL`.
    pub(crate) optional: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            dormant: false,
            directory: None,
            max_size: 4 << 30,
            compact: false,
            mode: 0o600,
            backend: Backend::Auto,
            stock_perf: true,
            background_thread: false,
            arch_timestamp: false,
            quiet: false,
            unwinder: false,
            debugger: false,
            optional: false,
        }
    }
}

impl Settings {
    /// The defaults, as changed by the environment. A setuid or setgid program gets the plain defaults.
    pub fn from_env() -> Result<Self, Error> {
        let default = Self::default();
        let start = Start::in_env()?;
        Ok(Self {
            enabled: start != Some(Start::Off),
            dormant: start == Some(Start::Dormant),
            directory: variable("JITPERF_DIR").or_else(|| variable("JITDUMPDIR")).map(PathBuf::from),
            max_size: parsed("JITPERF_MAX_SIZE", "a size such as 65536, 500M or 2G", size)?
                .unwrap_or(default.max_size),
            compact: switch("JITPERF_COMPACT")?.unwrap_or(default.compact),
            mode: parsed("JITPERF_MODE", "an octal mode such as 640", mode)?.unwrap_or(default.mode),
            backend: parsed("JITPERF_BACKEND", "auto, mmap or writev", backend)?.unwrap_or(default.backend),
            stock_perf: switch("JITPERF_STOCK_PERF")?.unwrap_or(default.stock_perf),
            background_thread: switch("JITPERF_THREAD")?.unwrap_or(default.background_thread),
            // The variable is perf's, whose own agent takes any value but 0 as yes.
            arch_timestamp: variable("JITDUMP_USE_ARCH_TIMESTAMP").is_some_and(|value| value != "0"),
            quiet: switch("JITPERF_QUIET")?.unwrap_or(default.quiet),
            unwinder: switch("JITPERF_UNWINDER")?.unwrap_or(default.unwinder),
            debugger: switch("JITPERF_DEBUGGER")?.unwrap_or(default.debugger),
            optional: switch("JITPERF_OPTIONAL")?.unwrap_or(default.optional),
        })
    }

    /// As [`Self::from_env`], for a VM that needs its agent for the unwinder or a debugger. A variable that makes no sense
    /// gives the one warning and switches logging off, and those two settings hold.
    pub fn from_env_or_disabled() -> Self {
        Self::from_env().unwrap_or_else(|error| {
            let quiet = Self::quiet_in_env();
            if !quiet {
                platform::warn_of(&error);
            }
            let unwinder = is_on("JITPERF_UNWINDER");
            Self { enabled: false, quiet, unwinder, debugger: is_on("JITPERF_DEBUGGER"), ..Self::default() }
        })
    }

    /// Whether the environment asks for something that must not fail with the logging.
    pub(crate) fn env_needs_agent() -> bool {
        is_on("JITPERF_UNWINDER") || is_on("JITPERF_DEBUGGER")
    }

    /// A profiler that starts the program says so in the environment, which a dormant agent must not miss.
    pub(crate) fn heed_profiler(&mut self) {
        if self.dormant && Start::in_env() == Ok(Some(Start::On)) {
            self.dormant = false;
            self.stock_perf &= switch("JITPERF_STOCK_PERF") != Ok(Some(false));
            self.compact |= switch("JITPERF_COMPACT") == Ok(Some(true));
            self.optional |= switch("JITPERF_OPTIONAL") == Ok(Some(true));
        }
    }

    /// Whether a profiler may wake the agent later.
    pub(crate) fn can_be_woken(&self) -> bool {
        self.dormant && Start::in_env() != Ok(Some(Start::Off))
    }

    /// For when the rest of the environment makes no sense.
    pub(crate) fn quiet_in_env() -> bool {
        is_on("JITPERF_QUIET")
    }
}

fn is_on(name: &'static str) -> bool {
    switch(name) == Ok(Some(true))
}

/// What `JITPERF_ENABLED` says.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    On,
    Off,
    Dormant,
}

impl Start {
    fn in_env() -> Result<Option<Self>, Error> {
        let start = parsed("JITPERF_ENABLED", "0, 1 or auto", |text| match text {
            "auto" => Some(Self::Dormant),
            _ => yes_or_no(text).map(|yes| if yes { Self::On } else { Self::Off }),
        })?;
        // A launcher may replace or drop what the recorder has put in that variable, so the recorder sets a second one.
        let is_recorded = start != Some(Self::Off) && is_on("JITPERF_RECORDING");
        Ok(if is_recorded { Some(Self::On) } else { start })
    }
}

fn parsed<T>(
    name: &'static str,
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    let Some(value) = variable(name) else { return Ok(None) };
    let value = value.to_str().and_then(|text| parse(&text.to_ascii_lowercase()));
    value.map(Some).ok_or(Error::Setting { name, expected })
}

fn switch(name: &'static str) -> Result<Option<bool>, Error> {
    parsed(name, "0 or 1", yes_or_no)
}

fn yes_or_no(text: &str) -> Option<bool> {
    match text {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

fn size(text: &str) -> Option<u64> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit {
        "" => 0,
        "k" | "kib" => 10,
        "m" | "mib" => 20,
        "g" | "gib" => 30,
        _ => return None,
    };
    let size = digits.parse::<u64>().ok()?.checked_mul(1 << shift)?;
    Some(if size == 0 { u64::MAX } else { size })
}

fn mode(text: &str) -> Option<u32> {
    u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777)
}

fn backend(text: &str) -> Option<Backend> {
    match text {
        "auto" => Some(Backend::Auto),
        "mmap" => Some(Backend::Mmap),
        "writev" => Some(Backend::Writev),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_binary_units_and_zero_lifts_the_cap() {
        assert_eq!(["7", "64k", "3mib", "0"].map(size), [7, 64 << 10, 3 << 20, u64::MAX].map(Some));
        assert_eq!(["", "k", "-1", "1.5g", "1t", "99999999999g"].map(size), [None; 6]);
    }

    #[test]
    fn modes_are_octal_permissions() {
        assert_eq!(["640", "0644", "4755", "9"].map(mode), [Some(0o640), Some(0o644), None, None]);
    }
}
