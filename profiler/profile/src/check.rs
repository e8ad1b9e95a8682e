//! Says what is wrong with a recording, a dump or a perf map.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use crate::error::{InFile, Result};
use crate::jit::{DumpFile, PerfMap, contradiction_finding};
use crate::perf_data::MAGIC;
use crate::session::Session;
use crate::summary::Tally;
use crate::text::{counted, printable_path};
use crate::{Finding, Options};

/// The result of [`check`]. It displays as each finding, then the figures.
#[derive(Clone, Debug)]
#[non_exhaustive]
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
pub fn check(path: &Path, options: &Options) -> Result<Checked> {
    let mut start = Vec::new();
    if path.is_file() {
        File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).in_file(path)?;
    }
    let has_extension =
        |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    let is_dump =
        start.starts_with(b"DTiJ") || start.starts_with(b"JiTD") || (has_extension("dump") && start != MAGIC);
    let (findings, figures) = if is_dump && path.is_file() {
        check_dump(path)
    } else if has_extension("map") && start != MAGIC {
        let map = PerfMap::parse(path, fs::read(path).in_file(path)?);
        let figures = counted(map.function_count().into(), "function");
        (map.findings, figures)
    } else {
        let summary = Session::open(path, options)?.walk(|_| Ok(()))?.summary;
        let figures = summary.figures();
        (summary.findings, figures)
    };
    Ok(Checked { findings, figures: format!("{}: {figures}", printable_path(path)) })
}

fn check_dump(path: &Path) -> (Vec<Finding>, String) {
    let mut dump = match DumpFile::open(path) {
        Ok(dump) => dump,
        Err(error) => {
            return (
                vec![error.into_fault("let the program exit normally, and check that this is its dump")],
                "unreadable".into(),
            );
        }
    };
    let (mut with_lines, mut with_rules) = (0, 0);
    let (mut zeros, mut unusable, mut first_problem) = (Tally::default(), Tally::default(), None);
    let mut contradictions = Vec::new();
    for function in 0..dump.function_count() {
        with_lines += u64::from(!dump.lines(function).is_empty());
        if dump
            .load(function)
            .is_some_and(|load| !load.code.is_empty() && load.code.iter().all(|&byte| byte == 0))
        {
            zeros.add(dump.load_offset(function));
        }
        match dump.producer_rules(function) {
            Some(Ok(_)) => {
                with_rules += 1;
                contradictions.extend(
                    dump.analyse(function).and_then(|analysis| Some((function, analysis.contradiction?))),
                );
            }
            Some(Err(problem)) => {
                unusable.add(dump.unwind_offset(function));
                first_problem.get_or_insert(problem);
            }
            None => {}
        }
    }
    let more = [
        zeros.finding("function", |count| {
            Finding::quirk(path, format!("{count} whose code is all zeros, which rules out annotation and derived unwind rules"), "log code after writing it")
        }),
        first_problem.and_then(|problem| unusable.finding("function", |count| {
            let cause = format!("{count} whose unwind tables cannot be used, so that rules are derived from the code: {problem}");
            Finding::quirk(path, cause, "lay the tables out as perf expects, or log through jitperf's agent")
        })),
        contradictions.first().map(|&(function, offset)| contradiction_finding(&dump, function, offset, contradictions.len())),
    ];
    dump.findings.extend(more.into_iter().flatten());
    let functions = counted(dump.function_count().into(), "function");
    (dump.findings, format!("{functions}, {with_lines} with source lines, {with_rules} with unwind rules"))
}
