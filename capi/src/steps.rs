//! From the header's `jitperf_step` to the agent's [`Step`].

use std::mem::MaybeUninit;
use std::slice;

use jitperf_agent::{Error, Register, Step};

use crate::argument::array;

/// `jitperf_step`.
#[repr(C)]
pub(crate) struct CStep {
    offset: u32,
    kind: u16,
    reg: u16,
    bytes: u32,
}

/// Puts the steps into `few` if they fit, and else into `many`. `steps` must be null or an array of `count`.
#[inline]
pub(crate) unsafe fn convert<'a>(
    steps: *const CStep,
    count: usize,
    few: &'a mut [MaybeUninit<(u32, Step)>],
    many: &'a mut Vec<(u32, Step)>,
) -> Result<&'a [(u32, Step)], Error> {
    // SAFETY: the caller's promise.
    let given = unsafe { array(steps, count, "steps is null, or step_count is too large") }?;
    let room = if count <= few.len() {
        few
    } else {
        many.try_reserve(count).map_err(|_| Error::Exhausted(libc::ENOMEM))?;
        many.spare_capacity_mut()
    };
    for (place, step) in room.iter_mut().zip(given) {
        place.write((step.offset, step.step()?));
    }
    // SAFETY: the loop has written that many items.
    Ok(unsafe { slice::from_raw_parts(room.as_ptr().cast(), count) })
}

impl CStep {
    #[inline]
    fn step(&self) -> Result<Step, Error> {
        let register = Register(self.reg);
        // The numbers are the header's `JITPERF_STEP_*`.
        Ok(match self.kind {
            1 => Step::Push(register),
            2 => Step::Pop(register),
            3 => Step::Alloc(self.bytes),
            4 => Step::Free(self.bytes),
            5 => Step::Save(register, self.bytes),
            6 => Step::Restore(register),
            7 => Step::SetFramePointer(self.bytes),
            8 => Step::ResetStack(self.bytes),
            9 => Step::Remember,
            10 => Step::Recall,
            11 => Step::ToggleSigning,
            12 => Step::Outermost,
            13 => Step::SetFrameBase(register, self.bytes),
            14 => Step::SwitchStack(register),
            15 => Step::SwitchStackStored(register, self.bytes as i32),
            16 => Step::SwitchBack,
            _ => return Err(Error::Invalid("a step's kind is unknown")),
        })
    }
}
