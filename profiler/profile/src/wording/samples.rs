//! Findings about how the samples came out.

use std::path::Path;

use jitperf_code::text::counted;
use jitperf_engine::{Backing, Census, EarlyEnd};
use jitperf_perf_data::{Attr, Schema};
use jitperf_target::contents;

use super::of_engine;
use crate::summary::share;
use crate::{Finding, Summary};

/// The most stack that fits in a sample.
const LARGEST_COPY: u64 = 65528;

/// `schema` is that of the samples as they came to the engine.
pub fn summarise(mut census: Census, recording: &Path, schema: &Schema) -> Summary {
    let findings = census.findings.drain(..).map(of_engine).collect();
    let mut list = FindingList { census: &census, recording, findings };
    list.add_missing_files();
    list.add_missing_names();
    list.add_gaps_of_runtimes();
    list.add_incomplete_stacks(schema.attrs());
    list.add_unlogged_code();
    list.add_missing_samples();
    list.add_unsampled_time();
    Summary {
        samples: census.samples,
        named: census.named,
        with_stack: census.with_stack,
        whole: census.whole,
        cut_short: census.cut_short,
        by_frame_pointer: census.by_frame_pointer,
        inferred: census.inferred,
        deepest: census.deepest,
        lost: census.lost,
        functions: census.functions,
        findings: list.findings,
    }
}

/// From which share of the samples on a finding is a fault.
#[derive(Clone, Copy)]
enum FaultFrom {
    Percent(u64),
    Never,
}

/// Any run has a few odd samples.
const USUALLY: FaultFrom = FaultFrom::Percent(1);

struct FindingList<'a> {
    census: &'a Census,
    recording: &'a Path,
    findings: Vec<Finding>,
}

