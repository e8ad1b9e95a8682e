//! Picks a state for a block that no jump leads to: a `switch` case, an exception handler or another entry.

use jitperf_cfi::Cfa;

use super::Search;
use super::evidence::Evidence;
use super::guesses::{Guess, GuessOrigin, Guesses};
use crate::instruction::{InstructionEffect, RESULT};
use crate::state::AbstractState;

/// How well a guess fits, from worst to best.
///
/// A fit is *exact* if the code keeps all of the caller's registers, in a frame that the function has set up itself.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    Bad,
    /// The code never shows its frame, so nothing confirms or refutes the guess.
    Possible {
        exact: bool,
    },
    Proven {
        exact: bool,
    },
}

/// A guess that fits well enough to be used, unless another fits better.
struct Candidate<'a> {
    guess: Guess<'a>,
    fit: Fit,
}

/// Orders candidates. The first field counts most.
#[derive(PartialEq, PartialOrd)]
struct Rank {
    is_proven: bool,
    is_from_switch: bool,
    fit: Fit,
}

impl Search<'_> {
    /// Tries each guess at `block`, and keeps the best, if any is good enough.
    pub(super) fn start_at_unreached(&mut self, block: usize, guesses: &Guesses) {
        // Code that does not start as a function may hold many routines with different frames, as HotSpot's
        // interpreter does. There, a guess needs proof.
        let needs_proof = self.visits[0].is_none();
        let least_fit =
            if needs_proof { Fit::Proven { exact: false } } else { Fit::Possible { exact: false } };
        let is_landing_pad = self.is_landing_pad(block);

        let mut candidates = Vec::new();
        for guess in guesses.iter() {
            let mut fit = Fit::Bad;
            let is_kept = self.try_start_if(block, guess.state, |evidence| {
                fit = Fit::of(guess, evidence, is_landing_pad);
                fit == Fit::Proven { exact: true }
            });
            if is_kept {
                return;
            }
            if fit >= least_fit {
                candidates.push(Candidate { guess, fit });
            }
        }
        if let Some(state) = best_state(&candidates) {
            self.try_start(block, state);
        }
    }

    /// Whether the block starts by copying or storing the register in which an exception arrives.
    fn is_landing_pad(&self, block: usize) -> bool {
        let first = self.listing.block_effects(block).next();
        matches!(
            first,
            Some(
                InstructionEffect::Add { from: RESULT, offset: 0, .. }
                    | InstructionEffect::Store { from: RESULT, .. }
            )
        )
    }
}

/// The state of the first candidate with the highest rank. An unproven state is used only if no `switch` offers
/// a state with another CFA.
fn best_state<'a>(candidates: &[Candidate<'a>]) -> Option<&'a AbstractState> {
    let mut best = candidates.first()?;
    for candidate in &candidates[1..] {
        if candidate.rank() > best.rank() {
            best = candidate;
        }
    }
    let is_rival = |other: &Candidate<'_>| other.is_from_switch() && other.cfa() != best.cfa();
    if !best.is_proven() && candidates.iter().any(is_rival) {
        return None;
    }
    Some(best.guess.state)
}

impl Candidate<'_> {
    fn is_proven(&self) -> bool {
        matches!(self.fit, Fit::Proven { .. })
    }

    fn is_from_switch(&self) -> bool {
        self.guess.origin == GuessOrigin::Switch
    }

    fn rank(&self) -> Rank {
        Rank { is_proven: self.is_proven(), is_from_switch: self.is_from_switch(), fit: self.fit }
    }

    fn cfa(&self) -> Option<Cfa> {
        self.guess.state.rule().map(|rule| rule.cfa)
    }
}

impl Fit {
    fn of(guess: Guess<'_>, evidence: &Evidence, is_landing_pad: bool) -> Self {
        let exact = !evidence.loses_register && guess.origin != GuessOrigin::ForeignFrame;
        if evidence.exits_cleanly {
            return Self::Proven { exact };
        }
        if evidence.unusual || evidence.uses_callers_frame {
            return Self::Bad;
        }
        // Other code that only jumps away may be a stub that runs after a call, as HotSpot's stubs do.
        let is_likely_in_body = evidence.calls || is_landing_pad || guess.state.has_frame_pointer();
        match guess.origin {
            GuessOrigin::Entry if evidence.has_prologue => Self::Proven { exact: false },
            GuessOrigin::Switch => Self::Possible { exact },
            GuessOrigin::UsualFrame if is_likely_in_body => Self::Possible { exact },
            _ => Self::Bad,
        }
    }
}
