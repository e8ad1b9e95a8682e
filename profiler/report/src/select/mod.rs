//! Chooses samples by event, process, thread and task.

mod idle;
mod tasks;

use std::collections::BTreeSet;

use jitperf_code::text::printable;
use jitperf_stacks::{SampledEvent, SampledThread, StackSample, Stacks, Unit};

pub(crate) use self::idle::IdleTime;
use crate::{Error, ReportOptions};

#[derive(Debug)]
pub(crate) struct Selection {
    /// The chosen event. If the recording has several of that name, this stands for them all.
    pub(crate) event: SampledEvent,
    /// Whether the recording has time off the CPU.
    pub(crate) has_waits: bool,
    /// For each event, whether it is chosen.
    events: Vec<bool>,
    /// For each thread, whether it is chosen.
    threads: Vec<bool>,
    /// For each stack, whether it is in a chosen task. `None` if no task was asked for.
    stacks: Option<Vec<bool>>,
}

impl Selection {
    pub(crate) fn new(stacks: &Stacks, options: &ReportOptions) -> Result<Self, Error> {
        let mut threads = vec![true; stacks.threads.len()];
        narrow(&mut threads, stacks, TaskScope::Process, &options.processes)?;
        narrow(&mut threads, stacks, TaskScope::Thread, &options.threads)?;
        let name = choose_event(stacks, options.event.as_deref())?;
        Ok(Self {
            event: merge_events_named(stacks, name),
            has_waits: options.has_waits || stacks.has_waits(),
            events: stacks.events.iter().map(|other| other.name == name).collect(),
            threads,
            stacks: tasks::stacks_in_tasks(stacks, &options.tasks)?,
        })
    }

    pub(crate) fn has(&self, sample: &StackSample) -> bool {
        self.events[sample.event as usize]
            && self.threads[sample.thread as usize]
            && self.stacks.as_ref().is_none_or(|stacks| stacks[sample.stack.index()])
    }

    /// The threads that are chosen.
    pub(crate) fn threads<'a>(&self, stacks: &'a Stacks) -> impl Iterator<Item = &'a SampledThread> {
        stacks
            .threads
            .iter()
            .zip(&self.threads)
            .filter(|&(_, &is_chosen)| is_chosen)
            .map(|(thread, _)| thread)
    }
}

/// Whether an option names processes or threads.
#[derive(Clone, Copy)]
enum TaskScope {
    Process,
    Thread,
}

impl TaskScope {
    fn name(self) -> &'static str {
        match self {
            Self::Process => "process",
            Self::Thread => "thread",
        }
    }

    fn task_of(self, thread: &SampledThread) -> NamedTask<'_> {
        match self {
            Self::Process => NamedTask { id: thread.pid, name: &thread.process_name },
            Self::Thread => NamedTask { id: thread.tid, name: &thread.name },
        }
    }
}

/// A process or a thread.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NamedTask<'a> {
    id: u32,
    name: &'a str,
}

impl NamedTask<'_> {
    fn matches(&self, id_or_name: &str) -> bool {
        self.name == id_or_name || id_or_name.parse() == Ok(self.id)
    }
}

/// Leaves only those threads chosen that match one of the `wanted` ids or names. Each of those must match some
/// thread that is still chosen.
fn narrow(chosen: &mut [bool], stacks: &Stacks, scope: TaskScope, wanted: &[String]) -> Result<(), Error> {
    if wanted.is_empty() {
        return Ok(());
    }
    let mut present = BTreeSet::new();
    for (thread, is_chosen) in stacks.threads.iter().zip(chosen) {
        if *is_chosen {
            let task = scope.task_of(thread);
            *is_chosen = wanted.iter().any(|id_or_name| task.matches(id_or_name));
            present.insert(task);
        }
    }
    for id_or_name in wanted {
        if !present.iter().any(|task| task.matches(id_or_name)) {
            let present = present.iter().map(|task| format!("{} ({})", task.id, task.name)).collect();
            return Err(Error::NoMatch { kind: scope.name(), wanted: id_or_name.clone(), present });
        }
    }
    Ok(())
}

/// The names of the events that have samples.
fn sampled_events(stacks: &Stacks) -> Vec<&str> {
    let indices: BTreeSet<u32> = stacks.samples.iter().map(|sample| sample.event).collect();
    indices.into_iter().map(|index| &*stacks.events[index as usize].name).collect()
}

/// The name of the event to report on. The `wanted` name may lack modifiers such as `:u`.
fn choose_event<'a>(stacks: &'a Stacks, wanted: Option<&str>) -> Result<&'a str, Error> {
    let sampled = sampled_events(stacks);
    let Some(wanted) = wanted else {
        let first_of_all = stacks.events.first().map_or("", |event| &event.name);
        return Ok(sampled.first().copied().unwrap_or(first_of_all));
    };
    let exact = sampled.iter().find(|&&name| name == wanted);
    let with_modifiers =
        sampled.iter().find(|name| name.rsplit_once(':').is_some_and(|(base, _)| base == wanted));
    exact.or(with_modifiers).copied().ok_or_else(|| Error::NoMatch {
        kind: "event",
        wanted: wanted.to_owned(),
        present: sampled.iter().map(|&name| name.to_owned()).collect(),
    })
}

/// One event with the unit of the first that has this name, and the periods of all that have.
fn merge_events_named(stacks: &Stacks, name: &str) -> SampledEvent {
    let namesakes = stacks.events.iter().filter(|event| event.name == name);
    let unit = namesakes.clone().next().map_or(Unit::Count, |event| event.unit);
    let mut merged = SampledEvent::new(name.to_owned(), unit);
    for event in namesakes.clone() {
        merged.copies.singles += event.copies.singles;
        merged.copies.samples += event.copies.samples;
        merged.copies.sum_of_squares += event.copies.sum_of_squares;
    }
    for periods in namesakes.filter_map(|event| event.periods.as_ref()) {
        merged.observe_period(*periods.start());
        merged.observe_period(*periods.end());
    }
    merged
}

/// A warning, if other events than the one that is shown have samples.
pub(crate) fn other_events(stacks: &Stacks, shown: &str) -> Option<String> {
    let others: Vec<_> = sampled_events(stacks).into_iter().filter(|&name| name != shown).collect();
    if others.is_empty() {
        return None;
    }
    let warning = format!("this report shows {shown}; choose {} with --event", others.join(" or "));
    Some(printable(&warning).into_owned())
}
