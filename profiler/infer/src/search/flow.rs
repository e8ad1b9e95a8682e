//! Spreads one guess along jumps and branches, and gathers the evidence for and against it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::evidence::Evidence;
use super::{BLOCK_COST, Search, Visit};
use crate::instruction::{Effect, Flow, Instruction, is_push};
use crate::state::{CallersFrame, State};

/// The spread of one region, which can be taken back.
pub(super) struct Spread {
    pub(super) evidence: Evidence,
    /// The blocks that were changed, with what they held before.
    pub(super) undo: Vec<(usize, Option<Visit>)>,
    pending: BTreeSet<usize>,
    started_with_frame: bool,
    intact_at_start: usize,
    /// Counts the spreads, to tell whether a block is in `undo`.
    serial: u32,
}

impl Search<'_> {
    /// Follows `state` from `block` up to the calls that have not yet been seen to return. New blocks go to
    /// the region that is next to be added.
    pub(super) fn spread(&mut self, from: Option<usize>, block: usize, state: &State) -> Spread {
        self.spreads += 1;
        let mut spread = Spread {
            evidence: Evidence::default(),
            undo: Vec::new(),
            pending: BTreeSet::new(),
            started_with_frame: !state.is_as_at_entry(),
            intact_at_start: state.intact(),
            serial: self.spreads,
        };
        self.reach(&mut spread, from, block, state);
        while let Some(block) = spread.pending.pop_first().filter(|_| !spread.evidence.refuted) {
            self.run(&mut spread, block);
        }
        spread
    }

    pub(super) fn take_back(&mut self, spread: Spread) {
        spread.undo.into_iter().for_each(|(block, visit)| self.visits[block] = visit);
    }

    /// The state after a block, and what it does to the caller's frame. `None` once the work allowed is done.
    pub(super) fn state_after(&mut self, block: usize) -> Option<(State, CallersFrame)> {
        let instructions = self.listing.instructions(block);
        self.fuel = self.fuel.saturating_sub(instructions.len() + BLOCK_COST);
        let mut state = State::clone(&self.visits[block].as_ref().filter(|_| self.fuel > 0)?.state);
        let execute = |one: &Instruction| state.execute(self.listing.effects(one), one.bytes.start);
        let usage = instructions.iter().map(execute).max()?;
        Some((state, usage))
    }

    fn run(&mut self, spread: &mut Spread, block: usize) {
        let Some((state, usage)) =
            self.state_after(block).filter(|(_, usage)| *usage != CallersFrame::TakenDown)
        else {
            return spread.evidence.refuted = true;
        };
        let (listing, abi) = (self.listing, self.abi);
        let is_new = self.visits[block].as_ref().is_some_and(|visit| visit.region == self.regions.len());
        // What an older block does says nothing of this region.
        let mut ignored = Evidence::default();
        let evidence = if is_new { &mut spread.evidence } else { &mut ignored };
        let is_untidy = state.intact() < spread.intact_at_start;
        evidence.untidy |= is_untidy;
        evidence.has_prologue |= state.has_had_frame;
        evidence.uses_callers_frame |= usage == CallersFrame::Used;
        let is_tail_call = (spread.started_with_frame || state.has_had_frame) && state.is_as_at_entry();
        match listing.flow(block) {
            Flow::Next | Flow::Padding => match listing.after(block) {
                Some(next) => self.reach(spread, Some(block), next, &state),
                None => evidence.odd |= !listing.is_padding(block),
            },
            Flow::Jump(target) => match listing.block_at(target) {
                Some(target) => self.reach(spread, Some(block), target, &state),
                None => evidence.weigh_jump_away(&state, is_tail_call),
            },
            Flow::JumpThrough(register) if state.holds_return_address(Some(register)) => {}
            // A `switch` after what only looks like an epilogue.
            Flow::JumpThrough(register) if is_tail_call && state.is_indexed(register) && is_untidy => {
                evidence.odd = true
            }
            Flow::JumpThrough(_) => evidence.weigh_jump_away(&state, is_tail_call),
            Flow::Branch { target, if_equal } => {
                evidence.odd |= listing.after(block).is_none();
                for (successor, taken) in [(listing.block_at(target), true), (listing.after(block), false)] {
                    let Some(successor) = successor else { continue };
                    match *listing.effects_before_end(block) {
                        [Effect::CompareStack(register)] if if_equal == Some(taken) => {
                            let mut state = state.clone();
                            state.stack_equals(register);
                            self.reach(spread, Some(block), successor, &state);
                        }
                        _ => self.reach(spread, Some(block), successor, &state),
                    }
                }
            }
            Flow::Call(_) => {
                evidence.calls = true;
                evidence.odd |= abi.calls_need_a_frame && state.depth().is_some_and(|depth| depth <= 0);
                if let Some(popped) = self.visits[block].as_ref().and_then(|visit| visit.callee_pops) {
                    self.reach(spread, Some(block), block + 1, &self.returned(block, &state, popped));
                }
            }
            Flow::Return(through) => {
                evidence.weigh_return(&state, through, is_push(listing.effects_before_end(block), abi.sp));
            }
            Flow::Trap => {}
            Flow::Invalid => evidence.odd = true,
        }
    }

    fn reach(&mut self, spread: &mut Spread, from: Option<usize>, block: usize, state: &State) {
        let region = self.regions.len();
        let visit = match &self.visits[block] {
            None => {
                Visit { state: Rc::new(state.clone()), region, only_from: from, callee_pops: None, spread: 0 }
            }
            Some(old) if from.is_some() && old.only_from == from => {
                if *old.state == *state {
                    return;
                }
                Visit { state: Rc::new(state.clone()), ..*old }
            }
            Some(old) => {
                let joined = old.state.join(state, block);
                let comes_from_new = from
                    .and_then(|from| self.visits[from].as_ref())
                    .is_none_or(|visit| visit.region == region);
                if comes_from_new && old.state.finds_caller() {
                    self.weigh_join(&mut spread.evidence, block, old, state, &joined);
                }
                // A later start is only a guess, and may be data. It must not spoil what is known.
                if old.region < self.first_region || (joined == *old.state && old.only_from.is_none()) {
                    return;
                }
                Visit { state: Rc::new(joined), only_from: None, ..*old }
            }
        };
        if self.visits[block].as_ref().is_none_or(|old| old.state != visit.state) {
            spread.pending.insert(block);
        }
        let old = self.visits[block].replace(Visit { spread: spread.serial, ..visit });
        if old.as_ref().is_none_or(|old| old.spread != spread.serial) {
            spread.undo.push((block, old));
        }
    }

    fn weigh_join(&self, evidence: &mut Evidence, block: usize, old: &Visit, new: &State, joined: &State) {
        let Some(region) = self.regions.get(old.region) else {
            return evidence.clashes |= !joined.finds_caller() && !self.listing.is_dead_end(block);
        };
        if old.state.fits(new)
            || (joined.depth().is_none() && joined.has_frame_pointer() && old.region < self.first_region)
        {
            evidence.leaves_well |= old.region < self.first_region && region.proven;
            evidence.untidy |= joined.intact() < old.state.intact();
            evidence.rejoins |= region.anchored;
        } else if !self.listing.is_dead_end(block) {
            evidence.clashes |= !joined.finds_caller();
            if let (Some(depth), Some(expected)) = (new.depth(), old.state.depth()) {
                evidence.too_deep(depth - expected);
            }
        }
    }
}
