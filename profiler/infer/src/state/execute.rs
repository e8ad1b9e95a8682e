//! How instructions change a state.

use super::{AbstractState, Slot, StackAddress, StackBase, Value};
use crate::instruction::{Convention, InstructionEffect, Reg, SCRATCH};

/// No real frame saves this many words. The limit bounds the cost of a state.
const MAX_SLOTS: usize = 32;

/// What code does through a frame pointer that, according to the state, is still the caller's.
///
/// Ordinary functions never touch their caller's frame. So any use suggests that the state is a wrong guess, and
/// that the code runs inside that frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CallersFrame {
    Untouched,
    /// The code loads or stores there, as V8's bytecode handlers do.
    Used,
    /// The code sets the stack pointer from the frame pointer, as an epilogue does.
    TakenDown,
}

impl AbstractState {
    /// Applies the effects of the instruction at `code_offset`.
    pub(crate) fn execute(&mut self, effects: &[InstructionEffect], code_offset: u32) -> CallersFrame {
        let &Convention { sp, fp, word, .. } = self.abi;
        let mut usage = CallersFrame::Untouched;
        for &effect in effects {
            usage = usage.max(self.use_of_callers_frame(effect));
            // An effect that writes no register continues the loop.
            let (to, value) = match effect {
                InstructionEffect::Add { to, from, offset } => (to, self.get(from).plus(offset)),
                InstructionEffect::AddScaled { to, left, right, factor } => {
                    (to, self.scaled_sum(left, right, factor))
                }
                InstructionEffect::Constant { to, value } => (to, Value::Constant(value)),
                InstructionEffect::SetHighHalf { to, bits } => (to, with_high_half(self.get(to), bits)),
                InstructionEffect::Load { to, base, offset } => {
                    if to == fp && base == sp {
                        self.recover_stack_pointer_in_epilogue(offset);
                    }
                    (to, self.load(self.get(base).plus(offset)))
                }
                InstructionEffect::LoadIndexed { to } => (to, Value::Indexed),
                InstructionEffect::Clobber(to) | InstructionEffect::CodeAddress { to, .. } => {
                    (to, Value::Unknown)
                }
                InstructionEffect::Store { from, base, offset } => {
                    self.store(self.get(base).plus(offset), word, self.get(from));
                    continue;
                }
                InstructionEffect::Overwrite { base, offset, size } => {
                    self.store(self.get(base).plus(offset), size.into(), Value::Unknown);
                    continue;
                }
                InstructionEffect::ToggleSigning => {
                    self.signed = !self.signed;
                    continue;
                }
                InstructionEffect::CompareStack(_) => continue,
            };
            if to == sp {
                self.set_stack_pointer(value, code_offset);
            } else {
                self.put(to, value);
            }
        }
        // The scratch register ends with its instruction. The exception is the target of an indirect jump, since
        // the search asks afterwards whether that came from a table.
        if self.get(SCRATCH) != Value::Indexed {
            self.put(SCRATCH, Value::Unknown);
        }
        usage
    }

    fn use_of_callers_frame(&self, effect: InstructionEffect) -> CallersFrame {
        let points_to_callers_frame = |register| self.get(register) == Value::Callers(self.abi.fp);
        if let InstructionEffect::Add { to, from, .. } = effect
            && to == self.abi.sp
            && points_to_callers_frame(from)
        {
            CallersFrame::TakenDown
        } else if effect.memory_base().is_some_and(points_to_callers_frame) {
            CallersFrame::Used
        } else {
            CallersFrame::Untouched
        }
    }

    /// How many of the `pushed` bytes on top of the stack are arguments: those pushed after the last saved register.
    pub(crate) fn arguments_among(&self, pushed: i32) -> i32 {
        for height in (0..pushed).step_by(self.abi.word as usize) {
            let pointer = self.stack_pointer().plus(height);
            // A second copy of a saved value is an argument.
            if self.first_copy(self.load(pointer)).map(Value::Stack) == Some(pointer) {
                return height;
            }
        }
        pushed
    }

    /// Forgets what a callee may change: the registers that it need not preserve, and the stack below the stack
    /// pointer.
    pub(crate) fn clobber_for_call(&mut self) {
        for register in 0..=SCRATCH {
            if register != self.abi.sp && !self.abi.preserved.contains(&register) {
                self.put(register, Value::Unknown);
            }
        }
        if let Some(top) = self.stack_pointer().address() {
            self.slots.retain(|slot| slot.address.base != top.base || slot.address.offset >= top.offset);
        }
    }

    /// Notes that the callee of the call at `code_offset` has taken `bytes` of arguments off the stack.
    pub(crate) fn pop_arguments(&mut self, bytes: i32, code_offset: u32) {
        self.set_stack_pointer(self.stack_pointer().plus(bytes), code_offset);
    }

    /// Notes that a comparison has found the stack pointer equal to `register`, as at the end of a loop that probes
    /// the stack.
    pub(crate) fn assume_stack_pointer_equals(&mut self, register: Reg) {
        if self.get(register).offset_from(StackBase::CFA).is_some() {
            self.put(self.abi.sp, self.get(register));
        }
    }

