//! Finds the state at the start of each block, by guessing and checking.
//!
//! Jumps and branches are certain. Three things are not, and each has a module that guesses it:
//!
//! - `starts`: the state in which the code is entered.
//! - `calls`: whether a call returns, and how many bytes its callee pops.
//! - `unreached`: the state in a block that no jump leads to. The candidates come from `guesses`.
//!
//! Each guess opens a *region*: the blocks that the guess reaches before a further guess is needed. `propagation`
//! follows the guess through those blocks, and gathers `evidence`. A region that contradicts the code is undone.
//!
//! A *start* is a guess of the first or the last kind. A *trial* is a start with the regions after all the calls
//! that it reaches, and is kept or discarded as a whole.

mod calls;
mod evidence;
mod guesses;
mod propagation;
mod starts;
mod unreached;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use self::evidence::Evidence;
use self::propagation::Propagation;
use crate::instruction::{Convention, Flow};
use crate::listing::Listing;
use crate::state::AbstractState;

/// How often the search may visit a block, on average. The limit keeps the time linear.
const VISITS_PER_BLOCK: usize = 32;
/// What a visit to a block costs beyond the block's instructions.
const BLOCK_COST: usize = 8;
/// Every search gets this much more, so that small code with many guesses to try never runs out.
const SPARE_BUDGET: usize = 50_000;

/// What the finished search knows at the start of a block.
pub(crate) struct BlockEntry {
    pub(crate) state: Rc<AbstractState>,
    /// Whether the code allows no other state.
    pub(crate) proven: bool,
    /// Whether the stack pointer may be elsewhere than the state says.
    pub(crate) depth_in_doubt: bool,
}

/// What the running search believes of a block that it has reached.
#[derive(Clone)]
struct ReachedBlock {
    /// The state at the start of the block.
    state: Rc<AbstractState>,
    region: usize,
    /// The block's predecessor, as long as there is only one.
    only_predecessor: Option<usize>,
    /// If the block ends in a call that returns, how many bytes the callee pops.
    callee_pops: Option<i32>,
    /// The serial number of the last propagation that changed this visit.
    changed_by: u32,
}

#[derive(Clone, Copy, Default)]
struct Region {
    /// If the region follows a call, the region of that call.
    parent: Option<usize>,
    /// The region's depth of stack follows from the start's, whatever the callees on the way have done. That holds
    /// for the start's own region, and for a region from which the code goes on to exit at the right depth.
    anchored: bool,
    /// The region is anchored, and the code confirms the start.
    proven: bool,
    /// Some callee before or after the region popped arguments, and it is not known which callee.
    depth_in_doubt: bool,
}

/// The first guess about the arguments that were pushed just before a call.
#[derive(Clone, Copy, PartialEq)]
enum ArgumentCleanup {
    CallerPops,
    CalleePops,
}

struct Search<'a> {
    abi: &'static Convention,
    listing: &'a Listing,
    cleanup: ArgumentCleanup,
    /// Whether the code after some call has not fitted `cleanup`.
    cleanup_has_failed: bool,
    /// By the number of the block.
    visits: Vec<Option<ReachedBlock>>,
    regions: Vec<Region>,
    /// The first region of the current trial. Earlier regions belong to trials that were kept.
    first_trial_region: usize,
    /// The kept blocks from which no guesses have been learned yet.
    unlearned: VecDeque<usize>,
    /// How many propagations there have been.
    propagations: u32,
    /// The work that is still allowed, in instructions.
    budget: usize,
}

/// All that one start has reached, through calls too.
#[derive(Default)]
struct Trial {
    evidence: Evidence,
    blocks: Vec<usize>,
    pending_calls: BTreeSet<PendingCall>,
}

/// A call whose return is still to be tried. The order of the fields is the order of the attempts.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PendingCall {
    /// Such calls come last. If the callee never returns, only the jump gives the right state for its target.
    returns_to_jump_target: bool,
    block: usize,
}

