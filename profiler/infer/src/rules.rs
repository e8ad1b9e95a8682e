//! Turns the states into rules, and merges them with the producer's.

use std::collections::HashSet;
use std::ops::Range;

use jitperf_cfi::{Cfa, Frame, Register, Rules};

use crate::Analysis;
use crate::instruction::{Convention, Flow};
use crate::listing::Listing;
use crate::search::Finding;
use crate::state::{State, Verdict};

pub(crate) struct Code<'a> {
    pub(crate) abi: &'static Convention,
    pub(crate) listing: &'a Listing,
    pub(crate) findings: &'a [Option<Finding>],
}

impl Code<'_> {
    /// Calls `visit` for each instruction that has a state.
    fn each_state(&self, mut visit: impl FnMut(Range<u32>, &State, &Finding)) {
        for (block, finding) in self.findings.iter().enumerate() {
            let Some(finding) = finding else { continue };
            let mut state = State::clone(&finding.state);
            for instruction in self.listing.instructions(block) {
                match instruction.flow {
                    Flow::Invalid => break,
                    // The rule of a call must also hold while the callee runs.
                    Flow::Call(_) => state.call(),
                    _ => {}
                }
                visit(instruction.bytes.clone(), &state, finding);
                state.execute(self.listing.effects(instruction), instruction.bytes.start);
            }
        }
    }

    pub(crate) fn derived(&self) -> Rules {
        let mut rules = Rules::default();
        self.each_state(|bytes, state, finding| {
            let is_safe = |frame: &Frame| {
                !finding.in_doubt
                    || anchor_of(frame).is_some_and(|(anchor, _)| anchor.0 == self.abi.fp.into())
            };
            if let Some(frame) = state.rule().filter(is_safe) {
                rules.push(bytes, &frame);
            }
        });
        rules
    }

    pub(crate) fn frame_pointer_height(&self, offset: u32) -> Option<i32> {
        let mut height = None;
        self.each_state(|bytes, state, finding| {
            if bytes.contains(&offset) && !finding.in_doubt {
                height = state.frame_pointer_height();
            }
        });
        height
    }

    /// The producer's rules, with derived ones in their gaps and in the epilogues that they leave out.
    pub(crate) fn merged_with(&self, producer: &Rules) -> Analysis {
        let derived = self.derived();
        let (mut epilogues, mut contradiction) = (Rules::default(), None);
        // A rule that outlives its frame has been right before.
        let mut were_right = HashSet::new();
        self.each_state(|bytes, state, finding| {
            let (Some(theirs), Some(ours)) = (producer.at(bytes.start), derived.at(bytes.start)) else {
                return;
            };
            match state.judge(theirs) {
                Verdict::Right => _ = were_right.insert(anchor_of(theirs)),
                _ if !finding.proven => {}
                Verdict::FrameIsGone if were_right.contains(&anchor_of(theirs)) => {
                    epilogues.push(bytes, ours)
                }
                Verdict::FrameIsGone | Verdict::Wrong => _ = contradiction.get_or_insert(bytes.start),
                Verdict::Unknown => {}
            }
        });
        Analysis { rules: overlay(&epilogues, &overlay(producer, &derived)), contradiction }
    }
}

fn anchor_of(frame: &Frame) -> Option<(Register, i32)> {
    if let Cfa::Offset(anchor, offset) = frame.cfa { Some((anchor, offset)) } else { None }
}

/// The rules of `top`, and those of `bottom` where it has none.
fn overlay(top: &Rules, bottom: &Rules) -> Rules {
    let mut rules = Rules::default();
    let mut below = bottom.rows().iter().peekable();
    for (bytes, frame) in top.rows() {
        while let Some((lower, frame)) = below.peek() {
            rules.push(lower.start..lower.end.min(bytes.start), frame);
            if lower.end > bytes.start {
                break;
            }
            below.next();
        }
        rules.push(bytes.clone(), frame);
    }
    below.for_each(|(bytes, frame)| rules.push(bytes.clone(), frame));
    rules
}
