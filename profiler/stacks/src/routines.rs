//! Keeps what reports need of the binaries and JIT functions themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use jitperf_cfi::Cpu;
use jitperf_code::text::hex;
use jitperf_engine::{FIRST_SYNTHETIC_ADDRESS, LocatedCode, Location, Unwound};
use rustc_hash::FxHashMap;

use crate::naming::CodeKey;
use crate::{Frame, FrameKind, Routine, RoutineOffset, Stacks};

/// `frames` are those at the location.
pub(crate) fn keep_build_id(stacks: &mut Stacks, location: &Location, frames: &[Frame]) {
    if let LocatedCode::Native(binary, _) = &location.code
        && let Some(id) = &binary.build_id
        && let Some(frame) = frames.first()
        && frame.kind == FrameKind::Native
    {
        stacks.build_ids.entry(frame.module.clone()).or_insert_with(|| hex(id));
    }
}

/// By the start of each routine that has been kept, its index in [`Stacks::routines`].
#[derive(Default)]
pub(crate) struct Routines(FxHashMap<CodeKey, u32>);

impl Routines {
    /// Copies the machine code around a location if it is new, and returns the location's position in the copy.
    pub(crate) fn keep(
        &mut self,
        stacks: &mut Stacks,
        location: &Location,
        sample: &Unwound<'_>,
    ) -> Option<RoutineOffset> {
        let machine = match &location.code {
            LocatedCode::Jit { placement, .. } => placement.function.machine(),
            LocatedCode::Native(binary, _) => binary.machine,
            _ => return None,
        };
        let (module, offset_in_module) = location.module()?;
        let (start, code) = module.code_around(offset_in_module)?;
        let offset = offset_in_module - start;
        let routine = *self.0.entry(CodeKey { module: module.id(), offset: start }).or_insert_with(|| {
            let address = match &location.code {
                LocatedCode::Native(binary, _) if location.address >= FIRST_SYNTHETIC_ADDRESS => {
                    binary.origin_of(start)
                }
                _ => Some(location.address.wrapping_sub(offset)),
            };
            let mut routine = Routine { address, machine, code: code.into(), targets: BTreeMap::new() };
            routine.targets = names_of_targets(&routine, sample).unwrap_or_default();
            stacks.routines.push(routine);
            stacks.routines.len() as u32 - 1
        });
        Some(RoutineOffset { routine, offset: offset as u32 })
    }
}

fn names_of_targets(routine: &Routine, sample: &Unwound<'_>) -> Option<BTreeMap<u64, Arc<str>>> {
    let cpu = Cpu::from_elf_machine(routine.machine.into())?;
    let mut names = BTreeMap::new();
    for target in jitperf_infer::direct_targets(cpu, &routine.code, routine.address?) {
        if let Some(name) = sample.process.function_starting_at(target, sample.sample.time) {
            names.insert(target, name);
        }
    }
    Some(names)
}
