//! How instructions change a state.

use super::{Address, Base, State, Value};
use crate::instruction::{Convention, Effect, Reg, SCRATCH};

/// More than any frame saves. It bounds the cost of a state.
const MAX_SLOTS: usize = 32;

/// What code does with the frame that, by its state, is its caller's. It may well be its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CallersFrame {
    Untouched,
    /// As V8's bytecode handlers do.
    Used,
    TakenDown,
}

impl State {
    /// Applies the effects of the instruction at `offset`.
    pub(crate) fn execute(&mut self, effects: &[Effect], offset: u32) -> CallersFrame {
        let &Convention { sp, fp, word, .. } = self.abi;
        let mut usage = CallersFrame::Untouched;
        for &effect in effects {
            usage = usage.max(self.use_of_callers_frame(effect));
            let (to, value) = match effect {
                Effect::Add { to, from, offset } => (to, self.get(from).plus(offset)),
                Effect::AddScaled { to, left, right, factor } => (to, self.sum(left, right, factor)),
                Effect::Constant { to, value } => (to, Value::Constant(value)),
                Effect::SetHighHalf { to, bits } => match self.get(to) {
                    Value::Constant(value @ 0..) => {
                        (to, Value::Constant(value & 0xffff | i32::from(bits) << 16))
                    }
                    _ => (to, Value::Unknown),
                },
                Effect::Load { to, base, offset } => {
                    if (to, base) == (fp, sp) {
                        self.expect_saved_frame_pointer(offset);
                    }
                    (to, self.slot(self.get(base).plus(offset)))
                }
                Effect::LoadIndexed { to } => (to, Value::Indexed),
                Effect::Clobber(to) | Effect::CodeAddress { to, .. } => (to, Value::Unknown),
                Effect::Store { from, base, offset } => {
                    self.store(self.get(base).plus(offset), word, self.get(from));
                    continue;
                }
                Effect::Overwrite { base, offset, size } => {
                    self.store(self.get(base).plus(offset), size.into(), Value::Unknown);
                    continue;
                }
                Effect::ToggleSigning => {
                    self.signed ^= true;
                    continue;
                }
                Effect::CompareStack(_) => continue,
            };
            if to == sp { self.move_stack(value, offset) } else { self.put(to, value) }
        }
        // The target of an indirect jump is read after its instruction.
        if self.get(SCRATCH) != Value::Indexed {
            self.put(SCRATCH, Value::Unknown);
        }
        usage
    }

    fn use_of_callers_frame(&self, effect: Effect) -> CallersFrame {
        let points_to_it = |register| self.get(register) == Value::Callers(self.abi.fp);
        match effect {
            Effect::Add { to, from, .. } if to == self.abi.sp && points_to_it(from) => {
                CallersFrame::TakenDown
            }
            _ if effect.memory_base().is_some_and(points_to_it) => CallersFrame::Used,
            _ => CallersFrame::Untouched,
        }
    }

    /// How many of the `pushed` bytes on top of the stack come after the last saved register.
    pub(crate) fn arguments_among(&self, pushed: i32) -> i32 {
        let is_save = |&above: &i32| {
            let place = self.get(self.abi.sp).plus(above);
            self.first_copy(self.slot(place)).is_some_and(|first| Value::Stack(first) == place)
        };
        (0..pushed).step_by(self.abi.word as usize).find(is_save).unwrap_or(pushed)
    }

    /// Forgets what a callee may change.
    pub(crate) fn call(&mut self) {
        for register in (0..=SCRATCH).filter(|register| *register != self.abi.sp) {
            if !self.abi.preserved.contains(&register) {
                self.put(register, Value::Unknown);
            }
        }
        if let Some(top) = self.get(self.abi.sp).address() {
            self.slots.retain(|(at, _)| at.base != top.base || at.offset >= top.offset);
        }
    }

    /// The callee at `offset` has taken this many bytes of arguments off the stack.
    pub(crate) fn pop_arguments(&mut self, bytes: i32, offset: u32) {
        self.move_stack(self.get(self.abi.sp).plus(bytes), offset);
    }

