//! Chooses samples by event, process, thread and state.

mod idle;

use std::collections::BTreeSet;

use jitperf_code::text::printable;
use jitperf_stacks::{Event, SampledThread, StackSample, Stacks, State};

pub(crate) use self::idle::idle_threads;
use crate::{Error, ReportOptions};

#[derive(Debug)]
pub(crate) struct Selection {
    pub(crate) event: Event,
    /// Whether the recording has time off the CPU.
    pub(crate) has_waits: bool,
    events: Vec<bool>,
    threads: Vec<bool>,
}

impl Selection {
    pub(crate) fn new(stacks: &Stacks, options: &ReportOptions) -> Result<Self, Error> {
        let mut threads = vec![true; stacks.threads.len()];
        narrow(stacks, &mut threads, "process", &options.processes, |thread| {
            (thread.pid, &thread.process_name)
        })?;
        narrow(stacks, &mut threads, "thread", &options.threads, |thread| (thread.tid, &thread.name))?;
        let name = event(stacks, options.event.as_deref())?;
        let periods =
            stacks.events.iter().filter(|other| other.name == name).filter_map(|event| event.periods);
        Ok(Self {
            event: Event {
                name: name.to_owned(),
                periods: periods.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            },
            has_waits: options.has_waits
                || stacks.samples.iter().any(|sample| sample.state != State::Running),
            events: stacks.events.iter().map(|other| other.name == name).collect(),
            threads,
        })
    }

    pub(crate) fn has(&self, sample: &StackSample) -> bool {
        self.events[sample.event as usize] && self.threads[sample.thread as usize]
    }
}

/// Keeps those of the chosen threads whose id or name, as `key` gives them, is wanted.
fn narrow(
    stacks: &Stacks,
    chosen: &mut [bool],
    kind: &'static str,
    wanted: &[String],
    key: impl Fn(&SampledThread) -> (u32, &String),
) -> Result<(), Error> {
    if wanted.is_empty() {
        return Ok(());
    }
    let matches = |wanted: &String, (id, name): (u32, &String)| name == wanted || wanted.parse() == Ok(id);
    let candidates = stacks.threads.iter().zip(&*chosen).filter(|(_, chosen)| **chosen);
    let present: BTreeSet<_> = candidates.map(|(thread, _)| key(thread)).collect();
    if let Some(missing) = wanted.iter().find(|wanted| !present.iter().any(|&key| matches(wanted, key))) {
        let present = present.iter().map(|(id, name)| format!("{id} ({name})")).collect();
        return Err(Error::NoMatch { kind, wanted: missing.clone(), present });
    }
    for (thread, chosen) in stacks.threads.iter().zip(chosen) {
        *chosen &= wanted.iter().any(|wanted| matches(wanted, key(thread)));
    }
    Ok(())
}

fn sampled_events(stacks: &Stacks) -> Vec<&str> {
    let indices: BTreeSet<u32> = stacks.samples.iter().map(|sample| sample.event).collect();
    indices.into_iter().map(|index| &*stacks.events[index as usize].name).collect()
}

fn event<'a>(stacks: &'a Stacks, wanted: Option<&str>) -> Result<&'a str, Error> {
    let sampled = sampled_events(stacks);
    let Some(wanted) = wanted else {
        return Ok(sampled
            .first()
            .copied()
            .or(stacks.events.first().map(|event| &*event.name))
            .unwrap_or(""));
    };
    let without_modifiers = |name: &&&str| name.rsplit_once(':').is_some_and(|(base, _)| base == wanted);
    let found =
        sampled.iter().find(|name| **name == wanted).or_else(|| sampled.iter().find(without_modifiers));
    found.copied().ok_or_else(|| Error::NoMatch {
        kind: "event",
        wanted: wanted.to_owned(),
        present: sampled.iter().map(|&name| name.to_owned()).collect(),
    })
}

pub(crate) fn other_events(stacks: &Stacks, shown: &str) -> Option<String> {
    let others: Vec<_> = sampled_events(stacks).into_iter().filter(|&name| name != shown).collect();
    let warning = format!("this report shows {shown}; choose {} with --event", others.join(" or "));
    (!others.is_empty()).then(|| printable(&warning).into_owned())
}
