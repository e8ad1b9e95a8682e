//! Finds the state at the start of each block, by guessing and checking.
//!
//! Jumps and branches are certain. Three things are not: the state in which the code is entered, whether and
//! how a call returns, and the state in blocks that no jump names. Each such guess opens a *region*: the
//! blocks that it reaches before any further guess. A region that contradicts the code is taken back.

mod calls;
mod evidence;
mod flow;
mod guesses;
mod orphans;
mod starts;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use self::evidence::Evidence;
use self::flow::Spread;
use crate::instruction::{Convention, Flow};
use crate::listing::Listing;
use crate::state::State;

/// How often the search may visit a block, on average. It keeps the time linear.
const VISITS: usize = 32;
/// What a block costs beyond its instructions.
const BLOCK_COST: usize = 8;
/// So that small code with many guesses to try never runs out.
const SPARE_FUEL: usize = 50_000;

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
    /// Whether the first guess for a call is that its callee pops what was just pushed.
    callees_pop: bool,
    /// Whether that guess has ever failed.
    was_surprised: bool,
    visits: Vec<Option<Visit>>,
    regions: Vec<Region>,
    /// The region of the start that is being tried.
    first_region: usize,
    /// The blocks that have not yet been searched for guesses.
    unlearned: VecDeque<usize>,
    spreads: u32,
    /// The work that is still allowed, in instructions.
    fuel: usize,
}

/// All that one start has reached, through calls too.
#[derive(Default)]
struct Reach {
    evidence: Evidence,
    blocks: Vec<usize>,
    /// The calls whose return is still to be tried. Those that return to the target of a jump come last,
    /// since the jump is the better witness if the callee never returns.
    calls: BTreeSet<(bool, usize)>,
}

/// What is known at the start of each block.
pub(crate) fn search(abi: &'static Convention, listing: &Listing) -> Vec<Option<Finding>> {
    let first = search_as(abi, listing, false);
    // Code whose callees all pop their arguments needs no correction once that is the guess.
    let second = first.regions.iter().any(|region| region.in_doubt).then(|| search_as(abi, listing, true));
    second.filter(|search| !search.was_surprised).unwrap_or(first).findings()
}

fn search_as<'a>(abi: &'static Convention, listing: &'a Listing, callees_pop: bool) -> Search<'a> {
    let blocks = listing.blocks.len();
    let size: usize = (0..blocks).map(|block| listing.instructions(block).len() + BLOCK_COST).sum();
    let (visits, fuel) = (vec![None; blocks], VISITS * size + SPARE_FUEL);
    let mut search = Search {
        abi,
        listing,
        callees_pop,
        was_surprised: false,
        visits,
        regions: Vec::new(),
        first_region: 0,
        unlearned: VecDeque::new(),
        spreads: 0,
        fuel,
    };
    search.try_all_starts();
    search
}

impl Search<'_> {
    fn findings(self) -> Vec<Option<Finding>> {
        let Search { visits, mut regions, .. } = self;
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
}
