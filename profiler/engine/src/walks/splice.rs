//! Puts interpreted frames in place of the dispatch loops that run them, for a walk that has no runs.

use std::rc::Rc;

use jitperf_sampler::WalkOutcome;

use super::frames::{WalkAnchor, WalkedFrames};
use crate::{FrameRole, Location, Stack, WalkState};

/// The stack as the unwinder has found it.
struct PhysicalFrames<'a> {
    stack: &'a Stack,
    roles: &'a [FrameRole],
    /// Whether both these frames and the walked ones reach their root.
    both_are_whole: bool,
}

/// `role_of` is asked about the physical frames that stay.
pub(super) fn splice(
    walked: &WalkedFrames,
    outcome: WalkOutcome,
    stack: &mut Stack,
    roles: &[FrameRole],
    role_of: impl Fn(&Location) -> FrameRole,
) -> WalkState {
    if walked.frames.is_empty() {
        return WalkState::Spliced;
    }
    let both_are_whole =
        outcome == WalkOutcome::Whole && stack.verdict.is_some_and(|verdict| verdict.is_whole);
    let physical = PhysicalFrames { stack, roles, both_are_whole };
    let locations = walked.locations();
    let mut merged = if walked.anchors.is_empty() {
        physical.merge_by_count(&locations)
    } else {
        physical.merge_by_address(&locations, &walked.anchors)
    };
    merged.retain(|frame| role_of(frame) != FrameRole::Trampoline);
    finish(stack, merged, outcome, both_are_whole)
}

/// Gives the stack its new frames. `reaches_root` says whether they end with the outermost physical frame.
pub(super) fn finish(
    stack: &mut Stack,
    frames: Vec<Rc<Location>>,
    outcome: WalkOutcome,
    reaches_root: bool,
) -> WalkState {
    stack.frames = frames;
    let Some(verdict) = stack.verdict.as_mut().filter(|_| !reaches_root) else { return WalkState::Spliced };
    // The stack now ends with the walked frames, so the walk says how it ends.
    verdict.is_whole = outcome == WalkOutcome::Whole;
    verdict.is_cut = outcome == WalkOutcome::Cut;
    if verdict.is_whole { WalkState::Bridged } else { WalkState::Spliced }
}

impl PhysicalFrames<'_> {
    /// The index of the frame in which a stack address lies, from the frame `first` on.
    fn frame_around(&self, address: u64, first: usize) -> Option<usize> {
        (first..self.roles.len())
            .find(|&depth| self.stack.extent_of(depth).is_some_and(|extent| extent.contains(&address)))
    }

    fn is_loop(&self, depth: usize) -> bool {
        self.roles[depth] == FrameRole::DispatchLoop
    }

    /// Puts each stretch of walked frames where its anchor is.
    fn merge_by_address(&self, walked: &[Rc<Location>], anchors: &[WalkAnchor]) -> Vec<Rc<Location>> {
        let physical = &self.stack.frames;
        let mut merged = Vec::with_capacity(physical.len() + walked.len());
        let mut next_physical = 0;
        let mut next_walked = 0;
        for anchor in anchors {
            let anchored = &walked[next_walked..anchor.end];
            next_walked = anchor.end;
            let host = match self.frame_around(anchor.address, next_physical) {
                Some(index) => index,
                // This thread has made these frames' state, but another thread runs it.
                None if self.both_are_whole || anchor.address < self.stack.stack_pointer => continue,
                // The anchor is beyond the end of the physical frames.
                None => physical.len().saturating_sub(1),
            };
            if host >= next_physical {
                merged.extend_from_slice(&physical[next_physical..host]);
                if self.is_loop(host) {
                    // Nameless code that the loop itself calls is from the interpreter's JIT, and is the function.
                    while merged.pop_if(|frame| frame.is_unlogged()).is_some() {}
                } else {
                    merged.push(Rc::clone(&physical[host]));
                }
                next_physical = host + 1;
            }
            merged.extend_from_slice(anchored);
        }
        merged.extend_from_slice(&walked[next_walked..]);
        if self.both_are_whole {
            merged.extend_from_slice(&physical[next_physical..]);
        }
        merged
    }

    /// For an interpreter without anchors, in which each function has a dispatch loop of its own.
    fn merge_by_count(&self, walked: &[Rc<Location>]) -> Vec<Rc<Location>> {
        let physical = &self.stack.frames;
        let loops: Vec<_> = (0..physical.len()).filter(|&depth| self.is_loop(depth)).collect();
        // The innermost loop may not have begun its function yet.
        if self.both_are_whole
            && let Some(idle_loops @ 0..=1) = loops.len().checked_sub(walked.len())
        {
            let mut merged = physical.clone();
            for (&index, frame) in loops[idle_loops..].iter().zip(walked) {
                merged[index] = Rc::clone(frame);
            }
            return merged;
        }
        // It is not known which physical frames lie between which walked ones, so those are left out.
        let innermost_loop = loops.first().copied().unwrap_or(physical.len());
        let mut merged = physical[..innermost_loop].to_vec();
        merged.extend_from_slice(walked);
        if self.both_are_whole
            && let Some(outermost_loop) = loops.last()
        {
            merged.extend_from_slice(&physical[outermost_loop + 1..]);
        }
        merged
    }
}
