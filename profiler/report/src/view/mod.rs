//! A report's samples with the frames that are shown. Every format is written from a [`View`].
//!
//! A *stack* is what was recorded, and a *node* is what the view shows for it. A *place* is a frame with what its
//! name tells, and a *function* is a row of a table. Places and functions are passed around as indices into
//! [`FrameNames`].

mod filters;
mod shapes;

use std::cmp::Reverse;

use jitperf_code::text::{counted, printable};
use jitperf_stacks::{Frame, FrameLabel, Node, ROOT, StackSample, State, Tree};

pub(crate) use self::filters::Chosen;
pub(crate) use self::shapes::Shape;
use crate::amount::{NodeAmounts, NodeTotals};
use crate::names::{FrameNames, FramePlace, ShownFunction};
use crate::select::IdleTime;
use crate::{Amount, Format, Report};

pub(crate) struct View<'a> {
    pub(crate) report: &'a Report<'a>,
    pub(crate) shape: Shape,
    pub(crate) names: FrameNames,
    /// Its values are places.
    pub(crate) tree: Tree,
    /// The functions that `--callers` matches.
    pub(crate) callers_of: Chosen,
    /// The functions that `--callees` matches.
    pub(crate) callees_of: Chosen,
    /// The node of each stack, unless a filter leaves the stack out.
    nodes: Vec<Option<Node>>,
    /// The waiting that is left out.
    idle: IdleTime,
}

/// A function, and the amount of the stacks that have it.
#[derive(Clone, Copy)]
pub(crate) struct FunctionTotal {
    pub(crate) function: u32,
    pub(crate) total: Amount,
}

impl<'a> View<'a> {
    pub(crate) fn new(report: &'a Report<'a>, format: Format) -> Self {
        let spec = format.spec();
        let shape = report.options.shape(format);
        let follows_source_maps = shape == Shape::Own || !spec.ignores_source_maps;
        let source_maps = follows_source_maps.then_some(&*report.options.source_maps);
        let mut view = Self::uncut(report, shape, FrameNames::new(report, source_maps), &Chosen::new());
        if spec.keeps_idle_threads {
            view.idle = IdleTime::default();
        }
        if spec.cuts_stacks {
            view.cut();
        }
        view
    }

    /// A view whose stacks `--callers` and `--callees` have not shortened. It shows the functions that those
    /// match, and the `pinned` ones, even if they belong to a runtime.
    pub(crate) fn uncut(report: &'a Report<'a>, shape: Shape, names: FrameNames, pinned: &Chosen) -> Self {
        let options = report.options;
        let callers_of = filters::choose(report, &names, "--callers", options.callers.as_slice());
        let callees_of = filters::choose(report, &names, "--callees", options.callees.as_slice());
        let focus = filters::choose(report, &names, "--focus", &options.focus);
        let ignore = filters::choose(report, &names, "--ignore", &options.ignore);

        let is_pinned = |place: u32| {
            let function = &names.place(place).own;
            pinned.contains(function) || callers_of.contains(function) || callees_of.contains(function)
        };
        let (tree, shown) = shape.apply(report.stacks, &names, is_pinned);
        let matches = filters::match_stacks(report.stacks, &names, &focus, &ignore);
        // A choice of functions that are not there leaves no stack.
        let lacks_choice = (!options.focus.is_empty() && focus.is_empty())
            || (options.callers.is_some() && callers_of.is_empty())
            || (options.callees.is_some() && callees_of.is_empty());
        let nodes = shown
            .into_iter()
            .zip(matches)
            .map(|(node, matches)| (matches.lets_stack_pass() && !lacks_choice).then_some(node))
            .collect();

        let has_waits = report.selection.has_waits;
        let hides_idle_time =
            has_waits && !options.idle && options.threads.is_empty() && !options.names_functions();
        let idle = if hides_idle_time { IdleTime::find(report, &names) } else { IdleTime::default() };
        let wants_only_waits = !options.states.is_empty() && !options.states.contains(&State::Running);
        if wants_only_waits && !has_waits {
            report.warn(&crate::Error::NoWaiting.to_string());
        }
        Self { report, shape, names, tree, callers_of, callees_of, nodes, idle }
    }

    /// The same samples in another shape.
    pub(crate) fn reshaped(self, shape: Shape) -> Self {
        let mut view = Self::uncut(self.report, shape, self.names, &Chosen::new());
        view.cut();
        view
    }

    /// Starts each stack at its outermost call of a function in `callees_of`, and ends it at its innermost call of
    /// a function in `callers_of`. A stack without such a call is left out.
    fn cut(&mut self) {
        /// What has become of a node in the new tree.
        #[derive(Clone, Copy)]
        struct Cut {
            /// The frames from the start on, if the start has been reached.
            started: Option<Node>,
            /// Those frames up to the last one at which the stack may end.
            ended: Option<Node>,
        }
        if self.callers_of.is_empty() && self.callees_of.is_empty() {
            return;
        }
        let mut tree = Tree::default();
        let at_root = Cut { started: self.callees_of.is_empty().then_some(ROOT), ended: None };
        let cuts = self.tree.descend(at_root, |caller, place| {
            let function = self.place(place).own;
            let started = match caller.started {
                Some(node) => Some(tree.push(node, place)),
                None if self.callees_of.contains(&function) => Some(tree.push(ROOT, place)),
                None => None,
            };
            let may_end = self.callers_of.is_empty() || self.callers_of.contains(&function);
            Cut { started, ended: if may_end { started } else { caller.ended } }
        });
        for node in &mut self.nodes {
            *node = node.and_then(|node| cuts[node.index()].ended);
        }
        self.tree = tree;
    }

