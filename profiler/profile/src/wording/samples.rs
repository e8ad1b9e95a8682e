//! Findings about how the samples came out.

use std::path::Path;

use jitperf_code::text::counted;
use jitperf_engine::{Backing, Census};
use jitperf_perf_data::{Attr, Schema};
use jitperf_target::contents;

use super::of_engine;
use crate::summary::share;
use crate::{Finding, Summary};

/// The most stack that fits in a sample.
const LARGEST_COPY: u64 = 65528;

/// `schema` is that of the samples as they came to the engine.
pub fn summarise(mut census: Census, recording: &Path, schema: &Schema) -> Summary {
    let mut findings: Vec<_> = census.findings.drain(..).map(of_engine).collect();
    let samples = Samples { census: &census, recording, attrs: schema.attrs() };
    findings.extend(
        samples
            .in_missing_files()
            .chain(samples.about_names())
            .chain(samples.about_runtimes())
            .chain(samples.about_stacks())
            .chain(samples.about_the_rest()),
    );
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
        findings,
    }
}

struct Samples<'a> {
    census: &'a Census,
    recording: &'a Path,
    attrs: &'a [Attr],
}

impl Samples<'_> {
    /// A finding about some of the samples. Under 1% of them is no fault: any run has a few odd ones.
    fn about(&self, count: u64, what: &str, remedy: impl Into<String>) -> Option<Finding> {
        let total = self.census.samples;
        let cause = format!("{} of samples ({count}) {what}", share(count, total));
        (count > 0).then(|| Finding {
            is_fault: count * 100 >= total,
            ..Finding::fault(self.recording, cause, remedy)
        })
    }

    fn in_missing_files(&self) -> impl Iterator<Item = Finding> {
        self.census.in_missing_files.iter().filter_map(|((path, backing), &count)| {
            // Runtimes map snapshots of compiled code from files of their own formats.
            let is_snapshot = contents::read(path).is_ok_and(|contents| !contents.starts_with(b"\x7fELF"));
            let (state, remedy) = match backing {
                _ if is_snapshot => {
                    ("is not ELF and whose code was not logged", "have the runtime log the code in it")
                }
                Backing::Image => (
                    "is missing",
                    "keep the .jit directory beside the recording, or convert the original again",
                ),
                _ => (
                    "is missing or has changed",
                    "give --symfs the recorded version, or use `jitperf archive` where it was recorded",
                ),
            };
            let finding = self.about(count, &format!("pass through this file, which {state}"), remedy)?;
            Some(Finding { file: path.clone(), is_fault: finding.is_fault && !is_snapshot, ..finding })
        })
    }

    fn about_names(&self) -> impl Iterator<Item = Finding> {
        let stripped = self.census.without_symbols.iter().filter_map(|(path, &count)| {
            let remedy = "install its debug symbols, or use a build that is not stripped";
            let finding = self.about(count, "are in functions of this file that have no symbol", remedy)?;
            Some(Finding { file: path.clone(), ..finding })
        });
        let unnamed = self.about(
            self.census.placeholders,
            "pass through JIT code that the runtime did not name",
            "switch on its jitdump, its perf map or its debug info; docs/runtimes.md has each runtime's setting",
        );
        stripped.chain(unnamed)
    }

    fn about_runtimes(&self) -> impl Iterator<Item = Finding> {
        self.census.gaps.iter().filter_map(|(gap, &count)| {
            let is_fault =
                gap.fault_from_percent.is_some_and(|percent| count * 100 >= percent * self.census.samples);
            Some(Finding { is_fault, ..self.about(count, gap.what, gap.remedy)? })
        })
    }

    fn about_stacks(&self) -> impl Iterator<Item = Finding> {
        let Census { samples, with_stack, whole, cut_short, foreign, deepest_cut, ended_by_runtime, .. } =
            *self.census;
        let (depth, cut_remedy) = match self.attrs.iter().map(|attr| u64::from(attr.stack_size())).max() {
            None | Some(0) => (
                "what was".to_owned(),
                "record with a larger stack size, unless it had the largest".to_owned(),
            ),
            Some(copied @ LARGEST_COPY..) => {
                (format!("the {copied} bytes"), "none: a sample holds no more than this".to_owned())
            }
            Some(copied) => {
                let size = deepest_cut.clamp(copied + 1, LARGEST_COPY).next_power_of_two().min(LARGEST_COPY);
                let remedy = format!(
                    "record with `--call-graph dwarf,{size}` (jitperf record: `--stack-size {size}`)"
                );
                (format!("the {copied} bytes"), remedy)
            }
        };
        let cut = self.about(
            cut_short,
            &format!("are cut short: their stacks are deeper than {depth} recorded"),
            cut_remedy,
        );
        let ends_early = with_stack - whole - cut_short - ended_by_runtime;
        let lost = self.about(
            ends_early,
            "have stacks that end before the root",
            "log unwind info for the code in which they end",
        );
        let lost = lost.map(|lost| Finding { is_fault: ends_early * 20 >= samples, ..lost });
        let none = (samples > 0 && with_stack + foreign == 0).then(|| {
            let cause =
                "the samples hold no copy of the stack, so their call chains are as the kernel gave them";
            Finding::quirk(self.recording, cause, "for whole stacks, record with `--call-graph dwarf`")
        });
        let foreign = self.about(
            foreign,
            "are from a CPU that jitperf cannot unwind",
            "convert with --keep-stacks, and let perf unwind them",
        );
        [cut, lost, foreign, none].into_iter().flatten()
    }

    fn about_the_rest(&self) -> impl Iterator<Item = Finding> {
        let Census { unlogged, early, lost, throttled, .. } = *self.census;
        let unlogged = self.about(
            unlogged,
            "are in generated code that no dump or perf map names",
            "have the runtime write a jitdump or a perf map, as docs/runtimes.md shows for each; if a dump has no marker, name it with --dump",
        );
        let early = self.about(
            early,
            "were named after code that was logged just after them",
            "log code before running it",
        );
        let lost = (lost > 0).then(|| {
            Finding::fault(
                self.recording,
                format!("{} lost while recording: the kernel's buffer was full", counted(lost, "record")),
                "record at a lower frequency, or with a larger buffer (`ulimit -l`, and perf's `-m`)",
            )
        });
        let throttled = (throttled > 0).then(|| {
            Finding::fault(
                self.recording,
                format!(
                    "the kernel throttled sampling {}, so samples are missing",
                    counted(throttled, "time")
                ),
                "record at a frequency well below kernel.perf_event_max_sample_rate",
            )
        });
        [unlogged, early.map(|early| Finding { is_fault: false, ..early }), lost, throttled]
            .into_iter()
            .flatten()
    }
}
