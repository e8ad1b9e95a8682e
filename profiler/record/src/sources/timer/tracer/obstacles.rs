//! What keeps a process from being traced, or makes tracing harm it.

use std::{fmt, io};

use bytes::Bytes;
use jitperf_sampler::timer::{Confinement, TimerSettings};
use jitperf_target::procfs::{self, MMPermissions};
use jitperf_target::{Target, contents};
use object::{Object, ObjectSection};

use crate::machine;
use crate::sys::ptrace::cpu;

/// Its text says why a process runs unsampled.
pub(in crate::sources) enum Obstacle {
    Gvisor,
    OtherCpu,
    Traced,
    Sandbox,
    Sanitizer,
    Privileged,
    Refused(io::Error),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        Self::Refused(error)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NO_LIBRARY: &str = "it has no timers from the preload library";
        match self {
            Self::Gvisor => write!(
                f,
                "{NO_LIBRARY}, and under gVisor a tracer's would cut its system calls short. `-e timer` accepts that."
            ),
            Self::OtherCpu => {
                write!(f, "{NO_LIBRARY}, and only a program for x86-64 can get them from a tracer")
            }
            Self::Traced => f.write_str("a debugger or another profiler traces it"),
            Self::Sandbox => {
                f.write_str("it has a seccomp filter of its own, which may kill it for making a timer")
            }
            Self::Sanitizer => f.write_str("it has a sanitizer, which would fail under a timer or a tracer"),
            Self::Privileged => f.write_str("it is setuid or another user's, or has made itself undumpable"),
            Self::Refused(error)
                if machine::kernel_setting("yama/ptrace_scope").is_some_and(|scope| scope > 0) =>
            {
                write!(
                    f,
                    "{NO_LIBRARY}, and Yama forbids ptrace ({error}). Use sudo, or start it under jitperf."
                )
            }
            Self::Refused(error) => write!(f, "{NO_LIBRARY}, and it cannot be traced ({error})"),
        }
    }
}

/// What the tracer has to know of a process that it may trace.
pub(super) struct Inspection {
    pub(super) has_go_code: bool,
}

pub(super) fn inspect(pid: u32, settings: &TimerSettings) -> Result<Inspection, Obstacle> {
    if Confinement::parse(&procfs::status_text(pid).unwrap_or_default()).is_traced {
        return Err(Obstacle::Traced);
    }
    if is_sandboxed(pid, settings) {
        return Err(Obstacle::Sandbox);
    }
    let (Some(target), Ok(mappings)) = (Target::of(pid), procfs::mappings(pid)) else {
        return Err(Obstacle::Privileged);
    };
    let program = target.open_program().and_then(|file| contents::of(&file)).unwrap_or_default();
    let is_32_bit = object::File::parse(&*program).is_ok_and(|file| !file.is_64());
    if !cpu::CAN_MAKE_CALLS || is_32_bit {
        return Err(Obstacle::OtherCpu);
    }

    // LeakSanitizer is part of AddressSanitizer. At the program's end it traces the threads, and fails if it cannot.
    let mut has_sanitizer = has_constant(&program, b"LeakSanitizer has encountered a fatal error");
    let mut has_go_code = is_go(&program);
    for map in mappings.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
        let Some(name) = procfs::path_of(map).and_then(|path| path.file_name()?.to_str()) else { continue };
        has_sanitizer |=
            ["libasan.", "liblsan.", "libtsan.", "libclang_rt."].iter().any(|start| name.starts_with(start));
        has_go_code |=
            target.open_listed(map).and_then(|file| contents::of(&file)).is_ok_and(|bytes| is_go(&bytes));
    }
    if has_sanitizer {
        return Err(Obstacle::Sanitizer);
    }
    Ok(Inspection { has_go_code })
}

pub(super) fn is_sandboxed(tid: u32, settings: &TimerSettings) -> bool {
    Confinement::parse(&procfs::status_text(tid).unwrap_or_default()).seccomp_filters
        > settings.seccomp_filters
}

fn is_go(binary: &Bytes) -> bool {
    object::File::parse(&**binary).is_ok_and(|file| file.section_by_name(".go.buildinfo").is_some())
}

fn has_constant(binary: &Bytes, text: &[u8]) -> bool {
    let constants = || object::File::parse(&**binary).ok()?.section_by_name(".rodata")?.data().ok();
    memchr::memmem::find(constants().unwrap_or_default(), text).is_some()
}
