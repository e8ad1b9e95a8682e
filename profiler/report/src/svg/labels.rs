//! The texts of a flame graph: those of its boxes, and the choices in its menu of threads.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use jitperf_code::text::printable;
use jitperf_stacks::{Frame, FrameKind, SampledThread};
use rustc_hash::FxBuildHasher;

use crate::View;
use crate::names::{Author, FunctionKind, Role, ShownFunction};

/// The menu lists this many threads. All less busy ones share one further choice.
const MOST_THREADS: usize = 200;

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct BoxLabel {
    pub(super) name: String,
    pub(super) location: String,
    /// The style sheet's class.
    pub(super) class: &'static str,
    /// How the function's own time was spent.
    pub(super) note: String,
    /// Whether the switch "Fold libraries" applies to it.
    pub(super) is_library: bool,
    /// A number that all labels of one function share, so that a zoom survives the switch "All frames".
    pub(super) function: Option<u32>,
}

impl BoxLabel {
    /// For a box that is no function, such as a program's.
    pub(super) fn of_group(name: &str) -> Self {
        Self {
            name: printable(name).into(),
            location: String::new(),
            class: "group",
            note: String::new(),
            is_library: false,
            function: None,
        }
    }

    /// For a function in a comparison. Its box changes colour only where its time has changed.
    pub(super) fn of_compared(function: &ShownFunction) -> Self {
        // The role must not depend on the side, or the two sides would get different labels.
        Self { class: "same", ..Self::of_function(function, Role::Library) }
    }

    pub(super) fn of_function(function: &ShownFunction, role: Role) -> Self {
        let class = match function.kind {
            _ if role == Role::Truncated => "unknown",
            FunctionKind::Code(FrameKind::Jit) if function.author == Author::User => "user",
            FunctionKind::Code(FrameKind::Jit) => "library",
            // An executable that is no runtime is the user's own.
            FunctionKind::Code(FrameKind::Native)
                if role == Role::Library && !function.home.contains(".so") =>
            {
                "user"
            }
            kind => kind.name(),
        };
        Self {
            name: function.name.clone(),
            location: function.location(),
            class,
            note: String::new(),
            is_library: matches!(class, "library" | "native" | "kernel"),
            function: None,
        }
    }

    /// One of four shades, so that neighbours differ and a function looks the same everywhere.
    pub(super) fn shade(&self) -> u32 {
        self.name.bytes().take(256).map(u32::from).sum::<u32>() % 4
    }
}

pub(super) struct Labels {
    boxes: IndexSet<BoxLabel, FxBuildHasher>,
    /// The choices in the menu, the busiest first.
    threads: IndexSet<String, FxBuildHasher>,
    /// A comparison shows no ids, since two runs have only the names of their threads in common.
    shows_thread_ids: bool,
}

impl Labels {
    /// The label of the root.
    pub(super) const ALL: u32 = 0;
    /// The label that stands for frames which were too rare to keep.
    pub(super) const RARE_CALLS: u32 = 1;

    /// Takes the one view of a profile, or the two of a comparison.
    pub(super) fn new(views: &[&View]) -> Self {
        let mut labels = Self {
            boxes: ["all", Frame::RARE_CALLS].into_iter().map(BoxLabel::of_group).collect(),
            threads: IndexSet::default(),
            shows_thread_ids: views.len() == 1,
        };
        labels.threads = labels.busiest_threads(views);
        labels
    }

    fn busiest_threads(&self, views: &[&View]) -> IndexSet<String, FxBuildHasher> {
        let mut counts_by_name = IndexMap::<String, u64, FxBuildHasher>::default();
        for view in views {
            let threads = &view.report.stacks.threads;
            let mut counts = vec![0; threads.len()];
            for (sample, _) in view.samples() {
                counts[sample.thread as usize] += u64::from(sample.count);
            }
            for (thread, count) in threads.iter().zip(counts) {
                if count > 0 {
                    *counts_by_name.entry(self.name_of(thread)).or_default() += count;
                }
            }
        }
        counts_by_name.sort_by_cached_key(|_, &count| Reverse(count));
        let has_others = counts_by_name.len() > MOST_THREADS;
        let mut choices: IndexSet<_, _> = counts_by_name.into_keys().take(MOST_THREADS).collect();
        if has_others {
            choices.insert("other threads".to_owned());
        }
        choices
    }

    pub(super) fn add(&mut self, label: BoxLabel) -> u32 {
        self.boxes.insert_full(label).0 as u32
    }

    pub(super) fn get(&self, label: u32) -> &BoxLabel {
        &self.boxes[label as usize]
    }

    /// For each label, its position when all are sorted by name.
    pub(super) fn ranks(&self) -> Vec<u32> {
        let mut sorted = Vec::from_iter(0..self.boxes.len());
        sorted.sort_unstable_by_key(|&label| &self.boxes[label]);
        let mut ranks = vec![0; sorted.len()];
        for (rank, label) in sorted.into_iter().enumerate() {
            ranks[label] = rank as u32;
        }
        ranks
    }

    fn name_of(&self, thread: &SampledThread) -> String {
        let name = printable(&thread.name);
        if self.shows_thread_ids { format!("{name} ({})", thread.tid) } else { name.into() }
    }

    /// The index into [`Self::threads`] of the choice that shows a thread.
    pub(super) fn choice_of(&self, thread: &SampledThread) -> u32 {
        self.threads.get_index_of(&self.name_of(thread)).unwrap_or(MOST_THREADS) as u32
    }

    pub(super) fn threads(&self) -> Vec<&String> {
        self.threads.iter().collect()
    }
}
