//! Turns pprof files into stacks.

use std::cell::Cell;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::printable;
use jitperf_runtimes::RuntimeId;
use jitperf_stacks::{
    Frame, FrameKind, SampleKey, SampledEvent, SampledThread, StackId, StackSample, Stacks, State, Unit,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{PprofFile, messages, runtimes};
use crate::Amount;

/// The most frames in all stacks of one file, with their inlined calls. This bounds the time.
const MOST_FRAMES: usize = 100_000_000;
/// The most calls that one file may add to the tree. This bounds the memory.
const MOST_CALLS: usize = 5_000_000;
/// The most bytes of strings in one file, where a string counts each time that a line, a mapping or a label has it.
const MOST_USED_TEXT: usize = 512 << 20;

/// By id, the frames of each location, outermost first.
type Locations = FxHashMap<u64, Vec<u32>>;

/// Adds up pprof files.
#[derive(Default)]
pub(crate) struct Merger {
    stacks: Stacks,
    threads: IndexSet<SampledThread, FxBuildHasher>,
    samples: IndexMap<SampleKey, StackSample, FxBuildHasher>,
}

/// A file's strings, made safe to print.
struct PprofStrings {
    all: Vec<Arc<str>>,
    used_bytes: Cell<usize>,
}

impl PprofStrings {
    fn new(profile: &messages::Profile) -> Self {
        let all = profile.string_table.iter().map(|text| printable(text).into()).collect();
        Self { all, used_bytes: Cell::new(0) }
    }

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

/// Which of a sample's values are its weight and its count.
struct ValueColumns {
    weight: usize,
    /// Without this column, each sample counts once.
    count: Option<usize>,
    /// The states whose time comes on top of the threads', each with the column of its weight.
    on_top: Vec<(State, usize)>,
}

impl ValueColumns {
    fn new(profile: &messages::Profile, strings: &PprofStrings) -> Self {
        let column_named = |wanted: &str| {
            let has_name =
                |column: &messages::ValueType| strings.get(column.r#type).is_ok_and(|name| &**name == wanted);
            profile.sample_type.iter().position(has_name)
        };
        let states_on_top = State::ALL.into_iter().filter(|state| !state.is_of_thread());
        let on_top: Vec<_> =
            states_on_top.filter_map(|state| Some((state, column_named(state.name())?))).collect();
        let wall = column_named("wall").filter(|_| !on_top.is_empty());
        // pprof's convention is that the last value is the one to show.
        Self { weight: wall.unwrap_or(profile.sample_type.len() - 1), count: column_named("samples"), on_top }
    }

    /// Returns `None` if a value is missing or negative.
    fn amount_of(&self, sample: &messages::Sample, state: State) -> Option<Amount> {
        let value = |column: usize| u64::try_from(*sample.value.get(column)?).ok();
        let samples = match self.count {
            Some(column) => value(column)?,
            None => 1,
        };
        let own_column = self.on_top.iter().find(|(other, _)| *other == state);
        Some(Amount { weight: value(own_column.map_or(self.weight, |&(_, column)| column))?, samples })
    }
}

/// Fails if a location is missing, or if the stacks are too long together.
fn check_stacks(file: &PprofFile, locations: &Locations) -> Result<(), String> {
    let mut frames = 0;
    for (index, sample) in file.samples().enumerate() {
        for id in sample?.location_id {
            let location =
                locations.get(&id).ok_or_else(|| format!("sample {index} has no location {id}"))?;
            frames += location.len();
            if frames > MOST_FRAMES {
                return Err(format!("its stacks expand to more than {MOST_FRAMES} frames"));
            }
        }
    }
    Ok(())
}

impl Merger {
    /// A file that is damaged adds no samples.
    pub(crate) fn add(&mut self, file: &PprofFile) -> Result<(), String> {
        let times = file.times();
        for sample in self.read_samples(file)? {
            // A sample may have been taken at any time that the file covers, and only its mean period is known.
            let period = sample.weight / u64::from(sample.count);
            for time in [times.start, times.end] {
                self.stacks.observe(&StackSample { time, weight: period, ..sample });
            }
            let sum =
                self.samples.entry(sample.key()).or_insert(StackSample { weight: 0, count: 0, ..sample });
            sum.weight = sum.weight.saturating_add(sample.weight);
            sum.count = sum.count.saturating_add(sample.count);
        }
        self.stacks.covered = self.stacks.covered.saturating_add(times.end - times.start);
        Ok(())
    }

    /// Adds a file's event, frames, stacks and threads, and returns its samples.
    fn read_samples(&mut self, file: &PprofFile) -> Result<Vec<StackSample>, String> {
        let profile = &file.profile;
        let strings = PprofStrings::new(profile);
        let locations = self.add_locations(profile, &strings)?;
        check_stacks(file, &locations)?;
        let runtimes_by_location = self.add_runtimes(profile, &strings)?;
        let columns = ValueColumns::new(profile, &strings);
        let weight_type = profile.sample_type[columns.weight];
        let event = self.add_event(strings.get(weight_type.r#type)?, strings.get(weight_type.unit)?);
        let largest_tree = self.stacks.tree().size() + MOST_CALLS;

        let mut samples = Vec::new();
        for (index, sample) in file.samples().enumerate() {
            let sample = sample?;
            let (thread, state) = read_labels(&sample, &strings)?;
            let amount = columns
                .amount_of(&sample, state)
                .ok_or_else(|| format!("sample {index} has a missing or negative value"))?;
            let mut stack = StackId::EMPTY;
            for id in sample.location_id.iter().rev() {
                for &frame in &locations[id] {
                    stack = self.stacks.push(stack, frame);
                }
                if self.stacks.tree().size() > largest_tree {
                    return Err(format!("its stacks have more than {MOST_CALLS} distinct calls"));
                }
            }
            for id in &sample.location_id {
                if let Some(&runtime) = runtimes_by_location.get(id) {
                    self.stacks.runtimes.insert((thread.pid, runtime));
                }
            }
            samples.push(StackSample {
                time: file.times().start,
                weight: amount.weight,
                count: amount.samples.clamp(1, u32::MAX.into()) as u32,
                event,
                thread: self.threads.insert_full(thread).0 as u32,
                stack,
                state,
            });
        }
        Ok(samples)
    }

    /// Adds the runtimes that the file lists. If it has no such list, this returns the runtime that each location
    /// suggests.
    fn add_runtimes(
        &mut self,
        profile: &messages::Profile,
        strings: &PprofStrings,
    ) -> Result<FxHashMap<u64, RuntimeId>, String> {
        let mut comments = Vec::new();
        for &index in &profile.comment {
            comments.push(&**strings.get(index)?);
        }
        let Some(listed) = runtimes::in_comments(&comments) else {
            return runtimes_by_name(profile, strings);
        };
        self.stacks.runtimes.extend(listed);
        Ok(FxHashMap::default())
    }

    /// Returns the index of the event that a type of value stands for.
    fn add_event(&mut self, value_type: &str, unit: &str) -> u32 {
        let name = if matches!(value_type, "cpu" | "wall") { "cpu-clock" } else { value_type };
        let events = &mut self.stacks.events;
        if let Some(index) = events.iter().position(|event| event.name == name) {
            return index as u32;
        }
        let unit = if unit == "nanoseconds" { Unit::Nanoseconds } else { Unit::Count };
        events.push(SampledEvent::new(name.into(), unit));
        events.len() as u32 - 1
    }

    /// Returns, by the id of each mapping, a frame that has only the mapping's module and kind.
    fn add_mappings(
        &mut self,
        profile: &messages::Profile,
        strings: &PprofStrings,
    ) -> Result<FxHashMap<u64, Frame>, String> {
        let mut frames = FxHashMap::default();
        for mapping in &profile.mapping {
            let file = strings.get(mapping.filename)?;
            let (module, kind) = match &**file {
                "[jit]" | "[interpreted]" | "[runtime]" => ("".into(), FrameKind::Jit),
                "[unknown]" => ("".into(), FrameKind::Unknown),
                "[kernel]" => (file.clone(), FrameKind::Kernel),
                _ => (file.clone(), FrameKind::Native),
            };
            frames.insert(
                mapping.id,
                Frame { module, kind, is_interpreted: &**file == "[interpreted]", ..Frame::default() },
            );
            if mapping.build_id != 0 {
                self.stacks.build_ids.insert(file.clone(), strings.get(mapping.build_id)?.to_string());
            }
        }
        Ok(frames)
    }

    fn add_locations(
        &mut self,
        profile: &messages::Profile,
        strings: &PprofStrings,
    ) -> Result<Locations, String> {
        let functions: FxHashMap<_, _> =
            profile.function.iter().map(|function| (function.id, function)).collect();
        let mappings = self.add_mappings(profile, strings)?;
        let mut locations = Locations::default();
        for location in &profile.location {
            let in_mapping = mappings.get(&location.mapping_id).cloned().unwrap_or_default();
            let mut frames = Vec::new();
            for line in location.line.iter().rev() {
                let id = line.function_id;
                let function = functions.get(&id).ok_or_else(|| format!("has no function {id}"))?;
                let file = strings.get(function.filename)?;
                let number = u32::try_from(line.line).unwrap_or(0);
                strings.count_use(&in_mapping.module)?;
                frames.push(self.stacks.add_frame(Frame {
                    function: strings.get(function.name)?.clone(),
                    source: (number > 0 && !file.is_empty()).then(|| (file.clone(), number)),
                    column: line.column.try_into().unwrap_or(0),
                    is_inlined: !frames.is_empty(),
                    ..in_mapping.clone()
                }));
            }
            if frames.is_empty() {
                strings.count_use(&in_mapping.module)?;
                frames.push(self.stacks.add_frame(Frame { function: Frame::UNKNOWN.into(), ..in_mapping }));
            }
            locations.insert(location.id, frames);
        }
        Ok(locations)
    }

    pub(crate) fn finish(self) -> Stacks {
        let mut stacks = self.stacks;
        stacks.threads = self.threads.into_iter().collect();
        stacks.samples = self.samples.into_values().collect();
        // The times of pprof are since 1970. A file that does not say when it was made has the time 0.
        if stacks.span.as_ref().is_some_and(|span| *span.start() > 0) {
            stacks.epoch_offset = Some(0);
        }
        stacks
    }
}

/// By the id of a location, the runtime that its binary or its function is named for. A pprof file has only names.
fn runtimes_by_name(
    profile: &messages::Profile,
    strings: &PprofStrings,
) -> Result<FxHashMap<u64, RuntimeId>, String> {
    let mut by_mapping = FxHashMap::default();
    for mapping in &profile.mapping {
        if let Some(runtime) = jitperf_runtimes::in_file_named(strings.get(mapping.filename)?) {
            by_mapping.insert(mapping.id, runtime.id());
        }
    }
    let mut by_function = FxHashMap::default();
    for function in &profile.function {
        if let Some(runtime) = jitperf_runtimes::that_names(strings.get(function.name)?) {
            by_function.insert(function.id, runtime.id());
        }
    }
    let mut by_location = FxHashMap::default();
    for location in &profile.location {
        let of_function = location.line.iter().find_map(|line| by_function.get(&line.function_id));
        if let Some(&runtime) = by_mapping.get(&location.mapping_id).or(of_function) {
            by_location.insert(location.id, runtime);
        }
    }
    Ok(by_location)
}

fn read_labels(sample: &messages::Sample, strings: &PprofStrings) -> Result<(SampledThread, State), String> {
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
