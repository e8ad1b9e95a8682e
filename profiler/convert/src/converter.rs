//! The sink that writes a recording in which any viewer shows JIT code and whole stacks.
//!
//! Records gather in a batch. A flush first writes the ELF files that the batch needs, and then the batch, with the
//! mappings of those files between its records. So the recording on disk never refers to a file that is missing.
//!
//! # Where JIT code is mapped
//!
//! One writer makes all ELF files ([`crate::image`]), but a file can be mapped in two ways. Neither serves every case.
//!
//! - **In place**, where the function ran ([`crate::in_place`]). Samples keep their true addresses, and perf's own
//!   unwinders work only with these. This needs most functions to be known at once, so that neighbours can share a file.
//!   `--keep-stacks` also maps each function's unwind tables ([`crate::keep_stacks`]).
//! - **At a synthetic address** ([`crate::synthetic`]). This is for functions that become known a few at a time, as in
//!   a live recording, and for interpreted functions, which have no address.

use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use jitperf_code::text::counted;
use jitperf_engine::recorded::Replay;
use jitperf_engine::{LocatedCode, Location, Mapping, Process, ProcessId, Sink, Unwound};
use jitperf_perf_data::{
    Attr, BuildId, CONTEXT_KERNEL, CONTEXT_USER, Event, Features, Mmap, Record, Rounds, Schema, Writer,
};
use jitperf_profile::{Finding, InFile, Result};
use rustc_hash::FxHashMap;

use crate::binaries::{Binaries, Copying};
use crate::directory::ImageDirectory;
use crate::image::Image;
use crate::in_place::InPlaceImages;
use crate::inject::StackCopies;
use crate::keep_stacks::UsedAddresses;
use crate::mappings::{self, AddedRecord, Insertion};
use crate::staged::StagedFile;
use crate::synthetic::SyntheticImages;
use crate::viewer::ViewerState;

/// Writes perf.data.
pub struct Converter {
    path: PathBuf,
    writer: Writer,
    /// For each event, whether its samples get call chains in place of their stack copies.
    gets_call_chains: Vec<bool>,
    viewers: FxHashMap<ProcessId, ViewerState>,
    batch: Batch,
    /// The call chain of the current sample. It is a field so that its memory is reused.
    chain: Vec<u64>,
}

/// What has been converted and not yet written, and the files that it refers to.
struct Batch {
    schema: Schema,
    features: Features,
    bytes: Vec<u8>,
    /// The records to put between those in `bytes`.
    added: Vec<AddedRecord>,
    /// The latest time of any record so far.
    latest_time: u64,
    rounds: Rounds,
    /// Whether the recording is written while the program runs.
    is_live: bool,
    directory: ImageDirectory,
    in_place: InPlaceImages,
    synthetic: SyntheticImages,
    binaries: Binaries,
}

impl Converter {
    /// A converter for the samples of running processes.
    pub fn live(schema: &Schema, features: &Features, output: &StagedFile) -> Result<Self> {
        let mut converter = Self::new(schema, features, StackCopies::Unwind, output)?;
        converter.batch.is_live = true;
        converter.batch.binaries = Binaries::new(features, Copying::IfNotAtPath);
        Ok(converter)
    }

    /// A converter for the samples of a finished recording.
    pub(crate) fn of_replay(replay: &Replay<'_>, output: &StagedFile, wanted: StackCopies) -> Result<Self> {
        let recording = replay.recording;
        let is_cpu_known = replay.machine.elf_machine() != 0;
        let possible = if is_cpu_known { wanted } else { StackCopies::Keep };
        let mut converter = Self::new(&recording.schema, &recording.features, possible, output)?;
        if wanted == StackCopies::Keep {
            converter.batch.in_place = InPlaceImages::with_mapped_tables(UsedAddresses::new(&replay.survey));
        }
        Ok(converter)
    }

