//! What the registers and the stack hold at one instruction, in terms of the function's entry.

mod execute;
mod rule;
mod value;

pub(crate) use execute::CallersFrame;
pub(crate) use rule::Judgement;

use self::value::{StackAddress, StackBase, Value};
use crate::instruction::{Convention, Reg, SCRATCH};

/// A word on the stack.
#[derive(Clone, Copy, PartialEq)]
struct Slot {
    address: StackAddress,
    value: Value,
}

#[derive(Clone)]
pub(crate) struct AbstractState {
    abi: &'static Convention,
    registers: [Value; SCRATCH as usize + 1],
    /// The words on the stack that help to find the caller, oldest first.
    slots: Vec<Slot>,
    /// Whether the return address carries a pointer authentication code.
    signed: bool,
    /// Whether the code has run a prologue, even if an epilogue has followed. On aarch64 a prologue stores the
    /// return address, and on x86 it stores the caller's frame pointer next to the return address.
    pub(crate) has_had_frame: bool,
}

impl PartialEq for AbstractState {
    fn eq(&self, other: &Self) -> bool {
        self.signed == other.signed
            && self.has_had_frame == other.has_had_frame
            && self.registers == other.registers
            && self.slots == other.slots
    }
}

impl AbstractState {
    /// The state of a function that has just been called.
    pub(crate) fn entry(abi: &'static Convention) -> Self {
        let mut state = Self {
            abi,
            registers: [Value::Unknown; _],
            slots: Vec::new(),
            signed: false,
            has_had_frame: false,
        };
        for &register in abi.preserved {
            state.put(register, Value::Callers(register));
        }
        state.put(abi.sp, Value::at_cfa(-abi.call_pushes));
        if abi.has_link_register() {
            state.put(abi.return_address, Value::Callers(abi.return_address));
        } else {
            state.save(abi.return_address, -abi.call_pushes);
        }
        state
    }

    /// The state somewhere in a conventional frame that other code has set up.
    pub(crate) fn inside_frame(abi: &'static Convention) -> Self {
        let mut state = Self { slots: Vec::new(), ..Self::entry(abi) };
        state.save(abi.return_address, -abi.word);
        state.save(abi.fp, -2 * abi.word);
        state.put(abi.return_address, Value::Unknown);
        state.put(abi.fp, Value::at_cfa(-2 * abi.word));
        state.rebase_stack(StackBase::START);
        state
    }

    fn get(&self, register: Reg) -> Value {
        self.registers[usize::from(register)]
    }

