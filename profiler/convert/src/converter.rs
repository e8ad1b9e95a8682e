//! The sink that writes a recording in which any viewer shows JIT code and whole stacks.
//!
//! Records gather in a batch. At a flush, the ELF files that the batch needs are written, and then the batch
//! with the mappings of those files in between. So what is on disk is always whole.

use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use jitperf_code::text::counted;
use jitperf_engine::recorded::Replay;
use jitperf_engine::{Code, Location, Process, ProcessId, Sink, Unwound};
use jitperf_perf_data::{
    BuildId, CONTEXT_KERNEL, CONTEXT_USER, Event, Features, Mmap, Record, Rounds, Schema, Writer,
};
use jitperf_profile::{Finding, InFile, Result};
use rustc_hash::FxHashMap;

use crate::binaries::Binaries;
use crate::directory::Directory;
use crate::images::Images;
use crate::inject::StackCopies;
use crate::keep_stacks::Taken;
use crate::mappings::{self, Addition};
use crate::shelves::Shelves;
use crate::staged::StagedFile;
use crate::viewer::{Insertion, Need, Viewer};

/// Writes perf.data.
pub struct Converter {
    path: PathBuf,
    writer: Writer,
    /// For each event, whether its samples get call chains in place of their stack copies.
    resolves: Vec<bool>,
    viewers: FxHashMap<ProcessId, Viewer>,
    batch: Batch,
    is_first_batch: bool,
    /// How many images are in the table of build ids: of those in place, and of the shelves.
    listed: [usize; 2],
    chain: Vec<u64>,
}

/// What has been converted and not yet written.
struct Batch {
    schema: Schema,
    features: Features,
    directory: Directory,
    bytes: Vec<u8>,
    /// The latest time of any record so far.
    time: u64,
    rounds: Rounds,
    additions: Vec<Addition>,
    needs: Vec<Need>,
    images: Images,
    shelves: Shelves,
    /// Whether the recording is written as it goes.
    is_live: bool,
    binaries: Binaries,
}

impl Converter {
    /// For samples of running processes. `path` is the name that `staged` is to have.
    pub fn live(schema: &Schema, features: &Features, staged: &StagedFile, path: &Path) -> Result<Self> {
        let mut converter = Self::new((schema, features), true, staged, path)?;
        converter.batch.is_live = true;
        converter.batch.binaries = Binaries::new(features, true);
        Ok(converter)
    }

    pub(crate) fn of_replay(
        replay: &Replay<'_>,
        staged: &StagedFile,
        path: &Path,
        stack_copies: StackCopies,
    ) -> Result<Self> {
        let keep_stacks = stack_copies == StackCopies::Keep;
        let (recording, resolves) = (replay.recording, !keep_stacks && replay.machine.elf_machine() != 0);
        let mut converter = Self::new((&recording.schema, &recording.features), resolves, staged, path)?;
        converter.batch.images.taken = keep_stacks.then(|| Taken::new(&replay.survey));
        Ok(converter)
    }

    fn new(
        (input, features): (&Schema, &Features),
        resolves: bool,
        staged: &StagedFile,
        path: &Path,
    ) -> Result<Self> {
        let (schema, mut features) =
            (if resolves { input.resolved() } else { input.clone() }, features.clone());
        if schema.attrs().iter().any(jitperf_perf_data::Attr::is_resolved) {
            features.redescribe(&schema);
        }
        let writer =
            staged.file.try_clone().and_then(|file| Writer::new(file, &schema, &features)).in_file(path)?;
        let (bytes, additions, needs, images, viewers, chain) = Default::default();
        let (directory, binaries) = (Directory::beside(path)?, Binaries::new(&features, false));
        let batch = Batch {
            schema,
            features,
            directory,
            bytes,
            time: 0,
            rounds: Rounds::default(),
            additions,
            needs,
            images,
            shelves: Shelves::default(),
            is_live: false,
            binaries,
        };
        let resolves = input.attrs().iter().map(|attr| resolves && attr.copies_stacks()).collect();
        Ok(Self {
            path: path.to_owned(),
            writer,
            resolves,
            viewers,
            batch,
            is_first_batch: true,
            listed: [0; 2],
            chain,
        })
    }

    /// How many bytes wait for a flush.
    pub fn batch_size(&self) -> usize {
        self.batch.bytes.len()
    }

    /// After an error the file is still a recording, of as much as there was room for.
    pub fn flush(&mut self) -> Result<()> {
        let batch = &mut self.batch;
        batch.binaries.copy_the_departed(&batch.directory, &mut batch.features);
        let (mut needs, mut additions) = (mem::take(&mut batch.needs), mem::take(&mut batch.additions));
        needs.sort_by_key(|need| (need.process, need.underneath, need.range.start));
        batch.images.write(&needs, &batch.directory)?;
        additions.extend(mappings::for_needs(
            &needs,
            &batch.images,
            mem::take(&mut self.is_first_batch),
            &batch.schema,
        ));
        additions.extend(batch.shelves.write(&batch.directory, &batch.schema)?);
        additions.sort_by_key(|&(at, _)| at);

        let shelves = &batch.shelves.written;
        let new = batch.images.files[self.listed[0]..]
            .iter()
            .chain(shelves[self.listed[1]..].iter().map(|it| &it.0));
        new.for_each(|it| {
            batch.features.add_build_id(&BuildId { path: it.path.as_os_str().as_bytes(), id: &it.build_id })
        });
        self.listed = [batch.images.files.len(), shelves.len()];

        let (mut parts, mut done) = (Vec::new(), 0);
        for (Insertion { position, .. }, record) in &additions {
            parts.extend([&batch.bytes[mem::replace(&mut done, *position)..*position], &record.bytes]);
        }
        parts.push(&batch.bytes[done..]);
        let written = self.writer.append(parts.into_iter(), &batch.features).in_file(&self.path);
        batch.bytes.clear();
        written
    }

