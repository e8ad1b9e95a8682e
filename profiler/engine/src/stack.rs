//! Turns a sample into a stack, through JIT and native frames alike.

use std::rc::Rc;

use jitperf_perf_data::{Attr, Mode, Sample, UserState, Verdict};
use jitperf_unwind::{Code as _, CodeAddress, End, Machine, Registers, Rules, StackCopy, walk};

use crate::interpreters::hotspot;
use crate::location::Located;
use crate::{Code, Location, Process};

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
    pub(crate) anchors: Vec<Anchor>,
    /// Where the copy of the stack starts.
    pub(crate) stack_pointer: u64,
}

/// A frame lies from its stack pointer up to its caller's.
#[derive(Clone, Copy)]
pub(crate) struct Anchor {
    pub(crate) stack_pointer: u64,
    pub(crate) frame_pointer: Option<u64>,
}

/// A process at one moment.
pub(crate) struct Moment<'a> {
    pub(crate) process: &'a mut Process,
    pub(crate) time: u64,
    /// What the walk is to take for the next code that it asks for.
    next: Option<Rc<Location>>,
}

impl<'a> Moment<'a> {
    pub(crate) fn new(process: &'a mut Process, time: u64) -> Self {
        Self { process, time, next: None }
    }

    #[inline]
    pub(crate) fn locate(&mut self, address: u64) -> Rc<Location> {
        self.process.locate(address, self.time)
    }
}

impl Rules for Moment<'_> {
    type Code = Located;

    #[inline]
    fn code_at(&mut self, address: u64) -> Located {
        Located(self.next.take().unwrap_or_else(|| self.locate(address)))
    }

    fn address_mask(&self) -> u64 {
        u64::MAX >> self.process.mappings.end().wrapping_sub(1).leading_zeros().min(63)
    }
}

/// A sample, and how to read it.
pub(crate) struct Input<'a> {
    pub(crate) sample: &'a Sample<'a>,
    pub(crate) attr: &'a Attr,
    pub(crate) machine: Machine,
    /// The part of its call chain that came in a later record.
    pub(crate) deferred: &'a [u64],
}

impl Input<'_> {
    /// The recorded addresses, leaf first.
    fn chain(&self) -> impl Iterator<Item = (Mode, u64)> {
        let leaf =
            self.sample.ip.filter(|_| self.sample.chain().next().is_none() && self.deferred.is_empty());
        self.sample.chain().chain(leaf).chain(self.deferred.iter().map(|&address| (Mode::User, address)))
    }
}

impl Stack {
    pub(crate) fn unwind(&mut self, input: &Input<'_>, moment: &mut Moment<'_>) {
        self.frames.clear();
        self.anchors.clear();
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
                Some(self.walk(registers, &StackCopy { start: self.stack_pointer, bytes, is_full }, moment))
            }
            None => self.take_recorded(input, moment),
        };
    }

    fn walk(&mut self, registers: Registers, copy: &StackCopy<'_>, moment: &mut Moment<'_>) -> Verdict {
        let mut verdict = Verdict::default();
        moment.next = hotspot::entered_method(&registers, copy, moment);
        let end = walk(registers, copy, moment, Attr::RESOLVED_DEPTH.into(), |frame| {
            verdict.by_frame_pointer |= frame.by_frame_pointer;
            self.frames.push(frame.code.0);
            let frame_pointer = frame.registers.get(frame.registers.arch.cpu.frame_pointer());
            self.anchors.push(Anchor { stack_pointer: frame.registers.stack_pointer(), frame_pointer });
        });
        if moment.process.has_bytecode {
            hotspot::name_frames(self, &registers, copy, moment);
        }
        Verdict { is_whole: end == End::Root, is_cut: end == End::Cut, ..verdict }
    }

    fn take_recorded(&mut self, input: &Input<'_>, moment: &mut Moment<'_>) -> Option<Verdict> {
        // In a chain of jitperf's, every address is inside its instruction already.
        let is_resolved = input.attr.is_resolved();
        for (_, address) in input.chain().filter(|&(mode, _)| mode == Mode::User) {
            let is_leaf = self.frames.is_empty();
            let address = if is_leaf || is_resolved {
                CodeAddress::Instruction(address)
            } else {
                CodeAddress::Return(address)
            };
            self.frames.push(moment.locate(address.inside()));
        }
        let outermost = self.frames.last().filter(|_| is_resolved)?;
        // Release 0.1.0 did not keep its verdict.
        input.sample.verdict.or_else(|| {
            let arch = if let Code::Native(binary, _) = &outermost.code {
                input.machine.arch_of(binary.machine)
            } else {
                None
            };
            let is_whole = arch
                .is_some_and(|arch| Located(Rc::clone(outermost)).rule(arch).is_some_and(|it| it.is_root()));
            Some(Verdict { is_whole, ..Verdict::default() })
        })
    }

    pub(crate) fn locate_as_recorded(&mut self, input: &Input<'_>, moment: &mut Moment<'_>) {
        let chain = input.chain().filter(|_| self.verdict.is_none()).chain(input.sample.ip);
        let addresses = chain.filter(|&(mode, _)| mode == Mode::User).map(|(_, address)| address);
        self.as_recorded
            .extend(addresses.chain(input.sample.branch_addresses()).map(|address| moment.locate(address)));
    }
}
