//! pprof's `profile.proto`, which fleet profilers such as Parca and Pyroscope take in.

mod protobuf;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::io::{self, Write};

use jitperf_profile::{Frame, printable};
use rustc_hash::FxHashMap;

use self::protobuf::Message;
use crate::calls::Function;
use crate::{Report, output};

/// The fields of the `Profile` message. Those of the small messages are named where they are written.
mod field {
    pub(super) const SAMPLE_TYPE: u64 = 1;
    pub(super) const SAMPLE: u64 = 2;
    pub(super) const MAPPING: u64 = 3;
    pub(super) const LOCATION: u64 = 4;
    pub(super) const FUNCTION: u64 = 5;
    pub(super) const STRING_TABLE: u64 = 6;
    pub(super) const DURATION_NANOS: u64 = 10;
    pub(super) const PERIOD_TYPE: u64 = 11;
    pub(super) const PERIOD: u64 = 12;
}

pub(crate) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut counts = BTreeMap::<_, [u64; 2]>::new();
    for sample in &report.samples {
        let [samples, events] = counts.entry((sample.thread, sample.stack)).or_default();
        *samples += 1;
        *events = events.saturating_add(sample.period);
    }
    let mut writer = Writer::default();
    writer.string("");
    writer.header(report);
    let mut used_frames = BTreeSet::<u32>::new();
    for ((thread, stack), values) in counts {
        let frames = report.frames(stack, report.options.fold_interpreter);
        writer.sample(report, thread, &frames, values);
        used_frames.extend(frames);
    }
    for frame in used_frames {
        writer.location(location_id(frame), &report.profile.frames[frame as usize]);
    }
    output::gzip(out, |out| out.write_all(&writer.profile.0))
}

fn location_id(frame: u32) -> u64 {
    u64::from(frame) + 1
}

/// The position of `key` among the keys in the order of their first use, and whether this is that use.
fn intern<K: Eq + Hash>(table: &mut FxHashMap<K, u64>, key: K) -> (u64, bool) {
    let next = table.len() as u64;
    let index = *table.entry(key).or_insert(next);
    (index, index == next)
}

#[derive(Default)]
struct Writer<'a> {
    profile: Message,
    strings: FxHashMap<Cow<'a, str>, u64>,
    mappings: FxHashMap<u64, u64>,
    functions: FxHashMap<(u64, u64), u64>,
}

impl<'a> Writer<'a> {
    fn add(&mut self, field: u64, message: Message) {
        self.profile = std::mem::take(&mut self.profile).message(field, message);
    }

    fn string(&mut self, text: impl Into<Cow<'a, str>>) -> u64 {
        let text = text.into();
        let (index, new) = intern(&mut self.strings, text.clone());
        if new {
            self.add(field::STRING_TABLE, Message(text.as_bytes().to_vec()));
        }
        index
    }

    fn header(&mut self, report: &Report<'a>) {
        let events = if report.counts_time() { ("cpu", "nanoseconds") } else { (report.event, "count") };
        let types = [
            (field::SAMPLE_TYPE, ("samples", "count")),
            (field::SAMPLE_TYPE, events),
            (field::PERIOD_TYPE, events),
        ];
        for (field, (name, unit)) in types {
            // ValueType: type, unit.
            let value_type =
                Message::default().integer(1, self.string(printable(name))).integer(2, self.string(unit));
            self.add(field, value_type);
        }
        let times = report.samples.iter().map(|sample| sample.time);
        let duration = times.clone().max().unwrap_or(0) - times.min().unwrap_or(0);
        let events: u128 = report.samples.iter().map(|sample| u128::from(sample.period)).sum();
        let period = (events / report.samples.len().max(1) as u128) as u64;
        self.profile = std::mem::take(&mut self.profile)
            .integer(field::DURATION_NANOS, duration)
            .integer(field::PERIOD, period);
    }

    fn sample(&mut self, report: &Report<'a>, thread: u32, root_first: &[u32], values: [u64; 2]) {
        let thread = &report.profile.threads[thread as usize];
        // Sample: location_id, value, label. Label: key, str, num.
        let locations = root_first.iter().rev().map(|&frame| location_id(frame));
        let mut sample = Message::default().integers(1, locations).integers(2, values);
        for (key, name) in [("process", &thread.process_name), ("thread", &thread.name)] {
            let label =
                Message::default().integer(1, self.string(key)).integer(2, self.string(printable(name)));
            sample = sample.message(3, label);
        }
        for (key, id) in [("pid", thread.pid), ("tid", thread.tid)] {
            sample = sample.message(3, Message::default().integer(1, self.string(key)).integer(3, id.into()));
        }
        self.add(field::SAMPLE, sample);
    }

    fn location(&mut self, id: u64, frame: &'a Frame) {
        let (mapping, function) = (self.mapping(frame), self.function(frame));
        // Line: function_id, line. Location: id, mapping_id, line.
        let line = frame.source.as_ref().map_or(0, |source| source.1);
        let line = Message::default().integer(1, function).integer(2, line.into());
        self.add(field::LOCATION, Message::default().integer(1, id).integer(2, mapping).message(4, line));
    }

    fn mapping(&mut self, frame: &'a Frame) -> u64 {
        let file = match &*frame.module {
            "" => self.string(format!("[{}]", Function::of(frame).kind)),
            path => self.string(printable(path)),
        };
        let (index, new) = intern(&mut self.mappings, file);
        if new {
            // Mapping: id, filename, then has_functions, has_filenames and has_line_numbers, which tell
            // readers not to look for the binary.
            let mapping = Message::default().integer(1, index + 1).integer(5, file);
            self.add(field::MAPPING, mapping.integer(7, 1).integer(8, 1).integer(9, 1));
        }
        index + 1
    }

    fn function(&mut self, frame: &'a Frame) -> u64 {
        let name = self.string(Function::of(frame).name);
        let file = self.string(frame.source.as_ref().map_or("".into(), |source| printable(&source.0)));
        let (index, new) = intern(&mut self.functions, (name, file));
        if new {
            // Function: id, name, filename. Given an equal system_name, pprof would cut `<…>` out of the name.
            self.add(
                field::FUNCTION,
                Message::default().integer(1, index + 1).integer(2, name).integer(4, file),
            );
        }
        index + 1
    }
}
