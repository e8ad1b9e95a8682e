//! Puts Python frames in place of the native frames that evaluate them.

use std::mem;
use std::rc::Rc;

use jitperf_sampler::WalkOutcome;

use super::loops::{Loops, is_trampoline};
use crate::{Location, Stack};

#[derive(Default)]
pub(super) struct Frames {
    /// Innermost first.
    pub(super) locations: Vec<Rc<Location>>,
    /// Addresses on the C stack, each with the number of frames that run there or further in.
    pub(super) anchors: Vec<(u64, usize)>,
    pub(super) stack_pointer: u64,
}

impl Frames {
    /// Returns whether the Python frames lead to a root that the native ones did not reach.
    pub(super) fn splice(&self, stack: &mut Stack, outcome: WalkOutcome, loops: &mut Loops) -> bool {
        let Some(verdict) = stack.verdict.as_mut().filter(|_| !self.locations.is_empty()) else {
            return false;
        };
        let (native, is_whole) =
            (mem::take(&mut stack.frames), verdict.is_whole && outcome == WalkOutcome::Whole);
        let is_loop: Vec<_> = native.iter().map(|frame| loops.is_loop(frame)).collect();
        let out = &mut stack.frames;
        if !self.anchors.is_empty() {
            let starts: Vec<_> = stack.anchors.iter().map(|anchor| anchor.stack_pointer).collect();
            self.by_address((&native, &is_loop), &starts, is_whole, out);
        } else {
            self.by_count((&native, &is_loop), is_whole, out);
        }
        out.retain(|frame| !is_trampoline(frame));
        if !is_whole {
            (verdict.is_whole, verdict.is_cut) = (outcome == WalkOutcome::Whole, outcome == WalkOutcome::Cut);
        }
        !is_whole && verdict.is_whole
    }

    /// `starts` has the stack pointer of each native frame.
    fn by_address(
        &self,
        (native, is_loop): (&[Rc<Location>], &[bool]),
        starts: &[u64],
        is_whole: bool,
        out: &mut Vec<Rc<Location>>,
    ) {
        let (mut next, mut placed) = (0, 0);
        for &(address, end) in &self.anchors {
            let holds = |&index: &usize| matches!(starts.get(index..index + 2), Some(&[start, end]) if (start..end).contains(&address));
            let frames = &self.locations[mem::replace(&mut placed, end)..end];
            let index = match (next..native.len()).find(holds) {
                Some(index) => index,
                // A state that this thread has made, and that another one runs.
                None if is_whole || address < self.stack_pointer => continue,
                None => native.len().saturating_sub(1),
            };
            if index >= next {
                out.extend_from_slice(&native[next..index + usize::from(!is_loop[index])]);
                next = index + 1;
                // What the loop itself calls in nameless memory is from CPython's JIT, and is the function.
                while is_loop[index] && out.pop_if(|frame| frame.is_unlogged()).is_some() {}
            }
            out.extend_from_slice(frames);
        }
        out.extend_from_slice(&self.locations[placed..]);
        out.extend_from_slice(if is_whole { &native[next..] } else { &[] });
    }

    /// Before 3.11 each function has a loop of its own. The innermost loop may not have begun its function yet.
    fn by_count(
        &self,
        (native, is_loop): (&[Rc<Location>], &[bool]),
        is_whole: bool,
        out: &mut Vec<Rc<Location>>,
    ) {
        let places: Vec<_> = (0..native.len()).filter(|&index| is_loop[index]).collect();
        if is_whole && let Some(spare @ 0..=1) = places.len().checked_sub(self.locations.len()) {
            out.extend_from_slice(native);
            return places[spare..]
                .iter()
                .zip(&self.locations)
                .for_each(|(&at, frame)| out[at] = Rc::clone(frame));
        }
        // It is not known which native frames lie between which Python frames, so they are left out.
        out.extend_from_slice(&native[..places.first().copied().unwrap_or(native.len())]);
        out.extend_from_slice(&self.locations);
        out.extend_from_slice(places.last().filter(|_| is_whole).map_or(&[], |last| &native[last + 1..]));
    }
}
