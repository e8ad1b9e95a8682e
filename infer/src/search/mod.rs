//! Finds the state at the start of each block, by guessing and checking.
//!
//! Jumps and branches are certain. Three things are not: the state in which the code is entered, whether and
//! how a call returns, and the state in blocks that no jump names. Each such guess opens a *region*: the blocks
//! that it reaches before any further guess. A region that contradicts the code is taken back.

mod flow;
mod guesses;
mod orphans;
mod starts;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use self::flow::{Evidence, Spread};
use crate::instruction::{Convention, Flow};
use crate::listing::Listing;
use crate::state::State;

/// How often an instruction may be visited on average. Compilers' code needs about four visits.
const FUEL_PER_INSTRUCTION: usize = 64;

#[derive(Clone)]
struct Visit {
    state: Rc<State>,
    region: usize,
    /// The block's only predecessor so far.
    only_from: Option<usize>,
    /// If the block ends in a call that returns, how many bytes the callee pops.
    callee_pops: Option<i32>,
    /// The last spread that changed this.
    spread: u32,
}

#[derive(Clone, Copy, Default)]
struct Region {
    /// The region of the call whose return this is.
    parent: Option<usize>,
    /// Its depth of stack is that of its start, whatever the callees on the way have done.
    anchored: bool,
    /// It is anchored, and the code bears out its start.
    proven: bool,
    /// Some callee around here popped arguments, and it is not known which.
    in_doubt: bool,
}

/// What is known at the start of a block.
pub(crate) struct Finding {
    pub(crate) state: Rc<State>,
    /// Whether the code leaves no other choice.
    pub(crate) proven: bool,
    /// Whether the stack pointer may be elsewhere.
    pub(crate) in_doubt: bool,
}

struct Search<'a> {
    abi: &'static Convention,
    listing: &'a Listing,
    visits: Vec<Option<Visit>>,
    regions: Vec<Region>,
    /// The region of the start that is being tried.
    first_region: usize,
    /// The blocks that have not yet been searched for guesses.
    unlearned: VecDeque<usize>,
    spreads: u32,
    fuel: usize,
}

/// All that one start has reached, through calls too.
#[derive(Default)]
struct Reach {
    evidence: Evidence,
    blocks: Vec<usize>,
    /// The calls whose return is still to be tried. Those that return to the target of a jump come last, since
    /// the jump is the better witness if the callee never returns.
    calls: BTreeSet<(bool, usize)>,
}

/// What is known at the start of each block.
pub(crate) fn search(abi: &'static Convention, listing: &Listing) -> Vec<Option<Finding>> {
    let blocks = listing.blocks.len();
    let size: usize = (0..blocks).map(|block| listing.instructions(block).len() + 1).sum();
    let (visits, fuel) = (vec![None; blocks], FUEL_PER_INSTRUCTION * size);
    let mut search = Search {
        abi,
        listing,
        visits,
        regions: Vec::new(),
        first_region: 0,
        unlearned: VecDeque::new(),
        spreads: 0,
        fuel,
    };
    search.try_all_starts();

    let Search { visits, mut regions, .. } = search;
    for index in 0..regions.len() {
        let inherited = regions[index].parent.is_some_and(|parent| regions[parent].in_doubt);
        regions[index].in_doubt = !regions[index].anchored && (regions[index].in_doubt || inherited);
    }
    let finding = |Visit { state, region, .. }| Finding {
        state,
        proven: regions[region].proven,
        in_doubt: regions[region].in_doubt,
    };
    visits.into_iter().map(|visit| visit.map(finding)).collect()
}