impl FindingList<'_> {
    /// Adds a finding about `count` samples of the recording, unless there are none. `what` continues "N of samples".
    fn add(&mut self, count: u64, fault_from: FaultFrom, what: &str, remedy: &str) {
        self.add_for_file(self.recording, count, fault_from, what, remedy);
    }

    fn add_for_file(&mut self, file: &Path, count: u64, fault_from: FaultFrom, what: &str, remedy: &str) {
        if count == 0 {
            return;
        }
        let total = self.census.samples;
        let is_fault = match fault_from {
            FaultFrom::Percent(percent) => count * 100 >= percent * total,
            FaultFrom::Never => false,
        };
        let cause = format!("{} of samples ({count}) {what}", share(count, total));
        self.findings.push(Finding { is_fault, ..Finding::fault(file, cause, remedy) });
    }

    fn add_missing_files(&mut self) {
        for ((path, backing), &count) in &self.census.in_missing_files {
            // Runtimes map snapshots of compiled code from files of their own formats.
            let is_snapshot = contents::read(path).is_ok_and(|contents| !contents.starts_with(b"\x7fELF"));
            let (state, remedy) = if is_snapshot {
                ("is not ELF and whose code was not logged", "have the runtime log the code in it")
            } else if *backing == Backing::Image {
                ("is missing", "keep the .jit directory beside the recording, or convert the original again")
            } else {
                (
                    "is missing or has changed",
                    "give --symfs the recorded version, or use `jitperf archive` where it was recorded",
                )
            };
            self.add_for_file(
                path,
                count,
                USUALLY,
                &format!("pass through this file, which {state}"),
                remedy,
            );
        }
    }

    fn add_missing_names(&mut self) {
        for (path, &count) in &self.census.without_symbols {
            let remedy = "install its debug symbols, or use a build that is not stripped";
            self.add_for_file(
                path,
                count,
                USUALLY,
                "are in functions of this file that have no symbol",
                remedy,
            );
        }
        self.add(
            self.census.placeholders,
            USUALLY,
            "pass through JIT code that the runtime did not name",
            "switch on its jitdump, its perf map or its debug info; docs/runtimes.md has each runtime's setting",
        );
    }

    fn add_gaps_of_runtimes(&mut self) {
        for (gap, &count) in &self.census.gaps {
            let fault_from = gap.fault_from_percent.map_or(FaultFrom::Never, FaultFrom::Percent);
            self.add(count, fault_from, gap.what, gap.remedy);
        }
    }

    fn add_incomplete_stacks(&mut self, attrs: &[Attr]) {
        let Census { samples, with_stack, foreign, .. } = *self.census;
        self.add_cut_stacks(attrs);
        for (end, &count) in &self.census.early_ends {
            let (fault_from, what, remedy) = match end {
                EarlyEnd::Uncaught => (
                    FaultFrom::Never,
                    "are waits whose stacks were not caught, and are the row [unknown]",
                    "record on a machine that has a CPU to spare for the recorder",
                ),
                EarlyEnd::InOwnVm => (
                    FaultFrom::Percent(5),
                    "have stacks that end before the root, in generated code",
                    "if the VM is yours, log unwind info for that code",
                ),
                EarlyEnd::Elsewhere => (
                    FaultFrom::Percent(5),
                    "have stacks that end before the root",
                    "their own time is right, and their callers' totals are too low; \
                     `jitperf report --all-frames --callees truncated` shows where they end",
                ),
            };
            self.add(count, fault_from, what, remedy);
        }
        self.add(
            foreign,
            USUALLY,
            "are from a CPU that jitperf cannot unwind",
            "convert with --keep-stacks, and let perf unwind them",
        );
        if samples > 0 && with_stack + foreign == 0 {
            let cause =
                "the samples hold no copy of the stack, so their call chains are as the kernel gave them";
            let remedy = "for whole stacks, record with `--call-graph dwarf`";
            self.findings.push(Finding::quirk(self.recording, cause, remedy));
        }
    }

    fn add_cut_stacks(&mut self, attrs: &[Attr]) {
        let copied = attrs.iter().map(|attr| u64::from(attr.stack_size())).max().unwrap_or(0);
        let remedy = if copied == 0 {
            // A converted recording does not say how large its copies were.
            "record with a larger stack size, unless it had the largest".to_owned()
        } else if copied >= LARGEST_COPY {
            "perf copies no more; timers copy up to 1 MiB, though not of a goroutine or a fiber".to_owned()
        } else {
            let needed = self.census.deepest_cut.clamp(copied + 1, LARGEST_COPY);
            let size = needed.next_power_of_two().min(LARGEST_COPY);
            format!("record with `--call-graph dwarf,{size}` (jitperf record: `--stack-size {size}`)")
        };
        let depth = if copied == 0 { "what was".to_owned() } else { format!("the {copied} bytes") };
        let what = format!("are cut short: their stacks are deeper than {depth} recorded");
        self.add(self.census.cut_short, USUALLY, &what, &remedy);
    }

    fn add_unlogged_code(&mut self) {
        self.add(
            self.census.unlogged,
            USUALLY,
            "are in generated code that no dump or perf map names",
            "have the runtime write a jitdump or a perf map, as docs/runtimes.md shows for each; if a dump has no marker, name it with --dump",
        );
        self.add(
            self.census.early,
            FaultFrom::Never,
            "were named after code that was logged just after them",
            "log code before running it",
        );
    }

    fn add_unsampled_time(&mut self) {
        const FAULT_FROM_PERCENT: u64 = 10;
        let Census { sampled_weight, unsampled_weight, lost, .. } = *self.census;
        // Lost records explain the row, and have a finding of their own.
        if unsampled_weight == 0 || lost > 0 {
            return;
        }
        let total = sampled_weight.saturating_add(unsampled_weight);
        let cause = format!(
            "{} of the CPU time has no sample, and is the row [unsampled]",
            share(unsampled_weight, total)
        );
        let remedy = "docs/sources.md has the usual causes; perf and timers together, where both can be had, miss the least";
        let is_fault = unsampled_weight >= total / 100 * FAULT_FROM_PERCENT;
        self.findings.push(Finding { is_fault, ..Finding::fault(self.recording, cause, remedy) });
    }

    fn add_missing_samples(&mut self) {
        let Census { lost, throttled, .. } = *self.census;
        if lost > 0 {
            let cause =
                format!("{} lost while recording: the kernel's buffer was full", counted(lost, "record"));
            let remedy =
                "record at a lower frequency, or with a larger buffer (`ulimit -l`, and perf's `-m`)";
            self.findings.push(Finding::fault(self.recording, cause, remedy));
        }
        if throttled > 0 {
            let times = counted(throttled, "time");
            let cause = format!("the kernel throttled sampling {times}, so samples are missing");
            let remedy = "record at a frequency well below kernel.perf_event_max_sample_rate";
            self.findings.push(Finding::fault(self.recording, cause, remedy));
        }
    }
}