    /// The next flush says in the recording that its run has come to a good end.
    pub fn note_success(&mut self) {
        self.batch.features.note_success();
    }

    /// What viewers of the output will miss.
    pub fn take_findings(&mut self) -> Vec<Finding> {
        let removed = Some(self.batch.directory.count_removed()).filter(|&count| count > 0).map(|count| {
            let cause = format!("{} that the recording needs went while it was written", counted(count, "file"));
            let remedy = "the flame graph has their names; for reports, record to a place that the program leaves alone";
            Finding::fault(&self.batch.directory.path, cause, remedy)
        });
        let without_room =
            Some(mem::take(&mut self.batch.images.without_room)).filter(|&count| count > 0).map(|count| {
                let cause = format!(
                    "there is no unused address near {} to map unwind tables at",
                    counted(count, "function")
                );
                Finding::fault(&self.path, cause, "convert without --keep-stacks")
            });
        self.batch.binaries.failures.drain(..).chain(without_room).chain(removed).collect()
    }

    pub(crate) fn remove_new_files(&mut self) {
        self.batch.directory.remove_new_files();
    }
}

impl Batch {
    fn count(&mut self, record: &Record) {
        self.time = self.time.max(record.time);
        self.rounds.count(record.time);
    }

    fn add_mapping(&mut self, mmap: &Mmap<'_>, at: Insertion) {
        self.additions.push((at, self.schema.mmap(mmap, at.time)));
    }

    /// Sees to it that a viewer will know the location, and gives the address by which it will.
    #[inline]
    fn show(&mut self, location: &Location, process: &Process, viewer: &mut Viewer, at: Insertion) -> u64 {
        match (&location.code, &location.mapping) {
            (Code::Jit { placement, visible }, _) => {
                if self.is_live
                    && let Some(home) = self.shelves.home(&placement.function, &self.directory)
                {
                    self.shelves.need(home, viewer, process.pid, at);
                    return home + (location.address - placement.start);
                } else if !viewer.shows(location, placement) {
                    // perf's own unwinders find a file's base only from a mapping at offset 0.
                    let range = if self.images.taken.is_some() { placement.range() } else { visible.clone() };
                    self.needs.push(viewer.show(
                        (location, placement),
                        range,
                        (process.id, &process.leader),
                        at,
                    ));
                }
            }
            (Code::Interpreted { function, offset }, _) => {
                let home = self.shelves.home_of_interpreted(function);
                self.shelves.need(home, viewer, process.pid, at);
                return home + u64::from(*offset);
            }
            (Code::Native(..), Some(mapping)) => {
                if let Some(copy) = self.binaries.reach(&mapping.file, &self.directory, &mut self.features)
                    && let Ok((range, _)) = process.mappings.find(location.address)
                    && viewer.copies.insert((mapping.serial, range.start))
                {
                    viewer.hide(range.clone());
                    let mmap = mappings::repeated(process.pid, mapping, range.clone(), copy);
                    self.additions.push((at, self.schema.mmap(&mmap, at.time)));
                }
            }
            (Code::Unknown, Some(mapping)) => {
                if let Some(range) = viewer.stale_around(location) {
                    self.add_mapping(
                        &mappings::repeated(process.pid, mapping, range, &mapping.file.recorded_path),
                        at,
                    );
                }
            }
            (_, None) => {}
        }
        location.address
    }
}

impl Sink for Converter {
    fn sample(&mut self, &Unwound { record, sample, stack, process, .. }: &Unwound<'_>) {
        let batch = &mut self.batch;
        // Viewers apply a mapping too late unless its time is earlier than the sample's. But it must not come
        // before another record of that very time.
        let time = if batch.time == sample.time { sample.time } else { sample.time.saturating_sub(1) };
        let at = Insertion { position: batch.bytes.len(), time };
        let viewer = self.viewers.entry(process.id).or_insert_with(|| {
            if process.is_fork && process.has_logs() {
                mappings::inherited(process).for_each(|mmap| batch.add_mapping(&mmap, at));
            }
            Viewer::default()
        });
        for runtime in &process.runtimes()[viewer.marked_runtimes..] {
            runtime.marker(process.pid, |marker| batch.add_mapping(marker, at));
        }
        viewer.marked_runtimes = process.runtimes().len();
        self.chain.clear();
        self.chain.extend(sample.chain_outside_user());
        if self.chain.is_empty() && !stack.kernel.is_empty() {
            self.chain.push(CONTEXT_KERNEL);
            self.chain.extend(&stack.kernel);
        }
        self.chain.extend((!stack.frames.is_empty()).then_some(CONTEXT_USER));
        let leaf_at = self.chain.len();
        self.chain.extend(stack.frames.iter().map(|location| batch.show(location, process, viewer, at)));
        stack.as_recorded.iter().for_each(|location| _ = batch.show(location, process, viewer, at));

        if self.resolves[sample.event] {
            let leaf = self.chain.get(leaf_at).copied().filter(|&leaf| leaf != stack.frames[0].address);
            sample.write_resolved(&self.chain, leaf, stack.verdict, &mut batch.bytes);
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
        // A sample's mappings are a nanosecond earlier than it is.
        self.batch.rounds.end_if_due(time.saturating_sub(1), &mut self.batch.bytes);
    }

    fn process_ended(&mut self, process: &Process) {
        self.viewers.remove(&process.id);
    }
}
