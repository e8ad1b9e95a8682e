//! What keeps a process from being traced, or makes tracing harm it.

use std::os::unix::fs::MetadataExt;
use std::{fmt, io};

use jitperf_sampler::timer::{Confinement, TimerSettings};
use jitperf_target::procfs::{self, MMPermissions};
use jitperf_target::{Target, contents};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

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
            Self::Gvisor => {
                write!(f, "{NO_LIBRARY}, and under gVisor a tracer's would cut its system calls short")
            }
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

/// What the binaries of a process hold.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub(super) has_go_code: bool,
    /// It may trace its children, and could not if we did.
    pub(super) may_be_debugger: bool,
    /// The preload library may be about to load, and more libraries with it.
    pub(super) has_glibcs_loader: bool,
    /// LeakSanitizer is part of AddressSanitizer. At the program's end it traces the threads, and fails if it cannot.
    has_sanitizer: bool,
    is_32_bit: bool,
}

/// Remembers programs, since a build starts the same few again and again.
#[derive(Default)]
pub(super) struct Inspector {
    programs: FxHashMap<ProgramVersion, Traits>,
}

#[derive(PartialEq, Eq, Hash)]
struct ProgramVersion {
    device: u64,
    inode: u64,
    changed: (i64, i64),
}

impl Inspector {
    pub(super) fn inspect(&mut self, pid: u32, settings: &TimerSettings) -> Result<Traits, Obstacle> {
        if is_sandboxed(pid, settings) {
            return Err(Obstacle::Sandbox);
        }
        let (Some(target), Ok(mappings)) = (Target::of(pid), procfs::mappings(pid)) else {
            return Err(Obstacle::Privileged);
        };
        let mut traits = self.of_program(&target).unwrap_or_default();
        let program = procfs::program(pid);
        for map in mappings.iter().filter(|map| map.perms.contains(MMPermissions::EXECUTE)) {
            let Some(path) = procfs::path_of(map).filter(|&path| Some(path) != program.as_deref()) else {
                continue;
            };
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let sanitizers = ["libasan.", "liblsan.", "libtsan.", "libclang_rt."];
            traits.has_sanitizer |= sanitizers.iter().any(|start| name.starts_with(start));
            traits.has_glibcs_loader |= is_glibcs_loader(&name);
            let library = target.open_listed(map).and_then(|file| contents::of(&file)).unwrap_or_default();
            traits.has_go_code |= object::File::parse(&*library).is_ok_and(|file| is_go(&file));
        }
        if !cpu::CAN_MAKE_CALLS || traits.is_32_bit {
            return Err(Obstacle::OtherCpu);
        }
        if traits.has_sanitizer {
            return Err(Obstacle::Sanitizer);
        }
        Ok(traits)
    }

    fn of_program(&mut self, target: &Target) -> Option<Traits> {
        const MOST_REMEMBERED: usize = 1000;
        let file = target.open_program().ok()?;
        let metadata = file.metadata().ok()?;
        let changed = (metadata.ctime(), metadata.ctime_nsec());
        let version = ProgramVersion { device: metadata.dev(), inode: metadata.ino(), changed };
        if let Some(&traits) = self.programs.get(&version) {
            return Some(traits);
        }
        let traits = traits_of(&object::File::parse(&*contents::of(&file).ok()?).ok()?);
        if self.programs.len() < MOST_REMEMBERED {
            self.programs.insert(version, traits);
        }
        Some(traits)
    }
}

fn traits_of(program: &object::File<'_>) -> Traits {
    let has_text = |section: &str, text: &str| {
        let bytes = program.section_by_name(section).and_then(|section| section.data().ok());
        memchr::memmem::find(bytes.unwrap_or_default(), text.as_bytes()).is_some()
    };
    // Where the symbols are stripped, a debugger's messages or Go's table of functions still name the call.
    let signs_of_ptrace = [
        (".dynstr", "\0ptrace\0"),
        (".strtab", "\0ptrace\0"),
        (".rodata", "ptrace("),
        (".rodata", "PTRACE_"),
        (".gopclntab", ".ptrace"),
    ];
    Traits {
        has_go_code: is_go(program),
        may_be_debugger: signs_of_ptrace.into_iter().any(|(section, text)| has_text(section, text)),
        has_glibcs_loader: false,
        has_sanitizer: has_text(".rodata", "LeakSanitizer has encountered a fatal error"),
        is_32_bit: !program.is_64(),
    }
}

pub(in crate::sources) fn is_glibcs_loader(file_name: &str) -> bool {
    file_name.starts_with("ld-linux") || file_name.starts_with("ld-2.")
}

pub(in crate::sources::timer) fn is_traced(pid: u32) -> bool {
    Confinement::parse(&procfs::status_text(pid).unwrap_or_default()).is_traced
}

pub(super) fn is_sandboxed(tid: u32, settings: &TimerSettings) -> bool {
    Confinement::parse(&procfs::status_text(tid).unwrap_or_default()).seccomp_filters
        > settings.seccomp_filters
}

fn is_go(binary: &object::File<'_>) -> bool {
    binary.section_by_name(".go.buildinfo").is_some()
}
