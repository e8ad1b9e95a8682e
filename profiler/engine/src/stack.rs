//! Turns a sample into a stack, through JIT and native frames alike.

use std::rc::Rc;

use jitperf_cfi::Cpu;
use jitperf_perf_data::{Attr, Mode, Sample, UserState, Verdict};
use jitperf_unwind::{CodeAddress, CodeAtAddress as _, End, Machine, Registers, Rules, StackCopy, walk};

use crate::location::{PrecedingCall, UnwinderLocation};
use crate::search::{CallerSearch, FoundCaller};
use crate::{Gap, KnownRuntimes, LocatedCode, Location, Placement, Process, ThreadCopy, WalkState, fibers};

/// The kernel shortens a stack copy by the rest of the sample, to fit a record.
const STACK_COPY_SLACK: usize = 2048;

#[derive(Default)]
pub struct Stack {
    /// The addresses outside user space, leaf first, as the kernel gave them.
    pub kernel: Vec<u64>,
    /// Leaf first.
    pub frames: Vec<Rc<Location>>,
    /// `None` if there was nothing to unwind, or the kernel has done it by frame pointers.
    pub verdict: Option<Verdict>,
    /// The code at the sample's other addresses, which viewers look up just as they were recorded.
    pub as_recorded: Vec<Rc<Location>>,
    /// For each frame that the unwinder found in a copy of the stack, where it lies.
    pub(crate) anchors: Vec<FramePosition>,
    /// Whether it has the frames of an interpreter's walker.
    pub walk: WalkState,
    /// Why a runtime has ended it before its root.
    pub(crate) cause_of_early_end: Option<&'static Gap>,
    /// Where the copy of the stack starts.
    pub(crate) stack_pointer: u64,
}

/// A frame lies from its stack pointer up to its caller's.
#[derive(Clone)]
pub(crate) struct FramePosition {
    pub(crate) stack_pointer: u64,
    pub(crate) frame_pointer: Option<u64>,
    /// Whether its caller was found by the frame pointer, for want of a rule.
    pub(crate) by_frame_pointer: bool,
    /// The function whose frame it shares, until that has been given a place of its own.
    host: Option<Rc<Location>>,
}

/// A process at one moment.
pub struct ProcessAt<'a> {
    pub(crate) process: &'a mut Process,
    pub(crate) time: u64,
    /// What the walk is to take for the next code that it asks for.
    pub(crate) next: Option<Rc<Location>>,
}

impl<'a> ProcessAt<'a> {
    pub(crate) fn new(process: &'a mut Process, time: u64) -> Self {
        Self { process, time, next: None }
    }

    #[inline]
    pub fn locate(&mut self, address: u64) -> Rc<Location> {
        self.process.locate(address, self.time)
    }

    /// The bytecode that the process has logged around an address.
    pub fn bytecode_at(&self, address: u64) -> Option<Placement> {
        self.process.bytecode_at(address, self.time)
    }
}

impl Rules for ProcessAt<'_> {
    type Code = UnwinderLocation;

    #[inline]
    fn code_at(&mut self, address: u64) -> UnwinderLocation {
        UnwinderLocation(self.next.take().unwrap_or_else(|| self.locate(address)))
    }

    fn address_mask(&self) -> u64 {
        u64::MAX >> self.process.mappings.end().wrapping_sub(1).leading_zeros().min(63)
    }
}

/// A sample, and how to read it.
pub(crate) struct SampleInput<'a> {
    pub(crate) sample: &'a Sample<'a>,
    pub(crate) attr: &'a Attr,
    pub(crate) machine: Machine,
    /// The part of its call chain that came in a later record.
    pub(crate) deferred: &'a [u64],
}

impl SampleInput<'_> {
    /// The recorded addresses, leaf first.
    fn chain(&self) -> impl Iterator<Item = (Mode, u64)> {
        let leaf =
            self.sample.ip.filter(|_| self.sample.chain().next().is_none() && self.deferred.is_empty());
        self.sample.chain().chain(leaf).chain(self.deferred.iter().map(|&address| (Mode::User, address)))
    }
}

