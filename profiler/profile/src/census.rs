//! Counts how the samples came out, and works out why some did badly.

use crate::contents::Contents;
use crate::mapped_file::Backing;
use crate::perf_data::Sample;
use crate::session::Session;
use crate::summary::{Tally, share};
use crate::text::counted;
use crate::unwind::{Code, End, Stack};
use crate::{Finding, Summary};

/// The most stack that fits in a sample.
const LARGEST_COPY: u64 = 65528;

#[derive(Clone, Copy, Default)]
struct FileUse {
    /// The number of the last sample that was counted.
    last_sample: u64,
    reached: u64,
    /// Samples with a frame in this file that nothing describes.
    unnamed: u64,
}

pub(crate) struct Census<'a> {
    session: &'a Session,
    summary: Summary,
    files: Vec<FileUse>,
    /// Samples with a frame in JIT memory that nothing describes.
    unlogged: u64,
    /// Samples in code that was logged only afterwards.
    early: u64,
    /// Samples with registers of a CPU that cannot be unwound.
    foreign: u64,
    /// How much stack the deepest cut sample had, as far as the mappings tell.
    deepest_cut: u64,
    pub(crate) malformed: Tally,
}

impl<'a> Census<'a> {
    pub(crate) fn new(session: &'a Session) -> Self {
        let summary = Summary {
            lost: session.processes.lost,
            functions: session.jit.function_count(),
            ..Summary::default()
        };
        let files = vec![FileUse::default(); session.processes.files.len()];
        Self {
            session,
            summary,
            files,
            unlogged: 0,
            early: 0,
            foreign: 0,
            deepest_cut: 0,
            malformed: Tally::default(),
        }
    }

    pub(crate) fn count(&mut self, sample: &Sample<'_>, stack: &Stack<'_>) {
        let processes = &self.session.processes;
        let summary = &mut self.summary;
        summary.samples += 1;
        let (mut named, mut unlogged, mut early) = (true, false, false);
        for (depth, site) in stack.frames.iter().enumerate() {
            if let Code::Jit(hit) = &site.code {
                early |= hit.placement.time > sample.time;
                continue;
            }
            let is_unknown = matches!(site.code, Code::Unknown);
            // The kernel's walk by frame pointers usually ends in a stray value, which is no frame.
            let Some(mapping) = site.mapping.filter(|mapping| mapping.executable) else {
                named &= depth > 0;
                continue;
            };
            named &= !is_unknown;
            unlogged |= processes.files[mapping.file].backing == Backing::Memory;
            let file = &mut self.files[mapping.file];
            if std::mem::replace(&mut file.last_sample, summary.samples) != summary.samples {
                file.reached += 1;
                file.unnamed += u64::from(is_unknown);
            }
        }
        summary.named += u64::from(named);
        summary.with_stack += u64::from(stack.end != End::NotUnwound);
        summary.whole += u64::from(stack.end == End::Root);
        summary.by_frame_pointer += u64::from(stack.by_frame_pointer);
        summary.deepest = summary.deepest.max(stack.kernel.len() + stack.frames.len());
        self.unlogged += u64::from(unlogged);
        self.early += u64::from(early);
        self.foreign += u64::from(sample.user.is_some() && stack.end == End::NotUnwound);
        if let (End::Cut { stack_pointer }, Some(process)) = (stack.end, stack.process) {
            summary.cut_short += 1;
            let mapping = processes.mapping_at(process, stack_pointer, u64::MAX);
            self.deepest_cut =
                self.deepest_cut.max(mapping.map_or(LARGEST_COPY, |stack| stack.range.end - stack_pointer));
        }
    }

    pub(crate) fn reached_files(&self) -> Vec<usize> {
        (0..self.files.len()).filter(|&file| self.files[file].reached > 0).collect()
    }

    pub(crate) fn finish(mut self) -> Summary {
        let mut findings: Vec<_> =
            self.missing_files().chain(self.about_stacks()).chain(self.about_samples()).collect();
        self.summary.findings.append(&mut findings);
        self.summary
    }

