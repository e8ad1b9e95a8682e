//! Puts interpreted frames in place of the dispatch loops that run them, for a walk that has no runs.

use std::rc::Rc;

use jitperf_sampler::WalkOutcome;

use super::frames::{WalkAnchor, WalkedFrame, WalkedFrames};
use super::{WalkedProcess, gaps};
use crate::{FrameRole, Location, Stack, WalkState};

/// The stack as the unwinder has found it.
struct PhysicalFrames<'a> {
    stack: &'a Stack,
    roles: &'a [FrameRole],
    /// Whether both these frames and the walked ones reach their root.
    both_are_whole: bool,
}

/// `roles` has the role of each physical frame.
pub(super) fn splice(
    walked: &WalkedFrames,
    outcome: WalkOutcome,
    stack: &mut Stack,
    roles: &[FrameRole],
    process: &dyn WalkedProcess,
) -> WalkState {
    if walked.frames.is_empty() {
        return WalkState::Spliced;
    }
    // Code that has moved to a stack of its own, as Go's does, has left its interpreted callers on the thread's stack.
    let has_left_the_interpreter = !roles.contains(&FrameRole::DispatchLoop)
        && (stack.ends_at_fiber_root
            || stack.frames.last().is_some_and(|root| process.is_root_of_fiber(root)));
    let both_are_whole = outcome == WalkOutcome::Whole
        && stack.verdict.is_some_and(|verdict| verdict.is_whole)
        && !has_left_the_interpreter;
    let physical = PhysicalFrames { stack, roles, both_are_whole };
    let locations = walked.locations();
    let mut merged = if walked.anchors.is_empty() {
        physical.merge_by_count(&locations, &walked.frames)
    } else {
        physical.merge_by_address(&locations, &walked.anchors)
    };
    merged.retain(|frame| process.role_of(frame, 0) != FrameRole::Trampoline);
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
    verdict.is_cut = false;
    stack.cause_of_early_end = match outcome {
        WalkOutcome::Cut => Some(&gaps::TOO_MANY_FRAMES),
        WalkOutcome::Detached => Some(&gaps::DETACHED_COROUTINE),
        WalkOutcome::Whole | WalkOutcome::Dropped => None,
    };
    if verdict.is_whole { WalkState::Bridged } else { WalkState::Spliced }
}

impl PhysicalFrames<'_> {
    /// The index of the frame in which a stack address lies, from the frame `first` on.
    fn frame_around(&self, address: u64, first: usize) -> Option<usize> {
        (first..self.roles.len())
            .find(|&depth| self.stack.extent_of(depth).is_some_and(|extent| extent.contains(&address)))
    }

    /// Whether an address that is in none of the frames cannot be in any frame of this thread.
    fn rules_out(&self, address: u64) -> bool {
        let is_on_interpreters_stack = self.roles.contains(&FrameRole::DispatchLoop);
        self.both_are_whole || (is_on_interpreters_stack && address < self.stack.stack_pointer)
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
                None if self.rules_out(anchor.address) => continue,
                // The anchor is beyond the end of the physical frames, or on the stack that the thread has come from.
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
    fn merge_by_count(&self, walked: &[Rc<Location>], frames: &[WalkedFrame]) -> Vec<Rc<Location>> {
        let physical = &self.stack.frames;
        let on_stack = frames.iter().filter(|frame| !frame.is_suspended).count();
        let loops: Vec<_> = (0..physical.len()).filter(|&depth| self.is_loop(depth)).collect();
        // The innermost loop may not have begun its function yet.
        if self.both_are_whole
            && let Some(idle_loops @ 0..=1) = loops.len().checked_sub(on_stack)
        {
            let mut merged = Vec::with_capacity(physical.len() + walked.len());
            let mut busy_loops = loops[idle_loops..].iter();
            let mut next_physical = 0;
            for (location, frame) in walked.iter().zip(frames) {
                if !frame.is_suspended
                    && let Some(&host) = busy_loops.next()
                {
                    merged.extend_from_slice(&physical[next_physical..host]);
                    next_physical = host + 1;
                }
                merged.push(Rc::clone(location));
            }
            merged.extend_from_slice(&physical[next_physical..]);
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
