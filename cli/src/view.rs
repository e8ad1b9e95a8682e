//! The arguments of every subcommand that shows a profile.

use std::path::{Path, PathBuf};

use jitperf_report::{Input, Report, ReportOptions};
use jitperf_stacks::{Stacks, State, TimeBound, Wanted, Window};

use crate::input::Sources;
use crate::time::moment;

/// Which samples to show, and how.
#[derive(clap::Args)]
pub(crate) struct View {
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
    state: States,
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
enum States {
    Both,
    Running,
    Waiting,
    Blocked,
    Preempted,
}

impl View {
    pub(crate) fn into_options(self) -> ReportOptions {
        let states = match self.state {
            States::Both => vec![],
            States::Running => vec![State::Running],
            States::Waiting => vec![State::Blocked, State::Preempted],
            States::Blocked => vec![State::Blocked],
            States::Preempted => vec![State::Preempted],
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
pub(crate) struct RecordedView {
    #[command(flatten)]
    view: View,
    /// Only processes with this id or name; may be repeated
    #[arg(short, long, visible_alias = "pid", value_name = "PID|NAME")]
    process: Vec<String>,
    /// Only threads with this id or name; may be repeated
    #[arg(short, long, visible_alias = "tid", value_name = "TID|NAME")]
    thread: Vec<String>,
    /// The event to show, if the recording has several [default: the first]
    #[arg(short, long)]
    event: Option<String>,
    /// Only samples from this time on: 1.5 or 2m from the start, '10m ago', or 2026-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    from: Option<TimeBound>,
    /// Only samples before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    to: Option<TimeBound>,
    /// Where else to look for source files and source maps; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    #[command(flatten)]
    sources: Sources,
}

pub(crate) struct Reader {
    files: jitperf_profile::ReadOptions,
    pub(crate) window: Window,
}

impl RecordedView {
    pub(crate) fn into_parts(self) -> (Reader, ReportOptions) {
        let (mut options, files) = (self.view.into_options(), self.sources.into_options());
        options.processes = self.process;
        options.threads = self.thread;
        options.event = self.event;
        options.source_directories = self.source_dir.into_iter().chain(files.symfs.clone()).collect();
        (Reader { files, window: Window { from: self.from, to: self.to } }, options)
    }
}

impl Reader {
    pub(crate) fn read(&self, path: &Path, wanted: Wanted) -> anyhow::Result<Stacks> {
        let input = Input::read(path, &self.files, Wanted { window: self.window, ..wanted })?;
        crate::progress::clear();
        eprintln!("{}", input.summary);
        Ok(input.stacks)
    }
}

pub(crate) fn warn(reports: &[&Report]) {
    let mut warnings: Vec<_> = reports.iter().flat_map(|report| report.warnings()).collect();
    warnings.sort();
    warnings.dedup();
    warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
}
