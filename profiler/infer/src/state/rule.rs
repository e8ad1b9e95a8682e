//! From a state to an unwind rule, and whether another's rule fits a state.

use jitperf_cfi::{Cfa, Frame, Register, Saved};

use super::{Address, Base, State, Value};
use crate::instruction::{Convention, Reg, SCRATCH};

/// How a rule fares in a state.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Right,
    /// It describes more of a frame than there is.
    FrameIsGone,
    Wrong,
    Unknown,
}

fn dwarf(register: Reg) -> Register {
    Register(register.into())
}

impl State {
    /// The way to the caller, if this state has one.
    pub(crate) fn rule(&self) -> Option<Frame> {
        let &Convention { fp, return_address, preserved, call_pushes, .. } = self.abi;
        let rise = self.rise();
        let mut frame = Frame::new(self.cfa(rise)?);
        frame.signed = self.signed;
        for &register in preserved.iter().chain([&return_address]) {
            frame.set(dwarf(register), self.place_of(register, rise));
        }
        let is_lost = |register| frame.get(dwarf(register)) == Saved::Lost;
        // Dart on aarch64 builds its frames on a stack that another register points to.
        let has_other_stack = call_pushes == 0 && is_lost(fp);
        (!is_lost(return_address) && !has_other_stack).then_some(frame)
    }

    pub(crate) fn frame_pointer_height(&self) -> Option<i32> {
        let [sp, fp] = [self.abi.sp, self.abi.fp].map(|register| self.get(register).offset_from(Base::CFA));
        fp?.checked_sub(sp?).filter(|_| self.has_frame_pointer())
    }

    /// Whether there is a [`State::rule`], but for the frame pointer.
    pub(crate) fn finds_caller(&self) -> bool {
        self.cfa(0).is_some() && self.place_of(self.abi.return_address, 0) != Saved::Lost
    }

    /// How far the caller's stack pointer has gone up, because the function has dropped its arguments.
    fn rise(&self) -> i32 {
        let Some(top) = self.get(self.abi.sp).offset_from(Base::CFA) else { return 0 };
        (top + if self.holds_return_address(None) { self.abi.call_pushes } else { 0 }).max(0)
    }

    /// JITs move the stack under a call, so a frame pointer is the safer anchor where there is one.
    fn cfa(&self, rise: i32) -> Option<Cfa> {
        let &Convention { sp, fp, preserved, .. } = self.abi;
        let through =
            |register| Some(Cfa::Offset(dwarf(register), rise - self.get(register).offset_from(Base::CFA)?));
        let through_slot = |&(at, value): &(Address, Value)| {
            let addend = rise - value.offset_from(Base::CFA)?;
            self.relative(at).map(|(register, offset)| Cfa::Indirect(register, offset, addend))
        };
        (through(fp).filter(|_| self.has_frame_pointer()))
            .or_else(|| through(sp))
            .or_else(|| through(fp))
            .or_else(|| self.slots.iter().find_map(through_slot))
            .or_else(|| preserved.iter().copied().chain(0..SCRATCH).find_map(through))
    }

    fn relative(&self, address: Address) -> Option<(Register, i32)> {
        [self.abi.fp, self.abi.sp].into_iter().find_map(|register| {
            Some((dwarf(register), address.offset - self.get(register).offset_from(address.base)?))
        })
    }

    /// A copy on the stack is preferred, since a JIT's callees may not preserve what the ABI says.
    fn place_of(&self, register: Reg, rise: i32) -> Saved {
        let wanted = Value::Callers(register);
        let mut copies = self.slots.iter().filter(|(_, value)| *value == wanted);
        let on_stack = copies.find_map(|&(at, _)| match at.base {
            Base::CFA => Some(Saved::AtCfa(at.offset - rise)),
            _ => self.relative(at).map(|(base, offset)| Saved::AtRegister(base, offset)),
        });
        on_stack.unwrap_or_else(|| match self.get(register) == wanted {
            true => Saved::Unchanged,
            false => (0..SCRATCH)
                .find(|&other| self.get(other) == wanted)
                .map_or(Saved::Lost, |other| Saved::InRegister(dwarf(other))),
        })
    }

    /// Judges a rule by where it looks for the return address.
    pub(crate) fn judge(&self, frame: &Frame) -> Verdict {
        let &Convention { sp, fp, return_address, .. } = self.abi;
        let read = |register: Register| {
            self.registers[..SCRATCH.into()]
                .get(usize::from(register.0))
                .map_or(Value::Unknown, |value| *value)
        };
        // An outermost frame has no return address to look for.
        let is_judged = !frame.switched && frame.get(dwarf(return_address)) != Saved::Lost;
        let (Cfa::Offset(anchor, offset), true) = (frame.cfa, is_judged) else { return Verdict::Unknown };
        if read(anchor) == Value::Callers(fp) && anchor == dwarf(fp) {
            return Verdict::FrameIsGone;
        }
        let Some(cfa) = read(anchor).plus(offset).offset_from(Base::CFA) else { return Verdict::Unknown };
        let found = match frame.get(dwarf(return_address)) {
            Saved::AtCfa(offset) => self.slot(Value::at_cfa(cfa).plus(offset)),
            Saved::Unchanged => self.get(return_address),
            Saved::InRegister(other) => read(other),
            _ => return Verdict::Unknown,
        };
        match (found == Value::Callers(return_address), cfa) {
            (true, _) if cfa == 0 || cfa == self.rise() || anchor != dwarf(sp) => Verdict::Right,
            (_, 1..) => Verdict::FrameIsGone,
            // The return address is off the stack.
            (false, 0) if !self.has_saved(return_address) => Verdict::FrameIsGone,
            _ => Verdict::Wrong,
        }
    }
}
