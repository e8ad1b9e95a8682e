//! What the sampler asks of the kernel, and what it settles for.

use std::io;

use perf_event_open_sys::bindings::*;

use crate::sys::{Attributes, PerfEvent};
use crate::{RecordOptions, SamplingEvent};

/// The registers that samples carry: all general ones, by perf's numbering.
pub(super) const USER_REGISTERS: u64 = cfg_select! {
    target_arch = "x86_64" => 0x00ff_0fff,
    target_arch = "x86" => 0x0fff,
    target_arch = "aarch64" => 0x1_ffff_ffff,
    _ => 0,
};

/// The numbers of the instruction pointer and the stack pointer.
pub(super) const POINTER_REGISTERS: [u64; 2] = cfg_select! {
    target_arch = "aarch64" => [32, 31],
    _ => [8, 7],
};

/// A record's size is 16 bits wide. The kernel shortens the copy further to fit the other fields.
const LARGEST_STACK: u32 = 0xfff8;

/// A way of sampling that this kernel grants.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    pub(crate) event: SamplingEvent,
    pub(crate) frequency: u32,
    pub(crate) kernel: bool,
    pub(super) stack_size: u32,
    /// The kernel can tell the number of lost records at any time (Linux 6.0).
    pub(super) counts_lost: bool,
    /// It gives the build id of a mapped file (Linux 5.12).
    pub(super) build_ids: bool,
    /// Sampling starts when a child calls `exec`.
    pub(super) on_exec: bool,
    /// The kernel tells when each thread leaves a CPU, and gets one (Linux 4.3).
    pub(super) switches: bool,
}

impl Request {
    /// The best request that works on every CPU, tried on our own thread. Drops those that do not exist.
    pub(super) fn negotiate(
        options: &RecordOptions,
        frequency: u32,
        cpus: &mut Vec<u32>,
    ) -> io::Result<Self> {
        let mut request = Self {
            event: SamplingEvent::CpuClock,
            frequency,
            kernel: false,
            stack_size: options
                .stack_size
                .unwrap_or(LARGEST_STACK)
                .clamp(8, LARGEST_STACK)
                .next_multiple_of(8),
            counts_lost: false,
            build_ids: false,
            on_exec: options.attach.is_empty(),
            switches: options.wall,
        };
        let try_on = |cpu, attributes| PerfEvent::open(attributes, 0, cpu).map(drop);
        let errors: Vec<_> = cpus.iter().map(|&cpu| try_on(cpu, request.tracking()).err()).collect();
        if errors.iter().any(Option::is_none) {
            let is_absent =
                |error: io::Error| matches!(error.raw_os_error(), Some(libc::ENODEV | libc::EINVAL));
            let mut errors = errors.into_iter();
            cpus.retain(|_| !errors.next().flatten().is_some_and(is_absent));
        }
        let works = |request: Self| {
            try_on(*cpus.first().ok_or(io::ErrorKind::Unsupported)?, request.tracking())?;
            cpus.iter().try_for_each(|&cpu| try_on(cpu, request.samples(0))).map(|()| request)
        };
        // Waits are in nanoseconds, so other samples must be too.
        request = match options.event.or(options.wall.then_some(SamplingEvent::CpuClock)) {
            Some(event) => works(Self { event, ..request })?,
            None => works(Self { event: SamplingEvent::Cycles, ..request }).or_else(|_| works(request))?,
        };
        let wishes: [fn(Self) -> Self; 2] =
            [|it| Self { counts_lost: true, ..it }, |it| Self { build_ids: true, ..it }];
        request = wishes.into_iter().fold(request, |request, wish| works(wish(request)).unwrap_or(request));
        Ok(works(Self { kernel: !options.user_only, ..request }).unwrap_or(request))
    }

    /// The event's name, as perf spells it.
    pub(crate) fn name(&self) -> String {
        format!("{}{}", self.event.name(), if self.kernel { "" } else { ":u" })
    }

    /// The event that takes samples. We are woken each time that it has written `watermark` bytes.
    pub(super) fn samples(&self, watermark: u64) -> Attributes {
        let mut attributes = self.common(watermark);
        let fields = &mut attributes.0;
        (fields.type_, fields.config) = match self.event {
            SamplingEvent::Cycles => (PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES.into()),
            SamplingEvent::CpuClock => (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK.into()),
        };
        fields.set_context_switch(self.switches.into());
        fields.set_freq(1);
        fields.sample_freq = self.frequency.into();
        fields.set_exclude_kernel((!self.kernel).into());
        // Newer kernels want privilege for the kernel's part of a call chain, even in samples of user code.
        fields.set_exclude_callchain_kernel((!self.kernel).into());
        fields.set_exclude_callchain_user(1);
        fields.sample_type |= u64::from(PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN);
        fields.sample_type |= u64::from(PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER);
        fields.sample_regs_user = USER_REGISTERS;
        fields.sample_stack_user = self.stack_size;
        attributes
    }

    /// The event of one Python thread, for user space or else for the kernel. It is a timer, since a counter's
    /// signal may come late, within a system call.
    pub(super) fn own_samples(&self, kernel: bool, ends_at_exec: bool) -> Attributes {
        let own = Self { event: SamplingEvent::CpuClock, kernel, on_exec: false, switches: false, ..*self };
        let mut attributes = own.samples(0);
        let fields = &mut attributes.0;
        fields.set_inherit(0);
        fields.set_exclude_user(kernel.into());
        fields.set_remove_on_exec(ends_at_exec.into());
        // The kernel's event follows the other one. Their timers then expire in one interrupt.
        fields.set_disabled((!kernel).into());
        // A last word, by which its samples are known among the others.
        fields.sample_type |= u64::from(PERF_SAMPLE_TRANSACTION);
        attributes
    }

    /// The event that tells of mappings, names, forks and exits.
    pub(super) fn tracking(&self) -> Attributes {
        let mut attributes = self.common(1);
        attributes.0.set_build_id(self.build_ids.into());
        (attributes.0.type_, attributes.0.config) = (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY.into());
        attributes.0.set_exclude_kernel(1);
        track(attributes)
    }

    /// Both events as the one that the recording describes. Their records end in the same fields.
    pub(crate) fn recorded(&self) -> Attributes {
        track(Self { counts_lost: false, switches: false, ..*self }.samples(0))
    }

    fn common(&self, watermark: u64) -> Attributes {
        let mut attributes = Attributes::new();
        let fields = &mut attributes.0;
        fields.sample_type = u64::from(PERF_SAMPLE_TID | PERF_SAMPLE_TIME);
        fields.set_sample_id_all(1);
        fields.read_format = if self.counts_lost { PERF_FORMAT_LOST.into() } else { 0 };
        fields.set_disabled(1);
        fields.set_enable_on_exec(self.on_exec.into());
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

fn track(mut attributes: Attributes) -> Attributes {
    attributes.0.set_mmap(1);
    attributes.0.set_mmap2(1);
    attributes.0.set_comm(1);
    attributes.0.set_comm_exec(1);
    attributes.0.set_task(1);
    attributes
}
