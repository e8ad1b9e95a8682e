//! What the searches in one process have shown. One sample alone cannot tell a stale return address from a live one.

use std::rc::Rc;

use jitperf_cfi::Frame;
use jitperf_code::ModuleId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Location;

/// How many samples must have found a return address in spite of a distant host, before it is believed.
const QUORUM: u8 = 32;
const MOST_REMEMBERED: usize = 100_000;
/// Calls of native code are noted in so many of a sample's innermost frames.
const NOTED_FRAMES: usize = 8;

/// How likely it is that a return address is stale, because the code runs in the frame of a host further up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Doubt {
    NoOtherHost,
    DistantHost,
    NearbyHost,
    /// The other host is known to run generated code, or the call before the return address to call native code.
    Rival,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct NativeFunctionId {
    pub(super) module: ModuleId,
    pub(super) start: u64,
}

#[derive(Default)]
struct Votes {
    count: u8,
    time_of_last: u64,
}

#[derive(Default)]
pub(crate) struct CallerEvidence {
    /// For each function that has been examined, its largest frame at a jump to a computed address, if it has such a jump.
    pub(super) host_frames: FxHashMap<NativeFunctionId, Option<Frame>>,
    /// By instruction, how far above the stack pointer the return address is at least.
    distances: FxHashMap<u64, u64>,
    /// The return addresses that some sample has found beyond doubt, each with the time of the first such sample.
    pub(super) undoubted_returns: FxHashMap<u64, u64>,
    /// By return address, the samples that have found it with only distant hosts above.
    votes: FxHashMap<u64, Votes>,
    /// Whether the process stands still, so that no later sample could confirm what a search finds.
    pub(crate) is_of_one_moment: bool,
    /// The return addresses of calls that have been seen to call native code, and so may be left stale on the stack.
    pub(super) returns_from_native_code: FxHashSet<u64>,
}

impl CallerEvidence {
    /// Learns from the innermost frames of a sample. Most processes never need a search, and skip this.
    #[inline]
    pub(crate) fn note_native_calls(&mut self, frames: &[Rc<Location>]) {
        if self.host_frames.is_empty() {
            return;
        }
        for (callee, caller) in frames.iter().zip(frames.iter().skip(1)).take(NOTED_FRAMES) {
            if callee.is_native() && self.returns_from_native_code.len() < MOST_REMEMBERED {
                self.returns_from_native_code.insert(caller.return_address());
            }
        }
    }

    pub(super) fn least_distance(&self, instruction: u64) -> u64 {
        self.distances.get(&instruction).copied().unwrap_or(0)
    }

    pub(super) fn set_least_distance(&mut self, instruction: u64, distance: u64) {
        if self.distances.len() >= MOST_REMEMBERED {
            self.forget_distances();
        }
        self.distances.insert(instruction, distance);
    }

    /// To be called when code has been replaced, since the new code may have smaller frames.
    pub(crate) fn forget_distances(&mut self) {
        if !self.distances.is_empty() {
            self.distances = FxHashMap::default();
        }
    }

    /// Counts a sample's vote for a return address. Returns whether the earlier samples confirm that address.
    ///
    /// A timer's tick may come as several samples with the same time, and those are no evidence for one another.
    pub(super) fn vote(&mut self, return_address: u64, doubt: Doubt, time: u64) -> bool {
        if self.is_of_one_moment {
            return doubt == Doubt::NoOtherHost;
        }
        let votes = self.votes.entry(return_address).or_default();
        let has_quorum = votes.count >= QUORUM && doubt < Doubt::Rival;
        let was_undoubted = self.undoubted_returns.get(&return_address).is_some_and(|&first| first != time);
        match doubt {
            Doubt::NoOtherHost => {
                self.undoubted_returns.entry(return_address).or_insert(time);
            }
            Doubt::DistantHost if votes.time_of_last != time => {
                *votes = Votes { count: votes.count.saturating_add(1), time_of_last: time };
            }
            Doubt::DistantHost | Doubt::NearbyHost | Doubt::Rival => {}
        }
        has_quorum || was_undoubted
    }
}

#[test]
fn the_copies_of_one_tick_do_not_confirm_one_another() {
    for doubt in [Doubt::NoOtherHost, Doubt::DistantHost] {
        let mut evidence = CallerEvidence::default();
        assert!((0..100).all(|_| !evidence.vote(0x1000, doubt, 1)));
        assert!((2..100).any(|time| evidence.vote(0x1000, doubt, time)));
    }
}
