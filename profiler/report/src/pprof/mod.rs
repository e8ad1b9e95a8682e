//! pprof's `profile.proto`, which fleet profilers such as Parca and Pyroscope take in.

mod messages;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::io::{self, Write};

use indexmap::IndexSet;
use jitperf_profile::printable;
use jitperf_stacks::Frame;
use prost::Message;
use rustc_hash::FxBuildHasher;

use self::messages::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};
use crate::{Amount, Report, calls, output};

/// Ids count from 1, in the order of first use.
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
    /// By file name.
    mappings: Ids<i64>,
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

    fn location(&mut self, id: u64, frame: &Frame) -> Location {
        let module =
            if frame.module.is_empty() { &format!("[{}]", frame.kind.name()) } else { &*frame.module };
        let (file, line) = frame.source.as_ref().map_or(("", 0), |(file, line)| (file, *line));
        let (module, function) =
            (self.string(module), (self.string(&calls::Function::of(frame).name), self.string(file)));
        let line = Line { function_id: self.functions.of(function), line: line.into() };
        Location { id, mapping_id: self.mappings.of(module), line: vec![line] }
    }
}

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (mut amounts, mut total) = (BTreeMap::<_, Amount>::new(), Amount::default());
    for sample in &report.samples {
        let amount = Amount { weight: sample.weight, samples: sample.count.into() };
        *amounts.entry((sample.thread, sample.stack)).or_default() += amount;
        total += amount;
    }
    let (mut tables, mut frames) = (Tables::default(), Ids::default());
    tables.string("");
    let events =
        if report.event.counts_time() { ("cpu", "nanoseconds") } else { (&*report.event.name, "count") };
    let sample_type = [("samples", "count"), events].map(|it| tables.value_type(it));
    let sample = amounts.into_iter().map(|((thread, stack), amount)| {
        let thread = &report.stacks.threads[thread as usize];
        let names = [("process", &thread.process_name), ("thread", &thread.name)].map(|(key, name)| Label {
            key: tables.string(key),
            str: tables.string(name),
            num: 0,
        });
        let ids = [("pid", thread.pid), ("tid", thread.tid)].map(|(key, id)| Label {
            key: tables.string(key),
            str: 0,
            num: id.into(),
        });
        let leaf_first = report.frames(stack, report.options.fold_interpreter).into_iter().rev();
        Sample {
            location_id: leaf_first.map(|frame| frames.of(frame)).collect(),
            value: [amount.samples, amount.weight].map(|value| value.try_into().unwrap_or(i64::MAX)).into(),
            label: [names, ids].concat(),
        }
    });
    let sample = sample.collect();
    let location =
        frames.all().map(|(id, frame)| tables.location(id, &report.stacks.frames[frame as usize])).collect();
    // The flags tell readers not to look for the binary.
    let mapping = |(id, filename)| Mapping {
        id,
        filename,
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
    };
    let (first, last) = report.stacks.span.clone().map_or((0, 0), |span| span.into_inner());
    let profile = Profile {
        sample_type: sample_type.into(),
        sample,
        mapping: tables.mappings.all().map(mapping).collect(),
        location,
        function: tables
            .functions
            .all()
            .map(|(id, (name, filename))| Function { id, name, filename })
            .collect(),
        string_table: tables.strings.into_iter().collect(),
        time_nanos: report.stacks.epoch_offset.map_or(0, |offset| offset.wrapping_add(first) as i64),
        duration_nanos: (last - first) as i64,
        period_type: Some(sample_type[1]),
        period: (total.weight / total.samples.max(1)) as i64,
    };
    output::gzip(out, |out| out.write_all(&profile.encode_to_vec()))
}
