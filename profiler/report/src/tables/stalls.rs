//! The times at which an event loop was held, each with the stack that held it.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use jitperf_code::text::{counted, printable};
use jitperf_stacks::{FrameLabel, Node, SampledThread, Stall, State};
use rustc_hash::FxHashMap;

use super::tasks::tasks_of_nodes;
use crate::names::{Author, short_path};
use crate::{Report, Shape, Subject, View};

const MOST_SHOWN_FRAMES: usize = 10;
const MILLISECOND: u64 = 1_000_000;

/// The stalls of the chosen threads that reach a threshold, in the order of their starts.
struct LongStalls<'a> {
    stalls: Vec<(Stall, &'a SampledThread)>,
    /// How many more are so long only because their thread had no CPU.
    starved: u64,
}

impl<'a> LongStalls<'a> {
    fn new(report: &Report<'a>, threshold: Duration) -> Self {
        let threshold = u64::try_from(threshold.as_nanos()).unwrap_or(u64::MAX);
        let threads: FxHashMap<u32, &SampledThread> =
            report.selection.threads(report.stacks).map(|thread| (thread.tid, thread)).collect();
        let mut long = Self { stalls: Vec::new(), starved: 0 };
        for stall in report.stacks.stalls.iter().filter(|stall| stall.length >= threshold) {
            let Some(thread) = threads.get(&stall.tid) else { continue };
            if stall.length.saturating_sub(stall.preempted) < threshold / 2 {
                long.starved += 1;
            } else {
                long.stalls.push((*stall, thread));
            }
        }
        long.stalls.sort_by_key(|(stall, _)| stall.start);
        long
    }
}

/// A sample that may show what held a loop.
#[derive(Clone, Copy)]
struct TimedNode {
    time: u64,
    is_running: bool,
    node: Node,
}

/// Writes one line if there are stalls.
pub(super) fn mention(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let stalls = LongStalls::new(report, Subject::USUAL_THRESHOLD).stalls;
    let Some(longest) = stalls.iter().map(|(stall, _)| stall.length).max() else { return Ok(()) };
    let count = counted(stalls.len() as u64, "stall");
    writeln!(
        out,
        "\n{count} of an event loop, of up to {} ms; see `jitperf report --stalls`",
        longest / MILLISECOND
    )
}

pub(super) fn write(view: &View, threshold: Duration, out: &mut dyn Write) -> io::Result<()> {
    let report = view.report;
    let long = LongStalls::new(report, threshold);
    let samples = samples_by_thread(view);
    let tasks = tasks_of_nodes(view);
    let options = report.options;
    let has_filter = !options.tasks.is_empty() || !options.focus.is_empty() || !options.ignore.is_empty();

    let mut listed = Vec::new();
    for (stall, thread) in long.stalls {
        let node = samples.get(&stall.tid).and_then(|samples| holder(view, &stall, samples));
        if node.is_some() || !has_filter {
            listed.push((stall, thread, node));
        }
    }
    let count = counted(listed.len() as u64, "stall");
    writeln!(out, "{}: {count} of {} ms or more", report.title(), threshold.as_millis())?;
    if long.starved > 0 {
        writeln!(out, "Left out: {} in which the thread mostly had no CPU", counted(long.starved, "stall"))?;
    }
    for (stall, thread, node) in listed {
        write!(out, "\n{}, {}", moment(report, stall.start), lengths(&stall))?;
        write!(out, ", thread {} ({})", thread.tid, printable(&thread.name))?;
        if thread.pid != thread.tid {
            write!(out, " of process {}", thread.pid)?;
        }
        if let Some(task) = node.and_then(|node| tasks[node.index()]) {
            write!(out, ", task {}", task.caption(view))?;
        }
        writeln!(out)?;
        match node {
            Some(node) => write_stack(view, node, out)?,
            None => writeln!(out, "    (no sample)")?,
        }
    }
    Ok(())
}

/// By tid, in the order of time.
fn samples_by_thread(view: &View) -> FxHashMap<u32, Vec<TimedNode>> {
    let mut by_thread = FxHashMap::<u32, Vec<TimedNode>>::default();
    for (sample, node) in view.samples_in_any_state() {
        if matches!(sample.state, State::Running | State::Stalled) {
            let tid = view.report.stacks.threads[sample.thread as usize].tid;
            let is_running = sample.state == State::Running;
            by_thread.entry(tid).or_default().push(TimedNode { time: sample.time, is_running, node });
        }
    }
    for samples in by_thread.values_mut() {
        samples.sort_by_key(|sample| sample.time);
    }
    by_thread
}

