//! Turns pprof files into stacks.

use std::cell::Cell;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::printable;
use jitperf_runtimes::RuntimeId;
use jitperf_stacks::{Event, Frame, FrameKind, SampledThread, StackId, StackSample, Stacks, State};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::messages::{self, Profile};
use super::{Period, runtimes};

/// In all stacks of one file, with their inlined calls. This bounds the time.
const MOST_FRAMES: usize = 100_000_000;
/// That one file adds to the tree of calls. This bounds the memory.
const MOST_CALLS: usize = 5_000_000;
/// A string counts each time that a line, a mapping or a label has it.
const MOST_USED_TEXT: usize = 512 << 20;

/// By id, the frames of each location, outermost first.
type Locations = FxHashMap<u64, Vec<u32>>;

/// Adds up periods.
#[derive(Default)]
pub(crate) struct Merger {
    stacks: Stacks,
    threads: IndexSet<SampledThread, FxBuildHasher>,
    samples: IndexMap<(u32, u32, StackId, State), StackSample, FxBuildHasher>,
}

/// A period's strings, made safe to print.
struct Strings {
    all: Vec<Arc<str>>,
    used_bytes: Cell<usize>,
}

impl Strings {
    fn get(&self, index: i64) -> Result<&Arc<str>, String> {
        let text = self.all.get(index as usize).ok_or_else(|| format!("has no string {index}"))?;
        self.count_use(text)?;
        Ok(text)
    }

    fn count_use(&self, text: &str) -> Result<(), String> {
        self.used_bytes.set(self.used_bytes.get() + text.len());
        if self.used_bytes.get() > MOST_USED_TEXT {
            return Err(format!("its names expand to more than {} MiB", MOST_USED_TEXT >> 20));
        }
        Ok(())
    }
}

/// Fails if the stacks are too long together, before any is built.
fn count_frames(period: &Period, locations: &Locations) -> Result<(), String> {
    let mut frames = 0;
    for (index, sample) in period.samples().enumerate() {
        for id in sample?.location_id {
            frames += locations.get(&id).ok_or_else(|| format!("sample {index} has no location {id}"))?.len();
            if frames > MOST_FRAMES {
                return Err(format!("its stacks expand to more than {MOST_FRAMES} frames"));
            }
        }
    }
    Ok(())
}

