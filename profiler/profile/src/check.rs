//! Says what is wrong with a recording, a dump or a perf map.

use std::fmt;
use std::io::Read;
use std::path::Path;

use jitperf_code::text::{counted, printable_path};
use jitperf_code::{CodeLog, DumpReader, Effect, PerfMapReader, Tally};
use jitperf_engine::Problem;
use jitperf_perf_data::{MAGIC, Recording};
use jitperf_target::contents::open_regular;

use crate::error::{InFile, Result};
use crate::{Error, Finding, ReadOptions, wording};

/// The result of [`check`]. It displays as each finding, then the figures.
#[derive(Clone, Debug)]
pub struct Checked {
    /// The faults and quirks.
    pub findings: Vec<Finding>,
    /// One line on what the file holds.
    pub figures: String,
}

impl Checked {
    /// Whether any finding is a fault.
    pub fn has_faults(&self) -> bool {
        self.findings.iter().any(|finding| finding.is_fault)
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{}: {finding}", if finding.is_fault { "fault" } else { "warning" })?;
        }
        let faults = self.findings.iter().filter(|finding| finding.is_fault).count();
        write!(
            f,
            "{}\n{}",
            self.figures,
            if faults == 0 { "no faults".to_owned() } else { counted(faults as u64, "fault") }
        )
    }
}

/// Checks a dump, a perf map, or a recording with the dumps and binaries that it refers to.
pub fn check(path: &Path, options: &ReadOptions) -> Result<Checked> {
    let mut start = Vec::new();
    if path.is_file() {
        open_regular(path).and_then(|file| file.take(8).read_to_end(&mut start)).in_file(path)?;
    }
    let has_extension =
        |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    let is_dump =
        start.starts_with(b"DTiJ") || start.starts_with(b"JiTD") || (has_extension("dump") && start != MAGIC);
    let (findings, figures) = if is_dump && path.is_file() {
        check_dump(path)
    } else if has_extension("map") && start != MAGIC {
        let bytes = open_regular(path).and_then(|file| PerfMapReader::contents(&file)).in_file(path)?;
        let (mut map, functions) = PerfMapReader::whole(path, &bytes, 0);
        let findings = map.take_findings().into_iter().map(wording::of_log).collect();
        (findings, counted(functions.len() as u64, "function"))
    } else {
        let recording = Recording::open(path)?;
        let replay = options.replay(&recording)?;
        let census = replay.run(false, &mut (), options.reporter("unwinding"), |()| Ok::<_, Error>(()))?;
        let summary = wording::summarise(census, &recording.path, &recording.schema);
        let figures = summary.figures();
        (summary.findings, figures)
    };
    Ok(Checked { findings, figures: format!("{}: {figures}", printable_path(path)) })
}

fn check_dump(path: &Path) -> (Vec<Finding>, String) {
    let (mut dump, changes) = match DumpReader::whole(path, 0) {
        Ok(dump) => dump,
        Err(finding) => {
            let remedy = "let the program exit normally, and check that this is its dump".into();
            return (vec![Finding { remedy, ..wording::of_log(finding) }], "unreadable".into());
        }
    };
    let (mut functions, mut with_lines, mut with_rules) = (0, 0, 0);
    let (mut zeros, mut unusable, mut wrong) = <(Tally, Tally, Tally)>::default();
    let (mut with_inlines, mut bad_inlines) = (0, Tally::default());
    let (mut first_unusable, mut first_wrong, mut first_bad_inlines) = (None, None, None);
    for change in changes.into_iter().filter(|change| change.effect.is_function()) {
        let Effect::Load { function, .. } = change.effect else { continue };
        let Some((_, load, tables)) = function.place_in_dump() else { continue };
        functions += 1;
        with_lines += u64::from(!function.lines().is_empty());
        with_inlines += u64::from(function.has_inlines());
        if let Some((offset, error)) = function.inline_fault() {
            bad_inlines.add(offset);
            first_bad_inlines.get_or_insert_with(|| (function.name().into_owned(), error));
        }
        if function.size > 0 && function.code().iter().all(|&byte| byte == 0) {
            zeros.add(load);
        }
        match function.producer_rules() {
            Some(Ok(_)) => with_rules += 1,
            Some(Err(problem)) => {
                unusable.add(tables.unwrap_or(load));
                first_unusable.get_or_insert(problem);
                continue;
            }
            None => continue,
        }
        if let Some(code_offset) = function.contradiction() {
            wrong.add(tables.unwrap_or(load));
            first_wrong.get_or_insert_with(|| (function.name().into_owned(), code_offset));
        }
    }
    let more = [
        zeros.finding(path, Problem::BlankCode),
        first_unusable.and_then(|first| {
            unusable.finding(path, |functions| Problem::UnusableRules { functions, first })
        }),
        first_wrong.and_then(|(name, code_offset)| {
            wrong.finding(path, |functions| Problem::WrongRules { functions, name, code_offset })
        }),
        first_bad_inlines.and_then(|(name, error)| {
            bad_inlines.finding(path, |functions| Problem::UnusableInlines { functions, name, error })
        }),
    ];
    let of_log = dump.take_findings().into_iter().map(wording::of_log);
    let findings = of_log.chain(more.into_iter().flatten().map(wording::of_engine)).collect();
    let functions = counted(functions, "function");
    let inlines =
        if with_inlines > 0 { format!(", {with_inlines} with inlined calls") } else { String::new() };
    (
        findings,
        format!("{functions}, {with_lines} with source lines, {with_rules} with unwind rules{inlines}"),
    )
}
