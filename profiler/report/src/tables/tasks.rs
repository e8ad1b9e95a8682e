//! The time of tasks in each state, by their names.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use jitperf_code::text::printable;
use jitperf_stacks::{FrameLabel, State};

use super::state_times::{StateColumns, StateTimes};
use crate::View;
use crate::names::Author;

pub(super) const STATES_OF_TASKS: [State; 4] =
    [State::Awaiting, State::Running, State::Blocked, State::Preempted];

/// The innermost task of a stack.
#[derive(Clone, Copy)]
pub(super) struct StackTask<'a> {
    /// It is empty unless the program has given one.
    name: &'a str,
    /// The place that tells most about a task without a name: its outermost of the user's own, or else its outermost.
    telling: Option<u32>,
}

impl StackTask<'_> {
    pub(super) fn caption(&self, view: &View) -> String {
        match self.telling {
            Some(place) if self.name.is_empty() => format!("[unnamed] {}", view.names.own(place).caption()),
            None if self.name.is_empty() => "[unnamed]".to_owned(),
            _ => printable(self.name).into_owned(),
        }
    }
}

/// The task of each of the view's nodes.
pub(super) fn tasks_of_nodes<'a>(view: &View<'a>) -> Vec<Option<StackTask<'a>>> {
    let is_of_user = |place| view.names.author(place) == Some(Author::User);
    view.tree.descend(None, |of_caller: Option<StackTask<'a>>, place| {
        if let Some(FrameLabel::Task(name)) = view.label(place) {
            return Some(StackTask { name, telling: None });
        }
        let task = of_caller?;
        let tells_more = match task.telling {
            None => view.names.author(place).is_some(),
            Some(outer) => is_of_user(place) && !is_of_user(outer),
        };
        Some(if tells_more { StackTask { telling: Some(place), ..task } } else { task })
    })
}

pub(super) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let report = view.report;
    let mut tasks = Vec::from_iter(times_of_tasks(view));
    if tasks.is_empty() {
        return writeln!(out, "{}: no sample is in a task", report.title());
    }
    tasks.sort_by_key(|(_, times)| Reverse(times.sum()));
    writeln!(out, "{}: tasks by name, each without the tasks that it awaits", report.title())?;
    let columns = StateColumns::new(report, &STATES_OF_TASKS);
    writeln!(out, "\n{}Task", columns.heading())?;
    for (caption, times) in tasks.iter().take(report.options.rows) {
        writeln!(out, "{}{caption}", columns.row(times))?;
    }
    if tasks.len() > report.options.rows {
        writeln!(out, "and {} more; see --rows", tasks.len() - report.options.rows)?;
    }
    Ok(())
}

fn times_of_tasks(view: &View) -> BTreeMap<String, StateTimes> {
    let mut of_nodes = vec![StateTimes::default(); view.tree.size()];
    for (sample, node) in
        view.samples_in_any_state().filter(|(sample, _)| STATES_OF_TASKS.contains(&sample.state))
    {
        of_nodes[node.index()].add(sample);
    }
    let mut tasks = BTreeMap::<String, StateTimes>::new();
    for (task, times) in tasks_of_nodes(view).into_iter().zip(of_nodes) {
        if let Some(task) = task.filter(|_| times.sum() > 0) {
            *tasks.entry(task.caption(view)).or_default() += times;
        }
    }
    tasks
}
