use std::ops::Range;

use crate::{Cfa, Cpu, Error, Frame, Register, Saved};

/// What one instruction of a prologue or an epilogue does to the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// `push reg`. On aarch64, `str reg, [sp, #-16]!`.
    Push(Register),
    /// `pop reg`. On aarch64, `ldr reg, [sp], #16`. Popping the frame pointer also stands for `leave`.
    Pop(Register),
    /// The stack pointer goes down by this many bytes.
    Alloc(u32),
    /// The stack pointer goes up by this many bytes.
    Free(u32),
    /// The register is stored this many bytes above the stack pointer.
    Save(Register, u32),
    /// The register has its caller's value again.
    Restore(Register),
    /// The frame pointer is set to this many bytes above the stack pointer: 0 for `mov rbp, rsp`. Until it
    /// is restored, the stack pointer may move with no step.
    SetFramePointer(u32),
    /// The stack pointer is set to this many bytes below the frame pointer: 0 for `mov rsp, rbp`.
    ResetStack(u32),
    /// Notes the frame as it is now, before an epilogue that has more code after it.
    Remember,
    /// The frame is again as it was at the last [`Step::Remember`].
    Recall,
    /// The return address is signed or authenticated: aarch64's `paciasp` and `autiasp`.
    ToggleSigning,
}

pub(crate) type StepSink<'a> = dyn FnMut(u32, Step) -> Result<(), Error> + 'a;

#[derive(Clone, Copy)]
struct State {
    frame: Frame,
    /// From the stack pointer up to the CFA.
    depth: i32,
}

/// Follows steps, and reports the frame between each two.
pub(crate) struct Tracker<F> {
    cpu: Cpu,
    size: u32,
    offset: u32,
    state: State,
    remembered: Option<State>,
    row: F,
}

type Problem = &'static str;

impl<F: FnMut(Range<u32>, &Frame)> Tracker<F> {
    #[inline(always)]
    pub(crate) fn new(cpu: Cpu, size: u32, row: F) -> Self {
        let depth = entry_depth(cpu);
        Self { cpu, size, offset: 0, state: State { frame: cpu.abi().entry, depth }, remembered: None, row }
    }

    #[inline]
    pub(crate) fn take(&mut self, offset: u32, step: Step) -> Result<(), Error> {
        let result = if offset < self.offset {
            Err("comes after a step with a larger offset")
        } else if offset > self.size {
            Err("lies beyond the end of the code")
        } else {
            self.advance(offset);
            self.apply(step)
        };
        result.map_err(|problem| Error::Step { offset, problem })
    }

    #[inline]
    pub(crate) fn finish(&mut self) {
        self.advance(self.size);
    }

    #[inline]
    fn advance(&mut self, offset: u32) {
        if offset > self.offset {
            (self.row)(self.offset..offset, &self.state.frame);
            self.offset = offset;
        }
    }

    #[inline]
    fn apply(&mut self, step: Step) -> Result<(), Problem> {
        let push_size = i64::from(self.cpu.abi().push_size);
        let frame_pointer = self.cpu.frame_pointer();
        let depth = i64::from(self.state.depth);
        match step {
            Step::Push(register) => {
                self.set_depth(depth + push_size)?;
                self.save(register, 0)?;
            }
            Step::Pop(register) => {
                let slot = match self.state.frame.get(self.tracked(register)?) {
                    Saved::AtCfa(offset) => Some(-i64::from(offset)),
                    _ => None,
                };
                let leaves = register == frame_pointer && self.frame_pointer_depth().is_some();
                let depth = slot.filter(|_| leaves).unwrap_or(depth);
                if slot == Some(depth) {
                    self.restore(register);
                }
                self.set_depth(depth - push_size)?;
            }
            Step::Alloc(bytes) => self.set_depth(depth + i64::from(bytes))?,
            Step::Free(bytes) => self.set_depth(depth - i64::from(bytes))?,
            Step::Save(register, above) => self.save(register, above)?,
            Step::Restore(register) => self.restore(self.tracked(register)?),
            Step::SetFramePointer(above) => {
                if self.state.frame.get(frame_pointer) == Saved::Unchanged {
                    return Err("sets the frame pointer before the caller's is saved");
                }
                self.state.frame.cfa = Cfa::Offset(frame_pointer, self.below_cfa(above)?);
            }
            Step::ResetStack(below) => {
                let base = self.frame_pointer_depth().ok_or("uses a frame pointer that is not set")?;
                self.set_depth(i64::from(base) + i64::from(below))?;
            }
            Step::Remember => self.remembered = Some(self.state),
            Step::Recall => {
                self.state = self.remembered.ok_or("recalls a frame that was never remembered")?
            }
            Step::ToggleSigning if self.cpu == Cpu::Aarch64 => self.state.frame.signed ^= true,
            Step::ToggleSigning => return Err("signs the return address, which only aarch64 can do"),
        }
        Ok(())
    }

    fn tracked(&self, register: Register) -> Result<Register, Problem> {
        let usable = register <= self.cpu.return_address() && register != self.cpu.stack_pointer();
        if usable { Ok(register) } else { Err("names a register that this CPU cannot save") }
    }

    fn frame_pointer_depth(&self) -> Option<i32> {
        match self.state.frame.cfa {
            Cfa::Offset(register, offset) if register == self.cpu.frame_pointer() => Some(offset),
            _ => None,
        }
    }

    fn below_cfa(&self, above_stack_pointer: u32) -> Result<i32, Problem> {
        self.state.depth.checked_sub_unsigned(above_stack_pointer).ok_or("points far outside the frame")
    }

    fn set_depth(&mut self, depth: i64) -> Result<(), Problem> {
        if depth < entry_depth(self.cpu).into() {
            return Err("frees more stack than the function has taken");
        }
        self.state.depth = depth.try_into().map_err(|_| "makes the frame 2 GiB or larger")?;
        if self.frame_pointer_depth().is_none() {
            self.state.frame.cfa = Cfa::Offset(self.cpu.stack_pointer(), self.state.depth);
        }
        Ok(())
    }

    /// Only the first save holds the caller's value; later ones are the function's own spills.
    fn save(&mut self, register: Register, above: u32) -> Result<(), Problem> {
        if self.state.frame.get(self.tracked(register)?) == Saved::Unchanged {
            self.state.frame.set(register, Saved::AtCfa(self.below_cfa(above)?.saturating_neg()));
        }
        Ok(())
    }

    fn restore(&mut self, register: Register) {
        self.state.frame.set(register, self.cpu.abi().entry.get(register));
        if register == self.cpu.frame_pointer() {
            self.state.frame.cfa = Cfa::Offset(self.cpu.stack_pointer(), self.state.depth);
        }
    }
}

#[inline]
fn entry_depth(cpu: Cpu) -> i32 {
    let (Cfa::Offset(_, depth) | Cfa::Indirect(_, _, depth)) = cpu.abi().entry.cfa;
    depth
}
