//! Unwinds the threads of a process that stands still, such as the one in a core file.
//!
//! Unlike an [`Engine`](crate::Engine), this has no records to order and nothing to wait for, and all of each stack is
//! at hand.

use std::path::Path;
use std::rc::Rc;

use bytes::Bytes;
use jitperf_cfi::Frame;
use jitperf_code::{Change, CodeLog};
use jitperf_perf_data::Mmap;
use jitperf_sampler::WalkEntry;
use jitperf_unwind::{CodeAddress, Machine, Registers, Rule, StackCopy};

use crate::backlog::Backlog;
use crate::feed::{EngineRound, Feed};
use crate::location::PrecedingCall;
use crate::process_at::WalkStart;
use crate::processes::Processes;
use crate::walks::{SampledProcess, Walks};
use crate::{
    Finding, Gap, KnownRuntimes, LocatedCode, Location, MappedFile, Mapping, Placement, ProcessAt, RuntimeId,
    Stack, ThreadCopy,
};

/// A thread changes stacks for a signal's handler, and may fault again in that handler.
const MOST_CHANGES_OF_STACK: usize = 4;
/// A handler on a stack of its own is taken to be no deeper than this.
const DEEPEST_HANDLER: usize = 256;

pub struct StillProcess {
    pid: u32,
    machine: Machine,
    runtimes: KnownRuntimes,
    processes: Processes,
    round: EngineRound,
    /// The moment up to which the logs have been applied.
    time: u64,
    last_serial: u64,
    walks: Walks,
    read_source: Box<ReadSource>,
}

/// Reads a source file of the process, by the path that its interpreter has for it.
type ReadSource = dyn Fn(&Path) -> Option<Bytes>;

/// The innermost frames of a thread, which an ordinary walk over one copy of a stack does not get past.
struct InnerFrames {
    frames: Vec<Rc<Location>>,
    /// The registers of the next outer frame.
    caller: Registers,
}

impl StillProcess {
    pub fn new(pid: u32, machine: Machine, runtimes: KnownRuntimes, read_source: Box<ReadSource>) -> Self {
        let mut processes = Processes::default();
        processes.get(pid).evidence.is_of_one_moment = true;
        Self {
            pid,
            machine,
            runtimes,
            processes,
            round: EngineRound::default(),
            time: 0,
            last_serial: 0,
            walks: Walks::default(),
            read_source,
        }
    }

    pub fn map(&mut self, mmap: &Mmap<'_>, file: Rc<MappedFile>) {
        self.last_serial += 1;
        self.processes.get(self.pid).map(Mapping {
            serial: self.last_serial,
            range: mmap.range.clone(),
            file_offset: mmap.file_offset,
            executable: mmap.executable,
            file,
        });
    }

    /// Adds a log that the process may still add to.
    pub fn add_growing_log(&mut self, log: Box<dyn CodeLog>) {
        self.processes.add_log(self.pid, 0, Feed::growing(log));
    }

    /// Adds a log from which `changes` have been read.
    pub fn add_complete_log(&mut self, log: Box<dyn CodeLog>, changes: Vec<Change>) {
        self.processes.add_log(self.pid, 0, Feed::complete(log, changes));
    }

    /// Reads what is new in the logs, and applies what they say up to `time`.
    pub fn apply_logs(&mut self, time: u64) {
        self.time = time;
        self.round = EngineRound { number: self.round.number + 1, now: time };
        self.processes.apply_logs(self.pid, time, self.round, &Backlog::new(0));
    }

    pub fn has_logs(&mut self) -> bool {
        self.processes.get(self.pid).has_logs()
    }

    pub fn locate(&mut self, address: u64) -> Rc<Location> {
        self.processes.get(self.pid).locate(address, self.time)
    }

    pub fn bytecode_at(&mut self, address: u64) -> Option<Placement> {
        self.processes.get(self.pid).bytecode_at(address, self.time)
    }

    /// The functions that the logs have, and that are still there.
    pub fn functions(&mut self) -> impl Iterator<Item = &Placement> {
        self.processes.get(self.pid).logged_functions()
    }

    /// The runtimes that the stacks so far have passed through.
    pub fn runtimes(&mut self) -> Rc<[RuntimeId]> {
        Rc::clone(self.processes.get(self.pid).runtimes())
    }

