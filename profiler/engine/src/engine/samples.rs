//! Takes one sample from its record to the sink.

use std::rc::Rc;

use jitperf_perf_data::{Record, Sample, State};

use super::Engine;
use super::order::{Application, Wait};
use crate::backlog::Awaited;
use crate::stack::SampleInput;
use crate::walks::{Join, SampledProcess, Walks};
use crate::{ProcessAt, Sink, Stack, Unwound};

impl Engine {
    pub(super) fn apply_sample(
        &mut self,
        record: &Record,
        sample: &Sample<'_>,
        wait: Wait,
        sink: &mut dyn Sink,
    ) -> Application {
        let Sample { pid, time, .. } = *sample;
        if self.settings.is_live() && sample.origin.state == State::Awaiting {
            self.read_suspended_task(sample);
            self.deliver(record, sample, sink);
            return Application::Done;
        }
        let deferred_chain = match self.lookahead.deferred_chain(sample) {
            Some(chain) => chain,
            None if self.may_wait(wait, Awaited::CallChain, time) => return Application::Waits { pid },
            None => Vec::new(),
        };
        match self.walks.join(sample) {
            Join::Missing if self.may_wait(wait, Awaited::Frames, time) => return Application::Waits { pid },
            Join::Overhead => return Application::Done,
            Join::Done | Join::Missing => {}
        }

        self.unwind(sample, &deferred_chain);
        if self.settings.is_live() {
            if self.stack.is_of_signal_handler(self.settings.machine) {
                return Application::Done;
            }
            if self.stack.has_unknown_code() && self.find_further_logs(pid, time) {
                self.unwind(sample, &deferred_chain);
            }
            if self.waits_for_names(pid, time, wait) {
                return Application::Waits { pid };
            }
            self.splice_walked_frames(sample);
        }
        self.deliver(record, sample, sink);
        Application::Done
    }

    /// Passes the sample on with `self.stack`.
    fn deliver(&mut self, record: &Record, sample: &Sample<'_>, sink: &mut dyn Sink) {
        let process = self.processes.get(sample.pid);
        let thread = Rc::clone(process.threads.get_or_add(sample.tid));
        let unwound = Unwound { record, sample, stack: &self.stack, thread: &thread, process };
        self.census.count(&unwound, &self.runtimes);
        sink.sample(&unwound);
    }

    /// Brings the sample's process up to its time, and fills `self.stack`.
    fn unwind(&mut self, sample: &Sample<'_>, deferred_chain: &[u64]) {
        self.processes.apply_logs(sample.pid, sample.time, self.round, &self.backlog);
        let process = self.processes.get(sample.pid);
        if self.settings.is_live() {
            let machine = self.settings.machine.elf_machine();
            self.census.functions += self.walks.load_found_code(process, sample.time, machine);
            let end = self.lookahead.next_end(sample.pid).unwrap_or(u64::MAX);
            process.lasts_until = end.min(self.round.now);
        }

        let attr = &self.settings.schema.attrs()[sample.event];
        // A signal from perf comes a moment after its sample. A timer's signal is the sample.
        let long_stack = self.long_stacks.get(sample.tid, self.walks.time_of_joined().unwrap_or(sample.time));
        let input = SampleInput { sample, attr, machine: self.settings.machine, deferred_chain, long_stack };
        self.stack.keeps_registers = self.walks.needs_registers();
        self.stack.heap_words.clear();
        if self.walks.has_words()
            && let Some(stack_pointer) = input.stack_pointer()
        {
            self.stack.heap_words.extend(self.walks.words_at(stack_pointer));
        }
        let mut process_at = ProcessAt::new(process, sample.time);
        loop {
            self.stack.unwind(&input, &mut process_at, &mut self.runtimes);
            // A new runtime's stage may lead the unwinder further, to the binary of yet another runtime.
            let has_new_runtime = process_at.process.detect_runtimes(&self.runtimes, &self.stack);
            if !has_new_runtime {
                break;
            }
        }
        if self.settings.locates_as_recorded {
            self.stack.locate_as_recorded(&input, &mut process_at);
        }
    }

    /// A sample of a wait for a lock, or of its holder, has the lock's label as its attachment.
    fn splice_walked_frames(&mut self, sample: &Sample<'_>) {
        self.with_process(sample, |walks, stack, process| {
            walks.splice(sample.tid, stack, process);
            if let Some(lock) = walks.label_in(sample.attachment(), process) {
                stack.kernel.clear();
                stack.frames.insert(0, lock);
            }
        });
    }

    /// The sample has the task's walk as its attachment.
    fn read_suspended_task(&mut self, sample: &Sample<'_>) {
        self.with_process(sample, |walks, stack, process| {
            *stack = Stack::of_frames(walks.frames_in(sample.attachment(), process).unwrap_or_default());
        });
    }

    fn with_process(
        &mut self,
        sample: &Sample<'_>,
        work: impl FnOnce(&mut Walks, &mut Stack, &SampledProcess<'_>),
    ) {
        let process = SampledProcess {
            process: self.processes.get(sample.pid),
            time: sample.time,
            machine: self.settings.machine,
            runtimes: &self.runtimes,
            read_source: &|path| self.files.read_source(sample.pid, path),
        };
        work(&mut self.walks, &mut self.stack, &process);
    }
}
