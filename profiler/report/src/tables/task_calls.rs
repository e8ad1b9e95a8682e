//! The program's own chains of calls in tasks, such as its endpoints, with their time in each state.
//!
//! A row has the time of its last function with its callees, but without the other tasks that it awaits. Those have their
//! time during the same seconds, so the row's total is what the function would measure itself.

use std::cmp::Reverse;
use std::io::{self, Write};

use indexmap::IndexSet;
use jitperf_stacks::{FrameLabel, Node, ROOT, State, Tree};
use rustc_hash::FxHashSet;

use super::state_times::{LEAST_SHOWN, StateColumns, StateTimes, seconds};
use super::tasks::STATES_OF_TASKS;
use crate::View;
use crate::names::Author;

/// The table gets half of the rows that were asked for, so that the functions stay on the first screen, but at least these.
const FEWEST_ROWS: usize = 5;
/// Deeper calls count for the function at this depth.
const LONGEST_CHAIN: usize = 24;
/// Of a longer chain, the middle is left out.
const MOST_SHOWN_CALLS: usize = 6;
/// A call has no row if one of its callees has the same times, within this share of their sum.
const SAME_SHARE: f64 = 0.03;

/// Where a stack is in the tree of chains.
#[derive(Clone, Copy)]
struct Chain {
    node: Node,
    length: usize,
    /// How many of its last functions are in the innermost task. `None` outside of tasks.
    in_task: Option<usize>,
}

struct Chains {
    /// Its values are functions.
    tree: Tree,
    times: Vec<StateTimes>,
}

pub(super) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let loop_threads: FxHashSet<u32> = view
        .samples_in_any_state()
        .filter(|(sample, _)| sample.state == State::Awaiting)
        .map(|(sample, _)| sample.thread)
        .collect();
    if loop_threads.is_empty() {
        return Ok(());
    }
    // A program that is installed as a package has no function of the user's in its tasks.
    let mut chains = Chains::of(view, Author::User, &loop_threads);
    if chains.times.iter().all(|times| times.of(State::Awaiting) == 0) {
        chains = Chains::of(view, Author::Package, &loop_threads);
    }
    let asked = view.report.options.rows;
    let most = (asked / 2).max(asked.min(FEWEST_ROWS));
    let mut rows = chains.notable(most + 1);
    let has_more = rows.len() > most;
    rows.truncate(most);
    rows.sort_by_key(|node| Reverse(chains.times[node.index()].sum()));
    if !rows.is_empty() {
        let columns = StateColumns::new(view.report, &STATES_OF_TASKS);
        writeln!(out, "\n     Total  {}Calls in tasks, and in other threads", columns.heading())?;
        for node in rows {
            let times = &chains.times[node.index()];
            writeln!(
                out,
                "{:>10}  {}{}",
                seconds(times.sum()),
                columns.row(times),
                chains.caption(view, node)
            )?;
        }
    }
    if has_more {
        writeln!(out, "and more; see --rows")?;
    }
    write_unread_share(view, out)
}

fn write_unread_share(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let lacks_tasks =
        view.tree.descend(false, |lacks, place| lacks || view.label(place) == Some(FrameLabel::UnreadTasks));
    let is_in_task = view
        .tree
        .descend(false, |is_in, place| is_in || matches!(view.label(place), Some(FrameLabel::Task(_))));
    let (mut all, mut unread) = (0.0, 0.0);
    for (sample, node) in view.samples_in_any_state().filter(|(sample, _)| sample.state == State::Awaiting) {
        all += sample.weight as f64;
        if lacks_tasks[node.index()] || !is_in_task[node.index()] {
            unread += sample.weight as f64;
        }
    }
    let percent = 100.0 * unread / all;
    if percent >= 0.05 {
        writeln!(
            out,
            "{percent:.1}% of the awaiting is in tasks that changed while they were read, or under such tasks."
        )?;
    }
    Ok(())
}

