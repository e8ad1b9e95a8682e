//! A report's samples with the frames that are shown. Every format is written from one of these.

mod shapes;

use std::collections::BTreeSet;

use jitperf_code::text::counted;
use jitperf_code::text::printable;
use jitperf_stacks::{StackSample, State};

pub(crate) use self::shapes::Shape;
use crate::names::{Function, Names, Place, Role};
use crate::select::idle_threads;
use crate::tree::{Node, ROOT, Tree};
use crate::{Amount, Format, Report};

/// Functions that the user has named, as [`Place::own`].
pub(crate) type Chosen = BTreeSet<u32>;

pub(crate) struct View<'a> {
    pub(crate) report: &'a Report<'a>,
    pub(crate) shape: Shape,
    pub(crate) names: Names,
    /// Its values are indices into [`Names::places`].
    pub(crate) tree: Tree,
    /// The functions whose callers, and whose callees, were asked for.
    pub(crate) callers_of: Chosen,
    pub(crate) callees_of: Chosen,
    /// For each stack, unless a filter leaves it out.
    nodes: Vec<Option<Node>>,
    /// For each thread, whether its waiting is left out.
    idle: Vec<bool>,
}

impl<'a> View<'a> {
    pub(crate) fn new(report: &'a Report<'a>, format: Format) -> Self {
        let spec = format.spec();
        let shape = report.options.shape(format);
        let follows_source_maps = shape == Shape::Own || !spec.ignores_source_maps;
        let mut view = Self::uncut(report, shape, Names::new(report, follows_source_maps), &Chosen::new());
        if spec.keeps_idle_threads {
            view.idle.fill(false);
        }
        if spec.cuts_stacks {
            view.cut();
        }
        view
    }

    /// The `pinned` functions are shown even if they are the runtime's.
    pub(crate) fn uncut(report: &'a Report<'a>, shape: Shape, names: Names, pinned: &Chosen) -> Self {
        let (stacks, options) = (report.stacks, report.options);
        let search = |option, wanted: &[String]| -> Chosen {
            wanted.iter().flat_map(|wanted| search(report, &names, option, wanted)).collect()
        };
        let (callers_of, callees_of) = (
            search("--callers", options.callers.as_slice()),
            search("--callees", options.callees.as_slice()),
        );
        let (focus, ignore) = (search("--focus", &options.focus), search("--ignore", &options.ignore));
        let own = |place: u32| names.places[place as usize].own;
        let is_pinned = |place| [pinned, &callers_of, &callees_of].iter().any(|it| it.contains(&own(place)));
        let (tree, shown) = shape.apply(stacks, &names, is_pinned);

        // Filters see hidden frames too, and a service wherever it is entered.
        let has = |chosen: &Chosen, place: u32| match names.places[place as usize].role {
            Role::Service(service) if chosen.contains(&own(names.place_of(service))) => true,
            _ => chosen.contains(&own(place)),
        };
        let mut verdicts = vec![(focus.is_empty(), false)];
        for (caller, place) in stacks.all().filter_map(|stack| stacks.pop(stack)) {
            let (focused, ignored) = verdicts[caller.index()];
            verdicts.push((focused || has(&focus, place), ignored || has(&ignore, place)));
        }
        let nodes =
            shown.into_iter().zip(verdicts).map(|(node, it)| (it == (true, false)).then_some(node)).collect();

        let hides_idle = report.selection.has_waits && !options.idle && report.options.threads.is_empty();
        let idle = if hides_idle { idle_threads(report, &names) } else { vec![false; stacks.threads.len()] };
        if !report.selection.has_waits
            && !options.states.is_empty()
            && !options.states.contains(&State::Running)
        {
            report.warn("the recording has no waiting time; record with --wall");
        }
        Self { report, shape, names, tree, callers_of, callees_of, nodes, idle }
    }