    fn put(&mut self, register: Reg, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    fn stack_pointer(&self) -> Value {
        self.get(self.abi.sp)
    }

    fn frame_pointer(&self) -> Value {
        self.get(self.abi.fp)
    }

    /// Notes that the caller's value of `register` lies at `offset` from the CFA.
    fn save(&mut self, register: Reg, offset: i32) {
        let address = StackAddress { base: StackBase::CFA, offset };
        self.slots.push(Slot { address, value: Value::Callers(register) });
    }

    /// The word that `pointer` points to.
    fn load(&self, pointer: Value) -> Value {
        let slot = self.slots.iter().find(|slot| Value::Stack(slot.address) == pointer);
        slot.map_or(Value::Unknown, |slot| slot.value)
    }

    /// The oldest place on the stack that holds `value`.
    fn first_copy(&self, value: Value) -> Option<StackAddress> {
        self.slots.iter().find(|slot| slot.value == value).map(|slot| slot.address)
    }

    /// Makes the stack pointer the origin of `base`. In a loop, `base` may have had another origin before, so
    /// addresses that count from that origin become unknown.
    fn rebase_stack(&mut self, base: StackBase) {
        self.forget(base);
        self.put(self.abi.sp, Value::Stack(StackAddress { base, offset: 0 }));
    }

    /// Forgets every address that counts from `base`, and every slot at such an address.
    fn forget(&mut self, base: StackBase) {
        let is_stale = |value: Value| value.offset_from(base).is_some();
        for value in &mut self.registers {
            if is_stale(*value) {
                *value = Value::Unknown;
            }
        }
        self.slots.retain(|slot| slot.address.base != base && !is_stale(slot.value));
    }

    /// How many bytes the stack pointer lies below its place at the entry.
    pub(crate) fn depth(&self) -> Option<i32> {
        let offset = self.stack_pointer().offset_from(StackBase::CFA)?;
        Some(-offset - self.abi.call_pushes)
    }

    /// Whether the frame pointer points at its own earlier value: the caller's, or that of an outer frame in
    /// the same function.
    pub(crate) fn has_frame_pointer(&self) -> bool {
        let saved = self.load(self.frame_pointer());
        saved == Value::Callers(self.abi.fp) || saved.address().is_some()
    }

    /// Whether the caller's value of `register` is on the stack.
    fn has_saved(&self, register: Reg) -> bool {
        self.first_copy(Value::Callers(register)).is_some()
    }

    /// Whether `register` holds the value that the caller left in it.
    fn is_unchanged(&self, register: Reg) -> bool {
        self.get(register) == Value::Callers(register)
    }

    pub(crate) fn has_return_address_in(&self, register: Reg) -> bool {
        self.get(register) == Value::Callers(self.abi.return_address)
    }

    pub(crate) fn has_return_address_on_top(&self) -> bool {
        self.load(self.stack_pointer()) == Value::Callers(self.abi.return_address)
    }

    /// Whether the return address is where a call leaves it.
    pub(crate) fn is_ready_to_leave(&self) -> bool {
        if self.abi.has_link_register() {
            self.has_return_address_in(self.abi.return_address)
        } else {
            self.has_return_address_on_top()
        }
    }

    /// Whether the stack pointer and the return address are as at the entry, so that a jump could be a tail call.
    pub(crate) fn is_as_at_entry(&self) -> bool {
        self.depth() == Some(0) && self.is_ready_to_leave()
    }

    pub(crate) fn is_indexed(&self, register: Reg) -> bool {
        self.get(register) == Value::Indexed
    }

    /// Whether the code has no frame, and keeps the return address only in a register. JITs do that while they
    /// add or drop arguments on the stack. Their callers cannot rely on the stack pointer after such a call, so
    /// the moved stack pointer serves as the CFA.
    fn is_moving_arguments(&self) -> bool {
        let &Convention { fp, return_address, .. } = self.abi;
        self.is_unchanged(fp)
            && !self.has_saved(return_address)
            && self.registers.contains(&Value::Callers(return_address))
            && (!self.abi.has_link_register() || self.depth().is_some_and(|depth| depth <= 0))
    }

    /// For how many of the preserved registers the caller's value can still be found.
    pub(crate) fn intact_registers(&self) -> usize {
        let preserved = self.abi.preserved.iter();
        preserved.filter(|&&register| self.is_unchanged(register) || self.has_saved(register)).count()
    }

    /// Whether both states have the same depth, and have saved the same registers in the same places.
    pub(crate) fn has_layout_of(&self, other: &Self) -> bool {
        self.has_frame_like(other) && self.saved_differently(other).next().is_none()
    }

    /// Like [`AbstractState::has_layout_of`], but ignores where a register is saved if it is unchanged in both states.
    pub(crate) fn is_compatible_with(&self, other: &Self) -> bool {
        let is_unchanged_in_both = |value| match value {
            Value::Callers(register) => self.is_unchanged(register) && other.is_unchanged(register),
            _ => false,
        };
        self.has_frame_like(other) && self.saved_differently(other).all(is_unchanged_in_both)
    }

    fn has_frame_like(&self, other: &Self) -> bool {
        self.depth() == other.depth() && self.has_frame_pointer() == other.has_frame_pointer()
    }

    /// The caller's values that only one of the states has saved, or that they have saved in different places.
    fn saved_differently<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Value> + 'a {
        let values = self.slots.iter().chain(&other.slots).map(|slot| slot.value);
        values.filter(|&value| value.address().is_none() && self.first_copy(value) != other.first_copy(value))
    }

    /// What holds in `block` whichever of the two states leads there.
    pub(crate) fn join(&self, other: &Self, block: usize) -> Self {
        let mut joined = self.clone();
        for (value, other_value) in joined.registers.iter_mut().zip(&other.registers) {
            if value != other_value {
                *value = Value::Unknown;
            }
        }
        joined.slots.retain(|slot| other.slots.contains(slot));
        joined.signed |= other.signed;
        joined.has_had_frame &= other.has_had_frame;
        if self.stack_pointer() != other.stack_pointer() {
            if !self.abi.has_link_register() && joined.is_moving_arguments() {
                joined.put(self.abi.sp, self.stack_pointer());
            } else {
                joined.rebase_stack(StackBase::joined(block));
            }
        }
        joined
    }
}
