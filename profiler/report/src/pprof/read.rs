use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use indexmap::{IndexMap, IndexSet};
use jitperf_profile::printable;
use jitperf_stacks::{Event, Frame, FrameKind, Sample, StackId, Stacks, State, Thread};
use prost::Message;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::messages::{self, Profile};

/// Unpacked.
const LARGEST_FILE: u64 = 256 << 20;

/// One file.
pub(crate) struct Period(Profile);

impl Period {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let (file, mut bytes) = (File::open(path).map_err(|error| error.to_string())?, Vec::new());
        let read = MultiGzDecoder::new(file).take(LARGEST_FILE + 1).read_to_end(&mut bytes);
        read.map_err(|error| format!("cannot be unpacked beyond byte {}: {error}", bytes.len()))?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(format!("unpacks to more than {} MiB", LARGEST_FILE >> 20));
        }
        let profile = Profile::decode(&*bytes).map_err(|error| error.to_string());
        let profile = profile.and_then(|it| {
            if it.sample_type.is_empty() { Err("it has no sample type".into()) } else { Ok(it) }
        });
        profile
            .map(Self)
            .map_err(|cause| format!("is no pprof file ({cause}); unpack an archive with tar first"))
    }

    /// In nanoseconds since 1970. It is never empty.
    pub(crate) fn times(&self) -> Range<u64> {
        let [start, length] = [self.0.time_nanos, self.0.duration_nanos].map(|time| time.max(0) as u64);
        start..start + length.max(1)
    }
}

/// Adds up periods.
#[derive(Default)]
pub(crate) struct Merger {
    stacks: Stacks,
    threads: IndexSet<Thread, FxBuildHasher>,
    samples: IndexMap<(u32, u32, StackId, State), Sample, FxBuildHasher>,
}

/// A period's strings, made safe to print.
struct Strings(Vec<Arc<str>>);

impl Strings {
    fn get(&self, index: i64) -> Result<&Arc<str>, String> {
        self.0.get(index as usize).ok_or_else(|| format!("has no string {index}"))
    }
}

impl Merger {
    /// A period that is damaged adds no samples.
    pub(crate) fn add(&mut self, period: &Period) -> Result<(), String> {
        let (profile, times) = (&period.0, period.times());
        let strings = Strings(profile.string_table.iter().map(|text| printable(text).into()).collect());
        let locations = self.locations(profile, &strings)?;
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
        for (index, sample) in profile.sample.iter().enumerate() {
            let value = |at: usize| sample.value.get(at).and_then(|&value| u64::try_from(value).ok());
            let values = value(types.len() - 1).zip(counts.map_or(Some(1), value));
            let (weight, count) =
                values.ok_or_else(|| format!("sample {index} has a missing or negative value"))?;
            let mut stack = StackId::EMPTY;
            for id in sample.location_id.iter().rev() {
                let frames =
                    locations.get(id).ok_or_else(|| format!("sample {index} has no location {id}"))?;
                stack = frames.iter().fold(stack, |caller, &frame| self.stacks.push(caller, frame));
            }
            let (thread, state) = labels(sample, &strings)?;
            let (thread, count) =
                (self.threads.insert_full(thread).0 as u32, count.clamp(1, u32::MAX.into()) as u32);
            samples.push(Sample { time: times.start, weight, count, event, thread, stack, state });
        }
        for sample in samples {
            for time in [times.start, times.end] {
                self.stacks.observe(&Sample {
                    time,
                    weight: sample.weight / u64::from(sample.count),
                    ..sample
                });
            }
            let add = |sum: &mut Sample| {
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

    /// By id, the frames of each location, outermost first.
    fn locations(
        &mut self,
        profile: &Profile,
        strings: &Strings,
    ) -> Result<FxHashMap<u64, Vec<u32>>, String> {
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
                frames.push(self.stacks.add_frame(Frame {
                    function: strings.get(function.name)?.clone(),
                    source: (number > 0 && !file.is_empty()).then(|| (file.clone(), number)),
                    column: line.column.try_into().unwrap_or(0),
                    is_inlined: !frames.is_empty(),
                    ..nameless.clone()
                }));
            }
            if frames.is_empty() {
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

fn labels(sample: &messages::Sample, strings: &Strings) -> Result<(Thread, State), String> {
    let mut thread = Thread { pid: 0, tid: 0, name: "unknown".into(), process_name: "unknown".into() };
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
