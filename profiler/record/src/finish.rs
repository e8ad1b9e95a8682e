//! Turns the raw recording into what the user keeps: a perf.data, a flame graph and a summary.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jitperf_profile::Profile;
use jitperf_report::{Format, Report};

use crate::{Options, Progress, Size};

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

pub(crate) fn convert(raw: &Path, options: &Options, progress: &mut Progress) -> Result<()> {
    if fs::metadata(&options.output).is_ok_and(|earlier| earlier.len() > 0) {
        jitperf_profile::keep_previous(&options.output)?;
    }
    let mut summary = jitperf_profile::inject(raw, &options.output, &options.conversion)?;
    for fault in summary.findings.iter_mut().filter(|finding| finding.is_fault) {
        // The user never sees the raw file.
        if fault.file == raw {
            (fault.file, fault.offset) = (options.output.clone(), None);
        }
    }
    progress.show(format_args!("\n{summary}"));
    Ok(())
}

pub(crate) fn report(options: &Options, progress: &mut Progress) -> Result<()> {
    let (output, flamegraph) = (&options.output, flamegraph_path(options));
    let (profile, _) = Profile::read(output, &options.conversion, false)?;
    let mut view = jitperf_report::Options::default();
    Report::new(&profile, &view)?.save(Format::Svg, &flamegraph)?;

    (view.rows, view.fold_interpreter) = (HOTTEST, true);
    let mut top = Vec::new();
    Report::new(&profile, &view)?.write(Format::Top, &mut top)?;
    let (top, size) = (String::from_utf8_lossy(&top), Size(fs::metadata(output)?.len()));
    progress.show(format_args!("{top}\nrecording: {} ({size})", output.display()));
    progress.show(format_args!("flame graph: {} (open it in a browser)", flamegraph.display()));
    Ok(())
}
