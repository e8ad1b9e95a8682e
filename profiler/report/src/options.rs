use std::path::PathBuf;
use std::sync::Arc;

use jitperf_stacks::State;

use crate::sources::SourceMaps;

/// What a report covers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Only the processes with these ids or names. Empty means all.
    pub processes: Vec<String>,
    /// Only the threads with these ids or names. Empty means all.
    pub threads: Vec<String>,
    /// The event to report on. By default, the first that has samples.
    pub event: Option<String>,
    /// Shows every frame under the name that it was logged with. Otherwise the table and the flame graph show the
    /// program's own functions, and charge its runtime's time to them.
    pub all_frames: bool,
    /// As `all_frames`, but without the runtime's frames that lead to JIT frames.
    pub fold_interpreter: bool,
    /// The most rows in each table of [`Format::Top`](crate::Format::Top).
    pub rows: usize,
    /// The heading. By default, the name of the busiest process.
    pub title: Option<String>,
    /// For jitperf's own crates; no part of the stable interface.
    #[doc(hidden)]
    pub query: Query,
}

impl Default for Options {
    fn default() -> Self {
        let (processes, threads, event, title, query) = Default::default();
        Self { processes, threads, event, all_frames: false, fold_interpreter: false, rows: 25, title, query }
    }
}

/// What the command line can ask besides.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Query {
    /// Shows the program's own functions in every format.
    pub own_frames: bool,
    /// Only samples with one of these functions on their stack. Empty means all.
    pub focus: Vec<String>,
    /// No samples with one of these functions on their stack.
    pub ignore: Vec<String>,
    /// Ends each stack at this function.
    pub callers: Option<String>,
    /// Starts each stack at this function.
    pub callees: Option<String>,
    /// Sorts functions by their time with their callees'.
    pub sort_by_total: bool,
    /// Empty means all.
    pub states: Vec<State>,
    /// Counts the waiting of threads that do nothing else.
    pub idle: bool,
    /// Gives a pprof the columns for waiting even if it has none, so that it can be merged with others.
    pub has_waits: bool,
    /// Where else to look for source files.
    pub source_directories: Vec<PathBuf>,
    /// Kept from one report to the next, since a live view makes many.
    pub(crate) source_maps: Arc<SourceMaps>,
}