/// The deepest stack that at least half of a stall's samples share. They are the running ones if it has mostly computed.
fn holder(view: &View, stall: &Stall, samples: &[TimedNode]) -> Option<Node> {
    let first = samples.partition_point(|sample| sample.time < stall.start);
    let during = samples[first..].iter().take_while(|sample| sample.time <= stall.end());
    let has_computed = stall.running() >= stall.blocked;
    let root_first = |sample: &TimedNode| {
        let mut nodes: Vec<Node> = view.tree.edges_above(sample.node).map(|edge| edge.node).collect();
        nodes.reverse();
        nodes
    };
    let mut paths: Vec<Vec<Node>> =
        during.filter(|sample| sample.is_running == has_computed).map(root_first).collect();
    let least = paths.len().div_ceil(2).max(1);

    let mut deepest = None;
    for depth in 0.. {
        // A function has a node for each of its lines.
        let function_at = |path: &Vec<Node>| view.function_at(*path.get(depth)?);
        let Some(function) = commonest(paths.iter().filter_map(function_at)) else { break };
        paths.retain(|path| function_at(path) == Some(function));
        if paths.len() < least {
            break;
        }
        deepest = commonest(paths.iter().map(|path| path[depth]));
    }
    deepest
}

fn commonest<T: Copy + Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.collect();
    values.sort_unstable();
    Some(values.chunk_by(T::eq).max_by_key(|run| run.len())?[0])
}

/// The seconds are those that `--from` and `--to` take.
fn moment(report: &Report, time: u64) -> String {
    let mut text = format!("At {:.3} s", time.saturating_sub(report.stacks.origin) as f64 / 1e9);
    if let Some(offset) = report.stacks.epoch_offset {
        let date = SystemTime::UNIX_EPOCH + Duration::from_nanos(offset.wrapping_add(time));
        text += &format!(" ({})", humantime::format_rfc3339_millis(date));
    }
    text
}

/// A text such as `120 ms: computed` or `120 ms: blocked 80 ms, computed 40 ms`.
fn lengths(stall: &Stall) -> String {
    let mut parts =
        vec![(stall.running(), "computed"), (stall.blocked, "blocked"), (stall.preempted, "without a CPU")];
    parts.retain(|&(time, _)| time >= stall.length / 10);
    parts.sort_by_key(|&(time, _)| std::cmp::Reverse(time));
    let texts: Vec<String> = match parts[..] {
        [(_, only)] => vec![only.to_owned()],
        _ => parts.iter().map(|(time, what)| format!("{what} {} ms", time / MILLISECOND)).collect(),
    };
    format!("{} ms: {}", stall.length / MILLISECOND, texts.join(", "))
}

/// Writes the innermost frame, and the user's own that lead to it. A stack without any of those is written as it is.
fn write_stack(view: &View, node: Node, out: &mut dyn Write) -> io::Result<()> {
    let mut places: Vec<u32> = view.tree.path(node).collect();
    let is_of_user = |place: u32| view.names.author(place) == Some(Author::User);
    if view.shape == Shape::Own {
        // The frames outside of the outermost task only run the loop.
        let outermost_task =
            places.iter().rposition(|&place| matches!(view.label(place), Some(FrameLabel::Task(_))));
        places.truncate(outermost_task.unwrap_or(places.len()));
        if let Some(first_of_user) = places.iter().position(|&place| is_of_user(place)) {
            let outer = places.split_off(first_of_user);
            // Between the user's call and the innermost frame, the function that the user has called tells most.
            if places.len() > 2 {
                places.drain(1..first_of_user - 1);
            }
            places.extend(outer.into_iter().filter(|&place| is_of_user(place)));
        }
        places.truncate(MOST_SHOWN_FRAMES);
    }
    for place in places {
        let function = view.function(view.function_of(place));
        match &view.place(place).source {
            Some((file, line)) => {
                writeln!(out, "    {}  ({}:{line})", function.name, printable(short_path(file)))?
            }
            None => writeln!(out, "    {}", function.caption())?,
        }
    }
    Ok(())
}