impl Merger {
    /// A period that is damaged adds no samples.
    pub(crate) fn add(&mut self, period: &Period) -> Result<(), String> {
        let (profile, times) = (&period.profile, period.times());
        let all = profile.string_table.iter().map(|text| printable(text).into()).collect();
        let strings = Strings { all, used_bytes: Cell::new(0) };
        let locations = self.locations(profile, &strings)?;
        count_frames(period, &locations)?;
        let comments = profile.comment.iter().map(|&index| strings.get(index).map(|text| &**text));
        let listed_runtimes = runtimes::in_comments(&comments.collect::<Result<Vec<_>, _>>()?);
        let runtimes_by_location = if listed_runtimes.is_some() {
            FxHashMap::default()
        } else {
            runtimes_by_file_name(profile, &strings)?
        };
        self.stacks.runtimes.extend(listed_runtimes.unwrap_or_default());
        let most_calls = self.stacks.all().len() + MOST_CALLS;
        let (types, mut samples) = (&profile.sample_type, Vec::new());
        let counts =
            types.iter().position(|it| strings.get(it.r#type).is_ok_and(|name| &**name == "samples"));
        let name = match &**strings.get(types[types.len() - 1].r#type)? {
            "cpu" | "wall" => "cpu-clock",
            name => name,
        };
        let events = &mut self.stacks.events;
        let event = events.iter().position(|event| event.name == name).unwrap_or_else(|| {
            events.push(Event::new(name.into()));
            events.len() - 1
        }) as u32;
        for (index, sample) in period.samples().enumerate() {
            let sample = sample?;
            let value = |at: usize| sample.value.get(at).and_then(|&value| u64::try_from(value).ok());
            let values = value(types.len() - 1).zip(counts.map_or(Some(1), value));
            let (weight, count) =
                values.ok_or_else(|| format!("sample {index} has a missing or negative value"))?;
            let mut stack = StackId::EMPTY;
            for id in sample.location_id.iter().rev() {
                stack = locations[id].iter().fold(stack, |caller, &frame| self.stacks.push(caller, frame));
                if self.stacks.all().len() > most_calls {
                    return Err(format!("its stacks have more than {MOST_CALLS} distinct calls"));
                }
            }
            let (thread, state) = labels(&sample, &strings)?;
            let runtimes = sample.location_id.iter().filter_map(|id| runtimes_by_location.get(id));
            self.stacks.runtimes.extend(runtimes.map(|&runtime| (thread.pid, runtime)));
            let (thread, count) =
                (self.threads.insert_full(thread).0 as u32, count.clamp(1, u32::MAX.into()) as u32);
            samples.push(StackSample { time: times.start, weight, count, event, thread, stack, state });
        }
        for sample in samples {
            for time in [times.start, times.end] {
                self.stacks.observe(&StackSample {
                    time,
                    weight: sample.weight / u64::from(sample.count),
                    ..sample
                });
            }
            let add = |sum: &mut StackSample| {
                (sum.weight, sum.count) =
                    (sum.weight.saturating_add(sample.weight), sum.count.saturating_add(sample.count));
            };
            self.samples
                .entry((event, sample.thread, sample.stack, sample.state))
                .and_modify(add)
                .or_insert(sample);
        }
        Ok(())
    }

    fn locations(&mut self, profile: &Profile, strings: &Strings) -> Result<Locations, String> {
        let functions: FxHashMap<_, _> = profile.function.iter().map(|it| (it.id, it)).collect();
        let mut modules = FxHashMap::default();
        for mapping in &profile.mapping {
            let file = strings.get(mapping.filename)?;
            let module = match &**file {
                "[jit]" | "[runtime]" => ("".into(), FrameKind::Jit),
                "[unknown]" => ("".into(), FrameKind::Unknown),
                "[kernel]" => (file.clone(), FrameKind::Kernel),
                _ => (file.clone(), FrameKind::Native),
            };
            modules.insert(mapping.id, module);
            if mapping.build_id != 0 {
                self.stacks.build_ids.insert(file.clone(), strings.get(mapping.build_id)?.to_string());
            }
        }
        let mut locations = FxHashMap::default();
        for location in &profile.location {
            let (module, kind) = modules.get(&location.mapping_id).cloned().unwrap_or_default();
            let nameless = Frame { function: "[unknown]".into(), module, kind, ..Frame::default() };
            let mut frames = Vec::new();
            for line in location.line.iter().rev() {
                let function = functions
                    .get(&line.function_id)
                    .ok_or_else(|| format!("has no function {}", line.function_id))?;
                let (file, number) = (strings.get(function.filename)?, u32::try_from(line.line).unwrap_or(0));
                strings.count_use(&nameless.module)?;
                frames.push(self.stacks.add_frame(Frame {
                    function: strings.get(function.name)?.clone(),
                    source: (number > 0 && !file.is_empty()).then(|| (file.clone(), number)),
                    column: line.column.try_into().unwrap_or(0),
                    is_inlined: !frames.is_empty(),
                    ..nameless.clone()
                }));
            }
            if frames.is_empty() {
                strings.count_use(&nameless.module)?;
                frames.push(self.stacks.add_frame(nameless));
            }
            locations.insert(location.id, frames);
        }
        Ok(locations)
    }

    pub(crate) fn finish(self) -> Stacks {
        let mut stacks = self.stacks;
        stacks.threads = self.threads.into_iter().collect();
        stacks.samples = self.samples.into_values().collect();
        stacks.epoch_offset = stacks.span.as_ref().filter(|span| *span.start() > 0).map(|_| 0);
        stacks
    }
}

/// By the id of a location, the runtime that its binary usually holds. A pprof file has only the binaries' names.
fn runtimes_by_file_name(profile: &Profile, strings: &Strings) -> Result<FxHashMap<u64, RuntimeId>, String> {
    let mut by_mapping = FxHashMap::default();
    for mapping in &profile.mapping {
        if let Some(runtime) = jitperf_runtimes::in_file_named(strings.get(mapping.filename)?) {
            by_mapping.insert(mapping.id, runtime.id());
        }
    }
    let locations = profile.location.iter();
    Ok(locations.filter_map(|location| Some((location.id, *by_mapping.get(&location.mapping_id)?))).collect())
}

fn labels(sample: &messages::Sample, strings: &Strings) -> Result<(SampledThread, State), String> {
    let mut thread = SampledThread { pid: 0, tid: 0, name: "unknown".into(), process_name: "unknown".into() };
    let mut state = State::Running;
    for label in &sample.label {
        let text = &**strings.get(label.str)?;
        match &**strings.get(label.key)? {
            "pid" => thread.pid = label.num as u32,
            "tid" => thread.tid = label.num as u32,
            "thread" => thread.name = text.into(),
            "process" => thread.process_name = text.into(),
            "state" => state = State::ALL.into_iter().find(|state| state.name() == text).unwrap_or(state),
            _ => {}
        }
    }
    Ok((thread, state))
}
