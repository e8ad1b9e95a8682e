//! Files for the Firefox Profiler, which adds a timeline for each thread. This is version 55 of its processed
//! format, in which each thread has its own tables, column by column.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;
use jitperf_code::text::printable;
use jitperf_stacks::{FrameKind, StackSample, State};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Value, json};

use crate::View;
use crate::names::Kind;
use crate::tree::{Node, ROOT, Tree};

const MILLISECOND: u64 = 1_000_000;
const CATEGORIES: [(&str, &str); 5] =
    [("Other", "grey"), ("JIT", "green"), ("Native", "blue"), ("Kernel", "orange"), ("Runtime", "purple")];

type Set<T> = IndexSet<T, FxBuildHasher>;

struct Timing {
    /// The time of the first sample, unless samples have none.
    start: Option<u64>,
    interval: u64,
    /// The weight of a sample that stands for one interval.
    unit: f64,
}

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let report = view.report;
    let mut samples: Vec<_> = view.samples().collect();
    samples.sort_by_key(|(sample, _)| sample.time);
    let start = samples.last().filter(|last| last.0.time > 0).map(|_| samples[0].0.time);
    let interval = interval(view, &samples).unwrap_or(MILLISECOND);
    let event = &report.selection.event;
    let unit = match event.counts_time() && !event.has_equal_periods() {
        true => interval as f64,
        false => view.total().weight as f64 / view.total().samples.max(1) as f64,
    };
    let timing = Timing { start, interval, unit };
    let since_1970 =
        start.zip(report.stacks.epoch_offset).map_or(0, |(start, offset)| offset.wrapping_add(start));
    let meta = json!({
        "categories": CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]})),
        "debug": false, "extensions": {"baseURL": [], "id": [], "length": 0, "name": []},
        "interval": milliseconds(interval), "startTime": milliseconds(since_1970),
        "markerSchema": [], "pausedRanges": [], "preprocessedProfileVersion": 55, "processType": 0,
        "product": report.title(), "sampleUnits": {"eventDelay": "ms", "threadCPUDelta": "µs", "time": "ms"},
        "sourceCodeIsNotOnSearchfox": true, "symbolicated": true, "usesOnlyOneStackType": false, "version": 24,
    });
    // The viewer marks an inlined frame only if it is in a symbol of some library.
    let code = json!({"name": "code", "path": "code", "debugName": "code", "debugPath": "code",
        "breakpadId": "0".repeat(33), "codeId": null, "arch": null});
    write!(
        out,
        r#"{{"meta":{meta},"libs":[{code}],"pages":[],"profilerOverhead":[],"counters":[],"threads":["#
    )?;
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for (index, (sample, node)) in (0u64..).zip(samples) {
        let time = timing.start.map_or(index.saturating_mul(interval), |start| sample.time - start);
        let thread = &report.stacks.threads[sample.thread as usize];
        threads.entry((thread.pid, thread.tid, sample.thread)).or_default().push((time, sample, node));
    }
    for (index, samples) in threads.values().enumerate() {
        write!(out, "{}{}", if index == 0 { "" } else { "," }, thread(view, &timing, samples))?;
    }
    write!(out, "]}}")
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / MILLISECOND as f64
}

/// The usual nanoseconds from a running thread's sample to its next. `samples` are in order of time.
fn interval(view: &View, samples: &[(&StackSample, Node)]) -> Option<u64> {
    let mut last = FxHashMap::default();
    let step = |(sample, _): &(&StackSample, Node)| match view.report.selection.event.counts_time() {
        true => (sample.state == State::Running).then_some(sample.weight / u64::from(sample.count.max(1))),
        false => Some(sample.time - last.insert(sample.thread, sample.time)?),
    };
    let mut steps: Vec<_> = samples.iter().filter_map(step).filter(|&step| step > 0).collect();
    let middle = steps.len().checked_sub(1)? / 2;
    Some(*steps.select_nth_unstable(middle).1)
}

fn thread(view: &View, timing: &Timing, samples: &[(u64, &StackSample, Node)]) -> Value {
    let (report, mut tables) = (view.report, Tables::default());
    let (mut stacks, mut times, mut weights, mut cpu) = <(Vec<_>, Vec<_>, Vec<_>, Vec<_>)>::default();
    // Weights are whole numbers there, so the rest is carried on to the next sample.
    let mut rest = 0.0;
    for &(time, sample, node) in samples {
        let intervals = report.amount(sample).weight as f64 / timing.unit;
        let weight = (rest + intervals).round();
        rest += intervals - weight;
        stacks.push(tables.stack(view, node).checked_sub(1));
        times.push(milliseconds(time));
        weights.push(weight as i64);
        cpu.push(if sample.state == State::Running {
            (intervals * timing.interval as f64) as u64 / 1000
        } else {
            0
        });
    }
    let thread = &report.stacks.threads[samples[0].1.thread as usize];
    let mut json = tables.into_json(view);
    let rest = json!({
        "name": printable(&thread.name), "processName": printable(&thread.process_name),
        "pid": thread.pid.to_string(), "tid": thread.tid.to_string(), "isMainThread": thread.tid == thread.pid,
        "processType": "default", "processStartupTime": 0, "processShutdownTime": null,
        "registerTime": times[0], "unregisterTime": null, "pausedRanges": [], "showMarkersInTimeline": false,
        "markers": {"length": 0, "category": [], "data": [], "endTime": [], "name": [], "phase": [], "startTime": []},
        "resourceTable": {"length": 0, "lib": [], "name": [], "host": [], "type": []},
        "samples": {"length": samples.len(), "weightType": "samples", "stack": stacks, "time": times,
            "weight": weights, "threadCPUDelta": cpu},
    });
    if let (Value::Object(json), Value::Object(rest)) = (&mut json, rest) {
        json.extend(rest);
    }
    json
}

