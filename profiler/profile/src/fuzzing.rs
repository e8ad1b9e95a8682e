//! Entry points for the fuzzers. No part of the stable interface.

use std::path::Path;

use crate::Options;
use crate::contents::Contents;
use crate::jit::PerfMap;
use crate::perf_data::Recording;
use crate::session::Session;

/// Reads a recording, and unwinds and rewrites its samples.
pub fn perf_data(bytes: &[u8]) {
    // With an empty stand-in for `/`, the paths in the input lead nowhere.
    let options = Options { symfs: Some("/nonexistent".into()), ..Options::default() };
    let recording = Recording::parse(Path::new("/nonexistent/perf.data"), Contents::Copied(bytes.to_vec()));
    let Ok(session) = recording.and_then(|recording| Session::new(recording, &options)) else { return };
    let _ = session.recording.features.event_names().count();
    let _ = session.walk(|(_, unwound)| {
        unwound
            .into_iter()
            .for_each(|(sample, unwinder)| sample.write_resolved(&unwinder.stack.kernel, &mut Vec::new()));
        Ok(())
    });
}

/// Reads a perf map and each of its names.
pub fn perf_map(bytes: &[u8]) {
    let map = PerfMap::parse(Path::new("perf-1.map"), bytes.to_vec());
    (0..map.function_count()).for_each(|function| drop(map.name(function)));
}
