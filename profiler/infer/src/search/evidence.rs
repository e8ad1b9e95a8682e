//! What speaks for and against a guess.

use crate::instruction::Reg;
use crate::state::State;

/// What the code says of the state in which a region starts.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    /// It returns, makes a tail call after an epilogue, or joins what an earlier start has reached.
    pub(super) leaves_well: bool,
    /// It loses the caller's value of a register.
    pub(super) untidy: bool,
    /// It joins a region that is anchored.
    pub(super) rejoins: bool,
    /// It saves the frame pointer or the return address.
    pub(super) has_prologue: bool,
    /// It returns to its caller, at whatever depth.
    pub(super) returns: bool,
    pub(super) calls: bool,
    pub(super) uses_callers_frame: bool,
    /// It does what whole functions rarely do.
    pub(super) odd: bool,
    /// It joins other code with another frame.
    pub(super) clashes: bool,
    /// It cannot be so.
    pub(super) refuted: bool,
    /// By how many bytes the stack was too deep, the first time that it was.
    pub(super) surplus: Option<i32>,
}

impl Evidence {
    pub(super) fn is_for(&self) -> bool {
        self.leaves_well || self.rejoins
    }

    pub(super) fn is_against(&self) -> bool {
        self.refuted || (self.clashes && !self.is_for())
    }

    pub(super) fn too_deep(&mut self, bytes: i32) {
        self.surplus = self.surplus.or((bytes > 0).then_some(bytes));
    }

    pub(super) fn weigh_jump_away(&mut self, state: &State, is_tail_call: bool) {
        self.leaves_well |= is_tail_call;
        self.odd |= state.depth().is_some_and(|depth| depth < 0) && !state.is_ready_to_leave();
    }

    pub(super) fn weigh_return(&mut self, state: &State, through: Option<Reg>, pushed_target: bool) {
        match (state.holds_return_address(through), state.depth()) {
            (true, Some(0)) => self.leaves_well = true,
            (true, Some(depth)) if through.is_some() && depth > 0 => {
                self.refuted = true;
                self.too_deep(depth);
            }
            // The function has dropped its arguments, or moved its return address.
            (true, _) => self.returns = true,
            // It has replaced its return address, or jumps by pushing the target.
            (false, Some(0)) if through.is_none() => {}
            (false, _) if pushed_target => {}
            (false, None) if !state.has_frame_pointer() => self.odd = true,
            (false, depth) => {
                self.refuted = true;
                self.too_deep(depth.unwrap_or(0));
            }
        }
    }
}
