//! Guesses the state at the first instruction, then goes through the blocks that this leaves unreached.

use super::guesses::Guesses;
use super::{Reach, Search};
use crate::instruction::{Convention, Effect, Flow};
use crate::state::State;

impl Search<'_> {
    pub(super) fn try_all_starts(&mut self) {
        let (entry, inside_frame) = (State::entry(self.abi), State::inside_frame(self.abi));
        if self.leaves_prologue_to_callee() && self.try_start(1, &inside_frame, |_| true) {
            self.try_start(0, &entry, |_| true);
        } else if !self.try_start(0, &entry, |reach| !reach.evidence.odd || reach.is_function()) {
            self.try_start(0, &inside_frame, |reach| reach.evidence.leaves_well);
        }
        let mut guesses = Guesses::default();
        for block in 0..self.visits.len() {
            let first = self.listing.instructions(block)[0].flow;
            let is_code = !matches!(first, Flow::Padding | Flow::Trap | Flow::Invalid);
            if is_code && self.visits[block].is_none() && self.fuel > 0 {
                self.learn(&mut guesses, &entry);
                if self.visits[block].is_none() {
                    self.adopt(&guesses, block, &entry, &inside_frame);
                }
            }
        }
    }

    /// The out-of-line prologue: V8's baseline code first calls a builtin that sets up its frame, and in the
    /// end jumps to one that takes it down.
    fn leaves_prologue_to_callee(&self) -> bool {
        let (listing, &Convention { sp, fp, call_pushes, calls_need_a_frame, .. }) = (self.listing, self.abi);
        let Some(body) = listing.after(0).filter(|_| matches!(listing.flow(0), Flow::Call(_))) else {
            return false;
        };
        let moves_stack = |effect: &Effect| matches!(*effect, Effect::Add { to, .. } if to == sp);
        let saves_fp = |effect: &Effect| matches!(*effect, Effect::Store { from, .. } if from == fp);
        let uses_frame = |effect: &Effect| effect.memory_base() == Some(fp);
        calls_need_a_frame
            && call_pushes > 0
            && !listing.block_effects(0).any(moves_stack)
            && !listing.block_effects(listing.blocks[body].past_padding).any(saves_fp)
            && (0..listing.blocks.len()).any(|block| listing.block_effects(block).any(uses_frame))
    }

    /// Keeps what a start reaches, unless the code speaks against it or `is_enough` is not met.
    pub(super) fn try_start(
        &mut self,
        block: usize,
        state: &State,
        is_enough: impl FnOnce(&Reach) -> bool,
    ) -> bool {
        let mut reach = self.start(block, state);
        // Paths from the first instruction that clash only cost the blocks where they meet.
        reach.evidence.clashes &= block > 0;
        let is_kept = !reach.evidence.is_against() && is_enough(&reach);
        if is_kept {
            let is_plain_function = block == 0 && reach.is_function() && !reach.evidence.odd;
            self.keep(&reach, reach.evidence.leaves_well || is_plain_function);
        } else {
            self.drop(&reach);
        }
        is_kept
    }

    /// Takes guesses from the blocks kept since the last time, and starts at the blocks that those call.
    fn learn(&mut self, guesses: &mut Guesses, entry: &State) {
        while let Some(block) = self.unlearned.pop_front() {
            let flow = self.listing.flow(block);
            if let Some((state, _)) = self.state_after(block) {
                guesses.learn(block, flow, state);
            }
            if let Flow::Call(target) = flow
                && let Some(callee) = self.listing.block_at(target).filter(|&at| self.visits[at].is_none())
            {
                self.try_start(callee, entry, |_| true);
            }
        }
    }
}

impl Reach {
    fn is_function(&self) -> bool {
        self.evidence.leaves_well || self.evidence.has_prologue || self.evidence.returns
    }
}