impl Search<'_> {
    /// Follows `state` from `block` as far as it goes. The result must be kept or dropped.
    fn start(&mut self, block: usize, state: &State) -> Reach {
        self.first_region = self.regions.len();
        let spread = self.spread(None, block, state);
        let mut reach = Reach { evidence: spread.evidence, ..Reach::default() };
        self.add_region(&mut reach, spread, Region { anchored: true, ..Region::default() });
        while let Some((_, call)) = reach.calls.pop_first().filter(|_| !reach.evidence.refuted) {
            self.try_return(&mut reach, call);
        }
        // Half a search may have missed the path that spoils a state.
        reach.evidence.refuted |= self.fuel == 0;
        reach
    }

    fn keep(&mut self, reach: &Reach, proven: bool) {
        self.unlearned.extend(&reach.blocks);
        self.regions[self.first_region..]
            .iter_mut()
            .for_each(|region| region.proven = proven && region.anchored);
    }

    fn drop(&mut self, reach: &Reach) {
        reach.blocks.iter().for_each(|&block| self.visits[block] = None);
        self.regions.truncate(self.first_region);
    }

    fn add_region(&mut self, reach: &mut Reach, spread: Spread, region: Region) {
        self.regions.push(region);
        for (block, _) in spread.undo.into_iter().filter(|(_, old)| old.is_none()) {
            reach.blocks.push(block);
            if let (Flow::Call(_), Some(next)) = (self.listing.flow(block), self.listing.after(block)) {
                let landing = self.listing.blocks[next].past_padding;
                reach.calls.insert((self.listing.blocks[landing].is_jump_target, block));
            }
        }
    }

    /// Tries whether the call at the end of a block returns, and if need be, whether it pops arguments.
    fn try_return(&mut self, reach: &mut Reach, call: usize) {
        let (Some((before, _)), Some(Visit { region: parent, .. })) =
            (self.state_after(call), self.visits[call].clone())
        else {
            return;
        };
        let attempt = |search: &mut Self, popped| {
            search.spread(Some(call), call + 1, &search.returned(call, before.clone(), popped))
        };
        let landing = self.visits[self.listing.blocks[call + 1].past_padding].as_ref();
        if landing.is_some_and(|landing| !landing.state.fits(&self.returned(call, before.clone(), 0))) {
            return;
        }

        let (mut spread, mut popped) = (attempt(self, 0), 0);
        if let Some(surplus) = spread.evidence.surplus {
            self.take_back(spread);
            (spread, popped) = (attempt(self, surplus), surplus);
            if spread.evidence.is_against() || spread.evidence.surplus.is_some() {
                self.take_back(spread);
                (spread, popped) = (attempt(self, 0), 0);
            }
        }
        let evidence = spread.evidence;
        if evidence.is_against() {
            if std::env::var_os("DBG").is_some() {
                eprintln!("ret {:x} {evidence:?}", self.listing.instructions(call + 1)[0].bytes.start);
            }
            reach.evidence.odd = true;
            return self.take_back(spread);
        }

        self.visits[call].iter_mut().for_each(|visit| visit.callee_pops = Some(popped));
        self.add_region(
            reach,
            spread,
            Region { parent: Some(parent), anchored: evidence.is_for(), ..Region::default() },
        );
        // A return that only fits with a correction says nothing for the start.
        reach.evidence.leaves_well |= evidence.leaves_well && (popped == 0 || before.has_frame_pointer());
        reach.evidence.odd |= evidence.odd;
        reach.evidence.uses_callers_frame |= evidence.uses_callers_frame;
        reach.evidence.untidy |= evidence.untidy;
        if popped != 0 {
            self.mark_ancestors(parent, |region| &mut region.in_doubt);
        } else if evidence.is_for() {
            self.mark_ancestors(parent, |region| &mut region.anchored);
        }
    }

    /// Sets a flag of a region and of those that lead to it, up to one that is anchored.
    fn mark_ancestors(&mut self, first: usize, flag: fn(&mut Region) -> &mut bool) {
        let mut next = Some(first);
        while let Some(region) = next.map(|index| &mut self.regions[index]).filter(|region| !region.anchored)
        {
            if std::mem::replace(flag(region), true) {
                break;
            }
            next = region.parent;
        }
    }
}
