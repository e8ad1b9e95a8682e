//! Chooses stacks by the names of their tasks.

use std::collections::BTreeSet;

use jitperf_stacks::{Frame, FrameLabel, Stacks};
use regex_lite::Regex;

use crate::Error;

/// For each stack, whether it has a task with one of the `wanted` names. Each of those must match some task.
pub(super) fn stacks_in_tasks(stacks: &Stacks, wanted: &[String]) -> Result<Option<Vec<bool>>, Error> {
    if wanted.is_empty() {
        return Ok(None);
    }
    let present: BTreeSet<&str> = stacks.frames.iter().filter_map(task_name).collect();
    let mut chosen = BTreeSet::new();
    for pattern in wanted {
        let matches = matching(&present, pattern);
        if matches.is_empty() {
            let present = present.into_iter().map(str::to_owned).collect();
            return Err(Error::NoMatch { kind: "task", wanted: pattern.clone(), present });
        }
        chosen.extend(matches);
    }
    let is_chosen = |frame| task_name(stacks.frame(frame)).is_some_and(|name| chosen.contains(name));
    Ok(Some(stacks.tree().descend(false, |has_task, frame| has_task || is_chosen(frame))))
}

fn task_name(frame: &Frame) -> Option<&str> {
    match frame.label()? {
        FrameLabel::Task(name) if !name.is_empty() => Some(name),
        _ => None,
    }
}

fn matching<'a>(names: &BTreeSet<&'a str>, pattern: &str) -> Vec<&'a str> {
    let pieces: Vec<_> = pattern.split('*').map(regex_lite::escape).collect();
    let Ok(regex) = Regex::new(&format!("^{}$", pieces.join(".*"))) else { return Vec::new() };
    names.iter().copied().filter(|name| regex.is_match(name)).collect()
}
