//! Guesses the state at the first instruction, then goes through the blocks that are still unreached.

use super::Search;
use super::evidence::Evidence;
use super::guesses::Guesses;
use crate::instruction::{Convention, Flow, InstructionEffect};
use crate::state::AbstractState;

impl Search<'_> {
    pub(super) fn try_all_starts(&mut self) {
        let entry = AbstractState::entry(self.abi);
        let inside_frame = AbstractState::inside_frame(self.abi);
        self.start_at_first_block(&entry, &inside_frame);

        let mut guesses = Guesses::new(entry, inside_frame);
        for block in 0..self.visits.len() {
            let is_code =
                !matches!(self.listing.first_flow(block), Flow::Padding | Flow::Trap | Flow::Invalid);
            if is_code && self.visits[block].is_none() && self.budget > 0 {
                self.learn_from_kept_blocks(&mut guesses);
                // Learning also starts at local callees, which may have reached the block.
                if self.visits[block].is_none() {
                    self.start_at_unreached(block, &guesses);
                }
            }
        }
    }

    fn start_at_first_block(&mut self, entry: &AbstractState, inside_frame: &AbstractState) {
        if self.leaves_prologue_to_callee() && self.try_start(1, inside_frame) {
            self.try_start(0, entry);
            return;
        }
        let is_called =
            self.try_start_if(0, entry, |evidence| !evidence.unusual || evidence.looks_like_function());
        if !is_called {
            self.try_start_if(0, inside_frame, |evidence| evidence.exits_cleanly);
        }
    }

    /// Whether the code has an out-of-line prologue. V8's baseline code first calls a builtin that sets up its
    /// frame, and in the end jumps to a builtin that takes the frame down.
    fn leaves_prologue_to_callee(&self) -> bool {
        let listing = self.listing;
        let &Convention { sp, fp, calls_need_a_frame, .. } = self.abi;
        let Flow::Call(_) = listing.flow(0) else { return false };
        let Some(body) = listing.after(0) else { return false };
        let moves_stack =
            |effect: &InstructionEffect| matches!(*effect, InstructionEffect::Add { to, .. } if to == sp);
        let saves_fp = |effect: &InstructionEffect| matches!(*effect, InstructionEffect::Store { from, .. } if from == fp);
        let uses_frame = |effect: &InstructionEffect| effect.memory_base() == Some(fp);
        calls_need_a_frame
            && !self.abi.has_link_register()
            && !listing.block_effects(0).any(moves_stack)
            && !listing.block_effects(listing.blocks[body].past_padding).any(saves_fp)
            && (0..listing.blocks.len()).any(|block| listing.block_effects(block).any(uses_frame))
    }

    /// Runs a trial of `state` at `block`, and keeps it unless the code speaks against it. Returns whether the
    /// trial was kept.
    pub(super) fn try_start(&mut self, block: usize, state: &AbstractState) -> bool {
        self.try_start_if(block, state, |_| true)
    }

    /// Like [`Search::try_start`], but the evidence must also satisfy `is_enough`. That is not asked about a trial
    /// that the code speaks against.
    pub(super) fn try_start_if(
        &mut self,
        block: usize,
        state: &AbstractState,
        is_enough: impl FnOnce(&Evidence) -> bool,
    ) -> bool {
        let trial = self.run_trial(block, state);
        let mut evidence = trial.evidence;
        // If paths from the first instruction clash, only the blocks where they meet lose their rules.
        if block == 0 {
            evidence.clashes = false;
        }
        if evidence.is_against() || !is_enough(&evidence) {
            self.discard(&trial);
            return false;
        }
        self.keep(&trial);
        let is_plain_function = block == 0 && evidence.looks_like_function() && !evidence.unusual;
        if evidence.exits_cleanly || is_plain_function {
            self.mark_trial_proven();
        }
        true
    }

    /// Takes guesses from the blocks that were kept since the last time. If such a block calls into the same code,
    /// also starts at the callee.
    fn learn_from_kept_blocks(&mut self, guesses: &mut Guesses) {
        while let Some(block) = self.unlearned.pop_front() {
            let flow = self.listing.flow(block);
            if let Some(exit) = self.execute_block(block) {
                guesses.learn(block, flow, exit.state);
            }
            if let Flow::Call(target) = flow
                && let Some(callee) = self.listing.block_at(target)
                && self.visits[callee].is_none()
            {
                self.try_start(callee, &guesses.entry);
            }
        }
    }
}
