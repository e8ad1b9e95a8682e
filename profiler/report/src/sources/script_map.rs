//! One decoded source map. Lines and columns count from 1 here, and from 0 in a [`Token`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use jitperf_code::text::printable;
use jitperf_lines::without_parent_steps;
use jitperf_runtimes::path_in_url;
use oxc_sourcemap::{SourceMap, Token};

/// A longer name or path is not used, since it would be copied for each function that leads to it.
const LONGEST_NAME: usize = 4096;
/// To bound the time, only this many tokens are compared to see whether a line has one origin.
const MOST_COMPARED_TOKENS: usize = 1000;

/// The file that ran.
#[derive(Debug)]
pub(super) struct ScriptFile {
    pub(super) path: PathBuf,
    pub(super) modified: Option<SystemTime>,
}

/// A file that the script was made from.
#[derive(Debug)]
struct OriginalFile {
    path: Arc<str>,
    /// A map need not carry the text.
    text: Option<String>,
}

pub(super) struct OriginalPosition {
    pub(super) file: Arc<str>,
    pub(super) line: u32,
    pub(super) column: u32,
}

#[derive(Debug)]
pub(super) struct ScriptMap {
    pub(super) script: ScriptFile,
    /// Sorted by their positions in the script.
    tokens: Vec<Token>,
    names: Vec<String>,
    files: Vec<OriginalFile>,
}

impl ScriptMap {
    /// The paths in the map are relative to `map_path`.
    pub(super) fn decode(script: ScriptFile, json: &str, map_path: &Path) -> Result<Self, String> {
        let map = SourceMap::from_json_string(json).map_err(|error| error.to_string())?;
        let root = map_path.with_file_name(map.get_source_root().unwrap_or_default());
        let mut files = Vec::new();
        for (index, name) in map.get_sources().enumerate() {
            let name = path_in_url(name.unwrap_or("[unknown]"));
            let is_url = name.contains("://");
            let path = if is_url { PathBuf::from(&*name) } else { without_parent_steps(&root.join(&*name)) };
            let text = map.get_source_content(index as u32).map(str::to_owned);
            files.push(OriginalFile { path: printable(&path.to_string_lossy()).into(), text });
        }
        let mut tokens: Vec<_> = map.get_tokens().collect();
        tokens.sort_by_key(|token| (token.get_dst_line(), token.get_dst_col()));
        Ok(Self { script, tokens, names: map.get_names().map(str::to_owned).collect(), files })
    }

    /// Where a position in the script comes from. A column of 0 means that it is not known.
    pub(super) fn original_at(&self, line: u32, column: u32) -> Option<OriginalPosition> {
        let token = self.token_at(line, column)?;
        let file = &self.files.get(token.get_source_id()? as usize)?.path;
        if file.len() > LONGEST_NAME {
            return None;
        }
        Some(OriginalPosition {
            file: Arc::clone(file),
            line: token.get_src_line().saturating_add(1),
            column: token.get_src_col().saturating_add(1),
        })
    }

    /// The original name of the identifier that starts exactly at a position in the script.
    pub(super) fn name_at(&self, line: u32, column: u32) -> Option<&str> {
        let token = self.token_at(line, column)?;
        let name = self.names.get(token.get_name_id()? as usize)?;
        let starts_there = column.checked_sub(1) == Some(token.get_dst_col());
        (starts_there && name.len() <= LONGEST_NAME).then_some(name)
    }

    pub(super) fn text_of(&self, path: &str) -> Option<&str> {
        self.files.iter().filter(|file| *file.path == *path).find_map(|file| file.text.as_deref())
    }

    /// The last token of the line that starts at or before the column, or else the line's first. If the column is
    /// not known, the whole line must come from one original line.
    fn token_at(&self, line: u32, column: u32) -> Option<&Token> {
        let line = line.checked_sub(1)?;
        let start = self.tokens.partition_point(|token| token.get_dst_line() < line);
        let end = self.tokens.partition_point(|token| token.get_dst_line() <= line);
        let tokens = &self.tokens[start..end];
        if column > 0 {
            let started = tokens.partition_point(|token| token.get_dst_col() < column);
            return tokens.get(started.saturating_sub(1));
        }
        let first = tokens.first()?;
        let origin = |token: &Token| (token.get_source_id(), token.get_src_line());
        let has_one_origin =
            tokens.iter().take(MOST_COMPARED_TOKENS).all(|token| origin(token) == origin(first));
        has_one_origin.then_some(first)
    }
}
