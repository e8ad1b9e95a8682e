//! `jitperf inject`: converts a finished recording.

use std::path::Path;

use jitperf_engine::Census;
use jitperf_engine::recorded::Replay;
use jitperf_perf_data::Recording;
use jitperf_profile::{ReadOptions, Result, Summary, summarise};

use crate::converter::Converter;
use crate::staged::StagedFile;

/// The more functions are written at once, the fewer files they take. This limit on a batch bounds the memory.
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
    let mut converter = Converter::of_replay(&replay, &staged, stack_copies)?;
    let census = match convert(replay, &mut converter, &staged, options) {
        Ok(census) => census,
        Err(error) => {
            converter.remove_new_files();
            return Err(error);
        }
    };
    let mut summary = summarise(census, &recording.path, &recording.schema);
    summary.findings.extend(converter.take_findings());
    Ok(summary)
}

fn convert(
    replay: Replay<'_>,
    converter: &mut Converter,
    output: &StagedFile,
    options: &ReadOptions,
) -> Result<Census> {
    let flush_if_full = |converter: &mut Converter| {
        if converter.batch_size() < BATCH_BYTES { Ok(()) } else { converter.flush() }
    };
    // A viewer also looks up the addresses that the kernel recorded, so those need mappings too.
    let census = replay.run_to_rewrite(converter, options.reporter("converting"), flush_if_full)?;
    converter.flush()?;
    output.commit()?;
    Ok(census)
}
