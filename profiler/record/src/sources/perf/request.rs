//! What we ask of the kernel, and what we settle for.

use std::io;

use jitperf_perf_data::Attr;
use perf_event_open_sys::bindings::*;

use crate::sys::{Attributes, OWN_THREAD, PerfEvent};
use crate::{RecordOptions, SamplingEvent};

/// The registers that samples carry: all general ones, by perf's numbering.
pub(in crate::sources) const USER_REGISTERS: u64 = cfg_select! {
    target_arch = "x86_64" => 0x00ff_0fff,
    target_arch = "x86" => 0x0fff,
    target_arch = "aarch64" => 0x1_ffff_ffff,
    _ => 0,
};

/// A record's size is 16 bits wide. The kernel shortens the copy further to fit the other fields.
const LARGEST_STACK: u32 = 0xfff8;

/// A way of sampling that this kernel grants.
#[derive(Clone, Copy)]
pub(super) struct EventRequest {
    pub(super) event: SamplingEvent,
    pub(super) frequency: u32,
    pub(super) includes_kernel: bool,
    pub(super) stack_size: u32,
    /// The kernel reports when each thread leaves a CPU, and when it gets one (Linux 4.3).
    pub(super) reports_switches: bool,
    /// The kernel can tell the number of lost records at any time (Linux 6.0).
    counts_lost: bool,
    /// The kernel gives the build id of each mapped file (Linux 5.12).
    reports_build_ids: bool,
    /// Sampling starts when a child calls `exec`.
    starts_at_exec: bool,
}

/// Where an event of one thread takes samples.
#[derive(Clone, Copy)]
pub(super) enum CpuMode {
    User,
    Kernel,
}

impl EventRequest {
    /// What every kernel grants that has perf events for this user.
    pub(super) fn modest(options: &RecordOptions, frequency: u32) -> Self {
        let stack_size = options.stack_size.unwrap_or(LARGEST_STACK).clamp(8, LARGEST_STACK);
        Self {
            event: SamplingEvent::CpuClock,
            frequency,
            includes_kernel: false,
            stack_size: stack_size.next_multiple_of(8),
            reports_switches: options.wall,
            counts_lost: false,
            reports_build_ids: false,
            starts_at_exec: options.attach.is_empty(),
        }
    }

    /// The best request that works on every CPU, tried on our own thread. CPUs that do not exist leave the list.
    pub(super) fn negotiate(
        options: &RecordOptions,
        frequency: u32,
        cpus: &mut Vec<u32>,
    ) -> io::Result<Self> {
        let modest = Self::modest(options, frequency);
        modest.remove_absent_cpus(cpus);
        let tried = |request: Self| request.try_on(cpus).map(|()| request);

        let mut request = tried(Self { event: options.event.unwrap_or(SamplingEvent::CpuClock), ..modest })?;
        request = tried(Self { counts_lost: true, ..request }).unwrap_or(request);
        request = tried(Self { reports_build_ids: true, ..request }).unwrap_or(request);
        request = tried(Self { includes_kernel: !options.user_only, ..request }).unwrap_or(request);
        Ok(request)
    }

    /// If no CPU works at all, the fault lies elsewhere, and the list stays as it is.
    fn remove_absent_cpus(&self, cpus: &mut Vec<u32>) {
        let mut is_any_working = false;
        let mut absent = Vec::new();
        for &cpu in cpus.iter() {
            match PerfEvent::open(self.tracking(), OWN_THREAD, cpu) {
                Ok(_) => is_any_working = true,
                Err(error) if matches!(error.raw_os_error(), Some(libc::ENODEV | libc::EINVAL)) => {
                    absent.push(cpu)
                }
                Err(_) => {}
            }
        }
        if is_any_working {
            cpus.retain(|cpu| !absent.contains(cpu));
        }
    }

    fn try_on(&self, cpus: &[u32]) -> io::Result<()> {
        let first = *cpus.first().ok_or(io::ErrorKind::Unsupported)?;
        PerfEvent::open(self.tracking(), OWN_THREAD, first)?;
        for &cpu in cpus {
            PerfEvent::open(self.samples(0), OWN_THREAD, cpu)?;
        }
        Ok(())
    }

