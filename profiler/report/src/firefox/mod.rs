//! Files for the Firefox Profiler, which adds a timeline for each thread. This is version 55 of its processed
//! format, in which each thread has its own tables, column by column.
//!
//! The crate `fxprof-processed-profile` writes this format too. But as of its version 0.8.1 it has no way to give a
//! frame a file, a line or a depth of inlining, and reports promise all three.

mod tables;
mod timing;

use std::collections::BTreeMap;
use std::io::{self, Write};

use jitperf_code::text::printable;
use jitperf_stacks::{Node, SampledThread, StackSample, State};
use serde_json::{Value, json};

use self::tables::{CATEGORIES, ThreadTables};
use self::timing::{Timing, milliseconds};
use crate::View;

struct TimelineSample<'a> {
    /// Nanoseconds from the start of the timeline.
    time: u64,
    sample: &'a StackSample,
    node: Node,
}

pub(crate) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let threads = &view.report.stacks.threads;
    let mut samples: Vec<_> = view.samples().collect();
    samples.sort_by_key(|(sample, _)| sample.time);
    let timing = Timing::new(view, &samples);
    let mut timelines = BTreeMap::<_, Vec<TimelineSample>>::new();
    for (position, (sample, node)) in samples.into_iter().enumerate() {
        let time = timing.time_of(sample, position);
        let thread = &threads[sample.thread as usize];
        let timeline = timelines.entry((thread.pid, thread.tid, sample.thread)).or_default();
        timeline.push(TimelineSample { time, sample, node });
    }

    // The outermost object is written piece by piece, so that only one thread's JSON is in memory at a time.
    write!(out, r#"{{"meta":{},"libs":[{}],"#, meta(view, &timing), stand_in_library())?;
    write!(out, r#""pages":[],"profilerOverhead":[],"counters":[],"threads":["#)?;
    for (position, ((_, _, thread), timeline)) in timelines.into_iter().enumerate() {
        if position > 0 {
            write!(out, ",")?;
        }
        write!(out, "{}", thread_json(view, &timing, &threads[thread as usize], &timeline))?;
    }
    write!(out, "]}}")
}

fn meta(view: &View, timing: &Timing) -> Value {
    let categories =
        CATEGORIES.map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
    json!({
        "categories": categories,
        "debug": false,
        "extensions": {"baseURL": [], "id": [], "length": 0, "name": []},
        "interval": milliseconds(timing.interval),
        "markerSchema": [],
        "pausedRanges": [],
        "preprocessedProfileVersion": 55,
        "processType": 0,
        "product": view.report.title(),
        "sampleUnits": {"eventDelay": "ms", "threadCPUDelta": "µs", "time": "ms"},
        "sourceCodeIsNotOnSearchfox": true,
        "startTime": milliseconds(timing.start_since_1970),
        "symbolicated": true,
        "usesOnlyOneStackType": false,
        "version": 24,
    })
}

/// The viewer marks an inlined frame only if the frame is in a symbol of some library.
fn stand_in_library() -> Value {
    json!({
        "arch": null,
        "breakpadId": "0".repeat(33),
        "codeId": null,
        "debugName": "code",
        "debugPath": "code",
        "name": "code",
        "path": "code",
    })
}

fn thread_json(view: &View, timing: &Timing, thread: &SampledThread, timeline: &[TimelineSample]) -> Value {
    let mut json = json!({
        "isMainThread": thread.tid == thread.pid,
        "markers": {"category": [], "data": [], "endTime": [], "length": 0, "name": [], "phase": [], "startTime": []},
        "name": printable(&thread.name),
        "pausedRanges": [],
        "pid": thread.pid.to_string(),
        "processName": printable(&thread.process_name),
        "processShutdownTime": null,
        "processStartupTime": 0,
        "processType": "default",
        "registerTime": milliseconds(timeline[0].time),
        "resourceTable": {"host": [], "length": 0, "lib": [], "name": [], "type": []},
        "showMarkersInTimeline": false,
        "tid": thread.tid.to_string(),
        "unregisterTime": null,
    });
    let mut tables = ThreadTables::new(view);
    json["samples"] = sample_table(view, timing, timeline, &mut tables);
    // Each table adds rows to those that follow it.
    json["stackTable"] = tables.stack_table();
    json["frameTable"] = tables.frame_table();
    json["funcTable"] = tables.function_table();
    json["nativeSymbols"] = tables.symbol_table();
    json["stringArray"] = tables.string_array();
    json
}

fn sample_table(
    view: &View,
    timing: &Timing,
    timeline: &[TimelineSample],
    tables: &mut ThreadTables,
) -> Value {
    let mut stacks = Vec::new();
    let mut times = Vec::new();
    let mut weights = Vec::new();
    let mut cpu_microseconds = Vec::new();
    // The format's weights are whole numbers of intervals, so what rounding leaves is carried to the next sample.
    let mut carried = 0.0;
    for &TimelineSample { time, sample, node } in timeline {
        let intervals = view.report.amount(sample).weight as f64 / timing.weight_of_interval;
        let weight = (carried + intervals).round();
        carried += intervals - weight;
        let nanoseconds = (intervals * timing.interval as f64) as u64;

        stacks.push(tables.add_stack(node));
        times.push(milliseconds(time));
        weights.push(weight as i64);
        cpu_microseconds.push(if sample.state == State::Running { nanoseconds / 1000 } else { 0 });
    }
    json!({
        "length": timeline.len(),
        "stack": stacks,
        "threadCPUDelta": cpu_microseconds,
        "time": times,
        "weight": weights,
        "weightType": "samples",
    })
}