    fn new(
        input: &Schema,
        features: &Features,
        stack_copies: StackCopies,
        output: &StagedFile,
    ) -> Result<Self> {
        let unwinds = stack_copies == StackCopies::Unwind;
        let schema = if unwinds { input.resolved() } else { input.clone() };
        let mut features = features.clone();
        if schema.attrs().iter().any(Attr::is_resolved) {
            features.redescribe(&schema);
        }
        let path = output.path();
        let file = output.file().try_clone().in_file(path)?;
        Ok(Self {
            path: path.to_owned(),
            writer: Writer::new(file, &schema, &features).in_file(path)?,
            gets_call_chains: input.attrs().iter().map(|attr| unwinds && attr.copies_stacks()).collect(),
            viewers: FxHashMap::default(),
            chain: Vec::new(),
            batch: Batch {
                bytes: Vec::new(),
                added: Vec::new(),
                latest_time: 0,
                rounds: Rounds::default(),
                is_live: false,
                directory: ImageDirectory::beside(path)?,
                in_place: InPlaceImages::default(),
                synthetic: SyntheticImages::default(),
                binaries: Binaries::new(&features, Copying::Never),
                schema,
                features,
            },
        })
    }

    /// How many bytes wait for a flush.
    pub fn batch_size(&self) -> usize {
        self.batch.bytes.len()
    }

    /// Writes the batch. After an error the file is still a recording, of as much as there was room for.
    pub fn flush(&mut self) -> Result<()> {
        let batch = &mut self.batch;
        batch.write_files()?;
        let mut added = mem::take(&mut batch.added);
        added.sort_by_key(|added| added.at);

        let mut parts: Vec<&[u8]> = Vec::new();
        let mut position = 0;
        for AddedRecord { at, record } in &added {
            parts.push(&batch.bytes[position..at.position]);
            parts.push(&record.bytes);
            position = at.position;
        }
        parts.push(&batch.bytes[position..]);
        let written = self.writer.append(parts.into_iter(), &batch.features).in_file(&self.path);
        batch.bytes.clear();
        written
    }

    /// Makes the next flush state in the recording that the run has succeeded.
    pub fn note_success(&mut self) {
        self.batch.features.note_success();
    }

    /// What viewers of the output will miss.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let batch = &mut self.batch;
        let mut findings = batch.binaries.take_failures();
        let without_tables = batch.in_place.take_count_without_tables();
        if without_tables > 0 {
            let functions = counted(without_tables, "function");
            let cause = format!("there is no unused address near {functions} to map unwind tables at");
            findings.push(Finding::fault(&self.path, cause, "convert without --keep-stacks"));
        }
        let removed = batch.directory.count_removed();
        if removed > 0 {
            let cause =
                format!("{} that the recording needs went while it was written", counted(removed, "file"));
            let remedy = "the flame graph has their names; for reports, record to a place that the program leaves alone";
            findings.push(Finding::fault(&batch.directory.path, cause, remedy));
        }
        findings
    }

    pub(crate) fn remove_new_files(&mut self) {
        self.batch.directory.remove_new_files();
    }
}

impl Batch {
    /// Writes the ELF files that the batch needs, and adds their mappings and build ids.
    fn write_files(&mut self) -> Result<()> {
        self.binaries.copy_those_that_left(&self.directory, &mut self.features);

        let new_images = self.in_place.write(&self.directory)?;
        list_build_ids(new_images, &mut self.features);
        self.added.extend(self.in_place.take_mappings(&self.schema));

        let new_images = self.synthetic.write(&self.directory)?;
        list_build_ids(new_images, &mut self.features);
        self.added.extend(self.synthetic.take_mappings(&self.schema));
        Ok(())
    }

    /// Takes note of a record whose bytes have been appended.
    fn count(&mut self, record: &Record) {
        self.latest_time = self.latest_time.max(record.time);
        self.rounds.count(record.time);
    }

    /// Where the mappings go that the next sample needs.
    fn before_sample(&self, sample_time: u64) -> Insertion {
        // Viewers apply a mapping too late unless its time is earlier than the sample's. But the mapping must not come
        // before another record that has the sample's time.
        let time = if self.latest_time == sample_time { sample_time } else { sample_time.saturating_sub(1) };
        Insertion { position: self.bytes.len(), time }
    }

    fn add_mapping(&mut self, mmap: &Mmap<'_>, at: Insertion) {
        self.added.push(AddedRecord::mapping(&self.schema, mmap, at));
    }

