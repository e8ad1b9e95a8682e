//! What the registers and the stack hold at one instruction, in terms of the function's entry.

mod execute;
mod rule;

pub(crate) use execute::CallersFrame;
pub(crate) use rule::Verdict;

use crate::instruction::{Convention, Reg, SCRATCH};

/// What a stack address counts from.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Base(u32);

impl Base {
    /// The canonical frame address.
    const CFA: Self = Self(u32::MAX);
    /// The stack pointer of code that starts inside a frame.
    const START: Self = Self(u32::MAX - 1);

    /// The stack pointer after this instruction has moved it by an unknown amount.
    fn after(offset: u32) -> Self {
        Self(2 * offset)
    }

    /// The stack pointer in a block that is reached at several depths.
    fn joined(block: usize) -> Self {
        Self(2 * block as u32 + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Address {
    base: Base,
    offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Unknown,
    /// What the caller had in a preserved register, or the return address.
    Callers(Reg),
    Stack(Address),
    Constant(i32),
    /// Computed from an index, as the target of a `switch` is.
    Indexed,
}

impl Value {
    fn at_cfa(offset: i32) -> Self {
        Self::Stack(Address { base: Base::CFA, offset })
    }

    fn address(self) -> Option<Address> {
        if let Self::Stack(address) = self { Some(address) } else { None }
    }

    fn offset_from(self, base: Base) -> Option<i32> {
        self.address().filter(|address| address.base == base).map(|address| address.offset)
    }

    fn plus(self, amount: i32) -> Self {
        let sum = match self {
            _ if amount == 0 => Some(self),
            Self::Stack(Address { base, offset }) => {
                // The bound keeps all later arithmetic on offsets from overflowing.
                let offset = offset.checked_add(amount).filter(|sum| sum.unsigned_abs() < 1 << 29);
                offset.map(|offset| Self::Stack(Address { base, offset }))
            }
            Self::Constant(value) => value.checked_add(amount).map(Self::Constant),
            Self::Indexed => Some(self),
            Self::Unknown | Self::Callers(_) => None,
        };
        sum.unwrap_or(Self::Unknown)
    }
}

#[derive(Clone)]
pub(crate) struct State {
    abi: &'static Convention,
    registers: [Value; SCRATCH as usize + 1],
    /// The words on the stack that are of interest, oldest first.
    slots: Vec<(Address, Value)>,
    signed: bool,
    /// Whether the return address has been on the stack, on x86 with the caller's frame pointer next to it.
    pub(crate) has_had_frame: bool,
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        (self.signed, self.has_had_frame) == (other.signed, other.has_had_frame)
            && self.registers == other.registers
            && self.slots == other.slots
    }
}

impl State {
    /// Just after a call.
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
        match abi.call_pushes {
            0 => state.put(abi.return_address, Value::Callers(abi.return_address)),
            size => state.save(abi.return_address, -size),
        }
        state
    }

    /// Somewhere in a conventional frame that other code has set up.
    pub(crate) fn inside_frame(abi: &'static Convention) -> Self {
        let mut state = Self { slots: Vec::new(), ..Self::entry(abi) };
        state.save(abi.return_address, -abi.word);
        state.save(abi.fp, -2 * abi.word);
        state.put(abi.return_address, Value::Unknown);
        state.put(abi.fp, Value::at_cfa(-2 * abi.word));
        state.start_base(Base::START);
        state
    }

    fn get(&self, register: Reg) -> Value {
        self.registers[usize::from(register)]
    }

    fn put(&mut self, register: Reg, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    fn save(&mut self, register: Reg, offset: i32) {
        self.slots.push((Address { base: Base::CFA, offset }, Value::Callers(register)));
    }

    fn slot(&self, address: Value) -> Value {
        let found = self.slots.iter().find(|(at, _)| Value::Stack(*at) == address);
        found.map_or(Value::Unknown, |&(_, value)| value)
    }

    /// Counts from the stack pointer as `base`. What counted from an earlier value of it is now unknown.
    fn start_base(&mut self, base: Base) {
        self.forget(base);
        self.put(self.abi.sp, Value::Stack(Address { base, offset: 0 }));
    }

    fn forget(&mut self, base: Base) {
        let is_stale = |value: Value| value.offset_from(base).is_some();
        self.registers.iter_mut().filter(|value| is_stale(**value)).for_each(|value| *value = Value::Unknown);
        self.slots.retain(|&(at, value)| at.base != base && !is_stale(value));
    }

    /// How many bytes the stack pointer lies below its place at the entry.
    pub(crate) fn depth(&self) -> Option<i32> {
        self.get(self.abi.sp).offset_from(Base::CFA).map(|offset| -offset - self.abi.call_pushes)
    }

    /// Whether the frame pointer points at its own earlier value.
    pub(crate) fn has_frame_pointer(&self) -> bool {
        let saved = self.slot(self.get(self.abi.fp));
        saved == Value::Callers(self.abi.fp) || saved.address().is_some()
    }

    fn has_saved(&self, register: Reg) -> bool {
        self.first_copy(Value::Callers(register)).is_some()
    }

    pub(crate) fn holds_return_address(&self, register: Option<Reg>) -> bool {
        let value = register.map_or_else(|| self.slot(self.get(self.abi.sp)), |register| self.get(register));
        value == Value::Callers(self.abi.return_address)
    }

    /// Whether the return address is where a call leaves it.
    pub(crate) fn is_ready_to_leave(&self) -> bool {
        self.holds_return_address((self.abi.call_pushes == 0).then_some(self.abi.return_address))
    }

    /// Whether a jump from here would be a tail call.
    pub(crate) fn is_as_at_entry(&self) -> bool {
        self.depth() == Some(0) && self.is_ready_to_leave()
    }

    pub(crate) fn is_indexed(&self, register: Reg) -> bool {
        self.get(register) == Value::Indexed
    }

    /// Whether the code has no frame, and has the return address out of the way in a register. That is how
    /// JITs add and drop arguments. Their callers cannot count on the stack pointer, so it serves as the CFA.
    fn is_moving_arguments(&self) -> bool {
        let &Convention { fp, return_address, call_pushes, .. } = self.abi;
        self.get(fp) == Value::Callers(fp)
            && !self.has_saved(return_address)
            && self.registers.contains(&Value::Callers(return_address))
            && (call_pushes > 0 || self.depth().is_some_and(|depth| depth <= 0))
    }

    /// How many of the preserved registers can still be found.
    pub(crate) fn intact(&self) -> usize {
        let is_intact =
            |&&register: &&Reg| self.get(register) == Value::Callers(register) || self.has_saved(register);
        self.abi.preserved.iter().filter(is_intact).count()
    }

    /// Whether both have the same depth, and have saved the same registers in the same places.
    pub(crate) fn has_layout_of(&self, other: &Self) -> bool {
        self.agrees(other, |value| self.first_copy(value) == other.first_copy(value))
    }

    /// The same, except that a register need not be saved where it has its caller's value.
    pub(crate) fn fits(&self, other: &Self) -> bool {
        let is_live = |register, value| self.get(register) == value && other.get(register) == value;
        self.agrees(other, |value| {
            self.first_copy(value) == other.first_copy(value)
                || matches!(value, Value::Callers(register) if is_live(register, value))
        })
    }

    fn agrees(&self, other: &Self, on_saved_value: impl Fn(Value) -> bool) -> bool {
        let values = self.slots.iter().chain(&other.slots).map(|&(_, value)| value);
        self.depth() == other.depth()
            && self.has_frame_pointer() == other.has_frame_pointer()
            && values.filter(|value| value.address().is_none()).all(on_saved_value)
    }

    fn first_copy(&self, value: Value) -> Option<Address> {
        self.slots.iter().find(|slot| slot.1 == value).map(|&(at, _)| at)
    }

    /// What holds in `block` whichever of the two states leads there.
    pub(crate) fn join(&self, other: &Self, block: usize) -> Self {
        let (mut joined, sp) = (self.clone(), self.abi.sp);
        for (value, other) in joined.registers.iter_mut().zip(&other.registers) {
            if value != other {
                *value = Value::Unknown;
            }
        }
        joined.slots.retain(|slot| other.slots.contains(slot));
        joined.signed |= other.signed;
        joined.has_had_frame &= other.has_had_frame;
        if self.get(sp) != other.get(sp) {
            if self.abi.call_pushes > 0 && joined.is_moving_arguments() {
                joined.put(sp, self.get(sp));
            } else {
                joined.start_base(Base::joined(block));
            }
        }
        joined
    }
}
