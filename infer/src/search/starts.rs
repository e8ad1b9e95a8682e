//! Guesses the state at the first instruction, and in blocks that no jump names: the cases of a `switch`,
//! exception handlers, and further entry points.

use super::guesses::Guesses;
use super::{Reach, Search};
use crate::instruction::{Convention, Effect, Flow, RESULT};
use crate::state::State;

/// How well a guess fits, from worst to best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    Bad,
    /// The code never shows its frame.
    Possible,
    /// Right as to the return address.
    Proven,
    /// Right as to all registers.
    Perfect,
}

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
        let uses_frame = |effect: &Effect| matches!(*effect, Effect::Load { base, .. } | Effect::Store { base, .. } if base == fp);
        calls_need_a_frame
            && call_pushes > 0
            && !listing.block_effects(0).any(moves_stack)
            && !listing.block_effects(listing.blocks[body].past_padding).any(saves_fp)
            && (0..listing.blocks.len()).any(|block| listing.block_effects(block).any(uses_frame))
    }

    /// Keeps what a start reaches, unless the code speaks against it or `is_enough` is not met.
    fn try_start(&mut self, block: usize, state: &State, is_enough: impl FnOnce(&Reach) -> bool) -> bool {
        let mut reach = self.start(block, state);
        if std::env::var_os("DBG").is_some() {
            eprintln!(
                "start {:x} {:?} {:?}",
                self.listing.instructions(block)[0].bytes.start,
                state.rule(),
                reach.evidence
            );
        }
        // Paths from the first instruction that clash only cost the blocks where they meet.
        reach.evidence.clashes &= block > 0;
        let is_kept = !reach.evidence.is_against() && is_enough(&reach);
        if is_kept {
            self.keep(
                &reach,
                reach.evidence.leaves_well || (block == 0 && reach.is_function() && !reach.evidence.odd),
            );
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

    /// Starts at a block that no jump names, with the guess that fits best.
    fn adopt(&mut self, guesses: &Guesses, block: usize, entry: &State, inside_frame: &State) {
        let switches = guesses.switches().map(|state| (state, Origin::Switch));
        let bodies = guesses
            .bodies()
            .map(|(state, is_usual)| (state, if is_usual { Origin::UsualFrame } else { Origin::OtherFrame }));
        // Code that does not start as a function may be many, as HotSpot's interpreter is. Their frames differ.
        let least = if self.visits[0].is_some() { Fit::Possible } else { Fit::Proven };
        let (mut best, mut is_ambiguous) = (None::<(Fit, &State, Origin)>, false);
        for (state, origin) in
            switches.chain(bodies).chain([(entry, Origin::Entry), (inside_frame, Origin::Outside)])
        {
            let (mut fit, is_landing_pad) = (Fit::Bad, self.is_landing_pad(block));
            if self.try_start(block, state, |reach| {
                fit = reach.fit(state, origin, is_landing_pad);
                fit == Fit::Perfect
            }) {
                return;
            }
            match best {
                _ if fit < least => {}
                Some((Fit::Possible, other, Origin::Switch))
                    if fit == Fit::Possible && origin == Origin::Switch =>
                {
                    is_ambiguous |= other.rule().map(|rule| rule.cfa) != state.rule().map(|rule| rule.cfa);
                }
                Some((better, ..)) if better >= fit => {}
                _ => (best, is_ambiguous) = (Some((fit, state, origin)), false),
            }
        }
        if let Some((_, state, _)) = best.filter(|_| !is_ambiguous) {
            self.try_start(block, state, |_| true);
        }
    }

    /// Whether the block first puts away the register in which an exception arrives.
    fn is_landing_pad(&self, block: usize) -> bool {
        let mut effects = self.listing.block_effects(block);
        matches!(
            effects.next(),
            Some(Effect::Add { from: RESULT, offset: 0, .. } | Effect::Store { from: RESULT, .. })
        )
    }
}

/// Where a guess comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Switch,
    UsualFrame,
    OtherFrame,
    Entry,
    /// A frame that other code has set up.
    Outside,
}

impl Reach {
    fn is_function(&self) -> bool {
        self.evidence.leaves_well || self.evidence.has_prologue || self.evidence.returns
    }

    fn fit(&self, guess: &State, origin: Origin, is_landing_pad: bool) -> Fit {
        let evidence = self.evidence;
        match origin {
            _ if evidence.leaves_well && (evidence.untidy || origin == Origin::Outside) => Fit::Proven,
            _ if evidence.leaves_well => Fit::Perfect,
            _ if evidence.odd || evidence.uses_callers_frame => Fit::Bad,
            Origin::Entry if evidence.has_prologue => Fit::Proven,
            Origin::Switch => Fit::Possible,
            // Other code that only jumps away may be a stub that runs after a call, as HotSpot's are.
            Origin::UsualFrame if evidence.calls || is_landing_pad || guess.has_frame_pointer() => {
                Fit::Possible
            }
            _ => Fit::Bad,
        }
    }
}