    /// Adds the mappings that a viewer lacks to name `location`. Returns the address that it has in the output.
    #[inline]
    fn show(
        &mut self,
        location: &Location,
        process: &Process,
        viewer: &mut ViewerState,
        at: Insertion,
    ) -> u64 {
        match (&location.code, &location.mapping) {
            (LocatedCode::Jit { placement, visible }, _) => {
                if self.is_live
                    && let Some(start) =
                        self.synthetic.address_of_compiled(&placement.function, &self.directory)
                {
                    self.synthetic.require_mapping(start, viewer, process.pid, at);
                    return start + (location.address - placement.start);
                }
                if !viewer.shows(location, placement) {
                    self.in_place.require_mapping(location, placement, visible, process, viewer, at);
                }
            }
            (LocatedCode::Interpreted { function, offset }, _) => {
                let start = self.synthetic.address_of_interpreted(function);
                self.synthetic.require_mapping(start, viewer, process.pid, at);
                return start + u64::from(*offset);
            }
            (LocatedCode::Native(..), Some(mapping)) => {
                self.show_binary(location.address, mapping, process, viewer, at)
            }
            (LocatedCode::Unknown, Some(mapping)) => {
                // Repeating the mapping underneath hides a function that is gone.
                if let Some(range) = viewer.take_stale_function(location) {
                    let path = &mapping.file.recorded_path;
                    self.add_mapping(&mappings::repeated(process.pid, mapping, range, path), at);
                }
            }
            (_, None) => {}
        }
        location.address
    }

    /// If the binary had to be copied, maps the copy over it.
    #[inline]
    fn show_binary(
        &mut self,
        address: u64,
        mapping: &Mapping,
        process: &Process,
        viewer: &mut ViewerState,
        at: Insertion,
    ) {
        if let Some(copy) = self.binaries.note_sampled(&mapping.file, &self.directory, &mut self.features)
            && let Ok((range, _)) = process.mappings.find(address)
            && viewer.show_copy(mapping, range)
        {
            let mmap = mappings::repeated(process.pid, mapping, range.clone(), copy);
            self.added.push(AddedRecord::mapping(&self.schema, &mmap, at));
        }
    }
}

fn list_build_ids(images: &[Image], features: &mut Features) {
    for image in images {
        features.add_build_id(&BuildId { path: image.path.as_os_str().as_bytes(), id: &image.build_id });
    }
}

impl Sink for Converter {
    fn sample(&mut self, &Unwound { record, sample, stack, process, .. }: &Unwound<'_>) {
        let batch = &mut self.batch;
        let at = batch.before_sample(sample.time);
        let viewer = self.viewers.entry(process.id).or_insert_with(|| {
            if process.is_fork && process.has_logs() {
                for mmap in mappings::inherited(process) {
                    batch.add_mapping(&mmap, at);
                }
            }
            ViewerState::default()
        });
        for runtime in &process.runtimes()[viewer.marked_runtimes..] {
            runtime.marker(process.pid, |marker| batch.add_mapping(marker, at));
        }
        viewer.marked_runtimes = process.runtimes().len();

        self.chain.clear();
        // The frame of a lock is innermost, so the engine has dropped the kernel's.
        if sample.attachment().is_empty() {
            self.chain.extend(sample.chain_outside_user());
        }
        if self.chain.is_empty() && !stack.kernel.is_empty() {
            self.chain.push(CONTEXT_KERNEL);
            self.chain.extend(&stack.kernel);
        }
        if !stack.frames.is_empty() {
            self.chain.push(CONTEXT_USER);
        }
        let leaf_index = self.chain.len();
        for location in &stack.frames {
            self.chain.push(batch.show(location, process, viewer, at));
        }
        for location in &stack.as_recorded {
            batch.show(location, process, viewer, at);
        }

        if self.gets_call_chains[sample.event] {
            let moved_leaf =
                self.chain.get(leaf_index).copied().filter(|&leaf| leaf != stack.frames[0].address);
            sample.write_resolved(&self.chain, moved_leaf, stack.verdict, &mut batch.bytes);
        } else {
            batch.bytes.extend_from_slice(&record.bytes);
        }
        batch.count(record);
    }

    fn record(&mut self, record: &Record, _: &Event<'_>) {
        self.batch.bytes.extend_from_slice(&record.bytes);
        self.batch.count(record);
    }

    fn settled(&mut self, time: u64) {
        // A sample's mappings are a nanosecond earlier than the sample.
        self.batch.rounds.end_if_due(time.saturating_sub(1), &mut self.batch.bytes);
    }

    fn process_ended(&mut self, process: &Process) {
        self.viewers.remove(&process.id);
    }
}
