//! Picks a state for a block that no jump names: a `switch` case, an exception handler or another entry.

use super::Search;
use super::evidence::Evidence;
use super::guesses::Guesses;
use crate::instruction::{Effect, RESULT};
use crate::state::State;

/// Where a guess comes from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Switch,
    UsualFrame,
    OtherFrame,
    Entry,
    /// A frame that other code has set up.
    Outside,
}

/// How well a guess fits, from worst to best.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    Bad,
    /// The code never shows its frame.
    Possible {
        tidy: bool,
    },
    Proven {
        tidy: bool,
    },
}

impl Search<'_> {
    pub(super) fn adopt(&mut self, guesses: &Guesses, block: usize, entry: &State, inside_frame: &State) {
        let switches = guesses.switches().map(|state| (state, Origin::Switch));
        let bodies = guesses
            .bodies()
            .map(|(state, is_usual)| (state, if is_usual { Origin::UsualFrame } else { Origin::OtherFrame }));
        let others = [(entry, Origin::Entry), (inside_frame, Origin::Outside)];
        // Code that does not start as a function may be many, as HotSpot's interpreter is. Their frames
        // differ.
        let least = if self.visits[0].is_some() {
            Fit::Possible { tidy: false }
        } else {
            Fit::Proven { tidy: false }
        };
        let is_landing_pad = self.is_landing_pad(block);

        let mut fitting = Vec::new();
        for (state, origin) in switches.chain(bodies).chain(others) {
            let mut fit = Fit::Bad;
            let is_kept = self.try_start(block, state, |reach| {
                fit = Fit::of(&reach.evidence, origin, is_landing_pad || state.has_frame_pointer());
                fit == Fit::Proven { tidy: true }
            });
            if is_kept {
                return;
            }
            fitting.extend((fit >= least).then_some((fit, origin, state)));
        }
        if let Some(state) = best(&fitting) {
            self.try_start(block, state, |_| true);
        }
    }

    /// Whether the block first puts away the register in which an exception arrives.
    fn is_landing_pad(&self, block: usize) -> bool {
        let first = self.listing.block_effects(block).next();
        matches!(
            first,
            Some(Effect::Add { from: RESULT, offset: 0, .. } | Effect::Store { from: RESULT, .. })
        )
    }
}

/// The first of those that fit best. Without proof, a `switch` goes before the body, and must be the only
/// one.
fn best<'a>(fitting: &[(Fit, Origin, &'a State)]) -> Option<&'a State> {
    let rank = |&&(fit, origin, _): &&(Fit, Origin, _)| {
        (fit >= Fit::Proven { tidy: false }, origin == Origin::Switch, fit)
    };
    let first = fitting.iter().reduce(|best, next| if rank(&next) > rank(&best) { next } else { best })?;
    let cfa = |state: &State| state.rule().map(|rule| rule.cfa);
    let has_rival = || fitting.iter().any(|other| other.1 == Origin::Switch && cfa(other.2) != cfa(first.2));
    (first.0 >= Fit::Proven { tidy: false } || !has_rival()).then_some(first.2)
}

impl Fit {
    fn of(evidence: &Evidence, origin: Origin, is_likely_in_body: bool) -> Self {
        let tidy = !evidence.untidy && origin != Origin::Outside;
        match origin {
            _ if evidence.leaves_well => Self::Proven { tidy },
            _ if evidence.odd || evidence.uses_callers_frame => Self::Bad,
            Origin::Entry if evidence.has_prologue => Self::Proven { tidy: false },
            Origin::Switch => Self::Possible { tidy },
            // Other code that only jumps away may be a stub that runs after a call, as HotSpot's are.
            Origin::UsualFrame if evidence.calls || is_likely_in_body => Self::Possible { tidy },
            _ => Self::Bad,
        }
    }
}
