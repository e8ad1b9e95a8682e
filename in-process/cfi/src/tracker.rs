use std::ops::Range;

use crate::{Cfa, Cpu, Error, Frame, Register, Saved, Step};

#[derive(Clone, Copy)]
struct State {
    frame: Frame,
    /// From the stack pointer up to the CFA.
    depth: i32,
    /// How the CFA was found before the stack was switched.
    unswitched: Cfa,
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
        let state = State { frame: cpu.abi().entry, depth, unswitched: cpu.abi().entry.cfa };
        Self { cpu, size, offset: 0, state, remembered: None, row }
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
        let depth = i64::from(self.state.depth);
        match step {
            Step::Remember => self.remembered = Some(self.state),
            Step::Recall => {
                self.state = self.remembered.ok_or("recalls a frame that was never remembered")?
            }
            Step::ToggleSigning if self.cpu == Cpu::Aarch64 => self.state.frame.signed ^= true,
            Step::ToggleSigning => return Err("signs the return address, which only aarch64 can do"),
            Step::Outermost => self.state.frame.set(self.cpu.return_address(), Saved::Lost),
            Step::SwitchStack(register) => match self.base() {
                Some((base, above)) if base == register => self.switch(Cfa::Offset(base, above)),
                _ => self.switch(Cfa::Offset(self.tracked(register)?, self.state.depth)),
            },
            Step::SwitchStackStored(register, offset) => {
                if register != self.cpu.stack_pointer() {
                    self.tracked(register)?;
                }
                self.switch(Cfa::Indirect(register, offset, self.state.depth));
            }
            _ if self.state.frame.switched => self.apply_on_other_stack(step)?,
            Step::SwitchBack => return Err("switches back, but the stack has not been switched"),
            Step::Push(register) => {
                self.set_depth(depth + push_size)?;
                self.save(register, 0)?;
            }
            Step::Pop(register) => {
                let slot = match self.state.frame.get(self.tracked(register)?) {
                    Saved::AtCfa(offset) => Some(-i64::from(offset)),
                    _ => None,
                };
                let leaves = self.base().is_some_and(|(base, _)| base == register);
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
            Step::SetFrameBase(register, above) => {
                self.state.frame.cfa = Cfa::Offset(self.tracked(register)?, self.below_cfa(above)?);
            }
            Step::SetFramePointer(above) => {
                let frame_pointer = self.cpu.frame_pointer();
                if self.state.frame.get(frame_pointer) == Saved::Unchanged {
                    return Err("sets the frame pointer before the caller's is saved");
                }
                self.state.frame.cfa = Cfa::Offset(frame_pointer, self.below_cfa(above)?);
            }
            Step::ResetStack(below) => {
                let (_, base) = self.base().ok_or("uses a frame pointer that is not set")?;
                self.set_depth(i64::from(base) + i64::from(below))?;
            }
        }
        Ok(())
    }

    #[cold]
    fn switch(&mut self, cfa: Cfa) {
        if !self.state.frame.switched {
            self.state.unswitched = self.state.frame.cfa;
        }
        (self.state.frame.cfa, self.state.frame.switched) = (cfa, true);
    }

