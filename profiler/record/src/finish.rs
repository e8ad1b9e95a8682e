//! What the user gets besides the recording: a flame graph and a summary.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use jitperf_report::{Format, Report};
use jitperf_stacks::Frame;

use crate::analysis::Recorded;
use crate::outputs::Outputs;
use crate::{Messages, Size};

/// The number of functions in the summary.
const HOTTEST: usize = 5;

/// Shows the summary, draws the flame graph, and returns the recording's path.
///
/// An error replaces the program's exit status, so a flame graph that cannot be written gives only a warning.
pub(crate) fn report(recorded: &Recorded, outputs: &Outputs, messages: &mut Messages) -> Result<PathBuf> {
    if let Some(error) = &recorded.failure {
        messages.warn(format_args!("the last samples could not be written: {error:#}"));
    }
    messages.show(format_args!("\n{}", recorded.summary));
    let recording = outputs.secure(messages);

    let view = jitperf_report::ReportOptions { rows: HOTTEST, ..Default::default() };
    let report = Report::new(&recorded.stacks, &view)?;
    let drawn = outputs.flamegraph.draw(&report);
    let mut table = Vec::new();
    report.write(Format::Top, &mut table)?;
    let mut text = String::from_utf8_lossy(&table).into_owned();
    if recorded.stacks.has_folded_calls {
        text += &format!(
            "\nThis table and the flame graph fold {}. The recording has every frame.\n",
            Frame::RARE_CALLS
        );
    }
    if let Ok(path) = &recording {
        let size = Size(fs::metadata(path).map_or(0, |file| file.len()));
        text += &format!("\nrecording: {} ({size})", path.display());
    }
    messages.show(text);
    match drawn {
        Ok(()) => {
            let name = outputs.flamegraph.name.display();
            messages.show(format_args!("flame graph: {name} (open it in a browser)"));
        }
        Err(error) => messages.warn(format_args!("{error:#}")),
    }
    recording
}
