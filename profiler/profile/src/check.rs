//! Says what is wrong with a recording, a dump or a perf map.

use std::fmt;
use std::io::Read;
use std::path::Path;

use jitdump_format::InlineError;
use jitperf_code::text::{counted, printable_path};
use jitperf_code::{CodeLog, DumpReader, Effect, JitFunction, Occurrences, PerfMapReader};
use jitperf_engine::Problem;
use jitperf_perf_data::{MAGIC, Recording};
use jitperf_target::contents::open_regular;

use crate::error::{InFile, Result};
use crate::{Finding, ReadOptions, wording};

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
            let severity = if finding.is_fault { "fault" } else { "warning" };
            writeln!(f, "{severity}: {finding}")?;
        }
        writeln!(f, "{}", self.figures)?;
        match self.findings.iter().filter(|finding| finding.is_fault).count() {
            0 => f.write_str("no faults"),
            faults => f.write_str(&counted(faults as u64, "fault")),
        }
    }
}

/// Checks a dump, a perf map, or a recording with the dumps and binaries that it refers to.
pub fn check(path: &Path, options: &ReadOptions) -> Result<Checked> {
    let Checked { findings, figures } = match FileKind::of(path)? {
        FileKind::Dump => check_dump(path),
        FileKind::PerfMap => check_perf_map(path)?,
        FileKind::Recording => check_recording(path, options)?,
    };
    Ok(Checked { findings, figures: format!("{}: {figures}", printable_path(path)) })
}

enum FileKind {
    Dump,
    PerfMap,
    Recording,
}

impl FileKind {
    /// The first bytes decide. A perf map and a damaged dump have no magic number, so their names do.
    fn of(path: &Path) -> Result<Self> {
        let is_file = path.is_file();
        let mut start = Vec::new();
        if is_file {
            open_regular(path).and_then(|file| file.take(8).read_to_end(&mut start)).in_file(path)?;
        }
        let has_extension =
            |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
        Ok(if start == MAGIC {
            Self::Recording
        } else if start.starts_with(b"DTiJ")
            || start.starts_with(b"JiTD")
            || (is_file && has_extension("dump"))
        {
            Self::Dump
        } else if has_extension("map") {
            Self::PerfMap
        } else {
            Self::Recording
        })
    }
}

fn check_recording(path: &Path, options: &ReadOptions) -> Result<Checked> {
    let recording = Recording::open(path)?;
    let census = options.unwind(options.replay(&recording)?, &mut ());
    let summary = wording::summarise(census, &recording.path, &recording.schema);
    Ok(Checked { figures: summary.figures(), findings: summary.findings })
}

fn check_perf_map(path: &Path) -> Result<Checked> {
    let bytes = open_regular(path).and_then(|file| PerfMapReader::contents(&file)).in_file(path)?;
    let (mut map, functions) = PerfMapReader::whole(path, &bytes, 0);
    let findings = map.take_findings().into_iter().map(Finding::from).collect();
    Ok(Checked { findings, figures: counted(functions.len() as u64, "function") })
}

fn check_dump(path: &Path) -> Checked {
    let (mut dump, changes) = match DumpReader::whole(path, 0) {
        Ok(dump) => dump,
        Err(finding) => {
            let remedy = "let the program exit normally, and check that this is its dump".into();
            return Checked {
                findings: vec![Finding { remedy, ..finding.into() }],
                figures: "unreadable".into(),
            };
        }
    };
    let mut counts = FunctionCounts::default();
    for change in changes {
        if let Effect::Load { function, .. } = change.effect
            && !function.is_bytecode()
        {
            counts.add(&function);
        }
    }
    let figures = counts.figures();
    let mut findings: Vec<_> = dump.take_findings().into_iter().map(Finding::from).collect();
    findings.extend(counts.into_findings(path));
    Checked { findings, figures }
}

/// What a dump's functions have, and what is wrong with them. A finding describes the first function of its kind.
#[derive(Default)]
struct FunctionCounts {
    functions: u64,
    with_lines: u64,
    with_rules: u64,
    with_inlines: u64,
    blank_code: Occurrences,
    unusable_rules: Occurrences,
    first_rule_error: Option<jitperf_cfi::Error>,
    wrong_rules: Occurrences,
    /// The function's name, and the offset in its code.
    first_wrong_rule: Option<(String, u32)>,
    unusable_inlines: Occurrences,
    /// The function's name, and the error.
    first_inline_error: Option<(String, InlineError)>,
}

impl FunctionCounts {
    fn add(&mut self, function: &JitFunction) {
        let Some(place) = function.place_in_dump() else { return };
        self.functions += 1;
        self.with_lines += u64::from(!function.lines().is_empty());
        self.with_inlines += u64::from(function.has_inlines());
        if let Some((offset, error)) = function.inline_fault() {
            self.unusable_inlines.add(offset);
            self.first_inline_error.get_or_insert_with(|| (function.name().into_owned(), error));
        }
        if function.size > 0 && function.code().iter().all(|&byte| byte == 0) {
            self.blank_code.add(place.load);
        }
        let rules_offset = place.unwind.unwrap_or(place.load);
        match function.producer_rules() {
            Some(Ok(_)) => {
                self.with_rules += 1;
                if let Some(code_offset) = function.contradiction() {
                    self.wrong_rules.add(rules_offset);
                    self.first_wrong_rule.get_or_insert_with(|| (function.name().into_owned(), code_offset));
                }
            }
            Some(Err(error)) => {
                self.unusable_rules.add(rules_offset);
                self.first_rule_error.get_or_insert(error);
            }
            None => {}
        }
    }

    fn figures(&self) -> String {
        let Self { with_lines, with_rules, with_inlines, .. } = *self;
        let functions = counted(self.functions, "function");
        let mut text = format!("{functions}, {with_lines} with source lines, {with_rules} with unwind rules");
        if with_inlines > 0 {
            text += &format!(", {with_inlines} with inlined calls");
        }
        text
    }

    fn into_findings(self, path: &Path) -> impl Iterator<Item = Finding> {
        let mut findings = vec![self.blank_code.finding(path, Problem::BlankCode)];
        if let Some(first) = self.first_rule_error {
            findings.push(
                self.unusable_rules.finding(path, |functions| Problem::UnusableRules { functions, first }),
            );
        }
        if let Some((name, code_offset)) = self.first_wrong_rule {
            let problem = |functions| Problem::WrongRules { functions, name, code_offset };
            findings.push(self.wrong_rules.finding(path, problem));
        }
        if let Some((name, error)) = self.first_inline_error {
            let problem = |functions| Problem::UnusableInlines { functions, name, error };
            findings.push(self.unusable_inlines.finding(path, problem));
        }
        findings.into_iter().flatten().map(wording::of_engine)
    }
}
