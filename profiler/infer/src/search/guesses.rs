//! The states in which control may pass to a block that no jump names.

use crate::instruction::Flow;
use crate::state::State;

/// How many different states of each kind are kept. It bounds the attempts for each block.
const MAX_GUESSES: usize = 5;

/// States with how often each was seen, the most frequent first.
#[derive(Default)]
struct Ranking(Vec<(State, usize)>);

#[derive(Default)]
pub(super) struct Guesses {
    switches: Ranking,
    bodies: Ranking,
}

impl Guesses {
    /// Notes the state at the end of a block.
    pub(super) fn learn(&mut self, block: usize, flow: Flow, mut state: State) {
        match flow {
            Flow::JumpThrough(register) if state.is_indexed(register) || !state.is_as_at_entry() => {
                self.switches.count(state, block);
            }
            Flow::Call(_) | Flow::Branch { .. } | Flow::Jump(_) if !state.is_as_at_entry() => {
                // Exceptions land as if a call had returned.
                state.call();
                self.bodies.count(state, block);
            }
            _ => {}
        }
    }

    /// The states at indirect jumps that are not tail calls.
    pub(super) fn switches(&self) -> impl Iterator<Item = &State> {
        self.switches.0.iter().map(|(state, _)| state)
    }

    /// The states in the function's body, each with whether it has the usual depth.
    pub(super) fn bodies(&self) -> impl Iterator<Item = (&State, bool)> {
        let usual = self.bodies.0.first().map(|(state, _)| state.depth());
        self.bodies.0.iter().map(move |(state, _)| (state, Some(state.depth()) == usual))
    }
}

impl Ranking {
    fn count(&mut self, state: State, block: usize) {
        if let Some((same, count)) = self.0.iter_mut().find(|(other, _)| other.has_layout_of(&state)) {
            *same = same.join(&state, block);
            *count += 1;
            // Of two that are as frequent, the deeper is likely to have a call's arguments on top.
            self.0.sort_by_key(|(state, count)| (usize::MAX - count, state.depth()));
        } else if state.finds_caller() {
            self.0.truncate(MAX_GUESSES - 1);
            self.0.push((state, 1));
        }
    }
}