impl Chains {
    /// The chains have the functions of authors up to `last_author`.
    fn of(view: &View, last_author: Author, loop_threads: &FxHashSet<u32>) -> Self {
        let mut tree = Tree::default();
        let empty = Chain { node: ROOT, length: 0, in_task: None };
        let of_nodes = view.tree.descend(empty, |chain, place| {
            if let Some(FrameLabel::Task(_)) = view.label(place) {
                // The calls that have started the loop are the same for all tasks.
                return Chain { in_task: Some(0), ..if chain.in_task.is_some() { chain } else { empty } };
            }
            let function = view.place(place).own;
            let is_wanted = view.names.author(place).is_some_and(|author| author <= last_author);
            let is_recursion = || {
                tree.path(chain.node)
                    .take(chain.in_task.unwrap_or(chain.length))
                    .any(|outer| outer == function)
            };
            if !is_wanted || chain.length == LONGEST_CHAIN || is_recursion() {
                return chain;
            }
            Chain {
                node: tree.push(chain.node, function),
                length: chain.length + 1,
                in_task: chain.in_task.map(|count| count + 1),
            }
        });

        let mut times = vec![StateTimes::default(); tree.size()];
        for (sample, node) in view.samples_in_any_state() {
            let chain = of_nodes[node.index()];
            let counted_calls = match sample.state {
                State::Holding | State::Stalled => 0,
                _ if loop_threads.contains(&sample.thread) => chain.in_task.unwrap_or(0),
                _ if view.is_idle(sample.thread) => 0,
                // A framework may hand a request to a pool of threads.
                _ => chain.length,
            };
            for call in tree.edges_above(chain.node).take(counted_calls) {
                times[call.node.index()].add(sample);
            }
        }
        Self { tree, times }
    }

    /// The states take turns to add their largest row, so that a thousand sleeping tasks hide no work of the threads.
    fn notable(&self, most: usize) -> Vec<Node> {
        let mut has_equal_callee = vec![false; self.tree.size()];
        for call in self.tree.edges() {
            has_equal_callee[call.parent.index()] |= self.are_alike(call.parent, call.node);
        }
        let candidates: Vec<Node> =
            self.tree.nodes().skip(1).filter(|node| !has_equal_callee[node.index()]).collect();

        let mut rankings = [State::Awaiting, State::Running, State::Blocked].map(|state| {
            let time_of = |node: &Node| self.times[node.index()].of(state);
            let mut ranking: Vec<Node> =
                candidates.iter().copied().filter(|node| time_of(node) >= LEAST_SHOWN).collect();
            ranking.sort_by_key(|node| Reverse(time_of(node)));
            ranking.into_iter()
        });
        let mut rows = IndexSet::new();
        for _ in 0..most.min(candidates.len()) {
            for ranking in &mut rankings {
                let largest = ranking.find(|node| !rows.contains(node));
                rows.extend(largest);
            }
        }
        rows.into_iter().take(most).collect()
    }

    fn are_alike(&self, caller: Node, callee: Node) -> bool {
        let (outer, inner) = (self.times[caller.index()], self.times[callee.index()]);
        let difference: f64 =
            State::ALL.iter().map(|&state| outer.of(state).abs_diff(inner.of(state)) as f64).sum();
        difference <= SAME_SHARE * outer.sum() as f64
    }

    fn caption(&self, view: &View, node: Node) -> String {
        let mut functions = self.tree.path(node).map(|function| view.function(function));
        let innermost = functions.next().map(|function| function.caption()).unwrap_or_default();
        let mut names: Vec<&str> = functions.map(|function| &*function.name).collect();
        names.reverse();
        names.push(&innermost);
        if names.len() > MOST_SHOWN_CALLS {
            names.splice(MOST_SHOWN_CALLS / 2..names.len() - MOST_SHOWN_CALLS / 2, ["…"]);
        }
        names.join(" > ")
    }
}
