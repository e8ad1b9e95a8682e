//! What the user gets besides the recording: a flame graph and a summary.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jitperf_report::{Format, Report};

use crate::analysis::Recorded;
use crate::{Messages, Options, Size};

/// The number of functions in the summary.
const HOTTEST: usize = 5;

fn flamegraph_path(options: &Options) -> PathBuf {
    options.flamegraph.clone().unwrap_or_else(|| options.output.with_added_extension("svg"))
}

/// Refuses outputs that would fail, or do harm, only after the program has run.
pub(crate) fn check_outputs(options: &Options) -> Result<()> {
    let (output, flamegraph) = (&options.output, flamegraph_path(options));
    let is_file = fs::metadata(output).map_or(output.file_name().is_some(), |found| found.is_file());
    ensure!(
        is_file && output != "-",
        "the recording must be a regular file, which {} is not",
        output.display()
    );
    ensure!(flamegraph != *output, "the flame graph and the recording need different names");
    let has_place = std::path::absolute(&flamegraph)?.parent().is_some_and(Path::is_dir);
    ensure!(
        has_place && !flamegraph.is_dir(),
        "cannot write {}: no such folder, or it is one",
        flamegraph.display()
    );
    Ok(())
}

/// The program has run, so its exit status counts for more than a failure here.
pub(crate) fn report(
    Recorded { stacks, summary, failure, .. }: &Recorded,
    options: &Options,
    messages: &mut Messages,
) {
    let (output, flamegraph) = (&options.output, flamegraph_path(options));
    failure
        .iter()
        .for_each(|error| messages.warn(format_args!("the last samples could not be written: {error:#}")));
    messages.show(format_args!("\n{summary}"));

    let mut view = jitperf_report::Options::default();
    let drawn =
        Report::of_stacks(Cow::Borrowed(stacks), &view).and_then(|it| it.save(Format::Svg, &flamegraph));
    view.rows = HOTTEST;
    let mut top = Vec::new();
    let _ = Report::of_stacks(Cow::Borrowed(stacks), &view).map(|it| it.write(Format::Top, &mut top));
    let (top, size) =
        (String::from_utf8_lossy(&top), Size(fs::metadata(output).map_or(0, |file| file.len())));
    messages.show(format_args!("{top}\nrecording: {} ({size})", output.display()));
    match drawn {
        Ok(()) => messages.show(format_args!("flame graph: {} (open it in a browser)", flamegraph.display())),
        Err(error) => messages.warn(error),
    }
}
