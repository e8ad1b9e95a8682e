//! The texts of a flame graph: its boxes' and its threads'.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::printable;
use jitperf_stacks::{FrameKind, SampledThread};
use rustc_hash::FxBuildHasher;

use crate::View;
use crate::names::{Author, Function, Kind, Role};

/// The less busy ones are one choice together.
const MOST_THREADS: usize = 200;

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Label {
    pub(super) name: String,
    pub(super) location: String,
    /// The style sheet's class.
    pub(super) class: &'static str,
    /// How the function's own time was spent.
    pub(super) note: String,
}

impl Label {
    pub(super) fn group(name: &str) -> Self {
        Self { name: printable(name).into(), location: String::new(), class: "group", note: String::new() }
    }

    pub(super) fn of(function: &Function, role: Role, note: String) -> Self {
        let class = match (function.kind, function.author) {
            _ if role == Role::Truncated => "unknown",
            (Kind::Code(FrameKind::Jit), Author::User) => "user",
            (Kind::Code(FrameKind::Jit), _) => "library",
            // An executable that is no runtime is the user's own.
            (Kind::Code(FrameKind::Native), _) if role == Role::Library && !function.home.contains(".so") => {
                "user"
            }
            (kind, _) => kind.name(),
        };
        Self { name: function.name.clone(), location: function.location(), class, note }
    }

    /// One of four shades, so that neighbours differ and a function looks the same everywhere.
    pub(super) fn shade(&self) -> u32 {
        self.name.bytes().take(256).map(u32::from).sum::<u32>() % 4
    }
}

pub(super) struct Labels {
    pub(super) list: IndexSet<Label, FxBuildHasher>,
    threads: IndexSet<String, FxBuildHasher>,
    /// Two runs have only the names of their threads in common.
    shows_ids: bool,
}

impl Labels {
    /// The label of the root.
    pub(super) const ALL: u32 = 0;
    /// It stands for frames that were too rare to keep.
    pub(super) const DROPPED: u32 = 1;

    pub(super) fn new(views: &[&View]) -> Self {
        let list = ["all", jitperf_stacks::Frame::RARE_CALLS].into_iter().map(Label::group).collect();
        let mut labels = Self { list, threads: IndexSet::default(), shows_ids: views.len() == 1 };
        let mut weights = IndexMap::<_, u64, FxBuildHasher>::default();
        for view in views {
            let mut own = vec![0; view.report.stacks.threads.len()];
            view.samples().for_each(|(sample, _)| own[sample.thread as usize] += u64::from(sample.count));
            for (thread, weight) in view.report.stacks.threads.iter().zip(own).filter(|it| it.1 > 0) {
                *weights.entry(labels.name_of(thread)).or_default() += weight;
            }
        }
        weights.sort_by_cached_key(|_, &weight| Reverse(weight));
        let others = (weights.len() > MOST_THREADS).then(|| "other threads".to_owned());
        labels.threads = weights.into_keys().take(MOST_THREADS).chain(others).collect();
        labels
    }

    pub(super) fn add(&mut self, label: Label) -> u32 {
        self.list.insert_full(label).0 as u32
    }

    /// For each label, its place in the order of names.
    pub(super) fn ranks(&self) -> Vec<u32> {
        let (mut sorted, mut ranks) = (Vec::from_iter(0..self.list.len()), vec![0; self.list.len()]);
        sorted.sort_unstable_by_key(|&label| &self.list[label]);
        (0..).zip(sorted).for_each(|(rank, label)| ranks[label] = rank);
        ranks
    }

    fn name_of(&self, thread: &SampledThread) -> String {
        let name = printable(&thread.name);
        if self.shows_ids { format!("{name} ({})", thread.tid) } else { name.into() }
    }

    /// An index into [`Self::threads`].
    pub(super) fn thread(&self, thread: &SampledThread) -> u32 {
        self.threads.get_index_of(&self.name_of(thread)).unwrap_or(MOST_THREADS) as u32
    }

    pub(super) fn threads(&self) -> Vec<&String> {
        self.threads.iter().collect()
    }
}
