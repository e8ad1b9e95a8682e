//! Logs compiled methods, with those that are inlined in them.

use std::collections::BTreeMap;

use jitperf_agent::{Agent, FunctionId};
use jitperf_guest::Shared;
use jitperf_positions::{Code, Positions};

use super::ffi::{Jvmti, Method};
use super::methods::Description;
use crate::settings::Hook;
use crate::sighting::Sighting;

/// By address, the code that has not been unloaded.
static LOADED: Shared<BTreeMap<usize, (Method, FunctionId)>> = Shared::new();

/// Where a stretch of code ends, and the methods and bytecodes that it comes from, outermost first.
pub(super) struct Stretch {
    pub(super) end: usize,
    pub(super) frames: Vec<(Method, i64)>,
}

pub(super) fn loaded(jvmti: Jvmti, method: Method, address: usize, size: usize, stretches: &[Stretch]) {
    let mut described = BTreeMap::new();
    for method in stretches.iter().flat_map(|stretch| &stretch.frames).map(|frame| frame.0).chain([method]) {
        described.entry(method).or_insert_with(|| Description::of(jvmti, method));
    }
    let (mut positions, mut start) = (Positions::default(), 0);
    for Stretch { end, frames } in stretches {
        let end = end.saturating_sub(address).min(size);
        if start < end {
            positions.push(
                start as u32,
                frames.iter().map(|(method, bytecode)| described[method].frame(*bytecode)),
            );
            start = end;
        }
    }
    let own = described[&method].frame(0);
    // The epilogue and the stubs are no part of the method that was inlined last.
    if start < size && !positions.inlines.is_empty() {
        positions.push(start as u32, [own]);
    }
    let code = Code { name: own.name, address, size, first_line: own.first_line, positions: &positions };
    if let Some(id) = Sighting::from(code).log_for_id(Hook::Jvmti) {
        LOADED.with(|loaded| loaded.insert(address, (method, id)));
    }
}

/// The news may come after that of other code at the same address.
pub(super) fn unloaded(method: Method, address: usize) {
    let gone = LOADED.with(|loaded| loaded.extract_if(address..=address, |_, it| it.0 == method).next());
    if let Some(((_, (_, id)), agent)) = gone.zip(Agent::global().ok()) {
        let _logging_has_stopped = agent.freed(id);
    }
}
