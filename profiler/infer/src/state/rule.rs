//! Makes an unwind rule from a state, and checks a producer's rule against a state.

use jitperf_cfi::{Cfa, Frame, Register, Saved};

use super::{AbstractState, Slot, StackAddress, StackBase, Value};
use crate::instruction::{Convention, Reg, SCRATCH};

/// Whether a rule finds the return address in a state.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Judgement {
    Right,
    /// The rule describes a frame that the code has partly or wholly taken down.
    FrameIsGone,
    Wrong,
    Unknown,
}

fn dwarf(register: Reg) -> Register {
    Register(register.into())
}

impl AbstractState {
    /// The rule that leads from this state to the caller, if there is any.
    pub(crate) fn rule(&self) -> Option<Frame> {
        let &Convention { fp, return_address, preserved, .. } = self.abi;
        let cfa_shift = self.cfa_shift();
        let mut rule = Frame::new(self.cfa(cfa_shift)?);
        rule.signed = self.signed;
        for &register in preserved.iter().chain([&return_address]) {
            rule.set(dwarf(register), self.place_of(register, cfa_shift));
        }
        let is_lost = |register| rule.get(dwarf(register)) == Saved::Lost;
        // Dart on aarch64 builds its frames on a stack that another register points to.
        let has_other_stack = self.abi.has_link_register() && is_lost(fp);
        if is_lost(return_address) || has_other_stack { None } else { Some(rule) }
    }

    pub(crate) fn frame_pointer_height(&self) -> Option<i32> {
        if !self.has_frame_pointer() {
            return None;
        }
        let frame = self.frame_pointer().offset_from(StackBase::CFA)?;
        let top = self.stack_pointer().offset_from(StackBase::CFA)?;
        frame.checked_sub(top)
    }

    /// Whether the CFA and the return address are known. Unlike [`AbstractState::rule`], this ignores a lost frame pointer.
    pub(crate) fn finds_caller(&self) -> bool {
        self.cfa(0).is_some() && self.place_of(self.abi.return_address, 0) != Saved::Lost
    }

    /// How far the CFA has moved up since the entry, because the function has dropped its arguments.
    fn cfa_shift(&self) -> i32 {
        let Some(mut top) = self.stack_pointer().offset_from(StackBase::CFA) else { return 0 };
        if self.has_return_address_on_top() {
            top += self.abi.call_pushes;
        }
        top.max(0)
    }

    /// The safest way to compute the CFA.
    fn cfa(&self, cfa_shift: i32) -> Option<Cfa> {
        let &Convention { sp, fp, preserved, .. } = self.abi;
        let from_register = |register| {
            let offset = self.get(register).offset_from(StackBase::CFA)?;
            Some(Cfa::Offset(dwarf(register), cfa_shift - offset))
        };
        let from_slot = |slot: &Slot| {
            let addend = cfa_shift - slot.value.offset_from(StackBase::CFA)?;
            let (register, offset) = self.register_and_offset(slot.address)?;
            Some(Cfa::Indirect(register, offset, addend))
        };
        // JITs move the stack under a call, so a conventional frame pointer is safer than the stack pointer.
        if let Some(cfa) = from_register(fp)
            && self.has_frame_pointer()
        {
            return Some(cfa);
        }
        from_register(sp)
            .or_else(|| from_register(fp))
            .or_else(|| self.slots.iter().find_map(from_slot))
            .or_else(|| preserved.iter().copied().chain(0..SCRATCH).find_map(from_register))
    }

    /// Expresses `address` as an offset from the frame pointer, or else from the stack pointer.
    fn register_and_offset(&self, address: StackAddress) -> Option<(Register, i32)> {
        for register in [self.abi.fp, self.abi.sp] {
            if let Some(offset) = self.get(register).offset_from(address.base) {
                return Some((dwarf(register), address.offset - offset));
            }
        }
        None
    }

    /// Where the caller's value of `register` is. A copy on the stack is preferred, since a JIT's callees may not
    /// preserve what the ABI says.
    fn place_of(&self, register: Reg, cfa_shift: i32) -> Saved {
        let wanted = Value::Callers(register);
        for slot in self.slots.iter().filter(|slot| slot.value == wanted) {
            if slot.address.base == StackBase::CFA {
                return Saved::AtCfa(slot.address.offset - cfa_shift);
            }
            if let Some((base, offset)) = self.register_and_offset(slot.address) {
                return Saved::AtRegister(base, offset);
            }
        }
        if self.is_unchanged(register) {
            return Saved::Unchanged;
        }
        match (0..SCRATCH).find(|&other| self.get(other) == wanted) {
            Some(other) => Saved::InRegister(dwarf(other)),
            None => Saved::Lost,
        }
    }

    /// The value of a register that a producer's rule names. The rule may name any number.
    fn get_dwarf(&self, register: Register) -> Value {
        match Reg::try_from(register.0) {
            Ok(register) if register < SCRATCH => self.get(register),
            _ => Value::Unknown,
        }
    }

    /// Judges a rule by where it looks for the return address.
    pub(crate) fn judge(&self, rule: &Frame) -> Judgement {
        let &Convention { sp, fp, return_address, .. } = self.abi;
        let Cfa::Offset(base, offset) = rule.cfa else { return Judgement::Unknown };
        let return_address_place = rule.get(dwarf(return_address));
        // An outermost frame has no return address to look for.
        if rule.switched || return_address_place == Saved::Lost {
            return Judgement::Unknown;
        }
        if base == dwarf(fp) && self.is_unchanged(fp) {
            return Judgement::FrameIsGone;
        }
        // How far the rule's CFA lies above the true CFA of the entry.
        let Some(cfa_error) = self.get_dwarf(base).plus(offset).offset_from(StackBase::CFA) else {
            return Judgement::Unknown;
        };
        let found = match return_address_place {
            Saved::AtCfa(offset) => self.load(Value::at_cfa(cfa_error).plus(offset)),
            Saved::Unchanged => self.get(return_address),
            Saved::InRegister(other) => self.get_dwarf(other),
            _ => return Judgement::Unknown,
        };
        let finds_return_address = found == Value::Callers(return_address);
        if finds_return_address && (cfa_error == 0 || cfa_error == self.cfa_shift() || base != dwarf(sp)) {
            return Judgement::Right;
        }
        let return_address_was_popped = cfa_error == 0 && !self.has_saved(return_address);
        if cfa_error > 0 || return_address_was_popped { Judgement::FrameIsGone } else { Judgement::Wrong }
    }
}
