//! Tells a runtime's frames from the program's and from libraries'.

use std::sync::Arc;

use jitperf_runtimes::{Service, SourceName, SymbolRole, file_stem};
use jitperf_stacks::{Frame, FrameKind, Stacks};
use rustc_hash::FxHashSet;

use super::runtimes::RuntimeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A function in the program's language, compiled or interpreted.
    Language,
    Runtime,
    /// Where the runtime starts on work of its own.
    Service(Service),
    /// The kernel, or a library that everything uses. It works for whoever calls it.
    System,
    /// Any other code, known or not.
    Library,
    /// The mark at the root of a stack that is not whole.
    Truncated,
}

/// Each service, with the name of its row.
pub(super) const SERVICES: [(Service, &str); 3] = [
    (Service::Collection, "[garbage collection]"),
    (Service::Compilation, "[compilation]"),
    (Service::Profiling, "[jitperf]"),
];

/// How the names start of the functions in which jitperf works inside a process. The preload library's other functions only
/// pass the program's calls on.
const OWN_WORK: &[&str] = &[
    "jitperf_agent::agent::Agent::log",
    "jitperf_agent::platform::logger::",
    "jitperf_guest::linux::interruptions::",
    "jitperf_preload::guard::",
    "jitperf_preload::runtimes::start",
    "jitperf_preload::runtimes::v8::",
    "jitperf_preload::runtimes::hotspot::events::",
    "jitperf_preload::runtimes::hotspot::exports::start_late",
    "jitperf_preload::sighting::",
    "jitperf_preload::start::",
];

/// The [stems](file_stem) of the libraries that everything uses.
const SYSTEM_LIBRARIES: &[&str] = &[
    "[vdso]",
    "ld-linux-aarch",
    "ld-linux-x",
    "ld-linux",
    "ld-musl-aarch",
    "ld-musl-x",
    "libc",
    "libc++",
    "libdl",
    "libgcc_s",
    "libjitperf_preload",
    "libpthread",
    "libstdc++",
    "libuv",
];

fn symbol_role(frame: &Frame, runtimes: RuntimeSet) -> Option<SymbolRole> {
    runtimes.that_may_know(frame).find_map(|runtime| runtime.role(&frame.function))
}

pub(super) fn is_dispatch_loop(frame: &Frame, runtimes: RuntimeSet) -> bool {
    symbol_role(frame, runtimes) == Some(SymbolRole::DispatchLoop)
}

/// The binaries that run a program's code: they call JIT code, or have a dispatch loop.
///
/// A VM of which jitperf knows nothing gets its own frames folded in this way too.
pub(super) struct Hosts(FxHashSet<Arc<str>>);

impl Hosts {
    /// `runtimes` has an entry for each frame.
    pub(super) fn find(stacks: &Stacks, runtimes: &[RuntimeSet]) -> Self {
        let mut calls_jit_code = vec![false; stacks.frames.len()];
        for call in stacks.tree().edges() {
            let callee = stacks.frame(call.value);
            if callee.kind == FrameKind::Jit
                && callee.label().is_none()
                && let Some(caller) = stacks.tree().value(call.parent)
            {
                calls_jit_code[caller as usize] = true;
            }
        }
        let mut binaries = FxHashSet::default();
        for (index, frame) in stacks.frames.iter().enumerate() {
            if frame.kind == FrameKind::Native
                && (calls_jit_code[index] || is_dispatch_loop(frame, runtimes[index]))
            {
                binaries.insert(Arc::clone(&frame.module));
            }
        }
        Self(binaries)
    }

    pub(super) fn have(&self, frame: &Frame) -> bool {
        self.0.contains(&frame.module)
    }

    pub(super) fn role(&self, frame: &Frame, name: &SourceName, runtimes: RuntimeSet) -> Role {
        match frame.kind {
            FrameKind::Native if &*frame.function == Frame::RARE_CALLS => Role::Runtime,
            _ if [Frame::TRUNCATED, Frame::RARE_CALLS].contains(&&*frame.function) => Role::Truncated,
            FrameKind::Jit if name.is_stub => Role::Runtime,
            FrameKind::Jit => Role::Language,
            FrameKind::Kernel => Role::System,
            FrameKind::Native => self.native_role(frame, runtimes),
            FrameKind::Unknown => Role::Library,
        }
    }

    fn native_role(&self, frame: &Frame, runtimes: RuntimeSet) -> Role {
        if OWN_WORK.iter().any(|prefix| frame.function.starts_with(prefix)) {
            return Role::Service(Service::Profiling);
        }
        let stem = file_stem(&frame.module);
        if SYSTEM_LIBRARIES.contains(&stem) || &*frame.function == "_start" {
            return Role::System;
        }
        let is_runtimes_own =
            runtimes.that_may_know(frame).any(|runtime| runtime.folded_file_stems().contains(&stem));
        if !is_runtimes_own && !self.have(frame) {
            return Role::Library;
        }
        match symbol_role(frame, runtimes) {
            Some(SymbolRole::EntryOf(service)) => Role::Service(service),
            _ => Role::Runtime,
        }
    }
}
