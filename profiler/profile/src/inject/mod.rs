//! Converts a recording, so that any viewer shows its JIT code and its stacks.
//!
//! One pass unwinds the samples into a temporary file, and notes the code that they need. Then the ELF files
//! ("images") are written, and the records are copied to the output with mappings of them in between.

mod grouping;
mod images;
mod keep_stacks;
mod mappings;
mod output;
mod uses;

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use images::Images;
use output::Output;
pub use output::keep_previous;
use uses::Uses;

use crate::contents::Contents;
use crate::error::{InFile, Result};
use crate::mapped_file::Backing;
use crate::perf_data::side_band::BuildId;
use crate::perf_data::{CONTEXT_KERNEL, CONTEXT_USER, Features, Record, Sample, Stream, Writer};
use crate::session::{Session, Walked};
use crate::unwind::Stack;
use crate::{Options, Summary};

/// Writes `output`, and beside it the directory `OUTPUT.jit` with an ELF file for the sampled functions.
///
/// The input is never changed, and the output appears only once it is complete.
pub fn inject(input: &Path, output: &Path, options: &Options) -> Result<Summary> {
    let session = Session::open(input, options)?;
    let mut output = Output::create(output, &session.recording)?;
    let events = &session.recording.events;
    let can_unwind = session.machine.elf_machine() != 0;
    let resolves =
        !options.keep_stacks && can_unwind && events.attrs().iter().any(|attr| attr.copies_stacks());

    let mut uses = Uses::new(options.keep_stacks);
    let mut resolved = resolves.then(|| output.temporary().map(Resolved::new)).transpose()?;
    let Walked { mut summary, reached_files } = session.walk(|(record, unwound)| {
        let unwound = unwound.map(|(sample, unwinder)| {
            uses.note(sample, unwinder);
            (sample, &unwinder.stack)
        });
        let unwound = unwound.filter(|(sample, _)| events.attrs()[sample.event].copies_stacks());
        resolved.as_mut().map_or(Ok(()), |resolved| resolved.add(record, unwound)).in_file(output.path())
    })?;
    let resolved = resolved.map(Resolved::finish).transpose().in_file(output.path())?;

    let uses = uses.into_sorted();
    let images = Images::write(&session, &uses, options.keep_stacks, &mut output, &mut summary.findings)?;
    let mut additions = mappings::records(&session, &uses, &images).into_iter().peekable();

    let mut writer = Writer::new(output.file(), events, resolves).in_file(output.path())?;
    // Viewers apply an event too late unless it comes before the first record with a later time.
    let mut copy = |record: &Record<'_>| {
        let time = events.time_of(record).unwrap_or(0);
        while let Some((_, addition)) = additions.next_if(|&(at, _)| at < time) {
            writer.record(&addition).in_file(output.path())?;
        }
        writer.record(record.bytes).in_file(output.path())
    };
    match resolved {
        Some(contents) => {
            drop(Stream::whole(output.path().to_owned(), contents).for_each(&mut 0, &mut copy)?)
        }
        None => drop(session.recording.for_each(session.reporter("writing"), copy)?),
    }
    let features = features(&session, &reached_files, &images);
    writer.finish(features).in_file(output.path())?;
    output.commit()?;
    Ok(summary)
}

/// The records so far, with call chains in place of stack copies.
struct Resolved {
    out: BufWriter<File>,
    chain: Vec<u64>,
    record: Vec<u8>,
}

impl Resolved {
    fn new(file: File) -> Self {
        Self { out: BufWriter::with_capacity(1 << 18, file), chain: Vec::new(), record: Vec::new() }
    }

    fn add(
        &mut self,
        record: &Record<'_>,
        unwound: Option<(&Sample<'_>, &Stack<'_>)>,
    ) -> std::io::Result<()> {
        let Some((sample, stack)) = unwound else { return self.out.write_all(record.bytes) };
        self.chain.clear();
        self.chain.extend(sample.chain_outside_user());
        if self.chain.is_empty() && !stack.kernel.is_empty() {
            self.chain.push(CONTEXT_KERNEL);
            self.chain.extend(&stack.kernel);
        }
        if !stack.frames.is_empty() {
            self.chain.push(CONTEXT_USER);
            self.chain.extend(stack.frames.iter().map(|site| site.address));
        }
        sample.write_resolved(&self.chain, &mut self.record);
        self.out.write_all(&self.record)
    }

    fn finish(self) -> std::io::Result<Contents> {
        let mut file = self.out.into_inner()?;
        file.rewind()?;
        Contents::of(&file)
    }
}

/// The input's features, with build ids for the images and for any binary that had none.
fn features(session: &Session, reached_files: &[usize], images: &Images) -> Features {
    let mut features = session.recording.features.clone();
    for &index in reached_files {
        let file = &session.processes.files[index];
        let id = session.binary(index).and_then(|binary| binary.build_id.as_deref());
        if let (Some(id), None, Backing::File) = (id, &file.build_id, file.backing) {
            features.add_build_id(&BuildId { path: file.path.as_os_str().as_bytes(), id });
        }
    }
    for image in &images.files {
        features.add_build_id(&BuildId { path: image.path.as_os_str().as_bytes(), id: &image.build_id });
    }
    features
}