    /// A finding about some of the samples. Under 1% of them is no fault: any run has a few odd ones.
    fn about(&self, count: u64, what: &str, remedy: impl Into<String>) -> Option<Finding> {
        let total = self.summary.samples;
        let cause = format!("{} of samples ({count}) {what}", share(count, total));
        (count > 0).then(|| Finding {
            is_fault: count * 100 >= total,
            ..Finding::fault(&self.session.recording.path, cause, remedy)
        })
    }

    fn missing_files(&self) -> impl Iterator<Item = Finding> {
        let files = self.files.iter().zip(&self.session.processes.files);
        files.filter(|(uses, file)| uses.unnamed > 0 && file.backing != Backing::Memory).filter_map(
            |(uses, file)| {
                // Runtimes map snapshots of compiled code from files of their own formats.
                let is_snapshot =
                    Contents::open(&file.path).is_ok_and(|contents| !contents.starts_with(b"\x7fELF"));
                let (state, remedy) = match file.backing {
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
                let finding =
                    self.about(uses.unnamed, &format!("pass through this file, which {state}"), remedy)?;
                Some(Finding {
                    file: file.path.clone(),
                    is_fault: finding.is_fault && !is_snapshot,
                    ..finding
                })
            },
        )
    }

    fn about_stacks(&self) -> impl Iterator<Item = Finding> {
        let Summary { with_stack, whole, cut_short, samples, .. } = self.summary;
        let attrs = self.session.recording.events.attrs();
        let copied = attrs.iter().map(|attr| u64::from(attr.stack_size())).max().unwrap_or(0);
        let cut_remedy = if copied >= LARGEST_COPY {
            "none: a sample holds no more than this".to_owned()
        } else {
            let size = self.deepest_cut.clamp(copied + 1, LARGEST_COPY).next_power_of_two().min(LARGEST_COPY);
            format!("record with `--call-graph dwarf,{size}` (jitperf record: `--stack-size {size}`)")
        };
        let cut = self.about(
            cut_short,
            &format!("are cut short: their stacks are deeper than the {copied} bytes recorded"),
            cut_remedy,
        );
        let lost_remedy = "log unwind info for the code in which they end, or check the original recording if this one is converted";
        let lost =
            self.about(with_stack - whole - cut_short, "have stacks that end before the root", lost_remedy);
        let foreign = self.about(
            self.foreign,
            "are from a CPU that jitperf cannot unwind",
            "convert with --keep-stacks, and let perf unwind them",
        );
        let none = (samples > 0 && with_stack + self.foreign == 0).then(|| {
            let cause =
                "the samples hold no copy of the stack, so their call chains are as the kernel gave them";
            Finding::quirk(
                &self.session.recording.path,
                cause,
                "for whole stacks, record with `--call-graph dwarf`",
            )
        });
        [
            cut,
            lost.map(|lost| Finding {
                is_fault: lost.is_fault && (with_stack - whole - cut_short) * 20 >= samples,
                ..lost
            }),
            foreign,
            none,
        ]
        .into_iter()
        .flatten()
    }

    fn about_samples(&self) -> impl Iterator<Item = Finding> {
        let path = &self.session.recording.path;
        let unlogged_remedy = "have the runtime write a jitdump or a perf map, as `jitperf record` does; if a dump has no marker, name it with --dump";
        let early = self.about(
            self.early,
            "were named after code that was logged just after them",
            "log code before running it",
        );
        let lost = (self.summary.lost > 0).then(|| {
            let cause = format!(
                "{} lost while recording: the kernel's buffer was full",
                counted(self.summary.lost, "record")
            );
            Finding::fault(
                path,
                cause,
                "record at a lower frequency, or with a larger buffer (`ulimit -l`, and perf's `-m`)",
            )
        });
        [
            self.about(
                self.unlogged,
                "are in generated code that no dump or perf map names",
                unlogged_remedy,
            ),
            early.map(|early| Finding { is_fault: false, ..early }),
            lost,
            self.malformed.finding("sample", |count| {
                Finding::fault(
                    path,
                    format!("{count} too short for their fields, left as found"),
                    "record again",
                )
            }),
        ]
        .into_iter()
        .flatten()
    }
}