    /// The same samples in another shape.
    pub(crate) fn reshaped(self, shape: Shape) -> Self {
        let mut view = Self::uncut(self.report, shape, self.names, &Chosen::new());
        view.cut();
        view
    }

    /// Starts stacks at the outermost call of a function whose callees are wanted, and ends them at the innermost
    /// call of one whose callers are.
    fn cut(&mut self) {
        if self.callers_of.is_empty() && self.callees_of.is_empty() {
            return;
        }
        let mut tree = Tree::default();
        let root = (self.callees_of.is_empty().then_some(ROOT), None);
        let ends = self.tree.descend(root, |(path, end), place| {
            let function = self.place(place).own;
            let path = path.or(self.callees_of.contains(&function).then_some(ROOT));
            let path = path.map(|caller| tree.push(caller, place));
            (path, if self.callers_of.is_empty() || self.callers_of.contains(&function) { path } else { end })
        });
        self.nodes.iter_mut().for_each(|node| *node = node.and_then(|node| ends[node as usize].1));
        self.tree = tree;
    }

    pub(crate) fn samples(&self) -> impl Iterator<Item = (&'a StackSample, Node)> {
        let states = &self.report.options.states;
        let counts = move |sample: &&StackSample| {
            (states.is_empty() || states.contains(&sample.state))
                && (sample.state != State::Blocked || !self.idle[sample.thread as usize])
        };
        self.report
            .samples()
            .filter(counts)
            .filter_map(|sample| Some((sample, self.nodes[sample.stack.index()]?)))
    }

    pub(crate) fn total(&self) -> Amount {
        self.samples().map(|(sample, _)| self.report.amount(sample)).sum()
    }

    /// For each node, the amount of the stacks that end in it.
    pub(crate) fn amounts(&self) -> Vec<Amount> {
        let mut amounts = vec![Amount::default(); self.tree.size()];
        self.samples().for_each(|(sample, node)| amounts[node as usize] += self.report.amount(sample));
        amounts
    }

    pub(crate) fn place(&self, place: u32) -> &Place {
        &self.names.places[place as usize]
    }

    /// An index into [`Names::functions`].
    pub(crate) fn function_of(&self, place: u32) -> u32 {
        if self.shape == Shape::Own { self.place(place).own } else { self.place(place).logged }
    }

    pub(crate) fn function_at(&self, node: Node) -> Option<u32> {
        Some(self.function_of(self.tree.pop(node)?.1))
    }

    pub(crate) fn function(&self, function: u32) -> &Function {
        &self.names.functions[function as usize]
    }

    /// What the figures count, and what they leave out.
    pub(crate) fn summary(&self) -> String {
        let (report, shown) = (self.report, self.total());
        let recorded: Amount = report.samples().map(|sample| report.amount(sample)).sum();
        if !report.selection.has_waits {
            let of = if shown == recorded { String::new() } else { format!(" of {}", recorded.samples) };
            return format!("{}{of} samples of {}", shown.samples, printable(&report.selection.event.name));
        }
        let seconds = |state| {
            let weights = self.samples().filter(|it| it.0.state == state).map(|it| it.0.weight as f64);
            format!("{:.2} s {}", weights.fold(0.0, |sum, weight| sum + weight) / 1e9, state.name())
        };
        let summary =
            format!("{} samples of wall time: {}", shown.samples, State::ALL.map(seconds).join(", "));
        match self.idle.iter().filter(|&&idle| idle).count() {
            0 => summary,
            idle => format!("{summary}; without {} (see --idle)", counted(idle as u64, "idle thread")),
        }
    }
}

fn search(report: &Report, names: &Names, option: &str, wanted: &str) -> Chosen {
    let found = names.search(wanted);
    if found.is_empty() {
        report.warn(&format!("no sampled function matches `{wanted}`, so {option} has no effect"));
    }
    names.ambiguity(wanted, &found).inspect(|remark| report.warn(remark));
    found
}