    /// There, the distance to the CFA is not known, so places count from the stack pointer.
    #[cold]
    fn apply_on_other_stack(&mut self, step: Step) -> Result<(), Problem> {
        let (stack_pointer, push_size) = (self.cpu.stack_pointer(), i64::from(self.cpu.abi().push_size));
        match step {
            Step::Push(register) => {
                self.lower_other_stack(push_size)?;
                self.apply_on_other_stack(Step::Save(register, 0))?;
            }
            Step::Pop(register) => {
                if self.state.frame.get(self.tracked(register)?) == Saved::AtRegister(stack_pointer, 0) {
                    self.apply_on_other_stack(Step::Restore(register))?;
                }
                self.lower_other_stack(-push_size)?;
            }
            Step::Alloc(bytes) => self.lower_other_stack(bytes.into())?,
            Step::Free(bytes) => self.lower_other_stack(-i64::from(bytes))?,
            Step::Save(register, above) => {
                if self.state.frame.get(self.tracked(register)?) == Saved::Unchanged {
                    let above = above.try_into().map_err(|_| "points far outside the frame")?;
                    self.state.frame.set(register, Saved::AtRegister(stack_pointer, above));
                }
            }
            Step::Restore(register) => {
                self.state.frame.set(self.tracked(register)?, self.cpu.abi().entry.get(register))
            }
            Step::SwitchBack => {
                let left = self.state.frame;
                for (register, _) in left.saved().filter(|(_, saved)| matches!(saved, Saved::AtRegister(..)))
                {
                    self.state.frame.set(register, Saved::Lost);
                }
                (self.state.frame.cfa, self.state.frame.switched) = (self.state.unswitched, false);
            }
            _ => return Err("uses a frame pointer or base on another stack"),
        }
        Ok(())
    }

    fn lower_other_stack(&mut self, bytes: i64) -> Result<(), Problem> {
        let moved =
            |offset| i32::try_from(i64::from(offset) + bytes).map_err(|_| "makes the frame 2 GiB or larger");
        let before = self.state.frame;
        match before.cfa {
            Cfa::Indirect(base, offset, depth) if base == self.cpu.stack_pointer() => {
                self.state.frame.cfa = Cfa::Indirect(base, moved(offset)?, depth);
            }
            _ => {}
        }
        for (register, saved) in before.saved() {
            if let Saved::AtRegister(base, offset) = saved {
                self.state.frame.set(register, Saved::AtRegister(base, moved(offset)?));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn tracked(&self, register: Register) -> Result<Register, Problem> {
        let usable = register <= self.cpu.return_address() && register != self.cpu.stack_pointer();
        if usable { Ok(register) } else { Err("names a register that this CPU cannot save") }
    }

    /// The frame pointer or base, if one is set, and how far below the CFA it points.
    #[inline(always)]
    fn base(&self) -> Option<(Register, i32)> {
        match self.state.frame.cfa {
            Cfa::Offset(register, offset) if register != self.cpu.stack_pointer() => Some((register, offset)),
            _ => None,
        }
    }

    #[inline(always)]
    fn below_cfa(&self, above_stack_pointer: u32) -> Result<i32, Problem> {
        self.state.depth.checked_sub_unsigned(above_stack_pointer).ok_or("points far outside the frame")
    }

    #[inline(always)]
    fn set_depth(&mut self, depth: i64) -> Result<(), Problem> {
        if depth < entry_depth(self.cpu).into() {
            return Err("frees more stack than the function has taken");
        }
        self.state.depth = depth.try_into().map_err(|_| "makes the frame 2 GiB or larger")?;
        if self.base().is_none() {
            self.state.frame.cfa = Cfa::Offset(self.cpu.stack_pointer(), self.state.depth);
        }
        Ok(())
    }

    /// Only the first save holds the caller's value; later ones are the function's own spills.
    #[inline(always)]
    fn save(&mut self, register: Register, above: u32) -> Result<(), Problem> {
        if self.state.frame.get(self.tracked(register)?) == Saved::Unchanged {
            self.state.frame.set(register, Saved::AtCfa(self.below_cfa(above)?.saturating_neg()));
        }
        Ok(())
    }

    #[inline(always)]
    fn restore(&mut self, register: Register) {
        self.state.frame.set(register, self.cpu.abi().entry.get(register));
        if self.base().is_some_and(|(base, _)| base == register) {
            self.state.frame.cfa = Cfa::Offset(self.cpu.stack_pointer(), self.state.depth);
        }
    }
}

#[inline]
fn entry_depth(cpu: Cpu) -> i32 {
    let (Cfa::Offset(_, depth) | Cfa::Indirect(_, _, depth)) = cpu.abi().entry.cfa;
    depth
}
