//! Copies the registers and the stack of a thread that its timer has stopped.

use std::mem;

use jitperf_perf_data::Task;
use jitperf_sampler::timer::{Tick, send_mappings};
use jitperf_sampler::{STACK_IN_A_SAMPLE, SampleMoment};
use jitperf_target::procfs;

use super::Outlet;
use crate::clock;
use crate::sources::interpreter::ProcessInterpreter;
use crate::sys::ptrace::cpu::Registers;

/// A stack pointer that is further below the top of a stack is not on that stack.
const LARGEST_STACK: u64 = 8 << 20;

/// What is the same in all samples of a process.
pub(super) struct SampleTaker {
    interpreter: Option<ProcessInterpreter>,
    top_of_first_stack: u64,
    /// Go's thread pointer leads into its heap, where its stacks are too.
    has_go_code: bool,
    has_sent_mappings: bool,
}

impl SampleTaker {
    pub(super) fn new(pid: u32, interpreter: Option<ProcessInterpreter>, has_go_code: bool) -> Self {
        let top_of_first_stack = procfs::process_stat(pid).map_or(0, |stat| stat.startstack);
        Self { interpreter, top_of_first_stack, has_go_code, has_sent_mappings: false }
    }

    pub(super) fn set_interpreter(&mut self, interpreter: ProcessInterpreter) {
        self.interpreter = Some(interpreter);
    }

    pub(super) fn in_child(&self) -> Self {
        Self { interpreter: self.interpreter.clone(), has_sent_mappings: false, ..*self }
    }

    pub(super) fn take(&mut self, task: Task, overruns: u32, outlet: &Outlet) -> Option<()> {
        // A short process may be gone by the time that the watcher hears of its first sample.
        if outlet.settings.sends_mappings && !mem::replace(&mut self.has_sent_mappings, true) {
            let maps = procfs::mappings_text(task.tid).unwrap_or_default();
            send_mappings(&maps, |news| outlet.notify(task.pid, task.tid, news));
        }
        let registers = Registers::of(task.tid)?;
        let moment = SampleMoment {
            time: clock::now(),
            instruction_pointer: registers.instruction_pointer(),
            stack_pointer: registers.stack_pointer(),
        };
        let size = self.depth(&registers).unwrap_or(STACK_IN_A_SAMPLE).min(outlet.settings.stack_size);
        let mut lane = outlet.mailbox.lanes().take_for_stack(std::process::id(), moment.time, size)?;
        jitperf_sampler::send_stack(&mut lane, task.tid, moment, size)?;
        let tick = Tick {
            pid: task.pid,
            tid: task.tid,
            moment,
            weight: outlet.settings.weight(overruns),
            is_walked: self.interpreter.is_some(),
            thread_name: procfs::thread_name(task.tid).unwrap_or_default(),
            registers: &Vec::from_iter(registers.sampled().into_iter().map(u64::to_le_bytes)),
        };
        tick.send(&mut lane)?;
        self.interpreter.as_ref()?.walk(task, moment, &mut |message| lane.send(message));
        Some(())
    }

    /// The bytes from the stack pointer to the top of its stack, if that is known.
    fn depth(&self, registers: &Registers) -> Option<usize> {
        let top_of_own_stack = if self.has_go_code { 0 } else { registers.thread_pointer() };
        let tops = [self.top_of_first_stack, top_of_own_stack];
        let mut depths = tops.into_iter().filter_map(|top| top.checked_sub(registers.stack_pointer()));
        depths.find(|&depth| depth <= LARGEST_STACK).map(|depth| depth as usize)
    }
}
