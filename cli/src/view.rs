//! The arguments of every subcommand that shows a profile.

use std::path::{Path, PathBuf};

use jitperf_report::{Input, Report, ReportOptions};
use jitperf_stacks::{Stacks, State, TimeBound, Wanted, Window};

use crate::input::FileArgs;
use crate::time::time_bound;

/// Which samples to show, and how.
#[derive(clap::Args)]
pub(crate) struct ViewArgs {
    /// Show every frame, under the name that it was logged with
    #[arg(long)]
    all_frames: bool,
    /// Only samples with this function on their stack; may be repeated
    #[arg(long, value_name = "FUNCTION")]
    focus: Vec<String>,
    /// No samples with this function on their stack; may be repeated
    #[arg(long, value_name = "FUNCTION")]
    ignore: Vec<String>,
    /// Which time to count, if waiting was recorded
    #[arg(long, default_value = "both")]
    state: StateChoice,
    /// Count the waiting of threads that do nothing else
    #[arg(long)]
    idle: bool,
    /// Sort functions by their own time, or with their callees'
    #[arg(short, long, default_value = "self", value_parser = ["self", "total"])]
    sort: String,
    /// The most rows in each table
    #[arg(short = 'n', long, value_name = "N", default_value_t = ReportOptions::default().rows)]
    rows: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StateChoice {
    Both,
    Running,
    Waiting,
    Blocked,
    Preempted,
    /// The time for which tasks were suspended
    Awaiting,
    /// The stacks that held a lock, by how long others waited for it
    Holding,
}

impl ViewArgs {
    pub(crate) fn into_options(self) -> ReportOptions {
        let states = match self.state {
            StateChoice::Both => vec![],
            StateChoice::Running => vec![State::Running],
            StateChoice::Waiting => vec![State::Blocked, State::Preempted],
            StateChoice::Blocked => vec![State::Blocked],
            StateChoice::Preempted => vec![State::Preempted],
            StateChoice::Awaiting => vec![State::Awaiting],
            StateChoice::Holding => vec![State::Holding],
        };
        ReportOptions {
            states,
            idle: self.idle,
            focus: self.focus,
            ignore: self.ignore,
            all_frames: self.all_frames,
            sort_by_total: self.sort == "total",
            rows: self.rows,
            ..ReportOptions::default()
        }
    }
}

/// A view of something that was recorded earlier.
#[derive(clap::Args)]
pub(crate) struct RecordedViewArgs {
    #[command(flatten)]
    view: ViewArgs,
    /// Only processes with this id or name; may be repeated
    #[arg(short, long, visible_alias = "pid", value_name = "PID|NAME")]
    process: Vec<String>,
    /// Only threads with this id or name; may be repeated
    #[arg(short, long, visible_alias = "tid", value_name = "TID|NAME")]
    thread: Vec<String>,
    /// Only tasks with this name, in which * is any text, and the tasks that they await; may be repeated
    #[arg(long, value_name = "NAME")]
    task: Vec<String>,
    /// The event to show, if the recording has several [default: the first]
    #[arg(short, long)]
    event: Option<String>,
    /// Only samples from this time on: 1.5 or 2m from the start, '10m ago', or 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time_bound)]
    from: Option<TimeBound>,
    /// Only samples before this time
    #[arg(long, value_name = "TIME", value_parser = time_bound)]
    to: Option<TimeBound>,
    /// Where else to look for source files and source maps; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    #[command(flatten)]
    files: FileArgs,
}

/// Reads the stacks of a recording or of pprof files, and prints their summary.
pub(crate) struct InputReader {
    files: jitperf_profile::ReadOptions,
    pub(crate) window: Window,
}

impl RecordedViewArgs {
    pub(crate) fn into_parts(self) -> (InputReader, ReportOptions) {
        let files = self.files.into_options();
        let mut options = self.view.into_options();
        options.processes = self.process;
        options.threads = self.thread;
        options.tasks = self.task;
        options.event = self.event;
        options.source_directories = self.source_dir.into_iter().chain(files.symfs.clone()).collect();
        (InputReader { files, window: Window { from: self.from, to: self.to } }, options)
    }
}

impl InputReader {
    pub(crate) fn read(&self, path: &Path, wanted: Wanted) -> anyhow::Result<Stacks> {
        let input = Input::read(path, &self.files, Wanted { window: self.window, ..wanted })?;
        crate::progress::clear();
        eprintln!("{}", input.summary);
        Ok(input.stacks)
    }
}

/// Prints the warnings of the reports, each only once.
pub(crate) fn warn(reports: &[&Report]) {
    let mut warnings: Vec<_> = reports.iter().flat_map(|report| report.warnings()).collect();
    warnings.sort();
    warnings.dedup();
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
}
