//! The tasks of a process's event loops. They are read one after another, while the process runs on.

use std::collections::BTreeMap;

use jitperf_code::text::printable;
use jitperf_engine::StillProcess;
use jitperf_runtimes::LoadedRuntime;
use jitperf_sampler::{MOST_LISTED_TASKS, SampledThread, TaskOutline};

use crate::model::{Task, TaskState};
use crate::{locks, unwinding};

/// A busy loop may change the list of its tasks while that is read.
const MOST_LISTINGS: usize = 20;

pub(crate) fn read(
    process: &mut StillProcess,
    loaded: &[LoadedRuntime],
    threads: &[SampledThread],
    warnings: &mut Vec<String>,
) -> Option<Vec<Task>> {
    let mut event_loops = jitperf_runtimes::find_event_loops(loaded, threads.first()?.pid)?;
    let loops = event_loops.find(&|| threads.to_vec());
    let reader = event_loops.tasks()?;
    let Some(handles) = (0..MOST_LISTINGS).find_map(|_| reader.list()) else {
        if !loops.is_empty() {
            warnings.push("the tasks cannot be listed, since they change too fast; try again".to_owned());
        }
        return None;
    };
    if handles.len() >= MOST_LISTED_TASKS {
        warnings.push(format!("only the first {MOST_LISTED_TASKS} tasks are shown"));
    }
    let mut descriptions = Vec::new();
    let mut send = |message: &[u8]| {
        descriptions.push(message.to_vec());
        Some(())
    };
    let mut outlines: Vec<_> =
        handles.into_iter().filter_map(|handle| reader.outline(handle, &mut send)).collect();
    process.note_code_in(&descriptions);
    // This puts `Task-9` before `Task-10`.
    outlines.sort_by(|one, other| (one.name.len(), &one.name).cmp(&(other.name.len(), &other.name)));

    let indices: BTreeMap<u64, usize> = outlines.iter().map(|outline| outline.address).zip(0..).collect();
    let mut tasks = Vec::new();
    for outline in &outlines {
        let mut task = without_links(process, outline);
        task.tid =
            loops.iter().find(|running| running.address == outline.event_loop).map(|running| running.tid);
        task.awaiter = outline.awaiter.and_then(|address| indices.get(&address).copied());
        tasks.push(task);
    }
    break_circles(&mut tasks);
    Some(tasks)
}

fn without_links(process: &mut StillProcess, outline: &TaskOutline) -> Task {
    let locations = outline.entries.as_ref().and_then(|entries| process.frames_of(entries));
    let state = match locations {
        _ if outline.is_running => TaskState::Running,
        Some(_) => TaskState::Suspended,
        None => TaskState::Unread,
    };
    let frames = unwinding::frames_at(process, &locations.unwrap_or_default());
    Task { name: printable(&outline.name).into_owned(), tid: None, awaiter: None, state, frames }
}

fn break_circles(tasks: &mut [Task]) {
    let awaiters = tasks.iter().enumerate().filter_map(|(index, task)| Some((index, task.awaiter?)));
    for circle in locks::circles(awaiters.collect()) {
        tasks[circle[0]].awaiter = None;
        for index in circle {
            tasks[index].state = TaskState::Deadlocked;
        }
    }
}
