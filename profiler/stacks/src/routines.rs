//! Keeps what reports need of the binaries and JIT functions themselves.

use jitperf_code::ModuleId;
use jitperf_code::text::hex;
use jitperf_engine::{LocatedCode, Location};
use rustc_hash::FxHashMap;

use crate::{Frame, FrameKind, Routine, Stacks};

pub(crate) fn keep_build_id(stacks: &mut Stacks, location: &Location, frames: &[Frame]) {
    if let (LocatedCode::Native(binary, _), [frame, ..]) = (&location.code, frames)
        && let Some(id) = binary.build_id.as_ref().filter(|_| frame.kind == FrameKind::Native)
    {
        stacks.build_ids.entry(frame.module.clone()).or_insert_with(|| hex(id));
    }
}

/// Indices into [`Stacks::routines`], by module and start.
#[derive(Default)]
pub(crate) struct Routines(FxHashMap<(ModuleId, u64), u32>);

impl Routines {
    /// The value for [`Frame::instruction`].
    pub(crate) fn keep(&mut self, stacks: &mut Stacks, location: &Location) -> Option<(u32, u32)> {
        let machine = match &location.code {
            LocatedCode::Jit { placement, .. } => placement.function.machine(),
            LocatedCode::Native(binary, _) => binary.machine,
            _ => return None,
        };
        let (module, at) = location.module()?;
        let (start, code) = module.code_around(at)?;
        let index = *self.0.entry((module.id(), start)).or_insert_with(|| {
            let address = location.address.wrapping_sub(at - start);
            stacks.routines.push(Routine { address, machine, code: code.into() });
            stacks.routines.len() as u32 - 1
        });
        Some((index, (at - start) as u32))
    }
}
