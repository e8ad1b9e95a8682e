//! Propagates one guess along jumps and branches, and gathers the evidence for and against the guess.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::evidence::Evidence;
use super::{BLOCK_COST, ReachedBlock, Search};
use crate::instruction::{BranchCondition, Flow, InstructionEffect, is_push};
use crate::state::{AbstractState, CallersFrame};

/// The work on one region, which can be undone.
pub(super) struct Propagation {
    pub(super) evidence: Evidence,
    /// One entry for each block that was changed.
    undo_log: Vec<EarlierVisit>,
    /// The blocks whose state has changed since they were last executed.
    pending: BTreeSet<usize>,
    started_with_frame: bool,
    intact_registers_at_start: usize,
    /// A visit that carries this number is in `undo_log` already.
    serial: u32,
}

struct EarlierVisit {
    block: usize,
    visit: Option<ReachedBlock>,
}

/// The result of executing a block.
pub(super) struct BlockExit {
    pub(super) state: AbstractState,
    callers_frame: CallersFrame,
}

impl Propagation {
    /// The blocks that had no state before.
    pub(super) fn into_new_blocks(self) -> impl Iterator<Item = usize> {
        self.undo_log.into_iter().filter(|earlier| earlier.visit.is_none()).map(|earlier| earlier.block)
    }
}

