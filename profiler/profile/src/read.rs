//! Reads a recording's stacks, and turns them into a [`Profile`] and back.

use std::path::Path;

use indexmap::IndexSet;
use jitperf_perf_data::Recording;
use jitperf_stacks::{self as stacks, Collector, Detail, Keep, StackId, Stacks, Wanted};
use rustc_hash::FxBuildHasher;

use crate::error::Result;
use crate::wording::summarise;
use crate::{Error, Frame, FrameKind, Profile, ReadOptions, Sample, Summary, Thread};

const KINDS: [(FrameKind, stacks::FrameKind); 4] = [
    (FrameKind::Jit, stacks::FrameKind::Jit),
    (FrameKind::Native, stacks::FrameKind::Native),
    (FrameKind::Kernel, stacks::FrameKind::Kernel),
    (FrameKind::Unknown, stacks::FrameKind::Unknown),
];

/// Reads a raw or a converted recording.
pub fn read_stacks(input: &Path, options: &ReadOptions, wanted: Wanted) -> Result<(Stacks, Summary)> {
    let recording = Recording::open(input)?;
    let replay = options.replay(&recording)?;
    let mut collector =
        Collector::new((&recording.schema, &recording.features), wanted, replay.kernel_symbols());
    let census = replay.run(false, &mut collector, options.reporter("unwinding"), |_| Ok::<_, Error>(()))?;
    Ok((collector.take(), summarise(census, &recording.path, &recording.schema)))
}

impl Profile {
    /// Reads a raw or a converted recording. `with_lines` fills in [`Frame::source`], which takes longer.
    pub fn read(input: &Path, options: &ReadOptions, with_lines: bool) -> Result<(Self, Summary)> {
        let detail = if with_lines { Detail::Lines } else { Detail::Names };
        let (stacks, summary) = read_stacks(input, options, Wanted::new(detail, Keep::EachSample))?;
        let mut frames = IndexSet::<_, FxBuildHasher>::default();
        let numbers: Vec<_> =
            stacks.frames.iter().map(|frame| frames.insert_full(view_of(frame)).0 as u32).collect();
        let mut chains = IndexSet::<Vec<u32>, FxBuildHasher>::default();
        let mut chain_of_stack = vec![None; stacks.all().len() + 1];
        let samples = stacks.samples.iter().map(|sample| {
            let is_code = |&frame: &u32| &*stacks.frames[frame as usize].function != stacks::Frame::TRUNCATED;
            let chain = || {
                stacks.frames_of(sample.stack).filter(is_code).map(|frame| numbers[frame as usize]).collect()
            };
            let stack = *chain_of_stack[sample.stack.index()]
                .get_or_insert_with(|| chains.insert_full(chain()).0 as u32);
            Sample {
                time: sample.time,
                period: sample.weight,
                event: sample.event,
                thread: sample.thread,
                stack,
            }
        });
        let samples = samples.collect();
        let thread =
            |stacks::Thread { pid, tid, name, process_name }| Thread { pid, tid, name, process_name };
        let profile = Self {
            events: stacks.events.into_iter().map(|event| event.name).collect(),
            threads: stacks.threads.into_iter().map(thread).collect(),
            frames: frames.into_iter().collect(),
            stacks: chains.into_iter().collect(),
            samples,
        };
        Ok((profile, summary))
    }
}

fn view_of(frame: &stacks::Frame) -> Frame {
    Frame {
        function: frame.function.to_string(),
        module: frame.module.to_string(),
        source: frame.source.as_ref().map(|(file, line)| (file.to_string(), *line)),
        kind: KINDS.iter().find(|kinds| kinds.1 == frame.kind).map_or(FrameKind::Unknown, |kinds| kinds.0),
    }
}

/// The stacks of a profile that a program has read or made.
pub fn stacks_of(profile: &Profile) -> Stacks {
    let mut stacks = Stacks::default();
    stacks.events = profile.events.iter().cloned().map(stacks::Event::new).collect();
    let thread = |Thread { pid, tid, name, process_name }| stacks::Thread { pid, tid, name, process_name };
    stacks.threads = profile.threads.iter().cloned().map(thread).collect();
    let frame = |frame: &Frame| stacks::Frame {
        function: frame.function.as_str().into(),
        module: frame.module.as_str().into(),
        source: frame.source.as_ref().map(|(file, line)| (file.as_str().into(), *line)),
        kind: KINDS
            .iter()
            .find(|kinds| kinds.0 == frame.kind)
            .map_or(stacks::FrameKind::Unknown, |kinds| kinds.1),
        ..Default::default()
    };
    let frames: Vec<_> = profile.frames.iter().map(|own| stacks.add_frame(frame(own))).collect();
    let mut stack = |chain: &Vec<u32>| {
        chain.iter().rfold(StackId::EMPTY, |caller, &frame| stacks.push(caller, frames[frame as usize]))
    };
    let ids: Vec<_> = profile.stacks.iter().map(&mut stack).collect();
    for &Sample { time, period, event, thread, stack } in &profile.samples {
        let sample = stacks::Sample {
            time,
            weight: period,
            count: 1,
            event,
            thread,
            stack: ids[stack as usize],
            state: stacks::State::Running,
        };
        stacks.observe(&sample);
        stacks.samples.push(sample);
    }
    stacks
}