/// What is known at the start of each block.
pub(crate) fn search(abi: &'static Convention, listing: &Listing) -> Vec<Option<BlockEntry>> {
    let first = Search::run(abi, listing, ArgumentCleanup::CallerPops);
    if first.regions.iter().any(|region| region.depth_in_doubt) {
        // If all callees pop their arguments, a search that expects so needs no correction and leaves no doubt.
        let second = Search::run(abi, listing, ArgumentCleanup::CalleePops);
        if !second.cleanup_has_failed {
            return second.into_entries();
        }
    }
    first.into_entries()
}

impl<'a> Search<'a> {
    fn run(abi: &'static Convention, listing: &'a Listing, cleanup: ArgumentCleanup) -> Self {
        let blocks = listing.blocks.len();
        let cost: usize = (0..blocks).map(|block| listing.instructions(block).len() + BLOCK_COST).sum();
        let mut search = Self {
            abi,
            listing,
            cleanup,
            cleanup_has_failed: false,
            visits: vec![None; blocks],
            regions: Vec::new(),
            first_trial_region: 0,
            unlearned: VecDeque::new(),
            propagations: 0,
            budget: VISITS_PER_BLOCK * cost + SPARE_BUDGET,
        };
        search.try_all_starts();
        search
    }

    fn into_entries(self) -> Vec<Option<BlockEntry>> {
        let Search { visits, mut regions, .. } = self;
        // Doubt passes from a call to the regions after it, up to an anchored region. Parents come first.
        for index in 0..regions.len() {
            let Region { parent, anchored, depth_in_doubt, .. } = regions[index];
            let parent_in_doubt = parent.is_some_and(|parent| regions[parent].depth_in_doubt);
            regions[index].depth_in_doubt = !anchored && (depth_in_doubt || parent_in_doubt);
        }
        let entry = |visit: ReachedBlock| BlockEntry {
            state: visit.state,
            proven: regions[visit.region].proven,
            depth_in_doubt: regions[visit.region].depth_in_doubt,
        };
        visits.into_iter().map(|visit| visit.map(entry)).collect()
    }

    /// The number that the region of the current propagation will have, if the region is added.
    fn new_region(&self) -> usize {
        self.regions.len()
    }

    /// Follows `state` from `block` as far as it goes. The caller must keep or discard the trial.
    fn run_trial(&mut self, block: usize, state: &AbstractState) -> Trial {
        self.first_trial_region = self.new_region();
        let propagation = self.propagate(None, block, state);
        let mut trial = Trial { evidence: propagation.evidence, ..Trial::default() };
        self.add_region(&mut trial, propagation, Region { anchored: true, ..Region::default() });
        while !trial.evidence.refuted
            && let Some(call) = trial.pending_calls.pop_first()
        {
            self.try_return(&mut trial, call.block);
        }
        // An unfinished trial may have missed the path that spoils a state.
        trial.evidence.refuted |= self.budget == 0;
        trial
    }

    fn keep(&mut self, trial: &Trial) {
        self.unlearned.extend(&trial.blocks);
    }

    /// Notes that the code confirms the start of the current trial.
    fn mark_trial_proven(&mut self) {
        for region in &mut self.regions[self.first_trial_region..] {
            region.proven = region.anchored;
        }
    }

    fn discard(&mut self, trial: &Trial) {
        for &block in &trial.blocks {
            self.visits[block] = None;
        }
        self.regions.truncate(self.first_trial_region);
    }

    /// Adds the blocks that `propagation` was the first to reach to the trial, and queues their calls.
    fn add_region(&mut self, trial: &mut Trial, propagation: Propagation, region: Region) {
        self.regions.push(region);
        for block in propagation.into_new_blocks() {
            trial.blocks.push(block);
            if let Flow::Call(_) = self.listing.flow(block)
                && let Some(next) = self.listing.after(block)
            {
                let return_site = self.listing.blocks[next].past_padding;
                let returns_to_jump_target = self.listing.blocks[return_site].is_jump_target;
                trial.pending_calls.insert(PendingCall { returns_to_jump_target, block });
            }
        }
    }
}
