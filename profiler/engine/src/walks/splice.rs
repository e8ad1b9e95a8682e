//! Puts interpreted frames in place of the dispatch loops that run them.

use std::mem;
use std::rc::Rc;

use jitperf_sampler::WalkOutcome;

use crate::{FrameRole, Location, Stack, WalkState};

/// The frames of one walk.
#[derive(Default)]
pub(super) struct WalkedFrames {
    /// Innermost first.
    pub(super) locations: Vec<Rc<Location>>,
    /// Innermost first. Some interpreters have none.
    pub(super) anchors: Vec<WalkAnchor>,
    pub(super) stack_pointer: u64,
}

/// Ties the walked frames since the last anchor to the physical frame that runs them.
pub(super) struct WalkAnchor {
    /// An address inside that physical frame.
    pub(super) address: u64,
    /// The index after the last of those walked frames.
    pub(super) end: usize,
}

/// The stack as the unwinder has found it, innermost first.
struct PhysicalFrames {
    locations: Vec<Rc<Location>>,
    is_loop: Vec<bool>,
    stack_pointers: Vec<u64>,
    /// Whether both these frames and the walked ones reach their root.
    both_are_whole: bool,
}

impl PhysicalFrames {
    /// The index of the frame in which a stack address lies, from the frame `first` on.
    fn frame_around(&self, address: u64, first: usize) -> Option<usize> {
        (first..self.locations.len()).find(|&index| match self.stack_pointers.get(index..index + 2) {
            Some(&[start, end]) => (start..end).contains(&address),
            _ => false,
        })
    }
}

impl WalkedFrames {
    pub(super) fn splice(
        &self,
        stack: &mut Stack,
        outcome: WalkOutcome,
        role_of: impl Fn(&Location) -> FrameRole,
    ) -> WalkState {
        let Some(verdict) = &mut stack.verdict else { return WalkState::Spliced };
        if self.locations.is_empty() {
            return WalkState::Spliced;
        }
        let physical = PhysicalFrames {
            is_loop: stack.frames.iter().map(|frame| role_of(frame) == FrameRole::DispatchLoop).collect(),
            locations: mem::take(&mut stack.frames),
            stack_pointers: stack.positions.iter().map(|position| position.stack_pointer).collect(),
            both_are_whole: verdict.is_whole && outcome == WalkOutcome::Whole,
        };
        stack.frames =
            if self.anchors.is_empty() { self.by_count(&physical) } else { self.by_address(&physical) };
        stack.frames.retain(|frame| role_of(frame) != FrameRole::Trampoline);
        if physical.both_are_whole {
            return WalkState::Spliced;
        }
        // The stack now ends with the walked frames, so the walk says how it ends.
        verdict.is_whole = outcome == WalkOutcome::Whole;
        verdict.is_cut = outcome == WalkOutcome::Cut;
        if verdict.is_whole { WalkState::Bridged } else { WalkState::Spliced }
    }

    /// Puts each run of walked frames where its anchor is.
    fn by_address(&self, physical: &PhysicalFrames) -> Vec<Rc<Location>> {
        let mut merged = Vec::with_capacity(physical.locations.len() + self.locations.len());
        let mut next_physical = 0;
        let mut next_walked = 0;
        for anchor in &self.anchors {
            let walked = &self.locations[next_walked..anchor.end];
            next_walked = anchor.end;
            let host = match physical.frame_around(anchor.address, next_physical) {
                Some(index) => index,
                // This thread has made these frames' state, but another thread runs it.
                None if physical.both_are_whole || anchor.address < self.stack_pointer => continue,
                // The anchor is beyond the end of the physical frames.
                None => physical.locations.len().saturating_sub(1),
            };
            if host >= next_physical {
                merged.extend_from_slice(&physical.locations[next_physical..host]);
                if physical.is_loop[host] {
                    // Nameless code that the loop itself calls is from the interpreter's JIT, and is the function.
                    while merged.pop_if(|frame| frame.is_unlogged()).is_some() {}
                } else {
                    merged.push(Rc::clone(&physical.locations[host]));
                }
                next_physical = host + 1;
            }
            merged.extend_from_slice(walked);
        }
        merged.extend_from_slice(&self.locations[next_walked..]);
        if physical.both_are_whole {
            merged.extend_from_slice(&physical.locations[next_physical..]);
        }
        merged
    }

    /// For an interpreter without anchors, in which each function has a dispatch loop of its own.
    fn by_count(&self, physical: &PhysicalFrames) -> Vec<Rc<Location>> {
        let loops: Vec<_> = (0..physical.locations.len()).filter(|&index| physical.is_loop[index]).collect();
        // The innermost loop may not have begun its function yet.
        if physical.both_are_whole
            && let Some(idle_loops @ 0..=1) = loops.len().checked_sub(self.locations.len())
        {
            let mut merged = physical.locations.clone();
            for (&index, frame) in loops[idle_loops..].iter().zip(&self.locations) {
                merged[index] = Rc::clone(frame);
            }
            return merged;
        }
        // It is not known which physical frames lie between which walked ones, so those are left out.
        let innermost_loop = loops.first().copied().unwrap_or(physical.locations.len());
        let mut merged = physical.locations[..innermost_loop].to_vec();
        merged.extend_from_slice(&self.locations);
        if physical.both_are_whole
            && let Some(outermost_loop) = loops.last()
        {
            merged.extend_from_slice(&physical.locations[outermost_loop + 1..]);
        }
        merged
    }
}
