//! The rings of all CPUs.

use std::collections::BTreeSet;
use std::io;

use anyhow::Result;
use rustix::process::Resource;

use super::event_ring::{EventRing, RingFailure};
use super::refusal;
use super::request::EventRequest;
use super::ring_sizes::{self, CpuCounts, RingSizes};
use crate::sys::{PerfEvent, RaisedLimit};
use crate::{RecordOptions, machine};

#[derive(Default)]
pub(super) struct Rings {
    pub(super) samples: Vec<EventRing>,
    pub(super) tracking: Vec<EventRing>,
}

impl Rings {
    /// Opens the largest rings that the kernel grants. Unless the user has chosen a stack size, the request gets one
    /// that fits those rings.
    pub(super) fn open(
        options: &RecordOptions,
        request: &mut EventRequest,
        cpus: &[u32],
        threads: &[u32],
    ) -> Result<Self> {
        let _raised_until_return = RaisedLimit::new(Resource::Memlock);
        let allowed_cpus = machine::allowed_cpus(threads);
        let all = cpus.len() as u64;
        let used = cpus.iter().filter(|cpu| allowed_cpus.contains(cpu)).count() as u64;
        let counts = CpuCounts { used, spare: all - used };
        let choices = RingSizes::choices(ring_sizes::budget(all), counts, rustix::param::page_size() as u64);
        // The rings count as the recorder's memory, and at a low rate a second of samples of 64 KiB is plenty.
        let largest = if options.is_live { u64::from(request.frequency.max(16)) << 16 } else { u64::MAX };

        let wanted_stack_size = request.stack_size;
        let mut memory_error = io::ErrorKind::OutOfMemory.into();
        for sizes in choices.filter(|sizes| sizes.samples <= largest) {
            if options.stack_size.is_none() {
                request.stack_size = sizes.fit_stack(wanted_stack_size, request.frequency);
            }
            match Self::open_with_sizes(request, sizes, cpus, &allowed_cpus, threads) {
                Ok(rings) => return Ok(rings),
                Err(RingFailure::Thread(thread, error)) => return Err(refusal::of_thread(error, thread)),
                Err(RingFailure::Memory(error)) => memory_error = error,
            }
        }
        Err(refusal::of_memory(memory_error))
    }

    fn open_with_sizes(
        request: &EventRequest,
        sizes: RingSizes,
        cpus: &[u32],
        allowed_cpus: &BTreeSet<u32>,
        threads: &[u32],
    ) -> Result<Self, RingFailure> {
        let spare_sizes = if sizes.samples < RingSizes::SPARE.samples { sizes } else { RingSizes::SPARE };
        let mut rings = Self::default();
        for &cpu in cpus {
            let sizes = if allowed_cpus.contains(&cpu) { sizes } else { spare_sizes };
            // Waking early leaves most of a ring for the time in which we wait for a CPU.
            let samples = request.samples(sizes.samples / 8);
            rings.samples.extend(EventRing::open(samples, cpu, threads, sizes.samples)?);
            rings.tracking.extend(EventRing::open(request.tracking(), cpu, threads, sizes.tracking)?);
        }
        Ok(rings)
    }

    /// The tracking events come first, so that enabling in this order gives no sample without its mappings.
    pub(super) fn events(&self) -> impl Iterator<Item = &PerfEvent> {
        self.tracking.iter().chain(&self.samples).flat_map(|ring| ring.events.iter())
    }

    /// The number of lost records that no drained record has reported.
    pub(super) fn unreported_lost(&self) -> u64 {
        self.tracking.iter().chain(&self.samples).map(EventRing::unreported_lost).sum()
    }
}