#[derive(Default)]
struct Tables {
    /// Its values are indices into `frames`.
    stacks: Tree,
    of_node: FxHashMap<Node, Node>,
    /// A place, its depth of inlining, and the function that has the frame.
    frames: Set<(u32, u32, u32)>,
}

impl Tables {
    fn stack(&mut self, view: &View, mut node: Node) -> Node {
        let mut new = Vec::new();
        while let Some((caller, place)) = view.tree.pop(node).filter(|_| !self.of_node.contains_key(&node)) {
            new.push((node, place));
            node = caller;
        }
        let mut stack = self.of_node.get(&node).copied().unwrap_or(ROOT);
        for (node, place) in new.into_iter().rev() {
            let outer = self.stacks.pop(stack).filter(|_| view.place(place).is_inlined);
            let outer = outer.map(|(_, frame)| self.frames[frame as usize]);
            let frame = outer
                .map_or((place, 0, view.function_of(place)), |(_, depth, host)| (place, depth + 1, host));
            stack = self.stacks.push(stack, self.frames.insert_full(frame).0 as u32);
            self.of_node.insert(node, stack);
        }
        stack
    }

    /// JIT frames are marked as JavaScript, so that the viewer's own filter can show them alone.
    fn into_json(self, view: &View) -> Value {
        fn column<T: Copy, U>(rows: &Set<T>, cell: impl FnMut(T) -> U) -> Vec<U> {
            rows.iter().copied().map(cell).collect()
        }
        let (mut strings, mut functions, mut symbols) = <(Set<&str>, Set<u32>, Set<u32>)>::default();
        let source = |place| view.place(place).source.as_ref();
        let files: FxHashMap<_, _> =
            self.frames.iter().filter_map(|it| Some((view.function_of(it.0), &*source(it.0)?.0))).collect();
        let category = |(place, ..): (u32, u32, u32)| match view.names.own(place).kind {
            Kind::Code(FrameKind::Unknown) => 0,
            Kind::Code(FrameKind::Jit) => 1,
            Kind::Code(FrameKind::Native) => 2,
            Kind::Code(FrameKind::Kernel) => 3,
            Kind::Service => 4,
        };
        let frames = &self.frames;
        let frame_table = json!({
            "length": frames.len(), "address": column(frames, |_| -1), "inlineDepth": column(frames, |it| it.1),
            "category": column(frames, category), "subcategory": column(frames, |_| 0),
            "func": column(frames, |it| functions.insert_full(view.function_of(it.0)).0),
            "nativeSymbol": column(frames, |it| (it.1 > 0).then(|| symbols.insert_full(it.2).0)),
            "innerWindowID": column(frames, |_| 0), "line": column(frames, |it| source(it.0).map(|source| source.1)),
            "column": column(frames, |_| ()),
        });
        let mut string = |text| strings.insert_full(text).0;
        let function_table = json!({
            "length": functions.len(), "name": column(&functions, |it| string(&view.function(it).name)),
            "isJS": column(&functions, |it| view.function(it).kind == Kind::Code(FrameKind::Jit)),
            "relevantForJS": column(&functions, |it| view.function(it).kind == Kind::Service),
            "resource": column(&functions, |_| -1), "fileName": column(&functions, |it| files.get(&it).map(|file| string(file))),
            "lineNumber": column(&functions, |it| Some(view.function(it).start.0).filter(|&line| line > 0)),
            "columnNumber": column(&functions, |_| ()),
        });
        let symbol_table = json!({
            "length": symbols.len(), "address": Vec::from_iter(0..symbols.len()), "functionSize": column(&symbols, |_| ()),
            "libIndex": column(&symbols, |_| 0), "name": column(&symbols, |it| string(&view.function(it).name)),
        });
        let (prefixes, frames): (Vec<_>, Vec<_>) =
            self.stacks.edges().map(|(_, caller, frame)| (caller.checked_sub(1), frame)).unzip();
        json!({
            "frameTable": frame_table, "funcTable": function_table, "nativeSymbols": symbol_table,
            "stackTable": {"length": frames.len(), "prefix": prefixes, "frame": frames},
            "stringArray": column(&strings, printable),
        })
    }
}
