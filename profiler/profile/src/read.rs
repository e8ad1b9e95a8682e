//! Reads a recording's stacks.

use std::path::Path;

use jitperf_perf_data::Recording;
use jitperf_stacks::{Collector, Stacks, Wanted};

use crate::error::Result;
use crate::wording::summarise;
use crate::{ReadOptions, Summary};

/// Reads a raw or a converted recording.
pub fn read_stacks(input: &Path, options: &ReadOptions, wanted: Wanted) -> Result<(Stacks, Summary)> {
    let recording = Recording::open(input)?;
    let replay = options.replay(&recording)?;
    let mut collector =
        Collector::new(&recording.schema, &recording.features, wanted, replay.kernel_symbols());
    let census = options.unwind(replay, &mut collector);
    Ok((collector.take(), summarise(census, &recording.path, &recording.schema)))
}
