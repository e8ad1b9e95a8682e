//! Lets another source sample single threads into our rings. Locked memory is too short for a second set of rings.

use std::io;
use std::rc::Rc;

use super::event_ring::EventRing;
use super::request::{CpuMode, EventRequest};
use crate::SamplingEvent;
use crate::sys::PerfEvent;

/// The inherited events that take samples.
#[derive(Clone)]
pub(in crate::sources) struct SampleEvents {
    request: EventRequest,
    cpus: Vec<CpuEvents>,
}

#[derive(Clone)]
struct CpuEvents {
    cpu: u32,
    /// The first event owns the ring.
    events: Rc<[PerfEvent]>,
}

/// Timers for one thread, whose samples in user space send the thread a signal. Dropping this closes them.
#[derive(Default)]
pub(in crate::sources) struct ThreadEvents {
    /// Each is in the group of the event for user space on its CPU. This field comes first so that it is closed
    /// first: an event that outlives the leader of its group would run on alone.
    kernel: Vec<PerfEvent>,
    user: Vec<PerfEvent>,
}

impl SampleEvents {
    pub(super) fn new(request: EventRequest, rings: &[EventRing]) -> Self {
        let cpus = rings.iter().map(|ring| CpuEvents { cpu: ring.cpu, events: Rc::clone(&ring.events) });
        Self { request, cpus: cpus.collect() }
    }

    /// Opens events for one thread, which are still disabled.
    pub(in crate::sources) fn open_for_thread(
        &self,
        tid: u32,
        signal: i32,
        wants_kernel: bool,
    ) -> io::Result<ThreadEvents> {
        let mut events = ThreadEvents::default();
        for cpu in &self.cpus {
            let user = self.open_one(CpuMode::User, None, tid, cpu)?;
            user.signal(tid, signal)?;
            if self.request.includes_kernel && wants_kernel {
                events.kernel.push(self.open_one(CpuMode::Kernel, Some(&user), tid, cpu)?);
            }
            events.user.push(user);
        }
        Ok(events)
    }

    fn open_one(
        &self,
        mode: CpuMode,
        leader: Option<&PerfEvent>,
        tid: u32,
        cpu: &CpuEvents,
    ) -> io::Result<PerfEvent> {
        let attributes = self.request.thread_samples(mode);
        // Linux 5.13 and later can take the event away at an `exec`, before we hear of the `exec`.
        let mut until_exec = attributes;
        until_exec.0.set_remove_on_exec(1);
        let event = PerfEvent::open_in_group(leader, until_exec, tid, cpu.cpu)
            .or_else(|_| PerfEvent::open_in_group(leader, attributes, tid, cpu.cpu))?;
        event.write_to(&cpu.events[0])?;
        Ok(event)
    }

    /// Whether the inherited events give nothing that a thread's own events do not: no cycles, and no switches.
    pub(in crate::sources) fn can_be_paused(&self) -> bool {
        self.request.event == SamplingEvent::CpuClock && !self.request.reports_switches
    }

    pub(in crate::sources) fn pause(&self) {
        for event in self.all() {
            let _ = event.disable();
        }
    }

    pub(in crate::sources) fn resume(&self) {
        for event in self.all() {
            let _ = event.enable();
        }
    }

    fn all(&self) -> impl Iterator<Item = &PerfEvent> {
        self.cpus.iter().flat_map(|cpu| cpu.events.iter())
    }
}

impl ThreadEvents {
    pub(in crate::sources) fn enable(&self) -> io::Result<()> {
        self.user.iter().try_for_each(PerfEvent::enable)
    }
}
