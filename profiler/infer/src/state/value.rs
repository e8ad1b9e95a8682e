//! The symbols that stand for the contents of a register or of a word on the stack.

use crate::instruction::Reg;

/// Stack offsets stay below this size, so that no later arithmetic on them overflows.
const OFFSET_LIMIT: u32 = 1 << 29;

/// What a stack address counts from. The distance between two different bases is unknown.
///
/// Each base is a number: even for an instruction, odd for a block, and the two highest for the constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct StackBase(u32);

impl StackBase {
    /// The canonical frame address.
    pub(super) const CFA: Self = Self(u32::MAX);
    /// The first stack pointer of code that starts inside a frame.
    pub(super) const START: Self = Self(u32::MAX - 1);

    /// The stack pointer after the instruction at `offset` has moved it by an unknown amount.
    pub(super) fn after(offset: u32) -> Self {
        Self(2 * offset)
    }

    /// The stack pointer in a block that is reached at several depths.
    pub(super) fn joined(block: usize) -> Self {
        Self(2 * block as u32 + 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct StackAddress {
    pub(super) base: StackBase,
    pub(super) offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Unknown,
    /// What the caller had in a preserved register, or the return address.
    Callers(Reg),
    Stack(StackAddress),
    Constant(i32),
    /// Computed from an index, as the target of a `switch` is.
    Indexed,
}

impl Value {
    pub(super) fn at_cfa(offset: i32) -> Self {
        Self::Stack(StackAddress { base: StackBase::CFA, offset })
    }

    pub(super) fn address(self) -> Option<StackAddress> {
        if let Self::Stack(address) = self { Some(address) } else { None }
    }

    /// The offset, if the value is a stack address that counts from `base`.
    pub(super) fn offset_from(self, base: StackBase) -> Option<i32> {
        self.address().filter(|address| address.base == base).map(|address| address.offset)
    }

    pub(super) fn plus(self, amount: i32) -> Self {
        if amount == 0 {
            return self;
        }
        match self {
            Self::Stack(StackAddress { base, offset }) => match offset.checked_add(amount) {
                Some(offset) if offset.unsigned_abs() < OFFSET_LIMIT => {
                    Self::Stack(StackAddress { base, offset })
                }
                _ => Self::Unknown,
            },
            Self::Constant(value) => value.checked_add(amount).map_or(Self::Unknown, Self::Constant),
            Self::Indexed => Self::Indexed,
            Self::Unknown | Self::Callers(_) => Self::Unknown,
        }
    }
}
