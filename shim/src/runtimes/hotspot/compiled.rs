//! Logs compiled methods, with those that are inlined in them.

use std::collections::BTreeMap;

use jitperf_agent::{Agent, FunctionId};
use jitperf_guest::Shared;
use jitperf_positions::{Code, Positions};

use super::ffi::{Jvmti, MethodId};
use super::methods::MethodDescription;
use crate::settings::Hook;
use crate::sighting::Sighting;

/// The code that has not been unloaded, by its address.
static LOADED: Shared<BTreeMap<usize, LoadedMethod>> = Shared::new();

struct LoadedMethod {
    method: MethodId,
    function: FunctionId,
}

/// A range of machine code with one source. It starts where the range before it ends.
pub(super) struct CodeRange {
    /// The address after the range.
    pub(super) end: usize,
    /// The compiled method's own frame comes first, and those of inlined methods follow.
    pub(super) frames: Vec<BytecodePosition>,
}

#[derive(Clone, Copy)]
pub(super) struct BytecodePosition {
    pub(super) method: MethodId,
    /// The index of the bytecode in the method.
    pub(super) index: i64,
}

pub(super) fn loaded(jvmti: Jvmti, method: MethodId, address: usize, size: usize, ranges: &[CodeRange]) {
    let mut descriptions = BTreeMap::new();
    let methods_of_frames = ranges.iter().flat_map(|range| &range.frames).map(|frame| frame.method);
    for method in methods_of_frames.chain([method]) {
        descriptions.entry(method).or_insert_with(|| MethodDescription::cached(jvmti, method));
    }

    let mut positions = Positions::default();
    let mut start = 0;
    for range in ranges {
        let end = range.end.saturating_sub(address).min(size);
        if start < end {
            let frames = range.frames.iter().map(|frame| descriptions[&frame.method].frame(frame.index));
            positions.push(start as u32, frames);
            start = end;
        }
    }
    let own_frame = descriptions[&method].frame(0);
    // The epilogue and the stubs are no part of the method that was inlined last.
    if start < size && !positions.inlines.is_empty() {
        positions.push(start as u32, [own_frame]);
    }

    let code =
        Code { name: own_frame.name, address, size, first_line: own_frame.first_line, positions: &positions };
    if let Some(function) = Sighting::from(code).log_for_id(Hook::Jvmti) {
        LOADED.with(|loaded| loaded.insert(address, LoadedMethod { method, function }));
    }
}

/// Logs the end of a method's code. The event may come after another method has been loaded at the same address, and
/// then it is ignored.
pub(super) fn unloaded(method: MethodId, address: usize) {
    let removed = LOADED.with(|loaded| {
        let is_still_there = loaded.get(&address).is_some_and(|current| current.method == method);
        if is_still_there { loaded.remove(&address) } else { None }
    });
    if let Ok(agent) = Agent::global()
        && let Some(removed) = removed
    {
        let _logging_has_stopped = agent.freed(removed.function);
    }
}
