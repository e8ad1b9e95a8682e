//! Files for the Firefox Profiler, which adds a timeline for each thread.

use std::io::{self, Write};
use std::time::SystemTime;

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, SamplingInterval,
    Timestamp,
};
use jitperf_profile::{FrameKind, printable};
use rustc_hash::FxHashMap;

use crate::Report;
use crate::calls::Function;

const MILLISECOND: u64 = 1_000_000;

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut samples = report.samples.clone();
    samples.sort_by_key(|sample| sample.time);
    let start = samples.first().map_or(0, |sample| sample.time);
    let timed = samples.last().is_some_and(|sample| sample.time > 0);
    let interval = samples.first().filter(|sample| report.counts_time() && sample.period > 0);
    let interval = interval.map_or(MILLISECOND, |sample| sample.period);

    let title = printable(report.title());
    let mut profile = Profile::new(&title, SystemTime::now().into(), SamplingInterval::from_nanos(interval));
    profile.set_symbolicated(true);
    let frames = frames(report, &mut profile);

    let (mut processes, mut threads, mut stacks) =
        <(FxHashMap<_, _>, FxHashMap<_, _>, FxHashMap<_, _>)>::default();
    for (index, sample) in (0u64..).zip(samples) {
        let time = if timed { sample.time - start } else { index.saturating_mul(interval) };
        let time = Timestamp::from_nanos_since_reference(time);
        let thread = *threads.entry(sample.thread).or_insert_with(|| {
            let thread = &report.profile.threads[sample.thread as usize];
            let process = *processes
                .entry(thread.pid)
                .or_insert_with(|| profile.add_process(&printable(&thread.process_name), thread.pid, time));
            let handle = profile.add_thread(process, thread.tid, time, thread.tid == thread.pid);
            profile.set_thread_name(handle, &printable(&thread.name));
            handle
        });
        let stack = *stacks.entry((sample.thread, sample.stack)).or_insert_with(|| {
            let stack = report.frames(sample.stack, report.options.fold_interpreter);
            profile.intern_stack_frames(thread, stack.iter().map(|&frame| frames[frame as usize].clone()))
        });
        let cpu = CpuDelta::from_nanos(if report.counts_time() { sample.period } else { interval });
        profile.add_sample(thread, time, stack, cpu, 1);
    }
    Ok(serde_json::to_writer(out, &profile)?)
}

/// JIT frames are marked as JavaScript, so that the viewer's own filter can show them alone.
fn frames(report: &Report, profile: &mut Profile) -> Vec<FrameInfo> {
    let jit = profile.add_category("JIT", CategoryColor::Green);
    let native = profile.add_category("Native", CategoryColor::Blue);
    let kernel = profile.add_category("Kernel", CategoryColor::Orange);
    let frames = report.profile.frames.iter().map(|frame| {
        let (category, flags) = match frame.kind {
            FrameKind::Jit => (jit, FrameFlags::IS_JS),
            FrameKind::Native => (native, FrameFlags::empty()),
            FrameKind::Kernel => (kernel, FrameFlags::empty()),
            FrameKind::Unknown => (CategoryHandle::OTHER, FrameFlags::empty()),
        };
        let label = Frame::Label(profile.intern_string(&Function::of(frame).name));
        FrameInfo { frame: label, category_pair: category.into(), flags }
    });
    frames.collect()
}