    /// A comparison has shown where the stack pointer is, as at the end of a loop that probes the stack.
    pub(crate) fn stack_equals(&mut self, register: Reg) {
        if self.get(register).offset_from(Base::CFA).is_some() {
            self.put(self.abi.sp, self.get(register));
        }
    }

    fn sum(&self, left: Reg, right: Reg, factor: i8) -> Value {
        match self.get(right) {
            Value::Constant(value) => {
                value.checked_mul(factor.into()).map_or(Value::Unknown, |by| self.get(left).plus(by))
            }
            _ => Value::Indexed,
        }
    }

    /// An epilogue finds the saved frame pointer even where callees have popped an unknown number of
    /// arguments, and so shows where the stack pointer is.
    fn expect_saved_frame_pointer(&mut self, above_stack_pointer: i32) {
        let &Convention { sp, fp, .. } = self.abi;
        let is_unknown = self.slot(self.get(sp).plus(above_stack_pointer)) == Value::Unknown;
        let is_guessed = self.get(sp).offset_from(Base::START).is_some();
        if is_unknown && !is_guessed && self.has_frame_pointer() {
            let top = self.get(fp).plus(above_stack_pointer.saturating_neg());
            if top.address().is_some() {
                self.put(sp, top);
            }
        }
    }

    fn store(&mut self, place: Value, size: i32, value: Value) {
        let Some(place) = place.address() else { return };
        // Either a callee has moved the stack pointer, or the code patches its return address in place.
        let record =
            self.get(self.abi.fp).offset_from(place.base).map_or(0..0, |at| at..at + 2 * self.abi.word);
        if record.contains(&place.offset)
            && self.has_frame_pointer()
            && self.has_saved(self.abi.return_address)
        {
            return;
        }
        let overlapping = place.offset - self.abi.word + 1..place.offset + size;
        self.slots.retain(|(at, _)| at.base != place.base || !overlapping.contains(&at.offset));
        let is_wanted = match value {
            Value::Callers(_) => true,
            // The way back from an inner frame, or from a realigned stack.
            Value::Stack(address) => {
                (value == self.get(self.abi.fp) && self.has_frame_pointer())
                    || (address.base == Base::CFA && place.base != Base::CFA)
            }
            _ => false,
        };
        if is_wanted && self.slots.len() < MAX_SLOTS {
            self.slots.push((place, value));
            self.has_had_frame |= match self.abi.call_pushes {
                0 => value == Value::Callers(self.abi.return_address),
                word => {
                    value == Value::Callers(self.abi.fp) && Value::Stack(place) == Value::at_cfa(-2 * word)
                }
            };
        }
    }

    fn move_stack(&mut self, value: Value, offset: u32) {
        let &Convention { sp, fp, .. } = self.abi;
        let is_above =
            |top: Address, other: Value| other.offset_from(top.base).is_some_and(|at| at < top.offset);
        match value {
            // No code pops a frame that is still in use, so the count is off.
            Value::Stack(top) if is_above(top, self.get(fp)) && self.has_frame_pointer() => {
                self.start_base(Base::after(offset));
            }
            Value::Stack(top) => {
                // Leaf functions may keep registers below the stack pointer, so only what it passes is gone.
                let old = self.get(sp).offset_from(top.base).unwrap_or(i32::MIN);
                self.slots.retain(|(at, _)| at.base != top.base || !(old..top.offset).contains(&at.offset));
                if top.base == Base::CFA && old == i32::MIN {
                    self.slots.retain(|(at, _)| at.base == Base::CFA);
                }
                self.put(sp, value);
            }
            Value::Indexed if self.is_moving_arguments() => {
                self.forget(Base::CFA);
                self.put(sp, Value::at_cfa(0));
            }
            // Room for more arguments. The return address is about to be copied in ways that are not
            // followed.
            Value::Indexed if self.is_as_at_entry() => {
                self.forget(Base::CFA);
                self.start_base(Base::after(offset));
            }
            _ => self.start_base(Base::after(offset)),
        }
    }
}