impl Search<'_> {
    /// Follows `state` from `block`, up to the calls that have not yet been seen to return. `from` is the block
    /// that leads to `block`, or `None` for a start.
    pub(super) fn propagate(
        &mut self,
        from: Option<usize>,
        block: usize,
        state: &AbstractState,
    ) -> Propagation {
        self.propagations += 1;
        let mut propagation = Propagation {
            evidence: Evidence::default(),
            undo_log: Vec::new(),
            pending: BTreeSet::new(),
            started_with_frame: !state.is_as_at_entry(),
            intact_registers_at_start: state.intact_registers(),
            serial: self.propagations,
        };
        self.enter(&mut propagation, from, block, state);
        while !propagation.evidence.refuted
            && let Some(block) = propagation.pending.pop_first()
        {
            self.step(&mut propagation, block);
        }
        propagation
    }

    pub(super) fn undo(&mut self, propagation: Propagation) {
        for earlier in propagation.undo_log {
            self.visits[earlier.block] = earlier.visit;
        }
    }

    /// Executes a block from its current state. Returns `None` if the block has no state, or the budget is spent.
    pub(super) fn execute_block(&mut self, block: usize) -> Option<BlockExit> {
        let instructions = self.listing.instructions(block);
        self.budget = self.budget.saturating_sub(instructions.len() + BLOCK_COST);
        if self.budget == 0 {
            return None;
        }
        let mut state = AbstractState::clone(&self.visits[block].as_ref()?.state);
        let mut callers_frame = CallersFrame::Untouched;
        for instruction in instructions {
            let usage = state.execute(self.listing.effects(instruction), instruction.bytes.start);
            callers_frame = callers_frame.max(usage);
        }
        Some(BlockExit { state, callers_frame })
    }

    /// Executes a block, and passes the resulting state to the block's successors.
    fn step(&mut self, propagation: &mut Propagation, block: usize) {
        match &self.execute_block(block) {
            Some(exit) if exit.callers_frame != CallersFrame::TakenDown => {
                // What a block of an older region does says nothing about this guess.
                if self.is_in_new_region(block) {
                    self.weigh_block(propagation, block, exit);
                }
                self.enter_successors(propagation, block, &exit.state);
            }
            _ => propagation.evidence.refuted = true,
        }
    }

    fn is_in_new_region(&self, block: usize) -> bool {
        self.visits[block].as_ref().is_some_and(|visit| visit.region == self.new_region())
    }

    /// Adds the evidence of the block's last state, and of the way in which the block ends.
    fn weigh_block(&self, propagation: &mut Propagation, block: usize, exit: &BlockExit) {
        let listing = self.listing;
        let state = &exit.state;
        let loses_register = state.intact_registers() < propagation.intact_registers_at_start;
        let is_after_epilogue =
            (propagation.started_with_frame || state.has_had_frame) && state.is_as_at_entry();
        let is_last_block = listing.after(block).is_none();

        let evidence = &mut propagation.evidence;
        evidence.loses_register |= loses_register;
        evidence.has_prologue |= state.has_had_frame;
        evidence.uses_callers_frame |= exit.callers_frame == CallersFrame::Used;
        match listing.flow(block) {
            // Real code does not run past its end.
            Flow::Next | Flow::Padding => evidence.unusual |= is_last_block && !listing.is_padding(block),
            Flow::Branch { .. } => evidence.unusual |= is_last_block,
            Flow::Jump(target) if listing.block_at(target).is_some() => {}
            // This jump is a return.
            Flow::JumpThrough(register) if state.has_return_address_in(register) => {}
            // This jump is a `switch`, after what only looks like an epilogue.
            Flow::JumpThrough(register)
                if is_after_epilogue && state.is_indexed(register) && loses_register =>
            {
                evidence.unusual = true;
            }
            // This jump is a tail call.
            Flow::Jump(_) | Flow::JumpThrough(_) if is_after_epilogue => evidence.exits_cleanly = true,
            Flow::Jump(_) | Flow::JumpThrough(_) => {
                let has_popped_too_much = state.depth().is_some_and(|depth| depth < 0);
                evidence.unusual |= has_popped_too_much && !state.is_ready_to_leave();
            }
            Flow::Call(_) => {
                evidence.calls = true;
                evidence.unusual |=
                    self.abi.calls_need_a_frame && state.depth().is_some_and(|depth| depth <= 0);
            }
            Flow::Return(register) => {
                let follows_push = is_push(listing.effects_before_end(block), self.abi.sp);
                evidence.weigh_return(state, register, follows_push);
            }
            Flow::Trap => {}
            Flow::Invalid => evidence.unusual = true,
        }
    }

    fn enter_successors(&mut self, propagation: &mut Propagation, block: usize, state: &AbstractState) {
        let listing = self.listing;
        match listing.flow(block) {
            Flow::Next | Flow::Padding => {
                if let Some(next) = listing.after(block) {
                    self.enter(propagation, Some(block), next, state);
                }
            }
            Flow::Jump(target) => {
                if let Some(target) = listing.block_at(target) {
                    self.enter(propagation, Some(block), target, state);
                }
            }
            Flow::Branch { target, condition } => {
                // Each successor, with the condition under which equal operands lead there.
                let edges = [
                    (listing.block_at(target), BranchCondition::Equal),
                    (listing.after(block), BranchCondition::NotEqual),
                ];
                for (successor, condition_if_equal) in edges {
                    let Some(successor) = successor else { continue };
                    if let [InstructionEffect::CompareStack(register)] = *listing.effects_before_end(block)
                        && condition == condition_if_equal
                    {
                        let mut state = state.clone();
                        state.assume_stack_pointer_equals(register);
                        self.enter(propagation, Some(block), successor, &state);
                    } else {
                        self.enter(propagation, Some(block), successor, state);
                    }
                }
            }
            Flow::Call(_) => {
                if let Some(popped) = self.visits[block].as_ref().and_then(|visit| visit.callee_pops) {
                    let returned = self.state_after_return(block, state, popped);
                    self.enter(propagation, Some(block), block + 1, &returned);
                }
            }
            Flow::JumpThrough(_) | Flow::Return(_) | Flow::Trap | Flow::Invalid => {}
        }
    }

    /// Brings `state` to the start of `block`, and queues the block if its state changes.
    fn enter(
        &mut self,
        propagation: &mut Propagation,
        from: Option<usize>,
        block: usize,
        state: &AbstractState,
    ) {
        let Some(mut visit) = self.updated_visit(&mut propagation.evidence, from, block, state) else {
            return;
        };
        if self.visits[block].as_ref().is_none_or(|old| old.state != visit.state) {
            propagation.pending.insert(block);
        }
        visit.changed_by = propagation.serial;
        let old = self.visits[block].replace(visit);
        if old.as_ref().is_none_or(|old| old.changed_by != propagation.serial) {
            propagation.undo_log.push(EarlierVisit { block, visit: old });
        }
    }

    /// What is believed of `block` once `state` arrives there. Returns `None` if nothing changes.
    fn updated_visit(
        &self,
        evidence: &mut Evidence,
        from: Option<usize>,
        block: usize,
        state: &AbstractState,
    ) -> Option<ReachedBlock> {
        let Some(old) = &self.visits[block] else {
            return Some(ReachedBlock {
                state: Rc::new(state.clone()),
                region: self.new_region(),
                only_predecessor: from,
                callee_pops: None,
                changed_by: 0,
            });
        };
        // A newer state from the only predecessor replaces the older state.
        if from.is_some() && old.only_predecessor == from {
            if *old.state == *state {
                return None;
            }
            return Some(ReachedBlock { state: Rc::new(state.clone()), ..*old });
        }

        let joined = old.state.join(state, block);
        let comes_from_new_region = from.is_none_or(|from| self.is_in_new_region(from));
        if comes_from_new_region && old.state.finds_caller() {
            self.weigh_join(evidence, block, old, state, &joined);
        }
        // A later start is only a guess, and may be data. It must not spoil what an earlier trial has found.
        if old.region < self.first_trial_region {
            return None;
        }
        if joined == *old.state && old.only_predecessor.is_none() {
            return None;
        }
        Some(ReachedBlock { state: Rc::new(joined), only_predecessor: None, ..*old })
    }

    /// Adds the evidence of the state `new` meeting an `old` visit at `block`.
    fn weigh_join(
        &self,
        evidence: &mut Evidence,
        block: usize,
        old: &ReachedBlock,
        new: &AbstractState,
        joined: &AbstractState,
    ) {
        let Some(old_region) = self.regions.get(old.region) else {
            // Both paths belong to the new region, so their agreement confirms nothing.
            evidence.clashes |= !joined.finds_caller() && !self.listing.is_dead_end(block);
            return;
        };
        let is_of_earlier_trial = old.region < self.first_trial_region;
        let agrees = old.state.is_compatible_with(new)
            // With a frame pointer, the depths need not agree.
            || (is_of_earlier_trial && joined.depth().is_none() && joined.has_frame_pointer());
        if agrees {
            evidence.exits_cleanly |= is_of_earlier_trial && old_region.proven;
            evidence.loses_register |= joined.intact_registers() < old.state.intact_registers();
            evidence.rejoins |= old_region.anchored;
        } else if !self.listing.is_dead_end(block) {
            evidence.clashes |= !joined.finds_caller();
            if let (Some(depth), Some(expected)) = (new.depth(), old.state.depth()) {
                evidence.note_surplus(depth - expected);
            }
        }
    }
}
