//! What the user asks of a report.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jitperf_stacks::State;

use crate::{Format, Shape, SourceMaps};

/// Which samples a report covers, and how it shows them.
#[derive(Clone, Debug)]
pub struct ReportOptions {
    /// Only the processes with these ids or names. Empty means all.
    pub processes: Vec<String>,
    /// Only the threads with these ids or names. Empty means all.
    pub threads: Vec<String>,
    /// Only the tasks with these names, and the tasks that those await. A `*` stands for any text. Empty means all.
    pub tasks: Vec<String>,
    /// The event to report on. By default, the first that has samples.
    pub event: Option<String>,
    /// Only the samples in these states. Empty means the states of threads, in which each thread's time counts once.
    pub states: Vec<State>,
    /// Counts the waiting of threads that do nothing else.
    pub idle: bool,
    /// Only samples with one of these functions on their stack. Empty means all.
    pub focus: Vec<String>,
    /// No samples with one of these functions on their stack.
    pub ignore: Vec<String>,

    /// Shows the program's own functions, and charges its runtime's time to them, whatever the format.
    pub own_frames: bool,
    /// Shows every frame under the name that it was logged with. This overrides `own_frames`.
    pub all_frames: bool,
    /// As `all_frames`, but without the runtime's frames that lead to JIT frames. This overrides both.
    pub fold_interpreter: bool,
    /// Ends each stack at this function.
    pub callers: Option<String>,
    /// Starts each stack at this function.
    pub callees: Option<String>,

    /// What the tables have rows for.
    pub subject: Subject,
    /// Sorts functions by their total time, which includes their callees'.
    pub sort_by_total: bool,
    /// The most rows in each table.
    pub rows: usize,
    /// The heading. By default, the name of the busiest process.
    pub title: Option<String>,
    /// Gives a pprof the columns for waiting even if no sample waits, so that it can be merged with others.
    pub has_waits: bool,

    /// Where else to look for source files.
    pub source_directories: Vec<PathBuf>,
    /// The source maps that have been read. Reports share them, since a live view makes many reports.
    pub source_maps: Arc<SourceMaps>,
}

/// What the tables of a report are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Functions and lines, and the calls in tasks and the holders of locks if there are any.
    Functions,
    /// Each thread's time in each state.
    Threads,
    /// The same for tasks, by their names.
    Tasks,
    /// The stalls of event loops. Their stacks need [`Keep::EachSample`](jitperf_stacks::Keep).
    Stalls {
        /// Shorter ones are left out.
        threshold: Duration,
    },
}

impl Subject {
    /// The threshold of stalls, unless the user gives one.
    pub const USUAL_THRESHOLD: Duration = Duration::from_millis(50);
}

impl Default for ReportOptions {
    fn default() -> Self {
        Self {
            processes: Vec::new(),
            threads: Vec::new(),
            tasks: Vec::new(),
            event: None,
            states: Vec::new(),
            idle: false,
            focus: Vec::new(),
            ignore: Vec::new(),
            own_frames: false,
            all_frames: false,
            fold_interpreter: false,
            callers: None,
            callees: None,
            subject: Subject::Functions,
            sort_by_total: false,
            rows: 25,
            title: None,
            has_waits: false,
            source_directories: Vec::new(),
            source_maps: Arc::default(),
        }
    }
}

impl ReportOptions {
    /// The values of the options that choose samples by a function.
    pub(crate) fn chosen_functions(&self) -> impl Iterator<Item = &String> {
        self.focus.iter().chain(&self.callers).chain(&self.callees)
    }

    pub(crate) fn names_functions(&self) -> bool {
        self.chosen_functions().next().is_some()
    }

    /// Which frames a report in this format shows.
    pub(crate) fn shape(&self, format: Format) -> Shape {
        if self.fold_interpreter {
            Shape::WithoutInterpreter
        } else if self.all_frames {
            Shape::All
        } else if self.own_frames {
            Shape::Own
        } else {
            format.spec().default_shape
        }
    }
}
