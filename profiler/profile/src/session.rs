//! A recording together with everything that it refers to.

use std::path::Path;

use crate::arch::Machine;
use crate::census::Census;
use crate::error::{InFile, Result};
use crate::jit::{JitCode, Search};
use crate::mapped_file::Backing;
use crate::native::{Binaries, Binary, KernelSymbols};
use crate::perf_data::{Record, Recording, Sample, kind};
use crate::processes::Processes;
use crate::roots::Roots;
use crate::unwind::Unwinder;
use crate::{Finding, Options, Summary};

pub(crate) struct Session {
    pub(crate) recording: Recording,
    pub(crate) machine: Machine,
    pub(crate) processes: Processes,
    pub(crate) jit: JitCode,
    roots: Roots,
    binaries: Binaries,
    findings: Vec<Finding>,
    progress: Option<fn(&str, f64)>,
}

/// A record, and for a sample what unwinding it gave.
pub(crate) type Visit<'r, 'a> = (&'r Record<'r>, Option<(&'r Sample<'r>, &'r mut Unwinder<'a>)>);

impl Session {
    pub(crate) fn open(path: &Path, options: &Options) -> Result<Self> {
        options.symfs.iter().try_for_each(|symfs| symfs.read_dir().map(drop).in_file(symfs))?;
        Self::new(Recording::open(path)?, options)
    }

    pub(crate) fn new(recording: Recording, options: &Options) -> Result<Self> {
        let processes = Processes::read(&recording, reporter(options.progress, "reading"))?;
        let machine = Machine::named(recording.features.arch().unwrap_or(std::env::consts::ARCH));
        let roots = Roots::new(&recording.path, options.symfs.as_deref());
        let binaries = Binaries::new(roots.clone(), recording.features.os_release(), processes.files.len());

        // Once converted, a recording has all that it needs in its images. The dumps may be gone, or worse,
        // have been replaced by those of a later process with the same pid.
        let mut images =
            processes.files.iter().enumerate().filter(|(_, file)| file.backing == Backing::Image);
        let only_given = images.any(|(index, file)| binaries.get(index, file).is_some());
        let (events, given) = (&recording.events, &options.dumps);
        let search = Search {
            processes: &processes,
            events,
            roots: &roots,
            machine: machine.elf_machine(),
            given,
            only_given,
        };
        let mut findings = recording.findings.clone();
        let jit = JitCode::discover(&search, &mut findings);
        Ok(Self { recording, machine, processes, jit, roots, binaries, findings, progress: options.progress })
    }

    /// The binary of one of [`Processes::files`].
    pub(crate) fn binary(&self, file: usize) -> Option<&Binary> {
        self.binaries.get(file, &self.processes.files[file])
    }

    pub(crate) fn kernel_symbols(&self) -> KernelSymbols {
        KernelSymbols::read(&self.roots, self.binaries.same_kernel, self.processes.kernel_text)
    }

    pub(crate) fn reporter(&self, step: &'static str) -> impl Fn(f64) + use<> {
        reporter(self.progress, step)
    }

    /// Visits every record, and unwinds every sample.
    pub(crate) fn walk<'a>(&'a self, mut visit: impl FnMut(Visit<'_, 'a>) -> Result<()>) -> Result<Walked> {
        let mut unwinder = Unwinder::new(self);
        let mut census = Census::new(self);
        let damage = self.recording.for_each(self.reporter("unwinding"), |record| {
            if record.kind != kind::SAMPLE {
                return visit((record, None));
            }
            let Some(sample) = Sample::parse(&self.recording.events, record) else {
                census.malformed.add(record.offset);
                return visit((record, None));
            };
            unwinder.unwind(&sample);
            census.count(&sample, &unwinder.stack);
            visit((record, Some((&sample, &mut unwinder))))
        })?;
        let reached_files = census.reached_files();
        let mut summary = census.finish();
        summary
            .findings
            .splice(0..0, self.findings.iter().cloned().chain(damage).chain(self.jit.contradictions()));
        Ok(Walked { summary, reached_files })
    }
}

pub(crate) struct Walked {
    pub(crate) summary: Summary,
    /// The indices of the mapped files that some stack passes through.
    pub(crate) reached_files: Vec<usize>,
}

fn reporter(progress: Option<fn(&str, f64)>, step: &'static str) -> impl Fn(f64) {
    move |done| progress.into_iter().for_each(|progress| progress(step, done))
}
