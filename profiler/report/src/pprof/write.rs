//! Writes a view as pprof.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::io::{self, Write};

use indexmap::IndexSet;
use jitperf_code::text::printable;
use jitperf_stacks::{Frame, FrameKind, Node, State};
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::messages::{self, SAMPLE_FIELD};
use super::runtimes;
use crate::names::Tier;
use crate::{Amount, Shape, View, output};

/// Each of these has a column under its name, if it has samples.
const STATES_ON_TOP: [State; 2] = [State::Awaiting, State::Holding];

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    output::gzip(out, |out| {
        let mut out = io::BufWriter::new(out);
        write_unpacked(view, &mut out)?;
        out.flush()
    })
}

/// Samples that agree in these become one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SampleGroup {
    thread: u32,
    node: Node,
    state: State,
}

fn write_unpacked(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut groups = BTreeMap::<SampleGroup, Amount>::new();
    let mut running = Amount::default();
    // The time that comes on top of the threads' has columns of its own, so it need not be asked for.
    let is_on_top = |state| STATES_ON_TOP.contains(&state) && view.report.options.states.is_empty();
    let on_top = view.samples_in_any_state().filter(|(sample, _)| is_on_top(sample.state));
    for (sample, node) in view.samples().chain(on_top) {
        let amount = Amount::recorded(sample);
        *groups.entry(SampleGroup { thread: sample.thread, node, state: sample.state }).or_default() +=
            amount;
        if sample.state == State::Running {
            running += amount;
        }
    }

    let mut builder = PprofBuilder::new(view);
    builder
        .states_on_top
        .extend(STATES_ON_TOP.iter().filter(|&&state| groups.keys().any(|group| group.state == state)));
    let sample_types = builder.sample_types();
    builder.add_mapping_of_program();
    let mut bytes = Vec::new();
    for (group, amount) in groups {
        bytes.clear();
        prost::encoding::message::encode(SAMPLE_FIELD, &builder.sample(&group, amount), &mut bytes);
        out.write_all(&bytes)?;
    }
    let mean_period = running.weight / running.samples.max(1);
    out.write_all(&builder.finish(sample_types, mean_period).encode_to_vec())
}

/// Gives each distinct value an id. Ids count from 1 without gaps, which Parca insists on.
struct Ids<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Ids<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Eq + Hash> Ids<T> {
    fn id_of(&mut self, value: T) -> u64 {
        self.0.insert_full(value).0 as u64 + 1
    }

    fn into_entries(self) -> impl Iterator<Item = (u64, T)> {
        (1..).zip(self.0)
    }
}

/// The fields are indices of strings.
#[derive(PartialEq, Eq, Hash)]
struct MappingKey {
    filename: i64,
    build_id: i64,
}

/// The fields are indices of strings.
#[derive(PartialEq, Eq, Hash)]
struct FunctionKey {
    name: i64,
    filename: i64,
}

/// Makes samples, and collects the tables that they refer to.
struct PprofBuilder<'a> {
    view: &'a View<'a>,
    strings: IndexSet<String, FxBuildHasher>,
    /// A location is a frame and those inlined into it, as places with the innermost first.
    locations: Ids<Vec<u32>>,
    mappings: Ids<MappingKey>,
    functions: Ids<FunctionKey>,
    /// The processes that have samples.
    pids: BTreeSet<u32>,
    states_on_top: Vec<State>,
}

