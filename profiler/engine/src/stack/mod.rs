//! Turns a sample into a stack, through JIT and native frames alike.
//!
//! `from_copy` unwinds a sample that has registers and a copy of its stack. `from_chain` takes the call chain of any
//! other sample.

mod fibers;
mod from_chain;
mod from_copy;

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use jitperf_cfi::Register;
use jitperf_perf_data::{Attr, Mode, Sample, Verdict};
use jitperf_unwind::{Machine, Registers, StackCopy};

pub(crate) use self::fibers::is_known_root;
use crate::{Gap, KnownRuntimes, LocatedCode, Location, ProcessAt, ThreadCopy, WalkState};

/// The kernel shortens a stack copy by the rest of the sample, to fit a record. A copy of this size may be a full one.
const LARGEST_SURE_COPY: usize = u16::MAX as usize - 2048;

#[derive(Default)]
pub struct Stack {
    /// The addresses outside user space, leaf first, as the kernel gave them.
    pub kernel: Vec<u64>,
    /// The frames in user space, leaf first.
    pub frames: Vec<Rc<Location>>,
    /// `None` if there was nothing to unwind, or the kernel has done it by frame pointers.
    pub verdict: Option<Verdict>,
    /// The code at the sample's other addresses, which viewers look up just as they were recorded.
    pub as_recorded: Vec<Rc<Location>>,
    /// Whether the stack has the frames of an interpreter's walker.
    pub walk: WalkState,
    /// What a walker has copied of frames that are in the heap. Only its runtime's frame reader can decode them.
    pub heap_words: Vec<u64>,
    /// For each frame that the unwinder found in a copy of the stack, where it lies.
    pub(crate) positions: Vec<FramePosition>,
    /// Why a runtime has ended the stack before its root.
    pub(crate) cause_of_early_end: Option<&'static Gap>,
    /// What the frames of a VM's declaration lack.
    pub(crate) gap_of_walk: Option<&'static Gap>,
    /// Whether a dispatch loop stands in the stack in place of the frames that a walker should have read.
    pub(crate) lacks_walked_frames: bool,
    /// Whether the stack is one that the thread has switched to.
    pub(crate) ends_at_fiber_root: bool,
    /// Where the copy of the stack starts.
    pub(crate) stack_pointer: u64,
    /// Whether the unwinder is to fill `registers`. That takes time, and few stacks need it.
    pub(crate) keeps_registers: bool,
    pub(crate) registers: Vec<Registers>,
}

/// A frame lies from its stack pointer up to its caller's.
#[derive(Clone, Default)]
pub(crate) struct FramePosition {
    pub(crate) stack_pointer: u64,
    pub(crate) frame_pointer: Option<u64>,
    /// The index of the frame's registers in [`Stack::registers`].
    pub(crate) registers: Option<usize>,
    /// Whether the caller was found by the frame pointer, for want of a rule.
    pub(crate) by_frame_pointer: bool,
    /// The function in whose frame this code runs, if a search has found one. It gets a place in the stack at the end.
    pub(crate) host: Option<Rc<Location>>,
}

/// A sample, and how to read it.
pub(crate) struct SampleInput<'a> {
    pub(crate) sample: &'a Sample<'a>,
    pub(crate) attr: &'a Attr,
    pub(crate) machine: Machine,
    /// The part of the call chain that came in a later record.
    pub(crate) deferred_chain: &'a [u64],
    /// A longer copy of the stack than the sample has room for, if its thread has sent one.
    pub(crate) long_stack: Option<&'a [u8]>,
}

impl SampleInput<'_> {
    /// The recorded call chain, leaf first. For a sample that has none, it is the sampled address alone.
    fn chain(&self) -> impl Iterator<Item = (Mode, u64)> {
        let has_chain = self.sample.chain().next().is_some() || !self.deferred_chain.is_empty();
        let sampled_address = if has_chain { None } else { self.sample.ip };
        let deferred = self.deferred_chain.iter().map(|&address| (Mode::User, address));
        self.sample.chain().chain(sampled_address).chain(deferred)
    }

    pub(crate) fn stack_pointer(&self) -> Option<u64> {
        Some(self.thread_copy()?.stack.start)
    }

    /// `None` if the sample has no registers that can be unwound from.
    #[inline]
    fn thread_copy(&self) -> Option<ThreadCopy<'_>> {
        let user = self.sample.user?;
        let is_zero_unknown = self.sample.origin.state.may_lack_registers();
        let value_of = |number| user.register(number).filter(|&value| value != 0 || !is_zero_unknown);
        let registers = Registers::sampled(self.machine.arch(user.is_32_bit)?, value_of)?;
        let (bytes, full_size) = match self.long_stack {
            Some(bytes) => (bytes, jitperf_sampler::LONGEST_STACK),
            None => (user.stack, LARGEST_SURE_COPY.min(self.attr.stack_size() as usize)),
        };
        let stack = StackCopy { start: registers.stack_pointer(), bytes, is_full: bytes.len() >= full_size };
        Some(ThreadCopy { registers, stack })
    }
}

impl Stack {
    /// Replaces the stack by that of another sample.
    pub(crate) fn unwind(
        &mut self,
        input: &SampleInput<'_>,
        process: &mut ProcessAt<'_>,
        runtimes: &mut KnownRuntimes,
    ) {
        self.kernel.clear();
        self.frames.clear();
        self.as_recorded.clear();
        self.positions.clear();
        self.registers.clear();
        self.cause_of_early_end = None;
        self.lacks_walked_frames = false;
        self.ends_at_fiber_root = false;
        if input.sample.origin.is_unsampled {
            self.verdict = None;
            return;
        }

        let outside_user_space = input.chain().take_while(|&(mode, _)| mode != Mode::User);
        self.kernel.extend(outside_user_space.map(|(_, address)| address));
        if let Some(thread) = input.thread_copy() {
            self.stack_pointer = thread.stack.start;
            self.verdict = Some(self.unwind_copy(&thread, process, runtimes));
        } else {
            self.locate_chain(input, process);
            self.verdict = self.recorded_verdict(input);
        }
    }

