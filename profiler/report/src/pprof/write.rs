use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::io::{self, Write};

use indexmap::IndexSet;
use jitperf_code::text::printable;
use jitperf_stacks::State;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::messages::{Function, Label, Line, Location, Mapping, Profile, SAMPLE_FIELD, Sample, ValueType};
use super::runtimes;
use crate::{Amount, Shape, View, output};

/// Ids count from 1 without gaps, which Parca insists on.
#[derive(Default)]
struct Ids<T>(IndexSet<T, FxBuildHasher>);

impl<T: Eq + Hash> Ids<T> {
    fn of(&mut self, value: T) -> u64 {
        self.0.insert_full(value).0 as u64 + 1
    }

    fn all(self) -> impl Iterator<Item = (u64, T)> {
        (1..).zip(self.0)
    }
}

#[derive(Default)]
struct Tables {
    strings: IndexSet<String, FxBuildHasher>,
    /// By file name and build id.
    mappings: Ids<(i64, i64)>,
    /// By name and file name.
    functions: Ids<(i64, i64)>,
}

impl Tables {
    fn string(&mut self, text: &str) -> i64 {
        let text = printable(text);
        self.strings.get_index_of(&*text).unwrap_or_else(|| self.strings.insert_full(text.into()).0) as i64
    }

    fn value_type(&mut self, (name, unit): (&str, &str)) -> ValueType {
        ValueType { r#type: self.string(name), unit: self.string(unit) }
    }

    /// `places` are a frame and those inlined into it, innermost first.
    fn location(&mut self, view: &View, id: u64, places: &[u32]) -> Location {
        let (stacks, outer) = (&view.report.stacks, places[places.len() - 1]);
        let frame = |place: u32| stacks.frames.get_index(place as usize);
        let mapping = match frame(outer).map(|frame| &frame.module).filter(|module| !module.is_empty()) {
            Some(module) => {
                (self.string(module), self.string(stacks.build_ids.get(module).map_or("", |id| id)))
            }
            None => (self.string(&format!("[{}]", view.names.own(outer).kind.name())), 0),
        };
        let line = places.iter().map(|&place| {
            let (file, line) =
                view.place(place).source.as_ref().map_or(("", 0), |(file, line)| (file, *line));
            let function = (self.string(&view.function(view.function_of(place)).name), self.string(file));
            // A source map may have moved the line.
            let column = frame(place).filter(|_| view.shape != Shape::Own).map_or(0, |frame| frame.column);
            Line { function_id: self.functions.of(function), line: line.into(), column: column.into() }
        });
        Location { id, line: line.collect(), mapping_id: self.mappings.of(mapping) }
    }
}

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    output::gzip(out, |out| {
        let mut out = io::BufWriter::new(out);
        write_unpacked(view, &mut out).and_then(|()| out.flush())
    })
}

fn write_unpacked(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let (stacks, selection) = (&view.report.stacks, &view.report.selection);
    let (mut amounts, mut running) = (BTreeMap::<_, Amount>::new(), Amount::default());
    for (sample, node) in view.samples() {
        let amount = Amount { weight: sample.weight, samples: sample.count.into() };
        *amounts.entry((sample.thread, node, sample.state)).or_default() += amount;
        if sample.state == State::Running {
            running += amount;
        }
    }
    let (mut tables, mut locations) = (Tables::default(), Ids::default());
    tables.string("");
    let has_wall = selection.has_waits;
    let events = if selection.event.counts_time() {
        ("cpu", "nanoseconds")
    } else {
        (&*selection.event.name, "count")
    };
    let types = [("samples", "count"), events].into_iter().chain(has_wall.then_some(("wall", "nanoseconds")));
    let sample_type: Vec<_> = types.map(|it| tables.value_type(it)).collect();
    let pids: BTreeSet<_> = amounts.keys().map(|&(thread, ..)| stacks.threads[thread as usize].pid).collect();
    let samples = amounts.into_iter().map(|((thread, node, state), amount)| {
        let thread = &stacks.threads[thread as usize];
        let texts = [("process", &*thread.process_name), ("thread", &thread.name)];
        let texts = texts
            .into_iter()
            .chain(has_wall.then_some(("state", state.name())))
            .map(|(key, text)| (key, text, 0));
        let labels = texts.chain([("pid", "", thread.pid), ("tid", "", thread.tid)]);
        let label = |(key, text, number): (_, _, u32)| Label {
            key: tables.string(key),
            str: tables.string(text),
            num: number.into(),
        };
        let places: Vec<_> = view.tree.path(node).collect();
        let frames = places.split_inclusive(|&place| !view.place(place).is_inlined);
        let values = [amount.samples, if state == State::Running { amount.weight } else { 0 }, amount.weight];
        Sample {
            location_id: frames.map(|places| locations.of(places.to_vec())).collect(),
            value: values[..sample_type.len()]
                .iter()
                .map(|&value| value.try_into().unwrap_or(i64::MAX))
                .collect(),
            label: labels.map(label).collect(),
        }
    });
    let mut bytes = Vec::new();
    for sample in samples {
        bytes.clear();
        prost::encoding::message::encode(SAMPLE_FIELD, &sample, &mut bytes);
        out.write_all(&bytes)?;
    }
    let location = locations.all().map(|(id, places)| tables.location(view, id, &places)).collect();
    // The flags tell readers not to look for the binary.
    let mapping = |(id, (filename, build_id))| Mapping {
        id,
        filename,
        build_id,
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
    };
    let runtimes = stacks.runtimes.iter().copied().filter(|(pid, _)| pids.contains(pid));
    let comment = runtimes::comments(runtimes).iter().map(|comment| tables.string(comment)).collect();
    let (first, last) = stacks.span.clone().map_or((0, 0), |span| span.into_inner());
    let profile = Profile {
        period_type: Some(sample_type[1]),
        sample_type,
        mapping: tables.mappings.all().map(mapping).collect(),
        location,
        comment,
        function: tables
            .functions
            .all()
            .map(|(id, (name, filename))| Function { id, name, filename })
            .collect(),
        string_table: tables.strings.into_iter().collect(),
        time_nanos: stacks.epoch_offset.map_or(0, |offset| offset.wrapping_add(first) as i64),
        duration_nanos: (last - first) as i64,
        period: (running.weight / running.samples.max(1)) as i64,
    };
    out.write_all(&profile.encode_to_vec())
}
