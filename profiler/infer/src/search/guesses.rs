//! Collects the states in which control may pass to a block that no jump leads to.

use std::cmp::Reverse;

use crate::instruction::Flow;
use crate::state::AbstractState;

/// How many different states of each kind are kept. The limit bounds the trials for each block.
const MAX_GUESSES: usize = 5;

/// A state to try at an unreached block.
#[derive(Clone, Copy)]
pub(super) struct Guess<'a> {
    pub(super) state: &'a AbstractState,
    pub(super) origin: GuessOrigin,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum GuessOrigin {
    /// An indirect jump that is not a tail call.
    Switch,
    /// The function's body, at its most frequent depth.
    UsualFrame,
    /// The function's body, at another depth.
    OtherFrame,
    /// The block is another entry, or another function.
    Entry,
    /// A frame that other code has set up.
    ForeignFrame,
}

pub(super) struct Guesses {
    at_switches: Ranking,
    in_body: Ranking,
    pub(super) entry: AbstractState,
    inside_frame: AbstractState,
}

/// States with different layouts, the most frequent first.
#[derive(Default)]
struct Ranking(Vec<CountedState>);

struct CountedState {
    state: AbstractState,
    count: usize,
}

impl Guesses {
    pub(super) fn new(entry: AbstractState, inside_frame: AbstractState) -> Self {
        Self { at_switches: Ranking::default(), in_body: Ranking::default(), entry, inside_frame }
    }

    /// Notes the state at the end of a block, which ends with `flow`.
    pub(super) fn learn(&mut self, block: usize, flow: Flow, mut state: AbstractState) {
        match flow {
            Flow::JumpThrough(register) if state.is_indexed(register) || !state.is_as_at_entry() => {
                self.at_switches.add(state, block);
            }
            Flow::Call(_) | Flow::Branch { .. } | Flow::Jump(_) if !state.is_as_at_entry() => {
                // An exception handler starts as if a call had returned.
                state.clobber_for_call();
                self.in_body.add(state, block);
            }
            _ => {}
        }
    }

    /// All guesses, in the order in which to try them.
    pub(super) fn iter(&self) -> impl Iterator<Item = Guess<'_>> {
        let at_switches = self.at_switches.states().map(|state| Guess { state, origin: GuessOrigin::Switch });
        let usual_depth = self.in_body.states().next().and_then(AbstractState::depth);
        let in_body = self.in_body.states().map(move |state| {
            let is_usual = state.depth() == usual_depth;
            Guess { state, origin: if is_usual { GuessOrigin::UsualFrame } else { GuessOrigin::OtherFrame } }
        });
        at_switches.chain(in_body).chain([
            Guess { state: &self.entry, origin: GuessOrigin::Entry },
            Guess { state: &self.inside_frame, origin: GuessOrigin::ForeignFrame },
        ])
    }
}

impl Ranking {
    fn states(&self) -> impl Iterator<Item = &AbstractState> {
        self.0.iter().map(|counted| &counted.state)
    }

    fn add(&mut self, state: AbstractState, block: usize) {
        if let Some(known) = self.0.iter_mut().find(|known| known.state.has_layout_of(&state)) {
            known.state = known.state.join(&state, block);
            known.count += 1;
            // Of two equally frequent states, the deeper is likely to have a call's arguments on top.
            self.0.sort_by_key(|counted| (Reverse(counted.count), counted.state.depth()));
        } else if state.finds_caller() {
            self.0.truncate(MAX_GUESSES - 1);
            self.0.push(CountedState { state, count: 1 });
        }
    }
}