    /// The value of `left + factor * right`.
    fn scaled_sum(&self, left: Reg, right: Reg, factor: i8) -> Value {
        let Value::Constant(constant) = self.get(right) else { return Value::Indexed };
        match constant.checked_mul(factor.into()) {
            Some(product) => self.get(left).plus(product),
            None => Value::Unknown,
        }
    }

    /// The code is about to load the frame pointer from `height` bytes above the stack pointer. An epilogue finds
    /// the saved frame pointer even where callees have popped an unknown number of arguments, so the load shows
    /// where the stack pointer is.
    fn recover_stack_pointer_in_epilogue(&mut self, height: i32) {
        let slot_is_unknown = self.load(self.stack_pointer().plus(height)) == Value::Unknown;
        let frame_is_guessed = self.stack_pointer().offset_from(StackBase::START).is_some();
        if slot_is_unknown && !frame_is_guessed && self.has_frame_pointer() {
            let top = self.frame_pointer().plus(height.saturating_neg());
            if top.address().is_some() {
                self.put(self.abi.sp, top);
            }
        }
    }

    fn store(&mut self, pointer: Value, size: i32, value: Value) {
        let Some(address) = pointer.address() else { return };
        // The frame record stays valid. Either a callee has moved the stack pointer, so that the store really goes
        // elsewhere, or the code patches its return address in place.
        if self.is_in_frame_record(address) {
            return;
        }
        let overlapping = address.offset - self.abi.word + 1..address.offset + size;
        self.slots
            .retain(|slot| slot.address.base != address.base || !overlapping.contains(&slot.address.offset));
        let slot = Slot { address, value };
        if self.helps_to_find_caller(slot) && self.slots.len() < MAX_SLOTS {
            self.slots.push(slot);
            self.has_had_frame |= self.is_stored_by_prologue(slot);
        }
    }

    /// Whether `address` lies in the pair of saved frame pointer and return address that the frame pointer points to.
    fn is_in_frame_record(&self, address: StackAddress) -> bool {
        let Some(record) = self.frame_pointer().offset_from(address.base) else { return false };
        (record..record + 2 * self.abi.word).contains(&address.offset)
            && self.has_frame_pointer()
            && self.has_saved(self.abi.return_address)
    }

    fn helps_to_find_caller(&self, slot: Slot) -> bool {
        match slot.value {
            Value::Callers(_) => true,
            Value::Stack(pointee) => {
                let links_inner_frame = slot.value == self.frame_pointer() && self.has_frame_pointer();
                let links_realigned_stack =
                    pointee.base == StackBase::CFA && slot.address.base != StackBase::CFA;
                links_inner_frame || links_realigned_stack
            }
            _ => false,
        }
    }

    fn is_stored_by_prologue(&self, slot: Slot) -> bool {
        if self.abi.has_link_register() {
            return slot.value == Value::Callers(self.abi.return_address);
        }
        let below_return_address = StackAddress { base: StackBase::CFA, offset: -2 * self.abi.call_pushes };
        slot.value == Value::Callers(self.abi.fp) && slot.address == below_return_address
    }

    fn set_stack_pointer(&mut self, value: Value, code_offset: u32) {
        match value {
            // No code pops a frame that is still in use, so the depth has been miscounted.
            Value::Stack(top) if self.is_above_live_frame(top) => {
                self.rebase_stack(StackBase::after(code_offset))
            }
            Value::Stack(top) => {
                self.forget_popped_slots(top);
                self.put(self.abi.sp, value);
            }
            Value::Indexed if self.is_moving_arguments() => {
                self.forget(StackBase::CFA);
                self.put(self.abi.sp, Value::at_cfa(0));
            }
            // The code makes room for more arguments. It is about to copy the return address in ways that the
            // analysis does not follow.
            Value::Indexed if self.is_as_at_entry() => {
                self.forget(StackBase::CFA);
                self.rebase_stack(StackBase::after(code_offset));
            }
            _ => self.rebase_stack(StackBase::after(code_offset)),
        }
    }

    fn is_above_live_frame(&self, address: StackAddress) -> bool {
        let frame = self.frame_pointer().offset_from(address.base);
        frame.is_some_and(|frame| frame < address.offset) && self.has_frame_pointer()
    }

    /// Forgets the slots that the stack pointer passes on its way up to `top`. Slots that were already below the
    /// stack pointer stay, since leaf functions may keep registers there.
    fn forget_popped_slots(&mut self, top: StackAddress) {
        let old_top = self.stack_pointer().offset_from(top.base);
        let popped = old_top.unwrap_or(i32::MIN)..top.offset;
        self.slots.retain(|slot| slot.address.base != top.base || !popped.contains(&slot.address.offset));
        // The code has left a realigned or dynamic part of the stack.
        if top.base == StackBase::CFA && old_top.is_none() {
            self.slots.retain(|slot| slot.address.base == StackBase::CFA);
        }
    }
}

fn with_high_half(value: Value, bits: u16) -> Value {
    match value {
        Value::Constant(constant @ 0..) => Value::Constant((constant & 0xffff) | (i32::from(bits) << 16)),
        _ => Value::Unknown,
    }
}
