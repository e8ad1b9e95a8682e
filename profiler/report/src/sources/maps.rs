//! Follows source maps from the JavaScript that ran to what its author wrote.

use std::sync::{Arc, Mutex, PoisonError};

use jitperf_runtimes::SourceName;
use jitperf_stacks::Frame;
use rustc_hash::FxHashMap;

use super::limits::MapUsage;
use super::loading;
use super::script_map::ScriptMap;
use crate::Report;

const SCRIPT_ENDINGS: &[&str] = &[".js", ".cjs", ".mjs"];

/// The source maps that have been read so far.
#[derive(Debug, Default)]
pub struct SourceMaps(Mutex<LoadedMaps>);

#[derive(Debug, Default)]
struct LoadedMaps {
    /// By the name of a script, its map or the reason why that cannot be used. Most scripts have none.
    maps: FxHashMap<Box<str>, Result<Option<Arc<ScriptMap>>, String>>,
    usage: MapUsage,
}

impl SourceMaps {
    /// The map of a script that `frame` has named. The frame decides whose files are read.
    fn map_of(&self, report: &Report, frame: &Frame, script: &str) -> Option<Arc<ScriptMap>> {
        if !SCRIPT_ENDINGS.iter().any(|ending| script.ends_with(ending)) {
            return None;
        }
        let LoadedMaps { maps, usage } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let loaded = maps.entry(script.into()).or_insert_with(|| {
            let target = report.stacks.foreign.get(&frame.function);
            Ok(loading::load(report, script, target, usage)?.map(Arc::new))
        });
        match loaded {
            Ok(Some(map)) => {
                super::check_age(report, &map.script.path, map.script.modified);
                Some(Arc::clone(map))
            }
            Ok(None) => None,
            Err(cause) => {
                report.warn(&format!("the source map of {script} is not used: {cause}"));
                None
            }
        }
    }

    /// The original file and line of a frame, if a map tells them.
    pub(crate) fn follow_line(&self, report: &Report, frame: &Frame) -> Option<(Arc<str>, u32)> {
        let (script, line) = frame.source.as_ref()?;
        let original = self.map_of(report, frame, script)?.original_at(*line, frame.column)?;
        Some((original.file, original.line))
    }

    /// Changes the name, the file and the start of a frame's function to the original ones, if a map tells them.
    pub(crate) fn follow_function(&self, report: &Report, frame: &Frame, function: &mut SourceName) {
        let Some(map) = self.map_of(report, frame, &function.home) else { return };
        let Some(original) = map.original_at(function.line, function.column) else { return };
        // V8 puts a function's start at its parameters, so a token that ends there is the function's name.
        let name_column = function.column.saturating_sub(function.name.len() as u32);
        if let Some(name) = map.name_at(function.line, name_column) {
            function.name = name.to_owned();
        }
        function.home = original.file.to_string();
        function.line = original.line;
        function.column = original.column;
    }

    /// The text of an original file, if a map carries it.
    pub(crate) fn carried(&self, file: &str) -> Option<String> {
        let loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut maps = loaded.maps.values().filter_map(|map| map.as_ref().ok()?.as_ref());
        maps.find_map(|map| map.text_of(file))
            .map(|text| super::with_plain_line_ends(text.trim_start_matches('\u{feff}')))
    }
}
