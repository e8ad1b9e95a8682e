use std::path::Path;

use jitperf_perf_data::Recording;
use jitperf_profile::{ReadOptions, Result, Summary, summarise};

use crate::converter::Converter;
use crate::staged::StagedFile;

/// The more functions are written at once, the fewer files they take. This bounds the memory.
const BATCH_BYTES: usize = 48 << 20;

/// What becomes of the registers and the copy of the stack in each sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackCopies {
    /// jitperf unwinds them, and writes a plain call chain in their place.
    Unwind,
    /// They stay in the sample, for perf to unwind. This is `--keep-stacks`.
    Keep,
}

/// Writes `output`, and beside it the directory `OUTPUT.jit` with an ELF file for the sampled functions.
///
/// The input is never changed, and the output appears only once it is complete.
pub fn inject(
    input: &Path,
    output: &Path,
    options: &ReadOptions,
    stack_copies: StackCopies,
) -> Result<Summary> {
    let recording = Recording::open(input)?;
    let replay = options.replay(&recording)?;
    let staged = StagedFile::create(output, Some(&recording))?;
    let mut converter = Converter::of_replay(&replay, &staged, output, stack_copies)?;
    let flush_if_full = |converter: &mut Converter| {
        if converter.batch_size() < BATCH_BYTES { Ok(()) } else { converter.flush() }
    };
    let converted =
        replay.run(true, &mut converter, options.reporter("converting"), flush_if_full).and_then(|census| {
            converter.flush()?;
            staged.commit().map(|()| census)
        });
    let census = converted.inspect_err(|_| converter.remove_new_files())?;
    let mut summary = summarise(census, &recording.path, &recording.schema);
    summary.findings.extend(converter.take_findings());
    Ok(summary)
}
