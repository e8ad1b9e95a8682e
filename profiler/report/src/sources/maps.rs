//! Follows source maps from the JavaScript that ran to what its author wrote.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use jitperf_code::text::printable;
use jitperf_stacks::Frame;
use jitperf_target::Target;
use jitperf_target::contents::open_regular;
use oxc_sourcemap::{SourceMap, Token};
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashMap;

use super::allowance::Allowance;
use crate::Report;

const SCRIPT_ENDINGS: &[&str] = &[".js", ".cjs", ".mjs"];
/// A longer name or path is not used, since it would be copied for each function that leads to it.
const LONGEST_NAME: usize = 4096;

/// A script's map if it has one, or why that cannot be read.
type Found = Result<Option<Arc<Map>>, String>;

/// The source maps that have been read so far.
#[derive(Debug, Default)]
pub struct SourceMaps(Mutex<Loaded>);

#[derive(Debug, Default)]
struct Loaded {
    /// By the name of the script. Most have none.
    maps: FxHashMap<Box<str>, Found>,
    allowance: Allowance,
}

#[derive(Debug)]
struct Map {
    /// The script, and when it was written.
    script: (PathBuf, Option<SystemTime>),
    /// In the order of the script.
    tokens: Vec<Token>,
    names: Vec<String>,
    /// The path of each original, and its text if the map has it.
    sources: Vec<(Arc<str>, Option<String>)>,
}

impl SourceMaps {
    /// `frame` is one that has named the script.
    fn of(&self, report: &Report, frame: &Frame, script: &str) -> Option<Arc<Map>> {
        SCRIPT_ENDINGS.iter().find(|ending| script.ends_with(*ending))?;
        let Loaded { maps, allowance } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let target = report.stacks.foreign.get(&frame.function);
        let map = maps.entry(script.into()).or_insert_with(|| Map::load(report, script, target, allowance));
        let complain = |cause| report.warn(&format!("the source map of {script} is not used: {cause}"));
        let map = map.as_ref().map_err(complain).ok()?.clone()?;
        super::check_age(report, &map.script.0, map.script.1);
        Some(map)
    }

    pub(crate) fn follow_line(&self, report: &Report, frame: &Frame) -> Option<(Arc<str>, u32)> {
        let (script, line) = frame.source.as_ref()?;
        let map = self.of(report, frame, script)?;
        map.original(map.token_at((*line, frame.column))?)
    }

    /// V8 puts a function's start at its parameters, so a token that ends there is its name.
    pub(crate) fn follow_function(
        &self,
        report: &Report,
        frame: &Frame,
        name: &mut String,
        file: &mut String,
        start: &mut (u32, u32),
    ) {
        let Some(map) = self.of(report, frame, file) else { return };
        let Some(token) = map.token_at(*start) else { return };
        let Some((source, line)) = map.original(token) else { return };
        let name_column = start.1.saturating_sub(name.len() as u32);
        let named =
            map.token_at((start.0, name_column)).filter(|token| token.get_dst_col() + 1 == name_column);
        let original = named.and_then(|token| map.names.get(token.get_name_id()? as usize));
        if let Some(original) = original.filter(|name| name.len() <= LONGEST_NAME) {
            name.clone_from(original);
        }
        (*file, *start) = (source.to_string(), (line, token.get_src_col().saturating_add(1)));
    }

    /// The text of an original that a map carries.
    pub(crate) fn carried(&self, file: &str) -> Option<String> {
        let loaded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let sources = loaded.maps.values().flatten().flatten().flat_map(|map| &map.sources);
        sources.filter(|(path, _)| **path == *file).find_map(|(_, text)| text.clone())
    }
}

