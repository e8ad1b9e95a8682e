//! Files for the Firefox Profiler, which adds a timeline for each thread.

use std::io::{self, Write};
use std::time::SystemTime;

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, SamplingInterval,
    Timestamp,
};
use jitperf_profile::printable;
use jitperf_stacks::{FrameKind, Sample};
use rustc_hash::FxHashMap;

use crate::Report;
use crate::calls::Function;

const MILLISECOND: u64 = 1_000_000;

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut samples = report.samples.clone();
    samples.sort_by_key(|sample| sample.time);
    let start = samples.first().map_or(0, |sample| sample.time);
    let timed = samples.last().is_some_and(|sample| sample.time > 0);
    let interval = interval(report, &samples).unwrap_or(MILLISECOND);
    let mean_weight = report.total().weight as f64 / samples.len().max(1) as f64;
    // Weights are whole numbers there, so each thread's rest is carried on to its next sample.
    let mut rests = FxHashMap::<u32, f64>::default();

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
            let thread = &report.stacks.threads[sample.thread as usize];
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
        let intervals = report.amount(&sample).weight as f64 / mean_weight;
        let cpu =
            if report.event.counts_time() { sample.weight } else { (intervals * interval as f64) as u64 };
        let rest = rests.entry(sample.thread).or_default();
        let weight = (*rest + intervals).round();
        *rest += intervals - weight;
        profile.add_sample(thread, time, stack, CpuDelta::from_nanos(cpu), weight as i32);
    }
    Ok(serde_json::to_writer(out, &profile)?)
}

/// The usual nanoseconds from a running thread's sample to its next. `samples` are in order of time.
fn interval(report: &Report, samples: &[Sample]) -> Option<u64> {
    let mut last = FxHashMap::default();
    let step = |sample: &Sample| match report.event.counts_time() {
        true => Some(sample.weight),
        false => Some(sample.time - last.insert(sample.thread, sample.time)?),
    };
    let mut steps: Vec<_> = samples.iter().filter_map(step).filter(|&step| step > 0).collect();
    let middle = steps.len().checked_sub(1)? / 2;
    Some(*steps.select_nth_unstable(middle).1)
}

/// JIT frames are marked as JavaScript, so that the viewer's own filter can show them alone.
fn frames(report: &Report, profile: &mut Profile) -> Vec<FrameInfo> {
    let jit = profile.add_category("JIT", CategoryColor::Green);
    let native = profile.add_category("Native", CategoryColor::Blue);
    let kernel = profile.add_category("Kernel", CategoryColor::Orange);
    let frames = report.stacks.frames.iter().map(|frame| {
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