    /// The event's name, as perf spells it.
    pub(super) fn name(&self) -> String {
        format!("{}{}", self.event.name(), if self.includes_kernel { "" } else { ":u" })
    }

    /// The event that takes samples. We are woken each time that it has written `watermark` bytes.
    pub(super) fn samples(&self, watermark: u64) -> Attributes {
        let mut attributes = self.common(watermark);
        let fields = &mut attributes.0;
        (fields.type_, fields.config) = match self.event {
            SamplingEvent::Cycles => (PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES.into()),
            SamplingEvent::CpuClock | SamplingEvent::Timer => {
                (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into())
            }
        };
        fields.set_context_switch(self.reports_switches.into());
        fields.set_freq(1);
        fields.sample_freq = self.frequency.into();
        fields.set_exclude_kernel((!self.includes_kernel).into());
        // Newer kernels want privilege for the kernel's part of a call chain, even in samples of user code.
        fields.set_exclude_callchain_kernel((!self.includes_kernel).into());
        fields.set_exclude_callchain_user(1);
        fields.sample_type |= u64::from(PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN);
        fields.sample_type |= u64::from(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
        fields.sample_regs_user = USER_REGISTERS;
        fields.sample_stack_user = self.stack_size;
        attributes
    }

    /// An event that samples one thread. It is a timer, since a counter's signal may come late, within a system call.
    pub(super) fn thread_samples(&self, mode: CpuMode) -> Attributes {
        let timer = Self {
            event: SamplingEvent::CpuClock,
            includes_kernel: matches!(mode, CpuMode::Kernel),
            reports_switches: false,
            starts_at_exec: false,
            ..*self
        };
        let mut attributes = timer.samples(0);
        let fields = &mut attributes.0;
        fields.set_inherit(0);
        if let CpuMode::Kernel = mode {
            fields.set_exclude_user(1);
            // This event starts with the leader of its group, so that both timers expire in one interrupt.
            fields.set_disabled(0);
        }
        // Adds `PERF_SAMPLE_TRANSACTION` as a tag, so that these samples can be told from the others.
        fields.sample_type |= u64::from(PERF_SAMPLE_TRANSACTION);
        attributes
    }

    /// The event that reports mappings, names, forks and exits.
    pub(super) fn tracking(&self) -> Attributes {
        let mut attributes = self.common(1);
        let fields = &mut attributes.0;
        fields.type_ = PERF_TYPE_SOFTWARE;
        fields.config = PERF_COUNT_SW_DUMMY.into();
        fields.set_build_id(self.reports_build_ids.into());
        fields.set_exclude_kernel(1);
        with_tracking(attributes)
    }

    /// The recording describes the sampling and the tracking as one event. Their records end in the same fields.
    pub(super) fn recorded_attr(&self) -> Attr {
        let samples = Self { counts_lost: false, reports_switches: false, ..*self }.samples(0);
        Attr::new(with_tracking(samples).bytes(), Vec::new())
    }

    fn common(&self, watermark: u64) -> Attributes {
        let mut attributes = Attributes::new();
        let fields = &mut attributes.0;
        fields.sample_type = u64::from(PERF_SAMPLE_TID | PERF_SAMPLE_TIME);
        fields.set_sample_id_all(1);
        fields.read_format = if self.counts_lost { PERF_FORMAT_LOST.into() } else { 0 };
        fields.set_disabled(1);
        fields.set_enable_on_exec(self.starts_at_exec.into());
        fields.set_inherit(1);
        fields.set_exclude_hv(1);
        // Dumps are stamped with this clock.
        fields.set_use_clockid(1);
        fields.clockid = libc::CLOCK_MONOTONIC;
        fields.set_watermark((watermark > 0).into());
        fields.wakeup_watermark = watermark as u32;
        attributes
    }
}

fn with_tracking(mut attributes: Attributes) -> Attributes {
    attributes.0.set_mmap(1);
    attributes.0.set_mmap2(1);
    attributes.0.set_comm(1);
    attributes.0.set_comm_exec(1);
    attributes.0.set_task(1);
    attributes
}
