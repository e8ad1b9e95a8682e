//! Chooses samples by event, process and thread.

use std::collections::{BTreeMap, BTreeSet};

use jitperf_profile::{Profile, Sample, Thread, printable};

use crate::{Error, Options};

/// The chosen event's name, and its samples in the chosen threads.
pub(crate) fn samples<'a>(
    profile: &'a Profile,
    options: &Options,
) -> Result<(&'a str, Vec<&'a Sample>), Error> {
    let mut chosen = vec![true; profile.threads.len()];
    narrow(profile, &mut chosen, "process", &options.processes, |thread| (thread.pid, &thread.process_name))?;
    narrow(profile, &mut chosen, "thread", &options.threads, |thread| (thread.tid, &thread.name))?;
    let event = event(profile, options.event.as_deref())?;
    let is_event: Vec<bool> = profile.events.iter().map(|name| name == event).collect();
    let keep = |sample: &&Sample| is_event[sample.event as usize] && chosen[sample.thread as usize];
    Ok((event, profile.samples.iter().filter(keep).collect()))
}

/// Keeps those of the chosen threads whose id or name, as `key` gives them, is wanted.
fn narrow(
    profile: &Profile,
    chosen: &mut [bool],
    kind: &'static str,
    wanted: &[String],
    key: impl Fn(&Thread) -> (u32, &String),
) -> Result<(), Error> {
    if wanted.is_empty() {
        return Ok(());
    }
    let matches = |wanted: &String, (id, name): (u32, &String)| name == wanted || wanted.parse() == Ok(id);
    let candidates = profile.threads.iter().zip(&*chosen).filter(|(_, chosen)| **chosen);
    let present: BTreeSet<_> = candidates.map(|(thread, _)| key(thread)).collect();
    if let Some(missing) = wanted.iter().find(|wanted| !present.iter().any(|&key| matches(wanted, key))) {
        let present = present.iter().map(|(id, name)| format!("{id} ({name})")).collect();
        return Err(Error::NoMatch { kind, wanted: missing.clone(), present });
    }
    for (thread, chosen) in profile.threads.iter().zip(chosen) {
        *chosen &= wanted.iter().any(|wanted| matches(wanted, key(thread)));
    }
    Ok(())
}

fn sampled_events(profile: &Profile) -> Vec<&str> {
    let indices: BTreeSet<u32> = profile.samples.iter().map(|sample| sample.event).collect();
    indices.into_iter().map(|index| &*profile.events[index as usize]).collect()
}

fn event<'a>(profile: &'a Profile, wanted: Option<&str>) -> Result<&'a str, Error> {
    let sampled = sampled_events(profile);
    let Some(wanted) = wanted else {
        return Ok(sampled.first().copied().or(profile.events.first().map(String::as_str)).unwrap_or(""));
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

pub(crate) fn other_events(profile: &Profile, shown: &str) -> Option<String> {
    let others: Vec<_> = sampled_events(profile).into_iter().filter(|&name| name != shown).collect();
    let warning = format!("this report shows {shown}; choose {} with --event", others.join(" or "));
    (!others.is_empty()).then(|| printable(&warning).into_owned())
}

pub(crate) fn busiest_process<'a>(profile: &'a Profile, samples: &[&Sample]) -> &'a str {
    let mut counts = BTreeMap::<&str, u64>::new();
    for sample in samples {
        *counts.entry(&profile.threads[sample.thread as usize].process_name).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map_or("no samples", |(name, _)| name)
}