    /// Unwinds a thread that is in no sample.
    pub(crate) fn of_copy(
        thread: &ThreadCopy<'_>,
        heap_words: &[u64],
        process: &mut ProcessAt<'_>,
        runtimes: &mut KnownRuntimes,
    ) -> Self {
        let mut stack = Self { stack_pointer: thread.stack.start, keeps_registers: true, ..Self::default() };
        stack.heap_words.extend(heap_words);
        stack.verdict = Some(stack.unwind_copy(thread, process, runtimes));
        stack
    }

    /// A stack that no thread has, such as a suspended task's. Without frames, it stands for one that was not read.
    pub(crate) fn of_frames(frames: Vec<Rc<Location>>) -> Self {
        let verdict = (!frames.is_empty()).then_some(Verdict { is_whole: true, ..Verdict::default() });
        Self { frames, verdict, walk: WalkState::Spliced, ..Self::default() }
    }

    /// The value that the frame pointer has in a physical frame, if the unwinder knows it.
    pub fn frame_pointer_at(&self, depth: usize) -> Option<u64> {
        self.positions.get(depth)?.frame_pointer
    }

    /// The addresses that a physical frame takes on the stack, if its caller is known.
    pub(crate) fn extent_of(&self, depth: usize) -> Option<Range<u64>> {
        Some(self.positions.get(depth)?.stack_pointer..self.positions.get(depth + 1)?.stack_pointer)
    }

    /// The registers that are known in a physical frame, if the stack keeps registers. A caller has only those that
    /// calls preserve.
    pub(crate) fn registers_at(&self, depth: usize) -> impl Iterator<Item = (Register, u64)> {
        let index = self.positions.get(depth).and_then(|position| position.registers);
        index.into_iter().flat_map(|index| self.registers[index].known())
    }

    /// What the stack lacks, as far as no runtime has to be asked.
    pub(crate) fn own_gaps(&self) -> impl Iterator<Item = &'static Gap> {
        self.cause_of_early_end.into_iter().chain(self.gap_of_walk)
    }

    /// Keeps only so many of the innermost frames, since the frames beyond them are not their callers.
    pub fn end_early(&mut self, frames: usize, cause: &'static Gap) {
        self.truncate(frames);
        self.cause_of_early_end = Some(cause);
    }

    /// Keeps only so many of the innermost frames, of which the last is the root of a fiber.
    pub fn end_at_root(&mut self, frames: usize) {
        self.truncate(frames);
        self.cause_of_early_end = None;
        self.ends_at_fiber_root = true;
    }

    /// Puts callers that are not on the stack in place of the frames from `depth` on.
    pub fn replace_from(&mut self, depth: usize, callers: Vec<Rc<Location>>) {
        let position =
            FramePosition { stack_pointer: self.positions[depth].stack_pointer, ..Default::default() };
        self.truncate(depth);
        self.frames.extend(callers);
        self.positions.resize(self.frames.len(), position);
    }

    /// Drops the innermost frame, and puts `location` in place of its caller. The stack must have both.
    pub fn start_at_caller(&mut self, location: Rc<Location>) {
        self.frames.remove(0);
        self.positions.remove(0);
        self.frames[0] = location;
    }

    fn truncate(&mut self, frames: usize) {
        self.frames.truncate(frames);
        self.positions.truncate(frames);
    }

    /// Whether perf has caught the preload library as it handled a timer's signal, which is no work of the program's.
    /// The handler runs on stacks of its own, so such a stack is never whole.
    pub(crate) fn is_of_signal_handler(&self, machine: Machine) -> bool {
        /// The handler calls only leaf functions of libc before it changes stacks.
        const FRAMES_UP_TO_TRAMPOLINE: usize = 3;
        let is_ours = |frame: &Rc<Location>| {
            frame
                .mapping
                .as_ref()
                .is_some_and(|mapping| mapping.file.path.ends_with(jitperf_sampler::PRELOAD_LIBRARY))
        };
        let is_trampoline = |frame: &Rc<Location>| {
            let LocatedCode::Native(binary, _) = &frame.code else { return false };
            machine
                .arch_of(binary.machine)
                .and_then(|arch| frame.rule(arch))
                .is_some_and(|rule| rule.is_signal_frame())
        };
        if self.verdict.is_none_or(|verdict| verdict.is_whole) {
            return false;
        }
        let mut innermost_calls = self.frames.windows(2).take(FRAMES_UP_TO_TRAMPOLINE - 1);
        self.frames.last().is_some_and(is_ours)
            || innermost_calls.any(|pair| is_ours(&pair[0]) && is_trampoline(&pair[1]))
    }

    /// Whether a VM's declared frames are missing, as they are if the VM has not logged its bytecode.
    pub fn lacks_declared_frames(&self) -> bool {
        self.gap_of_walk.is_some_and(crate::walks::gaps::is_of_unlogged_bytecode)
    }

    pub(crate) fn has_unknown_code(&self) -> bool {
        self.frames.iter().any(|frame| matches!(frame.code, LocatedCode::Unknown))
    }

    pub(crate) fn has_unlogged_code(&self) -> bool {
        self.frames.iter().any(|frame| frame.is_unlogged())
    }

    pub(crate) fn has_code_from(&self, dump: &Path) -> bool {
        self.frames
            .iter()
            .any(|frame| matches!(&frame.code, LocatedCode::Jit { placement, .. } if placement.is_from(dump)))
    }
}