    /// Unwinds one thread. `stack_at` gives the bytes from a stack pointer to the top of its stack, and `walk` is what
    /// an interpreter's walker has said of the thread.
    ///
    /// A walker describes each piece of code only once, so threads must come in the order in which they were walked.
    pub fn unwind(
        &mut self,
        mut registers: Registers,
        stack_at: &dyn Fn(u64) -> Bytes,
        walk: &[Vec<u8>],
    ) -> Stack {
        self.walks.take_as_joined(walk);
        self.walks.load_found_code(self.processes.get(self.pid), self.time, self.machine.elf_machine());
        let mut process = ProcessAt::new(self.processes.get(self.pid), self.time);
        let mut inner_frames = Vec::new();
        let mut bytes = stack_at(registers.stack_pointer());
        for _ in 0..MOST_CHANGES_OF_STACK {
            let thread = thread_copy(registers, &bytes);
            let Some(inner) =
                stray_call(&thread, &mut process).or_else(|| handler_on_own_stack(&thread, &mut process))
            else {
                break;
            };
            inner_frames.extend(inner.frames);
            registers = inner.caller;
            bytes = stack_at(registers.stack_pointer());
        }

        let thread = thread_copy(registers, &bytes);
        self.walks.set_stack_pointer(thread.stack.start);
        let heap_words = Vec::from_iter(self.walks.words_at(thread.stack.start));
        let mut stack = Stack::of_copy(&thread, &heap_words, &mut process, &mut self.runtimes);
        while process.process.detect_runtimes(&self.runtimes, &stack) {
            stack = Stack::of_copy(&thread, &heap_words, &mut process, &mut self.runtimes);
        }
        let sampled = SampledProcess {
            process: process.process,
            time: self.time,
            machine: self.machine,
            runtimes: &self.runtimes,
            read_source: &*self.read_source,
        };
        self.walks.splice(0, &mut stack, &sampled);
        stack.frames.splice(0..0, inner_frames);
        stack
    }

    /// Takes the descriptions of code from a walk that has no stack to go with it.
    pub fn note_code_in(&mut self, walk: &[Vec<u8>]) {
        self.walks.take_as_joined(walk);
    }

    /// The frames of a suspended task. `None` if [`Self::note_code_in`] has not had the description of one.
    pub fn frames_of(&mut self, entries: &[WalkEntry]) -> Option<Vec<Rc<Location>>> {
        let sampled = SampledProcess {
            process: self.processes.get(self.pid),
            time: self.time,
            machine: self.machine,
            runtimes: &self.runtimes,
            read_source: &*self.read_source,
        };
        self.walks.frames_of(entries, &sampled)
    }

    /// What a stack from [`Self::unwind`] lacks, as far as the process's runtimes can tell.
    pub fn gaps_in(&mut self, stack: &Stack) -> Vec<&'static Gap> {
        let own_runtimes = self.runtimes();
        let gaps = self.runtimes.readers(&own_runtimes).filter_map(|reader| reader.gap_in(stack));
        gaps.chain(stack.own_gaps()).collect()
    }

    /// What is wrong with the logs.
    pub fn into_findings(mut self) -> Vec<Finding> {
        let feeds = std::mem::take(&mut self.processes.get(self.pid).feeds);
        feeds
            .into_iter()
            .filter_map(Rc::into_inner)
            .flat_map(|feed| feed.into_inner().into_findings())
            .collect()
    }
}

fn thread_copy(registers: Registers, bytes: &[u8]) -> ThreadCopy<'_> {
    ThreadCopy { registers, stack: StackCopy { start: registers.stack_pointer(), bytes, is_full: false } }
}

/// Gets past a call of an address that holds no code, such as 0. That call has faulted before any instruction ran.
fn stray_call(thread: &ThreadCopy<'_>, process: &mut ProcessAt<'_>) -> Option<InnerFrames> {
    let CodeAddress::Instruction(address) = thread.registers.pc else { return None };
    let target = process.locate(address);
    let is_executable = target.mapping.as_ref().is_some_and(|mapping| mapping.executable);
    if is_executable || !matches!(target.code, LocatedCode::Unknown) {
        return None;
    }
    let cpu = thread.registers.arch.cpu;
    let at_entry = Rc::new(target.with_rule(Rule::call(cpu, &Frame::entry(cpu))));
    let start = WalkStart { registers: thread.registers, location: Some(at_entry) };
    let mut walked = Vec::new();
    process.walk(&start, &thread.stack, 2, |frame| walked.push((frame.code.0, *frame.registers)));
    // A jump or a return may also have led there, and then the stack holds no return address.
    let (caller, registers) = walked.get(1)?;
    let is_call = caller.preceding_call(cpu) != PrecedingCall::Absent;
    is_call.then(|| InnerFrames { frames: vec![target], caller: *registers })
}

/// Gets past a signal's handler that runs on another stack than the code that it has interrupted.
fn handler_on_own_stack(thread: &ThreadCopy<'_>, process: &mut ProcessAt<'_>) -> Option<InnerFrames> {
    let this_stack = thread.stack.start..thread.stack.start.saturating_add(thread.stack.bytes.len() as u64);
    let mut frames = Vec::new();
    let mut interrupted = None;
    let start = WalkStart { registers: thread.registers, location: None };
    process.walk(&start, &thread.stack, DEEPEST_HANDLER, |frame| {
        let is_on_other_stack = !frames.is_empty()
            && matches!(frame.registers.pc, CodeAddress::Instruction(_))
            && !this_stack.contains(&frame.registers.stack_pointer());
        if interrupted.is_some() {
            return;
        }
        if is_on_other_stack {
            interrupted = Some(*frame.registers);
        } else {
            frames.push(frame.code.0);
        }
    });
    Some(InnerFrames { frames, caller: interrupted? })
}
