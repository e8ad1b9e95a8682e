//! Makes the [`Graph`] of a profile or of a comparison.

use jitperf_runtimes::Service;
use jitperf_stacks::{Node, ROOT, StackSample};
use rustc_hash::FxHashMap;

use super::graph::{Graph, Series};
use super::labels::{BoxLabel, Labels};
use crate::amount::NodeTotals;
use crate::breakdown::{Breakdown, breakdowns};
use crate::diff::{Diff, Side};
use crate::names::Role;
use crate::{Amount, View};

/// If the samples are of programs with different names, each program gets a box above its stacks.
pub(super) fn graph_of_profile(view: &View, labels: &mut Labels) -> Graph {
    let breakdowns = breakdowns(view);
    let label_of = |place| {
        let function = view.function_of(place);
        let note = breakdowns.get(&function).map(Breakdown::describe).unwrap_or_default();
        let place = view.place(place);
        BoxLabel {
            note,
            function: Some(place.own),
            ..BoxLabel::of_function(view.function(function), place.role)
        }
    };
    let mut graph = Graph::default();
    let mut builder = GraphBuilder::new(view, &mut graph, labels, &label_of);
    builder.shows_programs = has_several_programs(view);
    for (sample, node) in view.samples() {
        builder.add(sample, node, view.report.amount(sample));
    }
    // Pruning makes a second graph, so the memory of the builder is freed first.
    drop(builder);
    graph.pruned()
}

pub(super) fn graph_of_diff(diff: &Diff, labels: &mut Labels) -> Graph {
    let mut graph = Graph::default();
    for side in Side::BOTH {
        let view = &diff.views[side];
        let label_of = |place| {
            let pair = diff.pairs.index_of(side, view.function_of(place));
            BoxLabel::of_compared(&diff.pairs.functions[pair])
        };
        let mut builder = GraphBuilder::new(view, &mut graph, labels, &label_of);
        builder.is_before = side == Side::Before;
        for (sample, node) in view.samples() {
            builder.add(sample, node, Amount::recorded(sample));
        }
    }
    graph.pruned()
}

fn has_several_programs(view: &View) -> bool {
    let threads = &view.report.stacks.threads;
    let mut programs = view.samples().map(|(sample, _)| &threads[sample.thread as usize].process_name);
    let first = programs.next();
    programs.any(|program| Some(program) != first)
}

/// For each recorded stack, the service that is at work at its end. The recorded frames decide, so that the same samples
/// are hidden with and without "All frames".
fn services_of_stacks(view: &View) -> Vec<Option<Service>> {
    view.report.stacks.tree().descend(None, |of_caller, place| match view.place(place).role {
        // A collector may call back into the program, as for a finalizer.
        Role::Language => None,
        Role::Service(service) if of_caller.is_none() || service == Service::Profiling => Some(service),
        _ => of_caller,
    })
}

/// Where a thread's samples go.
#[derive(Clone, Copy)]
struct ThreadInGraph {
    /// The value for [`Series::thread`].
    choice: u32,
    /// The node under which its stacks start.
    root: Node,
}

/// Copies the stacks of one view into a graph.
struct GraphBuilder<'a> {
    view: &'a View<'a>,
    totals: NodeTotals<'a>,
    services_of_stacks: Vec<Option<Service>>,
    graph: &'a mut Graph,
    labels: &'a mut Labels,
    label_of_place: &'a dyn Fn(u32) -> BoxLabel,
    shows_programs: bool,
    is_before: bool,
    threads: FxHashMap<u32, ThreadInGraph>,
    labels_of_functions: FxHashMap<u32, u32>,
    /// By a thread's root and a node of the view, the node of the graph.
    copies: FxHashMap<(Node, Node), Node>,
}

impl<'a> GraphBuilder<'a> {
    fn new(
        view: &'a View<'a>,
        graph: &'a mut Graph,
        labels: &'a mut Labels,
        label_of_place: &'a dyn Fn(u32) -> BoxLabel,
    ) -> Self {
        Self {
            view,
            totals: view.amounts().into_totals(),
            services_of_stacks: services_of_stacks(view),
            graph,
            labels,
            label_of_place,
            shows_programs: false,
            is_before: false,
            threads: FxHashMap::default(),
            labels_of_functions: FxHashMap::default(),
            copies: FxHashMap::default(),
        }
    }

    fn add(&mut self, sample: &StackSample, node: Node, amount: Amount) {
        let thread = self.thread(sample.thread);
        let leaf = self.copy(thread.root, node);
        let service = self.services_of_stacks[sample.stack.index()];
        let series = Series {
            thread: thread.choice,
            state: sample.state,
            is_service: matches!(service, Some(Service::Collection | Service::Compilation)),
            is_before: self.is_before,
        };
        self.graph.add_leaf(leaf, series, amount);
    }

    fn thread(&mut self, index: u32) -> ThreadInGraph {
        *self.threads.entry(index).or_insert_with(|| {
            let thread = &self.view.report.stacks.threads[index as usize];
            let mut root = ROOT;
            if self.shows_programs {
                root = self.graph.tree.push(ROOT, self.labels.add(BoxLabel::of_group(&thread.process_name)));
            }
            ThreadInGraph { choice: self.labels.choice_of(thread), root }
        })
    }

    /// Copies the view's path to `node` under `root`, as far as that has not been done.
    fn copy(&mut self, root: Node, node: Node) -> Node {
        let edges = self.view.tree.edges_above(node);
        let missing: Vec<_> =
            edges.take_while(|edge| !self.copies.contains_key(&(root, edge.node))).collect();
        let last_copied = missing.last().map_or(node, |edge| edge.parent);
        let mut copy = self.copies.get(&(root, last_copied)).copied().unwrap_or(root);
        for edge in missing.into_iter().rev() {
            let place = edge.value;
            let label = self.label(place);
            copy = self.graph.tree.push(copy, label);
            self.copies.insert((root, edge.node), copy);
            let samples = self.totals.at(edge.node).samples as i64;
            self.graph
                .vote_on_inlining(copy, if self.view.place(place).is_inlined { samples } else { -samples });
        }
        copy
    }

    fn label(&mut self, place: u32) -> u32 {
        let function = self.view.function_of(place);
        *self
            .labels_of_functions
            .entry(function)
            .or_insert_with(|| self.labels.add((self.label_of_place)(place)))
    }
}
