//! Guesses the state at the first instruction, and in blocks that no jump names: the cases of a `switch`,
//! exception handlers, and further entry points.

use super::{Reach, Search};
use crate::instruction::{Effect, Flow};
use crate::state::State;

/// How many different states of each kind are kept as guesses.
const MAX_GUESSES: usize = 4;

/// States from which control may pass to a block that no jump names.
#[derive(Default)]
struct Guesses {
    /// At indirect jumps.
    switches: Vec<State>,
    /// After calls, where exceptions land.
    calls: Vec<State>,
    /// Blocks that the code itself calls.
    callees: Vec<usize>,
}

impl Search<'_> {
    pub(super) fn try_all_starts(&mut self) {
        let mut guesses = Guesses::default();
        let (entry, inside_frame) = (State::entry(self.abi), State::inside_frame(self.abi));
        if self.leaves_prologue_to_callee() {
            self.start_after_prologue(&mut guesses, &entry, &inside_frame);
        } else if !self.try_start(&mut guesses, 0, &entry, |reach| !reach.evidence.odd || reach.is_function())
        {
            self.try_start(&mut guesses, 0, &inside_frame, Reach::is_proven);
        }
        for block in 0..self.visits.len() {
            while let Some(callee) = guesses.callees.pop() {
                self.try_start(&mut guesses, callee, &entry, |_| true);
            }
            let is_code = !matches!(
                self.listing.instructions(block)[0].flow,
                Flow::Padding | Flow::Trap | Flow::Invalid
            );
            if is_code && self.visits[block].is_none() && self.fuel > 0 {
                self.adopt(&mut guesses, block, &entry, &inside_frame);
            }
        }
    }

    /// The out-of-line prologue: V8's baseline code first calls a builtin that sets up its frame, and in the
    /// end jumps to one that takes it down.
    fn leaves_prologue_to_callee(&self) -> bool {
        let (listing, sp, fp) = (self.listing, self.abi.sp, self.abi.fp);
        let touches_frame = |effect: &Effect| matches!(*effect, Effect::Add { to, .. } | Effect::Clobber(to) if to == sp || to == fp);
        self.abi.calls_need_a_frame
            && self.abi.call_pushes > 0
            && matches!(listing.flow(0), Flow::Call(_))
            && !listing.instructions(0).iter().flat_map(|instruction| listing.effects(instruction)).any(touches_frame)
            && listing.all_effects().iter().any(|effect| matches!(*effect, Effect::Load { base, .. } | Effect::Store { base, .. } if base == fp))
    }

    fn start_after_prologue(&mut self, guesses: &mut Guesses, entry: &State, inside_frame: &State) {
        if self.listing.after(0).is_some() && self.try_start(guesses, 1, inside_frame, |_| true) {
            self.try_start(guesses, 0, entry, |_| true);
        }
    }

    /// Keeps what a start reaches, unless the code speaks against it or `is_enough` is not met.
    fn try_start(
        &mut self,
        guesses: &mut Guesses,
        block: usize,
        state: &State,
        is_enough: fn(&Reach) -> bool,
    ) -> bool {
        if self.visits[block].is_some() {
            return false;
        }
        let reach = self.start(block, state);
        let is_kept = !reach.is_refuted(block) && is_enough(&reach);
        if is_kept {
            self.keep(reach.is_proven() || (block == 0 && reach.is_function()));
            reach.blocks.iter().for_each(|&block| self.learn(guesses, block));
        } else {
            self.drop(&reach);
        }
        is_kept
    }

    fn adopt(&mut self, guesses: &mut Guesses, block: usize, entry: &State, inside_frame: &State) {
        let (switches, calls) = (guesses.switches.clone(), guesses.calls.clone());
        for state in switches.iter().chain(&calls) {
            if self.try_start(guesses, block, state, Reach::is_proven) {
                return;
            }
        }
        if self.try_start(guesses, block, entry, Reach::is_entry_point)
            || self.try_start(guesses, block, inside_frame, Reach::is_proven)
        {
            return;
        }
        // The block never shows its frame. It gets the one that the function has, if that leaves no choice.
        for (states, is_switch) in [(switches, true), (calls, false)] {
            let mut fitting = states.iter().filter(|state| {
                let reach = self.start(block, state);
                self.drop(&reach);
                let needs_frame = is_switch || reach.evidence.calls || state.has_frame_pointer();
                !reach.is_refuted(block) && !reach.evidence.odd && needs_frame
            });
            let Some(first) = fitting.next() else { continue };
            if fitting.all(|other| other.rule().map(|rule| rule.cfa) == first.rule().map(|rule| rule.cfa)) {
                self.try_start(guesses, block, first, |_| true);
            }
            return;
        }
    }

    fn learn(&mut self, guesses: &mut Guesses, block: usize) {
        let flow = self.listing.flow(block);
        if !matches!(flow, Flow::Call(_) | Flow::JumpThrough(_)) {
            return;
        }
        let Some((state, _)) = self.state_after(block) else { return };
        let (known, state) = match flow {
            Flow::JumpThrough(register) if state.is_indexed(register) || !state.is_as_at_entry() => {
                (&mut guesses.switches, state)
            }
            Flow::Call(target) => {
                guesses.callees.extend(self.listing.block_at(target));
                (&mut guesses.calls, self.returned(block, state, 0))
            }
            _ => return,
        };
        if let Some(same) = known.iter_mut().find(|other| other.has_layout_of(&state)) {
            *same = same.join(&state, block);
        } else if state.finds_caller() {
            // The first few stay, since the outermost frame tends to come first.
            known.truncate(MAX_GUESSES - 1);
            known.push(state);
        }
    }
}

impl Reach {
    /// Paths from the first instruction that clash only cost the blocks where they meet.
    fn is_refuted(&self, start: usize) -> bool {
        if start == 0 { self.evidence.refuted } else { self.evidence.is_against() }
    }

    fn is_proven(&self) -> bool {
        self.evidence.leaves_well
    }

    fn is_function(&self) -> bool {
        self.evidence.leaves_well || self.evidence.has_prologue
    }

    fn is_entry_point(&self) -> bool {
        self.evidence.leaves_well || (self.evidence.has_prologue && !self.evidence.odd)
    }
}
