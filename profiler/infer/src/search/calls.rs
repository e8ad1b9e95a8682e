//! Guesses whether a call returns, and how many bytes of arguments its callee pops.

use super::flow::Spread;
use super::{Reach, Region, Search};
use crate::instruction::{Effect, is_push};
use crate::state::State;

impl Search<'_> {
    /// Adds the region after the call at the end of a block, unless the code speaks against it.
    pub(super) fn try_return(&mut self, reach: &mut Reach, call: usize) {
        let Some(parent) = self.visits[call].as_ref().map(|visit| visit.region) else { return };
        let Some((before, _)) = self.state_after(call) else { return };
        let expected = if self.callees_pop { before.arguments_among(self.pushed_before(call)) } else { 0 };
        let landing = self.visits[self.listing.blocks[call + 1].past_padding].as_ref();
        if landing.is_some_and(|landing| !landing.state.fits(&self.returned(call, &before, expected))) {
            return self.was_surprised = true;
        }

        let (spread, popped) = self.best_return(call, &before, expected);
        let evidence = spread.evidence;
        self.was_surprised |= popped != expected || evidence.is_against() || evidence.odd;
        if evidence.is_against() {
            reach.evidence.odd = true;
            return self.take_back(spread);
        }
        self.visits[call].iter_mut().for_each(|visit| visit.callee_pops = Some(popped));
        let region = Region { parent: Some(parent), anchored: evidence.is_for(), ..Region::default() };
        self.add_region(reach, spread, region);

        // A return that only fits with a correction says nothing for the start.
        reach.evidence.leaves_well |=
            evidence.leaves_well && (popped == expected || before.has_frame_pointer());
        reach.evidence.odd |= evidence.odd;
        reach.evidence.uses_callers_frame |= evidence.uses_callers_frame;
        reach.evidence.untidy |= evidence.untidy;
        if popped != expected {
            self.mark_ancestors(parent, |region| &mut region.in_doubt);
        } else if evidence.is_for() {
            self.mark_ancestors(parent, |region| &mut region.anchored);
        }
    }

    /// The state in which the call at the end of a block returns.
    pub(super) fn returned(&self, call: usize, before: &State, popped: i32) -> State {
        let mut state = before.clone();
        state.call();
        state.pop_arguments(popped, self.listing.last(call).bytes.start);
        state
    }

    /// If the stack turns out too deep after the call, tries again with the callee popping the surplus.
    fn best_return(&mut self, call: usize, before: &State, expected: i32) -> (Spread, i32) {
        let attempt = |search: &mut Self, popped| {
            (search.spread(Some(call), call + 1, &search.returned(call, before, popped)), popped)
        };
        let first = attempt(self, expected);
        let Some(surplus) = first.0.evidence.surplus else { return first };
        self.take_back(first.0);
        let second = attempt(self, expected.saturating_add(surplus));
        if !second.0.evidence.is_against() && second.0.evidence.surplus.is_none() {
            return second;
        }
        self.take_back(second.0);
        attempt(self, expected)
    }

    /// How many bytes a block has pushed since it last moved the stack pointer in another way.
    fn pushed_before(&self, call: usize) -> i32 {
        let (sp, word) = (self.abi.sp, self.abi.word);
        self.listing.instructions(call).iter().fold(0, |pushed, instruction| {
            match *self.listing.effects(instruction) {
                ref effects if is_push(effects, sp) => pushed + word,
                [.., Effect::Add { to, .. }] if to == sp => 0,
                _ => pushed,
            }
        })
    }

    /// Sets a flag of a region and of those that lead to it, up to one that is anchored.
    fn mark_ancestors(&mut self, first: usize, flag: fn(&mut Region) -> &mut bool) {
        let mut next = Some(first);
        while let Some(region) = next.map(|index| &mut self.regions[index]) {
            if region.anchored || std::mem::replace(flag(region), true) {
                break;
            }
            next = region.parent;
        }
    }
}
