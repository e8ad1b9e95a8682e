//! What speaks for and against a guess.

use crate::instruction::Reg;
use crate::state::AbstractState;

/// What the code of a region or of a trial does, if the guessed state at its start is right.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// The code returns at the depth of the entry, makes a tail call after an epilogue, or joins a proven region of
    /// an earlier trial.
    pub(super) exits_cleanly: bool,
    /// The code loses the caller's value of a preserved register.
    pub(super) loses_register: bool,
    /// The code joins an anchored region, with a compatible state.
    pub(super) rejoins: bool,
    /// The code saves the frame pointer or the return address.
    pub(super) has_prologue: bool,
    /// The code returns to its caller, but not at the depth of the entry.
    pub(super) returns_at_other_depth: bool,
    pub(super) calls: bool,
    pub(super) uses_callers_frame: bool,
    /// The code does something that whole functions rarely do, such as running past its end.
    pub(super) unusual: bool,
    /// Two paths meet with frames so different that the caller is lost.
    pub(super) clashes: bool,
    /// The guess cannot be right.
    pub(super) refuted: bool,
    /// By how many bytes the stack was too deep, the first time that it was.
    pub(super) surplus: Option<i32>,
}

impl Evidence {
    pub(super) fn is_for(&self) -> bool {
        self.exits_cleanly || self.rejoins
    }

    pub(super) fn is_against(&self) -> bool {
        self.refuted || (self.clashes && !self.is_for())
    }

    pub(super) fn looks_like_function(&self) -> bool {
        self.exits_cleanly || self.has_prologue || self.returns_at_other_depth
    }

    pub(super) fn note_surplus(&mut self, bytes: i32) {
        if self.surplus.is_none() && bytes > 0 {
            self.surplus = Some(bytes);
        }
    }

    /// Weighs a return through `register`, or without a register through the top of the stack.
    pub(super) fn weigh_return(&mut self, state: &AbstractState, register: Option<Reg>, follows_push: bool) {
        let finds_return_address = match register {
            Some(register) => state.has_return_address_in(register),
            None => state.has_return_address_on_top(),
        };
        let depth = state.depth();
        if finds_return_address {
            match depth {
                Some(0) => self.exits_cleanly = true,
                Some(depth) if depth > 0 && register.is_some() => {
                    self.refuted = true;
                    self.note_surplus(depth);
                }
                // The function has dropped its arguments, or moved its return address.
                _ => self.returns_at_other_depth = true,
            }
            return;
        }
        // Code may replace its return address, or jump by pushing the target and returning.
        let has_replaced_return_address = depth == Some(0) && register.is_none();
        if has_replaced_return_address || follows_push {
            return;
        }
        if depth.is_none() && !state.has_frame_pointer() {
            self.unusual = true;
        } else {
            self.refuted = true;
            self.note_surplus(depth.unwrap_or(0));
        }
    }
}