impl<'a> PprofBuilder<'a> {
    fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            // The format requires the first string to be empty.
            strings: IndexSet::from_iter([String::new()]),
            locations: Ids::default(),
            mappings: Ids::default(),
            functions: Ids::default(),
            pids: BTreeSet::new(),
            states_on_top: Vec::new(),
        }
    }

    fn string(&mut self, text: &str) -> i64 {
        let text = printable(text);
        let index =
            self.strings.get_index_of(&*text).unwrap_or_else(|| self.strings.insert_full(text.into()).0);
        index as i64
    }

    fn value_type(&mut self, name: &str, unit: &str) -> messages::ValueType {
        messages::ValueType { r#type: self.string(name), unit: self.string(unit) }
    }

    /// The meanings of the values that [`Self::sample`] gives.
    fn sample_types(&mut self) -> Vec<messages::ValueType> {
        let selection = &self.view.report.selection;
        let mut types = vec![self.value_type("samples", "count")];
        if selection.event.counts_time() {
            types.push(self.value_type("cpu", "nanoseconds"));
        } else {
            types.push(self.value_type(&selection.event.name, "count"));
        }
        if selection.has_waits {
            types.push(self.value_type("wall", "nanoseconds"));
        }
        for state in self.states_on_top.clone() {
            types.push(self.value_type(state.name(), "nanoseconds"));
        }
        types
    }

    fn sample(&mut self, group: &SampleGroup, amount: Amount) -> messages::Sample {
        let view = self.view;
        let has_waits = view.report.selection.has_waits;
        let places: Vec<_> = view.tree.path(group.node).collect();
        let location_id =
            view.physical_frames(&places).map(|places| self.locations.id_of(places.to_vec())).collect();

        let signed = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);
        let weight_if = |is_counted: bool| if is_counted { signed(amount.weight) } else { 0 };
        let is_of_thread = group.state.is_of_thread();
        let samples = if is_of_thread { signed(amount.samples) } else { 0 };
        let mut value = vec![samples, weight_if(group.state == State::Running)];
        if has_waits {
            value.push(weight_if(is_of_thread));
        }
        value.extend(self.states_on_top.iter().map(|&state| weight_if(state == group.state)));

        let thread = &view.report.stacks.threads[group.thread as usize];
        self.pids.insert(thread.pid);
        let mut label =
            vec![self.text_label("process", &thread.process_name), self.text_label("thread", &thread.name)];
        if has_waits {
            label.push(self.text_label("state", group.state.name()));
        }
        if thread.pid != 0 {
            label.extend([self.number_label("pid", thread.pid), self.number_label("tid", thread.tid)]);
        }
        messages::Sample { location_id, value, label }
    }

    fn text_label(&mut self, key: &str, text: &str) -> messages::Label {
        messages::Label { key: self.string(key), str: self.string(text), num: 0 }
    }

    fn number_label(&mut self, key: &str, number: u32) -> messages::Label {
        messages::Label { key: self.string(key), str: 0, num: number.into() }
    }

    fn location(&mut self, id: u64, places: &[u32]) -> messages::Location {
        let mapping_id = self.mapping_id(places[places.len() - 1]);
        let line = places.iter().map(|&place| self.line(place)).collect();
        messages::Location { id, mapping_id, line }
    }

    /// pprof takes the first mapping for the program. The busiest process's binary may have no sample, as Java's has not.
    fn add_mapping_of_program(&mut self) {
        let report = self.view.report;
        let name = report.busiest_process();
        let is_program = |frame: &Frame| {
            let file = frame.module.rsplit('/').next().unwrap_or_default();
            frame.kind == FrameKind::Native && file.starts_with(name)
        };
        if let Some(place) = report.stacks.frames.iter().position(is_program) {
            self.mapping_id(place as u32);
        } else {
            let filename = self.string(name);
            self.mappings.id_of(MappingKey { filename, build_id: 0 });
        }
    }

    /// Code without a file gets a mapping that is named for its kind, such as `[jit]`.
    fn mapping_id(&mut self, place: u32) -> u64 {
        let view = self.view;
        let key = match view.recorded_frame(place) {
            Some(frame) if !frame.module.is_empty() => {
                let build_id = view.report.stacks.build_ids.get(&frame.module).map_or("", String::as_str);
                MappingKey { filename: self.string(&frame.module), build_id: self.string(build_id) }
            }
            _ if view.place(place).tier == Some(Tier::INTERPRETED) => {
                MappingKey { filename: self.string("[interpreted]"), build_id: 0 }
            }
            _ => MappingKey {
                filename: self.string(&format!("[{}]", view.names.own(place).kind.name())),
                build_id: 0,
            },
        };
        self.mappings.id_of(key)
    }

    fn line(&mut self, place: u32) -> messages::Line {
        let view = self.view;
        let (file, line) = view.place(place).source.as_ref().map_or(("", 0), |(file, line)| (file, *line));
        let name = &view.function(view.function_of(place)).name;
        let function = FunctionKey { name: self.string(name), filename: self.string(file) };
        // In `Shape::Own` a source map may have moved the line, and the recorded column would not fit it.
        let column = match view.recorded_frame(place) {
            Some(frame) if view.shape != Shape::Own => frame.column,
            _ => 0,
        };
        messages::Line {
            function_id: self.functions.id_of(function),
            line: line.into(),
            column: column.into(),
        }
    }

    /// The rest of the profile, once all samples have been made.
    fn finish(mut self, sample_type: Vec<messages::ValueType>, mean_period: u64) -> messages::Profile {
        let locations = std::mem::take(&mut self.locations).into_entries();
        let location = locations.map(|(id, places)| self.location(id, &places)).collect();
        let stacks = self.view.report.stacks;
        let sampled_runtimes = stacks.runtimes.iter().copied().filter(|(pid, _)| self.pids.contains(pid));
        let comment =
            runtimes::comments(sampled_runtimes).iter().map(|comment| self.string(comment)).collect();
        // Without this, readers show the last column.
        let default_sample_type = match self.view.report.options.states[..] {
            [] if !self.states_on_top.is_empty() => self.string("wall"),
            _ => 0,
        };
        // The flags tell readers not to look for the binary.
        let mappings = self.mappings.into_entries().map(|(id, key)| messages::Mapping {
            id,
            filename: key.filename,
            build_id: key.build_id,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        });
        let functions = self.functions.into_entries().map(|(id, key)| messages::Function {
            id,
            name: key.name,
            filename: key.filename,
        });
        let span = stacks.span.clone().unwrap_or(0..=0);
        messages::Profile {
            // The first type is the count of samples, and the second is the event.
            period_type: Some(sample_type[1]),
            period: mean_period as i64,
            sample_type,
            default_sample_type,
            mapping: mappings.collect(),
            location,
            comment,
            function: functions.collect(),
            string_table: self.strings.into_iter().collect(),
            time_nanos: stacks.epoch_offset.map_or(0, |offset| offset.wrapping_add(*span.start()) as i64),
            duration_nanos: (span.end() - span.start()) as i64,
        }
    }
}
