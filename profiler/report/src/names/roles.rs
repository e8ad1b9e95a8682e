//! Tells a runtime's frames from the program's and from libraries'.

use std::collections::BTreeMap;
use std::sync::Arc;

use jitperf_runtimes::{Service, SourceName, SymbolRole, WaitHint, file_stem};
use jitperf_stacks::{Frame, FrameKind, Stacks};
use rustc_hash::{FxHashMap, FxHashSet};

use super::runtimes::RuntimeSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A function in the program's language, compiled or interpreted.
    Language,
    Runtime,
    /// Where the runtime starts on work of its own.
    Service(Service),
    /// A library that everything uses. It works for whoever calls it.
    System,
    Kernel,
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

pub(super) fn wait_in(frame: &Frame, name: &SourceName, runtimes: RuntimeSet) -> Option<WaitHint> {
    const JOINS: &[&str] = &["pthread_join", "___pthread_join", "__pthread_clockjoin_ex"];
    if frame.kind == FrameKind::Native {
        return JOINS.contains(&&*name.name).then_some(WaitHint::ForWorkers);
    }
    runtimes.that_may_know(frame).find_map(|runtime| runtime.wait_in(name))
}

/// The binaries that run a program's code: they call JIT code, or have a dispatch loop.
///
/// A VM of which jitperf knows nothing gets its own frames folded in this way too. A known runtime's extensions may call the
/// program as well, so there only the binary counts that most often calls a stack's outermost function.
pub(super) struct Hosts(FxHashSet<Arc<str>>);

impl Hosts {
    /// `runtimes` has an entry for each frame.
    pub(super) fn find(stacks: &Stacks, runtimes: &[RuntimeSet]) -> Self {
        let mut binaries = FxHashSet::default();
        let mut outermost_calls = FxHashMap::<RuntimeSet, BTreeMap<&Arc<str>, usize>>::default();
        let is_jit =
            |frame| stacks.frame(frame).kind == FrameKind::Jit && stacks.frame(frame).label().is_none();
        let has_jit = stacks.tree().descend(false, |caller_has, frame| caller_has || is_jit(frame));
        for call in stacks.tree().edges().filter(|call| is_jit(call.value)) {
            let Some(index) = stacks.tree().value(call.parent) else { continue };
            let (caller, runtimes) = (stacks.frame(index), runtimes[index as usize]);
            if caller.kind != FrameKind::Native {
                continue;
            }
            if runtimes == RuntimeSet::default() {
                binaries.insert(Arc::clone(&caller.module));
            } else if !has_jit[call.parent.index()] {
                *outermost_calls.entry(runtimes).or_default().entry(&caller.module).or_default() += 1;
            }
        }
        for counts in outermost_calls.into_values() {
            binaries.extend(
                counts.into_iter().max_by_key(|&(_, count)| count).map(|(module, _)| Arc::clone(module)),
            );
        }
        for (frame, &runtimes) in stacks.frames.iter().zip(runtimes) {
            if frame.kind == FrameKind::Native && is_dispatch_loop(frame, runtimes) {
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
            FrameKind::Kernel => Role::Kernel,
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
