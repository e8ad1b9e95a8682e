//! Empties the rings, and acts on what they tell.

use std::mem;

use bytes::Bytes;
use jitperf_perf_data::{Event, Origin, kind};
use perf_event_open_sys::bindings::PERF_RECORD_SWITCH;

use super::{Sampler, trim};
use crate::sys::PerfEvent;

impl Sampler {
    /// Appends the records that the rings have. Returns whether any is about a mapping or a process.
    pub(crate) fn drain(&mut self, out: &mut Vec<u8>) -> bool {
        let now = jitperf_sampler::now();
        self.drain_samples(out);
        self.pythons.drain(out);
        let is_urgent = self.drain_tracking(now, out);
        if !self.is_stopped {
            self.pythons.follow_new_threads(&self.request, &self.samples);
            if let Some(pauses) = self.pause.change(now, |tid| self.pythons.is_walked(tid, u64::MAX)) {
                let switch = if pauses { PerfEvent::disable } else { PerfEvent::enable };
                self.samples.iter().flat_map(|channel| &channel.events).for_each(|event| _ = switch(event));
            }
        }
        if let Some(waiting) = &mut self.waiting {
            waiting.advance(now, &self.pythons, out);
        }
        if let Some(mut waiting) = self.waiting.take_if(|_| self.is_stopped) {
            waiting.finish(jitperf_sampler::now(), out);
        }
        is_urgent
    }

    fn drain_samples(&mut self, out: &mut Vec<u8>) {
        let (own_pid, counts_cycles) =
            (std::process::id(), self.request.event == crate::SamplingEvent::Cycles);
        for channel in &mut self.samples {
            channel.drain(|record| match record.u32(0) {
                kind::SAMPLE => {
                    let (sample, start) = (trim::Sample::new(record), out.len());
                    let (task, time, is_own) = (sample.task(), sample.time(), sample.is_own());
                    if !is_own && self.pythons.is_walked(task.tid, time) {
                        // The thread's own events have taken its place.
                        return self.cycles_in_a_period = sample.period();
                    } else if task.pid == own_pid {
                        // The end of a pause also switches on the events that our child has inherited from us.
                        return;
                    }
                    sample.copy(out);
                    let is_walked = is_own && sample.is_in_user_space();
                    Origin { is_walked, ..Origin::default() }.mark(&mut out[start..]);
                    if is_own && counts_cycles && self.cycles_in_a_period > 0 {
                        trim::set_period(&mut out[start..], self.cycles_in_a_period);
                    }
                    self.waiting.iter_mut().for_each(|waiting| waiting.sampled((task, time), start, out));
                }
                PERF_RECORD_SWITCH => self.waiting.iter_mut().for_each(|waiting| waiting.switched(record)),
                _ => record.copy(0..record.len(), out),
            });
        }
    }

    fn drain_tracking(&mut self, now: u64, out: &mut Vec<u8>) -> bool {
        let mut bytes = Vec::new();
        self.tracking
            .iter_mut()
            .for_each(|channel| channel.drain(|record| record.copy(0..record.len(), &mut bytes)));
        let (bytes, mut records) = (Bytes::from(bytes), mem::take(&mut self.unobserved));
        // A process's `exec` and its mappings may be in the rings of two CPUs.
        let mut fresh: Vec<_> = self.schema.records(&bytes).collect();
        fresh.sort_by_key(|record| record.time);
        for record in fresh {
            let event = self.schema.event(&record);
            if !self.pythons.is_announcement(&event) {
                self.holder.observe(&event);
                out.extend_from_slice(&record.bytes);
            }
            records.push(record);
        }
        // What has come while we drained may follow on a record that another ring has got since.
        records.sort_by_key(|record| record.time);
        self.unobserved = records.split_off(records.partition_point(|record| record.time < now));
        for record in &records {
            let event = self.schema.event(record);
            self.pythons.observe(&event);
            self.pause.observe(&event, record.time);
            if let (Some(waiting), Event::Exit(task)) = (&mut self.waiting, event) {
                waiting.exited(task, record.time);
            }
        }
        if !bytes.is_empty() {
            self.last_tracked = std::time::Instant::now();
        }
        !bytes.is_empty()
    }
}
