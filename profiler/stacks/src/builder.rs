//! Turns the engine's stacks of addresses into stacks of named frames.
//!
//! This runs for every frame of every sample, so there are three caches. From the cheapest on, they are: the frames
//! that a sample shares with the previous one, the recent calls, and the addresses that have been named.

use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;

use jitperf_code::{KernelSymbols, Module};
use jitperf_engine::{Location, Unwound};
use jitperf_unwind::CodeAddress;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::naming::{self, CodeKey};
use crate::routines::{Routines, keep_build_id};
use crate::{Frame, StackId, Stacks, Wanted};

/// The number of recent calls that are remembered. So many fit a CPU's cache.
const RECENT_CALLS: usize = 1 << 14;

/// A caller and an address, and the stack that they have led to.
#[derive(Clone, Copy)]
struct RecentCall {
    caller: StackId,
    key: Option<CodeKey>,
    stack: StackId,
}

/// A frame of the previous sample, and the stack that ends in it.
struct PreviousFrame {
    location: Rc<Location>,
    stack: StackId,
}

pub(crate) struct StackBuilder {
    pub(crate) stacks: Stacks,
    wanted: Wanted,
    routines: Routines,
    /// From the root on.
    previous: Vec<PreviousFrame>,
    /// The stack on which `previous` starts.
    previous_root: StackId,
    /// Each call is stored at the hash of its caller and key.
    recent: Vec<Option<RecentCall>>,
    /// For each address that has been named, the range of `named_frames` that has its frames, outermost first.
    named: FxHashMap<Option<CodeKey>, Range<usize>>,
    named_frames: Vec<u32>,
}

impl StackBuilder {
    pub(crate) fn new(stacks: Stacks, wanted: Wanted) -> Self {
        Self {
            stacks,
            wanted,
            routines: Routines::default(),
            previous: Vec::new(),
            previous_root: StackId::EMPTY,
            recent: vec![None; RECENT_CALLS],
            named: FxHashMap::default(),
            named_frames: Vec::new(),
        }
    }

    /// Goes on with a folded tree. Its frames and stacks have new ids, so the caches are emptied.
    pub(crate) fn replace_stacks(&mut self, folded: Stacks) {
        self.stacks = folded;
        self.previous.clear();
        self.recent.fill(None);
        self.named.clear();
        self.named_frames.clear();
    }

    /// Adds the frames that a sample has in user space.
    pub(crate) fn add_user_frames(&mut self, sample: &Unwound<'_>) -> StackId {
        let unwound = sample.stack;
        let is_truncated = unwound.verdict.is_some_and(|verdict| !verdict.is_whole);
        let root = if is_truncated { self.stand_in(Frame::TRUNCATED) } else { StackId::EMPTY };
        if root != self.previous_root {
            self.previous_root = root;
            self.previous.clear();
        }
        let from_root = unwound.frames.iter().rev();
        let pairs = from_root.clone().zip(&self.previous);
        let shared =
            pairs.take_while(|(location, previous)| Rc::ptr_eq(location, &previous.location)).count();
        self.previous.truncate(shared);

        let mut stack = self.previous.last().map_or(root, |previous| previous.stack);
        for location in from_root.skip(shared) {
            stack = self.push(stack, naming::key_of(location), |builder| builder.name(location, sample));
            self.previous.push(PreviousFrame { location: Rc::clone(location), stack });
        }
        stack
    }

    /// Adds the kernel's frames, whose addresses are given leaf first, to a stack.
    pub(crate) fn add_kernel_frames(
        &mut self,
        mut stack: StackId,
        addresses: &[u64],
        symbols: &KernelSymbols,
    ) -> StackId {
        for (depth, &address) in addresses.iter().enumerate().rev() {
            let address =
                if depth == 0 { CodeAddress::Instruction(address) } else { CodeAddress::Return(address) };
            let key = CodeKey { module: symbols.id(), offset: address.inside() };
            stack = self.push(stack, Some(key), |_| naming::kernel_frames(symbols, key.offset));
        }
        stack
    }

    /// The stack of a sample that has no frames.
    pub(crate) fn unknown_stack(&mut self) -> StackId {
        self.push(StackId::EMPTY, None, |_| vec![naming::unknown()])
    }

    /// A stack of one frame that stands for no code, such as [`Frame::TRUNCATED`].
    pub(crate) fn stand_in(&mut self, name: &str) -> StackId {
        let frame = self.stacks.add_frame(Frame { function: name.into(), ..Frame::default() });
        self.stacks.push(StackId::EMPTY, frame)
    }

    /// The frames at a location, innermost first. This also stores what reports need of the location's code.
    fn name(&mut self, location: &Location, sample: &Unwound<'_>) -> Vec<Frame> {
        let mut frames = naming::frames_at(location, self.wanted.detail);
        keep_build_id(&mut self.stacks, location, &frames);
        self.stacks.note_origin(&frames, sample.process.target.as_ref());
        if self.wanted.machine_code {
            let instruction = self.routines.keep(&mut self.stacks, location, sample);
            for frame in &mut frames {
                frame.instruction = instruction;
            }
        }
        frames
    }

    /// The stack in which `caller` has called the code at `key`. If that code is new, `name` gives its frames,
    /// innermost first.
    #[inline]
    fn push(
        &mut self,
        caller: StackId,
        key: Option<CodeKey>,
        name: impl FnOnce(&mut Self) -> Vec<Frame>,
    ) -> StackId {
        let slot = FxBuildHasher.hash_one((caller, key)) as usize % RECENT_CALLS;
        if let Some(recent) = self.recent[slot]
            && recent.caller == caller
            && recent.key == key
        {
            return recent.stack;
        }
        let range = match self.named.get(&key) {
            Some(range) => range.clone(),
            None => {
                let frames = name(self);
                self.add_named(key, frames)
            }
        };
        let mut stack = caller;
        for &frame in &self.named_frames[range] {
            stack = self.stacks.push(stack, frame);
        }
        self.recent[slot] = Some(RecentCall { caller, key, stack });
        stack
    }

    fn add_named(&mut self, key: Option<CodeKey>, frames: Vec<Frame>) -> Range<usize> {
        let start = self.named_frames.len();
        for frame in frames.into_iter().rev() {
            self.named_frames.push(self.stacks.add_frame(frame));
        }
        let range = start..self.named_frames.len();
        self.named.insert(key, range.clone());
        range
    }
}
