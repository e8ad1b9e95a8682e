//! Entry points for the fuzzers.

use std::path::Path;

use bytes::Bytes;
use jitperf_code::{Effect, PerfMapReader};
use jitperf_engine::{Sink, Unwound};
use jitperf_perf_data::Recording;

use crate::{Error, ReadOptions};

struct Rewriter;

impl Sink for Rewriter {
    fn sample(&mut self, Unwound { sample, stack, .. }: &Unwound<'_>) {
        sample.write_resolved(&stack.kernel, Some(0), stack.verdict, &mut Vec::new());
    }
}

/// Reads a recording, and unwinds and rewrites its samples.
pub fn perf_data(bytes: &[u8]) {
    // With a stand-in for `/` that holds no files, the paths in the input lead nowhere.
    let options = ReadOptions { symfs: Some("/proc/self/ns".into()), ..ReadOptions::default() };
    let Ok(recording) = Recording::parse(Path::new("/nonexistent/perf.data"), Bytes::copy_from_slice(bytes))
    else {
        return;
    };
    recording.features.clone().redescribe(&recording.schema.resolved());
    if let Ok(replay) = options.replay(&recording) {
        let _ = replay.run_to_rewrite(&mut Rewriter, drop, |_| Ok::<_, Error>(()));
    }
}

/// Reads a perf map and each of its names.
pub fn perf_map(bytes: &[u8]) {
    let (_, changes) = PerfMapReader::whole(Path::new("perf-1.map"), &Bytes::copy_from_slice(bytes), 0);
    for change in changes {
        if let Effect::Name { function, .. } = change.effect {
            drop(function.name());
        }
    }
}