impl Stack {
    pub(crate) fn unwind(
        &mut self,
        input: &SampleInput<'_>,
        moment: &mut ProcessAt<'_>,
        runtimes: &mut KnownRuntimes,
    ) {
        self.frames.clear();
        self.anchors.clear();
        self.cause_of_early_end = None;
        self.kernel.clear();
        self.as_recorded.clear();
        self.kernel
            .extend(input.chain().take_while(|&(mode, _)| mode != Mode::User).map(|(_, address)| address));
        let registers = |user: &UserState<'_>| {
            let is_known =
                |&value: &u64| value != 0 || input.sample.origin.state != jitperf_perf_data::State::Blocked;
            Registers::sampled(input.machine.arch(user.is_32_bit)?, |number| {
                user.register(number).filter(is_known)
            })
        };
        self.verdict = match input.sample.user.and_then(|user| Some((registers(&user)?, user.stack))) {
            Some((registers, bytes)) => {
                let asked = input.attr.stack_size() as usize;
                let is_full = bytes.len() >= asked.min(usize::from(u16::MAX) - STACK_COPY_SLACK);
                self.stack_pointer = registers.stack_pointer();
                let stack = StackCopy { start: self.stack_pointer, bytes, is_full };
                Some(self.walk(&ThreadCopy { registers, stack }, moment, runtimes))
            }
            None => self.take_recorded(input, moment),
        };
    }

    fn walk(
        &mut self,
        thread: &ThreadCopy<'_>,
        moment: &mut ProcessAt<'_>,
        runtimes: &mut KnownRuntimes,
    ) -> Verdict {
        let (registers, copy) = (thread.registers, &thread.stack);
        let cpu = registers.arch.cpu;
        let own_runtimes = Rc::clone(moment.process.runtimes());
        let entered =
            own_runtimes.iter().find_map(|&id| runtimes.reader_mut(id)?.innermost_frame(thread, moment));
        // The frame from which the latest walk set out.
        let (mut start, mut is_inferred) = ((0, registers, entered), false);
        let mut end = self.walk_on(registers, start.2.clone(), copy, moment);
        while end == End::Lost {
            if fibers::end_at_root(self, cpu, moment, runtimes) {
                end = End::Root;
                break;
            }
            let Some(depth) = self.first_in_doubt(start.0 + usize::from(is_inferred), cpu) else { break };
            let mut registers = start.1;
            moment.next = start.2.take();
            walk(start.1, copy, moment, depth - start.0 + 1, |frame| registers = *frame.registers);
            let found = CallerSearch { location: &self.frames[depth], registers, copy, moment }.run();
            let Some(FoundCaller { location, host }) = found else {
                self.truncate(self.believable(depth, cpu));
                break;
            };
            self.truncate(depth);
            (start, is_inferred) = ((depth, registers, Some(Rc::clone(&location))), true);
            end = self.walk_on(registers, Some(location), copy, moment);
            self.anchors[depth].host = host;
        }
        moment.process.evidence.note(&self.frames);
        for &id in own_runtimes.iter() {
            if let Some(reader) = runtimes.reader_mut(id) {
                reader.expand(self, thread, moment);
            }
        }
        if self.cause_of_early_end.is_some() {
            end = End::Lost;
        }
        if is_inferred {
            self.insert_hosts();
        }
        let by_frame_pointer = self.anchors.iter().rev().skip(1).any(|anchor| anchor.by_frame_pointer);
        Verdict { is_whole: end == End::Root, is_cut: end == End::Cut, by_frame_pointer, is_inferred }
    }

    /// Adds the frames from `registers` on. `first` stands in for the code that they are at.
    #[inline]
    fn walk_on(
        &mut self,
        registers: Registers,
        first: Option<Rc<Location>>,
        copy: &StackCopy<'_>,
        moment: &mut ProcessAt<'_>,
    ) -> End {
        moment.next = first;
        let room = usize::from(Attr::RESOLVED_DEPTH).saturating_sub(self.frames.len()).max(1);
        walk(registers, copy, moment, room, |frame| {
            self.frames.push(frame.code.0);
            self.anchors.push(FramePosition {
                stack_pointer: frame.registers.stack_pointer(),
                frame_pointer: frame.registers.get(frame.registers.arch.cpu.frame_pointer()),
                by_frame_pointer: frame.by_frame_pointer,
                host: None,
            });
        })
    }

    /// In a walk that got lost, the generated frame at which it may have gone wrong.
    fn first_in_doubt(&self, from: usize, cpu: Cpu) -> Option<usize> {
        let mut generated = (from..self.frames.len()).filter(|&depth| self.frames[depth].is_generated());
        let leads_astray = |depth: &usize| self.believable(*depth, cpu) == depth + 1;
        generated.clone().find(leads_astray).or(generated.next_back())
    }

    /// How many frames are left if the caller of the one at `depth` is held to having made a call.
    fn believable(&self, depth: usize, cpu: Cpu) -> usize {
        // A runtime may point a return address at its own code, to deoptimise the caller.
        let is_false =
            |caller: &Rc<Location>| !caller.is_generated() && caller.call(cpu) == PrecedingCall::Absent;
        if self.frames.get(depth + 1).is_some_and(is_false) { depth + 1 } else { self.frames.len() }
    }

    /// Shows the interpreters in whose frames searched code runs.
    fn insert_hosts(&mut self) {
        for depth in (0..self.anchors.len()).rev() {
            if let Some(host) = self.anchors[depth].host.take() {
                self.frames.insert(depth + 1, host);
                self.anchors.insert(depth + 1, self.anchors[depth].clone());
            }
        }
        self.truncate(Attr::RESOLVED_DEPTH.into());
    }

    /// The value that the frame pointer has in a physical frame, if the unwinder knows it.
    pub fn frame_pointer_at(&self, depth: usize) -> Option<u64> {
        self.anchors.get(depth)?.frame_pointer
    }

    /// Keeps only so many of the innermost frames, since the frames beyond them are not their callers.
    pub fn end_early(&mut self, frames: usize, cause: &'static Gap) {
        self.truncate(frames);
        self.cause_of_early_end = Some(cause);
    }

    pub(crate) fn truncate(&mut self, frames: usize) {
        self.frames.truncate(frames);
        self.anchors.truncate(frames);
    }

    fn take_recorded(&mut self, input: &SampleInput<'_>, moment: &mut ProcessAt<'_>) -> Option<Verdict> {
        // In a chain of jitperf's, every address is inside its instruction already.
        let is_resolved = input.attr.is_resolved();
        input.chain().filter(|&(mode, _)| mode == Mode::User).for_each(|(_, address)| {
            let is_leaf = self.frames.is_empty();
            let address = if is_leaf || is_resolved {
                CodeAddress::Instruction(address)
            } else {
                CodeAddress::Return(address)
            };
            self.frames.push(moment.locate(address.inside()));
        });
        let outermost = self.frames.last().filter(|_| is_resolved)?;
        // Release 0.1.0 did not keep its verdict.
        input.sample.verdict.or_else(|| {
            let arch = if let LocatedCode::Native(binary, _) = &outermost.code {
                input.machine.arch_of(binary.machine)
            } else {
                None
            };
            let is_whole = arch.is_some_and(|arch| {
                UnwinderLocation(Rc::clone(outermost)).rule(arch).is_some_and(|it| it.is_root())
            });
            Some(Verdict { is_whole, ..Verdict::default() })
        })
    }

    pub(crate) fn locate_as_recorded(&mut self, input: &SampleInput<'_>, moment: &mut ProcessAt<'_>) {
        let chain = input.chain().filter(|_| self.verdict.is_none()).chain(input.sample.ip);
        let addresses = chain.filter(|&(mode, _)| mode == Mode::User).map(|(_, address)| address);
        self.as_recorded
            .extend(addresses.chain(input.sample.branch_addresses()).map(|address| moment.locate(address)));
    }
}
