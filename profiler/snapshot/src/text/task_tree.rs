//! The tasks as a tree, in which each is below the task that awaits it. Siblings that are alike are shown once.

use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::counted;

use crate::model::{Task, TaskState, ThreadFrame};

const MOST_SHOWN_NAMES: usize = 3;
/// Deeper tasks are indented no further.
const DEEPEST_INDENT: usize = 16;

/// Tasks are alike if they agree in these.
#[derive(PartialEq, Eq, Hash)]
struct TaskShape<'a> {
    tid: Option<u32>,
    state: TaskState,
    frames: &'a [ThreadFrame],
    /// The sorted numbers of the shapes of the tasks that it awaits.
    awaited: Vec<usize>,
}

/// Tasks are known by their indices.
struct TaskTree {
    roots: Vec<usize>,
    /// For each task, the tasks that it awaits.
    awaited: Vec<Vec<usize>>,
    /// For each task, a number that it shares with those that are like it.
    shapes: Vec<usize>,
}

pub(super) fn write(tasks: &[Task], out: &mut dyn Write) -> io::Result<()> {
    if tasks.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{}, each below the task that awaits it:", counted(tasks.len() as u64, "task"))?;
    let tree = TaskTree::new(tasks);
    // A chain of tasks may be too long for recursion.
    let mut pending: Vec<_> = tree.groups(&tree.roots).rev().map(|group| (0, group)).collect();
    while let Some((depth, group)) = pending.pop() {
        let first = &tasks[group[0]];
        let indent = "    ".repeat(depth.min(DEEPEST_INDENT));
        if depth == 0 {
            writeln!(out)?;
        }
        write!(out, "{indent}{}, {}", names(tasks, &group), first.state.name())?;
        match first.tid {
            _ if depth > 0 => writeln!(out)?,
            Some(tid) => writeln!(out, ", in thread {tid}")?,
            None => writeln!(out, ", in a loop that is not running")?,
        }
        super::write_frames(&first.frames, &indent, out)?;
        pending.extend(tree.groups(&tree.awaited[group[0]]).rev().map(|group| (depth + 1, group)));
    }
    Ok(())
}

fn names(tasks: &[Task], group: &[usize]) -> String {
    let quoted = |&index: &usize| format!("\"{}\"", tasks[index].name);
    let names = Vec::from_iter(group.iter().take(MOST_SHOWN_NAMES).map(quoted)).join(", ");
    match group.len() {
        1 => format!("Task {names}"),
        count if count <= MOST_SHOWN_NAMES => format!("Tasks {names}"),
        count => format!("Tasks {names} and {} more", count - MOST_SHOWN_NAMES),
    }
}

impl TaskTree {
    fn new(tasks: &[Task]) -> Self {
        let mut tree =
            Self { roots: Vec::new(), awaited: vec![Vec::new(); tasks.len()], shapes: vec![0; tasks.len()] };
        for (index, task) in tasks.iter().enumerate() {
            match task.awaiter {
                Some(awaiter) => tree.awaited[awaiter].push(index),
                None => tree.roots.push(index),
            }
        }
        let mut awaiters_first = tree.roots.clone();
        let mut visited = 0;
        while let Some(&index) = awaiters_first.get(visited) {
            awaiters_first.extend(&tree.awaited[index]);
            visited += 1;
        }
        let mut shapes = IndexSet::new();
        for index in awaiters_first.into_iter().rev() {
            let mut awaited: Vec<_> = tree.awaited[index].iter().map(|&child| tree.shapes[child]).collect();
            awaited.sort_unstable();
            let Task { tid, state, ref frames, .. } = tasks[index];
            tree.shapes[index] = shapes.insert_full(TaskShape { tid, state, frames, awaited }).0;
        }
        tree
    }

    fn groups(&self, siblings: &[usize]) -> impl DoubleEndedIterator<Item = Vec<usize>> + use<> {
        let mut groups = IndexMap::<usize, Vec<usize>>::new();
        for &index in siblings {
            groups.entry(self.shapes[index]).or_default().push(index);
        }
        groups.into_values()
    }
}
