//! Turns a sample into a stack, through JIT and native frames alike.

mod machine_state;
mod site;

use std::rc::Rc;

use jitperf_cfi::{Cpu, Frame, Saved};
use machine_state::MachineState;
use site::Sites;
pub(crate) use site::{Code, Site};

use crate::arch::Arch;
use crate::perf_data::{Attr, Mode, Sample, UserState};
use crate::session::Session;

/// The kernel shortens a stack copy by the rest of the sample, to fit a record.
const STACK_COPY_SLACK: usize = 2048;

/// How to get from one instruction to its caller.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub(crate) frame: Frame,
    /// Where the caller's address is.
    pub(crate) caller: Saved,
    /// Whether the caller was interrupted, and so its address is not a return address.
    pub(crate) is_signal: bool,
}

impl Rule {
    pub(crate) fn call(cpu: Cpu, frame: Frame) -> Self {
        Self { frame, caller: frame.get(cpu.return_address()), is_signal: false }
    }
}

/// Why a stack ends where it does.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum End {
    /// There was nothing to unwind, or the kernel has done it by frame pointers.
    #[default]
    NotUnwound,
    Root,
    /// The stack goes on beyond the recorded copy, which starts at this address.
    Cut {
        stack_pointer: u64,
    },
    /// No rule leads to a believable caller.
    Lost,
}

#[derive(Default)]
pub(crate) struct Stack<'a> {
    pub(crate) process: Option<usize>,
    /// The addresses outside user space, leaf first.
    pub(crate) kernel: Vec<u64>,
    /// Leaf first. A caller's address is inside its call instruction.
    pub(crate) frames: Vec<Rc<Site<'a>>>,
    pub(crate) end: End,
    pub(crate) by_frame_pointer: bool,
}

pub(crate) struct Unwinder<'a> {
    session: &'a Session,
    pub(crate) sites: Sites<'a>,
    pub(crate) stack: Stack<'a>,
    /// Covers every address that any process has mapped.
    address_mask: u64,
}

impl<'a> Unwinder<'a> {
    pub(crate) fn new(session: &'a Session) -> Self {
        let ends = session.processes.mappings().map(|(_, mapping)| mapping.range.end.saturating_sub(1));
        let address_mask = u64::MAX >> ends.max().unwrap_or(u64::MAX).leading_zeros().min(63);
        Self { session, sites: Sites::new(session), stack: Stack::default(), address_mask }
    }

    /// Replaces `self.stack` by the sample's.
    pub(crate) fn unwind(&mut self, sample: &Sample<'_>) {
        let stack = &mut self.stack;
        stack.frames.clear();
        stack.kernel.clear();
        (stack.end, stack.by_frame_pointer) = (End::NotUnwound, false);
        stack.process = self.session.processes.at(sample.pid, sample.time);
        let leaf = sample.ip.filter(|_| sample.chain().next().is_none());
        stack.kernel.extend(
            sample.chain().chain(leaf).filter(|&(mode, _)| mode != Mode::User).map(|(_, address)| address),
        );

        let attr = &self.session.recording.events.attrs()[sample.event];
        let state = sample.user.and_then(|user| {
            Some((user, MachineState::new(self.session.machine.arch(user.is_32_bit)?, &user)?))
        });
        match state {
            Some((user, state)) => {
                self.stack.end = match self.walk(state, sample.time) {
                    End::Cut { .. } if !is_full(attr, &user) => End::Lost,
                    end => end,
                };
            }
            None => self.take_recorded(sample.chain().chain(leaf), sample.time, attr),
        }
    }

    fn walk(&mut self, mut state: MachineState<'_>, time: u64) -> End {
        let mut site = self.sites.get(self.stack.process, state.pc, time);
        while self.stack.frames.len() < Attr::RESOLVED_DEPTH.into() {
            self.stack.frames.push(Rc::clone(&site));
            let mut rule = site.rule(self.session, state.arch);
            let mut caller = self.caller(&state, rule, time);
            // A fragment that runs in another function's frame looks like a function with no frame.
            if matches!((&caller, &site.code), (Err(End::Lost), Code::Jit(_))) && rule.take().is_some() {
                caller = self.caller(&state, None, time);
            }
            self.stack.by_frame_pointer |= rule.is_none() && caller.is_ok();
            match caller {
                Ok(caller) => (state, site) = caller,
                Err(end) => return end,
            }
        }
        End::Lost
    }

    fn caller<'s>(
        &mut self,
        state: &MachineState<'s>,
        rule: Option<&Rule>,
        time: u64,
    ) -> Result<(MachineState<'s>, Rc<Site<'a>>), End> {
        let state = state.caller(rule)?;
        // Some thread starters end the stack with a null return address. In JIT code it is more likely a wrong rule.
        if state.pc == 0
            && rule.is_some()
            && self.stack.frames.last().is_some_and(|site| site.binary().is_some())
        {
            return Err(End::Root);
        }
        let address = if state.arch.signs_pointers { state.pc & self.address_mask } else { state.pc };
        let was_interrupted = rule.is_some_and(|rule| rule.is_signal);
        let mut site =
            self.sites.get(self.stack.process, address.wrapping_sub((!was_interrupted).into()), time);
        // Nothing called a signal trampoline: the handler returns to its first instruction.
        if site.rule(self.session, state.arch).is_some_and(|rule| rule.is_signal) {
            site = self.sites.get(self.stack.process, address, time);
        }
        if site.is_executable() { Ok((state, site)) } else { Err(End::Lost) }
    }

    fn take_recorded(&mut self, chain: impl Iterator<Item = (Mode, u64)>, time: u64, attr: &Attr) {
        let stack = &mut self.stack;
        for (_, address) in chain.filter(|&(mode, _)| mode == Mode::User) {
            let is_return_address = !stack.frames.is_empty() && !attr.is_resolved();
            stack.frames.push(self.sites.get(
                stack.process,
                address.wrapping_sub(is_return_address.into()),
                time,
            ));
        }
        if let Some(outermost) = stack.frames.last().filter(|_| attr.is_resolved()) {
            let is_root = |arch: &Arch| {
                outermost.rule(self.session, arch).is_some_and(|rule| rule.caller == Saved::Lost)
            };
            let arch = outermost.binary().and_then(|binary| self.session.machine.arch_of(binary.machine));
            stack.end = if arch.is_some_and(is_root) { End::Root } else { End::Lost };
        }
    }
}

/// Whether the copy ended because it was as large as asked for, and not at the end of the stack.
fn is_full(attr: &Attr, user: &UserState<'_>) -> bool {
    let asked = attr.stack_size() as usize;
    user.stack.len() >= asked.min(usize::from(u16::MAX) - STACK_COPY_SLACK)
}