    /// Each sample that passes the filters, with its node.
    pub(crate) fn samples(&self) -> impl Iterator<Item = (&'a StackSample, Node)> {
        self.report.samples().filter_map(|sample| Some((sample, self.node_of(sample)?)))
    }

    /// As [`Self::samples`], whichever states were asked for, and with those of idle threads.
    pub(crate) fn samples_in_any_state(&self) -> impl Iterator<Item = (&'a StackSample, Node)> {
        self.report
            .samples_in_any_state()
            .filter_map(|sample| Some((sample, self.nodes[sample.stack.index()]?)))
    }

    pub(crate) fn is_idle(&self, thread: u32) -> bool {
        self.idle.is_always_idle(thread)
    }

    fn node_of(&self, sample: &StackSample) -> Option<Node> {
        let states = &self.report.options.states;
        let is_in_wanted_state = states.is_empty() || states.contains(&sample.state);
        if is_in_wanted_state && !self.idle.has(sample) { self.nodes[sample.stack.index()] } else { None }
    }

    pub(crate) fn total(&self) -> Amount {
        self.samples().map(|(sample, _)| self.report.amount(sample)).sum()
    }

    pub(crate) fn amounts(&self) -> NodeAmounts<'_> {
        NodeAmounts::new(&self.tree, self.samples().map(|(sample, node)| (node, self.report.amount(sample))))
    }

    /// As [`Self::amounts`], with weights in the unit of the event even if all periods are equal.
    pub(crate) fn recorded_amounts(&self) -> NodeAmounts<'_> {
        NodeAmounts::new(&self.tree, self.samples().map(|(sample, node)| (node, Amount::recorded(sample))))
    }

    pub(crate) fn place(&self, place: u32) -> &FramePlace {
        self.names.place(place)
    }

    /// The frame that a place was made from. The place of a service has none.
    pub(crate) fn recorded_frame(&self, place: u32) -> Option<&'a Frame> {
        self.report.stacks.frames.get_index(place as usize)
    }

    /// What a place stands for, if it runs no code.
    pub(crate) fn label(&self, place: u32) -> Option<FrameLabel<'a>> {
        self.recorded_frame(place)?.label()
    }

    pub(crate) fn function(&self, function: u32) -> &ShownFunction {
        self.names.function(function)
    }

    /// The function that this view shows for a place.
    pub(crate) fn function_of(&self, place: u32) -> u32 {
        if self.shape == Shape::Own { self.place(place).own } else { self.place(place).logged }
    }

    /// The function of a node's innermost frame. The root has none.
    pub(crate) fn function_at(&self, node: Node) -> Option<u32> {
        Some(self.function_of(self.tree.value(node)?))
    }

    /// The function of a node's innermost frame, if it is a chosen one.
    pub(crate) fn chosen_at(&self, node: Node, chosen: &Chosen) -> Option<u32> {
        let function = self.place(self.tree.value(node)?).own;
        chosen.contains(&function).then_some(function)
    }

    /// Splits a stack's places, given leaf first, into the frames that the CPU had. Each of those ends in the
    /// function that the others are inlined into.
    pub(crate) fn physical_frames<'p>(&self, places: &'p [u32]) -> impl Iterator<Item = &'p [u32]> {
        places.split_inclusive(|&place| !self.place(place).is_inlined)
    }

    /// The chosen functions that have samples, the largest first.
    pub(crate) fn rank(&self, chosen: &Chosen, totals: &NodeTotals) -> Vec<FunctionTotal> {
        let totals = totals.sum_by(|node| self.chosen_at(node, chosen));
        let mut ranked: Vec<_> =
            totals.into_iter().map(|(function, total)| FunctionTotal { function, total }).collect();
        ranked.sort_by_key(|entry| (Reverse(entry.total), entry.function));
        ranked
    }

    /// Says what the figures count, and what they leave out.
    pub(crate) fn summary(&self) -> String {
        if self.report.selection.has_waits {
            return self.summary_of_wall_time();
        }
        let event = printable(&self.report.selection.event.name);
        let shown = self.total();
        let recorded: Amount = self.report.samples().map(|sample| self.report.amount(sample)).sum();
        if shown == recorded {
            format!("{} samples of {event}", shown.samples)
        } else {
            format!("{} of {} samples of {event}", shown.samples, recorded.samples)
        }
    }

    fn summary_of_wall_time(&self) -> String {
        let wanted = &self.report.options.states;
        let are_of_threads = wanted.iter().all(|state| state.is_of_thread());
        let states = if are_of_threads { &State::OF_THREADS[..] } else { wanted };
        let times: Vec<_> =
            states.iter().map(|&state| format!("{:.2} s {}", self.seconds_in(state), state.name())).collect();
        let mut summary = format!("{} samples of wall time: {}", self.total().samples, times.join(", "));
        let idle_threads = self.idle.thread_count();
        if idle_threads > 0 && are_of_threads {
            summary += &format!("; without {} (see --idle)", counted(idle_threads as u64, "idle thread"));
        }
        summary
    }

    fn seconds_in(&self, state: State) -> f64 {
        let mut nanoseconds = 0.0;
        for (sample, _) in self.samples() {
            if sample.state == state {
                nanoseconds += sample.weight as f64;
            }
        }
        nanoseconds / 1e9
    }
}