impl Map {
    /// With `target`, the files are that process's.
    fn load(report: &Report, script: &str, target: Option<&Target>, allowance: &mut Allowance) -> Found {
        let open = |path: &Path| target.map_or_else(|| open_regular(path), |target| target.open(path));
        let own_path = target.map(|_| PathBuf::from(&*super::path_in_url(script)));
        let Some(path) = own_path.or_else(|| super::find(report, script)) else { return Ok(None) };
        let Ok(file) = open(&path) else { return Ok(None) };
        let Ok(text) = super::text_of(&file) else { return Ok(None) };
        let Some(link) = link_in(&text) else { return Ok(None) };
        allowance.require_room()?;
        let (json, place) = match link.strip_prefix("data:") {
            Some(data) => (inline_text(data)?, path.clone()),
            None => {
                let place = path
                    .with_file_name("")
                    .join(&*percent_decode_str(link.trim_start_matches("file://")).decode_utf8_lossy());
                match open(&place).and_then(|map| super::text_of(&map)) {
                    Ok(json) => (json, place),
                    // Many packages are shipped without their maps, which their user can do nothing about.
                    Err(error)
                        if error.kind() == ErrorKind::NotFound && script.contains("/node_modules/") =>
                    {
                        return Ok(None);
                    }
                    Err(cause) => return Err(format!("{}: {cause}", place.display())),
                }
            }
        };
        let json = json.trim_start_matches('\u{feff}');
        allowance
            .admit(json, place.as_os_str().len())
            .map_err(|cause| format!("{}: {cause}", place.display()))?;
        let map =
            SourceMap::from_json_string(json).map_err(|cause| format!("{}: {cause}", place.display()))?;
        let root = place.with_file_name(map.get_source_root().unwrap_or_default());
        let source = |(index, name): (u32, Option<&str>)| {
            let name = super::path_in_url(name.unwrap_or("[unknown]"));
            let path = if name.contains("://") { PathBuf::from(&*name) } else { plain(&root.join(&*name)) };
            (printable(&path.to_string_lossy()).into(), map.get_source_content(index).map(str::to_owned))
        };
        let mut tokens: Vec<_> = map.get_tokens().collect();
        tokens.sort_by_key(position);
        Ok(Some(Arc::new(Self {
            script: (path, file.metadata().and_then(|metadata| metadata.modified()).ok()),
            tokens,
            names: map.get_names().map(str::to_owned).collect(),
            sources: (0..).zip(map.get_sources()).map(source).collect(),
        })))
    }

    /// Lines and columns count from 1. Without a column, a line must come from one place as a whole.
    fn token_at(&self, (line, column): (u32, u32)) -> Option<Token> {
        let line = line.checked_sub(1)?;
        let end_of = |at| self.tokens.partition_point(|token| position(token) <= at);
        let start = self.tokens.partition_point(|token| token.get_dst_line() < line);
        let tokens = &self.tokens[start..end_of((line, u32::MAX))];
        let Some(column) = column.checked_sub(1) else {
            let origin = |token: &Token| (token.get_source_id(), token.get_src_line());
            let first = tokens.first()?;
            return tokens.iter().take(1000).all(|token| origin(token) == origin(first)).then_some(*first);
        };
        tokens.get((end_of((line, column)) - start).saturating_sub(1)).copied()
    }

    fn original(&self, token: Token) -> Option<(Arc<str>, u32)> {
        let (path, _) = self.sources.get(token.get_source_id()? as usize)?;
        (path.len() <= LONGEST_NAME).then(|| (path.clone(), token.get_src_line().saturating_add(1)))
    }
}

fn position(token: &Token) -> (u32, u32) {
    (token.get_dst_line(), token.get_dst_col())
}

/// The link is among the comments that end a script.
fn link_in(script: &str) -> Option<&str> {
    let lines = script.lines().rev().map(str::trim).filter(|line| !line.is_empty());
    let mut comments = lines.enumerate().take_while(|(index, line)| *index == 0 || line.starts_with("//"));
    let link = comments.find_map(|(_, line)| line.rsplit_once("//# sourceMappingURL="))?.1;
    (!link.contains(['"', '\'', '`', ' '])).then_some(link)
}

/// The text of a `data:` URL.
fn inline_text(data: &str) -> Result<String, String> {
    let (kind, content) = data.split_once(',').ok_or("its data: URL has no comma")?;
    let bytes = match kind.ends_with(";base64") {
        true => {
            base64_simd::forgiving_decode_to_vec(content.as_bytes()).map_err(|_| "it is not valid base64")?
        }
        false => percent_decode_str(content).collect(),
    };
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Without `..`, as a URL would be resolved.
fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || plain.file_name().is_none() || !plain.pop() {
            plain.push(part);
        }
    }
    plain
}
