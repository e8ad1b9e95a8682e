//! What each kind of record does to the processes.

use jitperf_perf_data::{Event, Mmap, Task};

use super::Engine;
use super::order::{Application, Wait};
use crate::Sink;
use crate::processes::TimedMapping;
use crate::queue::Queued;

impl Engine {
    /// Applies a record, and passes it on to the sink.
    pub(super) fn apply(&mut self, queued: &Queued, wait: Wait, sink: &mut dyn Sink) -> Application {
        let record = &queued.record;
        let time = record.time;
        let event = self.settings.schema.event(record);
        match event {
            Event::Sample(ref sample) => return self.apply_sample(record, sample, wait, sink),
            Event::Mmap(ref mmap) => {
                self.apply_mapping(queued, &event, mmap, sink);
                return Application::Done;
            }
            Event::Comm { pid, tid, name, is_exec } => {
                self.processes.claim_logs(pid, time);
                if is_exec {
                    self.processes.exec(pid);
                }
                let is_new_name = self.processes.rename(Task { pid, tid }, name);
                // The kernel and a runtime may both tell of a name, and a new recording needs it only once.
                if self.settings.is_live() && !is_new_name && !is_exec {
                    return Application::Done;
                }
            }
            Event::Fork { child, parent, inherits: true } => self.apply_fork(child, parent, time),
            Event::Exit(task) => {
                self.processes.claim_logs(task.pid, time);
                self.processes.exit(task, time);
                self.walks.forget_thread(task.tid);
            }
            Event::MalformedSample => self.census.malformed.add(record.offset),
            Event::Lost(count) => self.census.lost = self.census.lost.saturating_add(count),
            Event::Throttle => self.census.throttled += 1,
            _ => {}
        }
        self.lookahead.note_applied(&event, time);
        sink.record(record, &event);
        Application::Done
    }

    fn apply_mapping(&mut self, queued: &Queued, event: &Event<'_>, mmap: &Mmap<'_>, sink: &mut dyn Sink) {
        let record = &queued.record;
        // The kernel's own mappings belong to no process.
        let Some(mapping) = queued.mapping(event) else {
            sink.record(record, event);
            return;
        };
        self.processes.apply_logs(mmap.pid, record.time, self.round, &self.backlog);
        let process = self.processes.get(mmap.pid);
        // The sink needs no record of a marker: it finds the runtime in the process.
        if let Some(runtime) = self.runtimes.marked_by(mmap) {
            process.detection.add(runtime);
            return;
        }
        if let Some(target) = queued.target() {
            process.target = Some(target.clone());
        }
        if let Some(original) = process.original_of(&mapping) {
            let replacement = self.settings.schema.mmap(&original.as_recorded(mmap.pid), record.time);
            process.map(original);
            sink.record(&replacement, &self.settings.schema.event(&replacement));
        } else {
            process.map(mapping);
            sink.record(record, event);
        }
    }

    fn apply_fork(&mut self, child: Task, parent: Task, time: u64) {
        if child.pid == parent.pid {
            self.processes.start_thread(child, parent);
            return;
        }
        self.processes.claim_logs(child.pid, time);
        if self.backlog.is_waiting(parent.pid) {
            let mappings = self.mappings_in_backlog(parent.pid);
            self.processes.fork_from_waiting_parent(child, parent, mappings, time, self.round);
        } else {
            self.processes.apply_logs(parent.pid, time, self.round, &self.backlog);
            self.processes.fork(child, parent);
        }
    }

    fn mappings_in_backlog(&self, pid: u32) -> Vec<TimedMapping> {
        let mut mappings = Vec::new();
        for queued in self.backlog.records_of(pid) {
            if queued.mapped.is_some()
                && let Some(mapping) = queued.mapping(&self.settings.schema.event(&queued.record))
            {
                mappings.push(TimedMapping { time: queued.record.time, mapping });
            }
        }
        mappings
    }
}
