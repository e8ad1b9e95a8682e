//! Guesses whether a call returns, and how many bytes of arguments its callee pops.
//!
//! A call ends its block, so `call` is the number of that block, and the callee returns to block `call + 1`.

use super::propagation::{BlockExit, Propagation};
use super::{ArgumentCleanup, Region, Search, Trial};
use crate::instruction::{InstructionEffect, is_push};
use crate::state::AbstractState;

/// A guess about a call's return, and where the guess has led.
struct ReturnAttempt {
    popped: i32,
    propagation: Propagation,
}

impl Search<'_> {
    /// Adds the region after a call to the trial, unless the code speaks against a return.
    pub(super) fn try_return(&mut self, trial: &mut Trial, call: usize) {
        let Some(parent) = self.visits[call].as_ref().map(|visit| visit.region) else { return };
        let Some(BlockExit { state: before, .. }) = self.execute_block(call) else { return };
        let expected = match self.cleanup {
            ArgumentCleanup::CallerPops => 0,
            ArgumentCleanup::CalleePops => before.arguments_among(self.pushed_before(call)),
        };
        // If a jump reaches the return site with another frame, the callee does not return.
        let return_site = self.listing.blocks[call + 1].past_padding;
        if let Some(visit) = &self.visits[return_site]
            && !visit.state.is_compatible_with(&self.state_after_return(call, &before, expected))
        {
            self.cleanup_has_failed = true;
            return;
        }

        let ReturnAttempt { popped, propagation } = self.best_return(call, &before, expected);
        let evidence = propagation.evidence;
        let was_corrected = popped != expected;
        self.cleanup_has_failed |= was_corrected || evidence.is_against() || evidence.unusual;
        if evidence.is_against() {
            trial.evidence.unusual = true;
            self.undo(propagation);
            return;
        }
        if let Some(visit) = &mut self.visits[call] {
            visit.callee_pops = Some(popped);
        }
        let region = Region { parent: Some(parent), anchored: evidence.is_for(), ..Region::default() };
        self.add_region(trial, propagation, region);

        // An exit that only works after a correction does not confirm the start.
        trial.evidence.exits_cleanly |=
            evidence.exits_cleanly && (!was_corrected || before.has_frame_pointer());
        trial.evidence.unusual |= evidence.unusual;
        trial.evidence.uses_callers_frame |= evidence.uses_callers_frame;
        trial.evidence.loses_register |= evidence.loses_register;
        if was_corrected {
            self.doubt_with_ancestors(parent);
        } else if evidence.is_for() {
            self.anchor_with_ancestors(parent);
        }
    }

    /// The state after a call that is made in the state `before`, and whose callee pops `popped` bytes.
    pub(super) fn state_after_return(
        &self,
        call: usize,
        before: &AbstractState,
        popped: i32,
    ) -> AbstractState {
        let mut state = before.clone();
        state.clobber_for_call();
        state.pop_arguments(popped, self.listing.last_instruction(call).bytes.start);
        state
    }

    /// Lets the callee pop the `expected` bytes. If the stack then turns out too deep, tries again with the callee
    /// also popping the surplus.
    fn best_return(&mut self, call: usize, before: &AbstractState, expected: i32) -> ReturnAttempt {
        let first = self.attempt_return(call, before, expected);
        let Some(surplus) = first.propagation.evidence.surplus else { return first };
        self.undo(first.propagation);

        let corrected = self.attempt_return(call, before, expected.saturating_add(surplus));
        let evidence = corrected.propagation.evidence;
        if !evidence.is_against() && evidence.surplus.is_none() {
            return corrected;
        }
        self.undo(corrected.propagation);
        self.attempt_return(call, before, expected)
    }

    fn attempt_return(&mut self, call: usize, before: &AbstractState, popped: i32) -> ReturnAttempt {
        let state = self.state_after_return(call, before, popped);
        ReturnAttempt { popped, propagation: self.propagate(Some(call), call + 1, &state) }
    }

    /// How many bytes the call's block has pushed since it last moved the stack pointer in another way.
    fn pushed_before(&self, call: usize) -> i32 {
        let mut pushed = 0;
        for instruction in self.listing.instructions(call) {
            let effects = self.listing.effects(instruction);
            if is_push(effects, self.abi.sp) {
                pushed += self.abi.word;
            } else if matches!(effects.last(), Some(&InstructionEffect::Add { to, .. }) if to == self.abi.sp)
            {
                pushed = 0;
            }
        }
        pushed
    }

    /// Anchors a region and the regions that lead to it.
    fn anchor_with_ancestors(&mut self, region: usize) {
        let mut next = Some(region);
        while let Some(index) = next
            && !self.regions[index].anchored
        {
            self.regions[index].anchored = true;
            next = self.regions[index].parent;
        }
    }

    /// Puts a region in doubt, and the regions that lead to it from the last anchored region. Any call on that way
    /// may have popped the surplus.
    fn doubt_with_ancestors(&mut self, region: usize) {
        let mut next = Some(region);
        while let Some(index) = next {
            let region = &mut self.regions[index];
            if region.anchored || region.depth_in_doubt {
                break;
            }
            region.depth_in_doubt = true;
            next = region.parent;
        }
    }
}
