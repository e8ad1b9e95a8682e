//! The log has offsets in source files, and says only for an optimised function which library it is in.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use jitperf_lines::LineIndex;

const LARGEST_FILE: u64 = 16 << 20;
const MOST_REMEMBERED: usize = 50_000;

pub(super) struct Source {
    pub(super) path: String,
    pub(super) lines: LineIndex,
}

#[derive(Default)]
pub(super) struct Sources {
    by_library: BTreeMap<String, Option<Arc<Source>>>,
    /// By a class, or by `::_name` for a function outside any. `None` if two libraries have it.
    by_declaration: BTreeMap<String, Option<Arc<Source>>>,
}

impl Sources {
    /// The file of a library, if it is one file that can be read.
    pub(super) fn of_library(&mut self, uri: &str) -> Option<Arc<Source>> {
        if self.by_library.len().max(self.by_declaration.len()) >= MOST_REMEMBERED {
            *self = Self::default();
        }
        if !self.by_library.contains_key(uri) {
            let source = self.read(uri);
            self.by_library.insert(uri.to_owned(), source);
        }
        self.by_library[uri].clone()
    }

    fn read(&mut self, uri: &str) -> Option<Arc<Source>> {
        let path = percent_encoding::percent_decode_str(uri.strip_prefix("file://")?).decode_utf8().ok()?;
        fs::metadata(&*path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
        let text = fs::read_to_string(&*path).ok()?;
        // An offset might then be one in any of the parts.
        if text.lines().any(|line| line.starts_with("part ")) {
            return None;
        }
        let lines = LineIndex::new(text.trim_start_matches('\u{feff}').encode_utf16());
        let source = Arc::new(Source { path: path.into_owned(), lines });
        for name in text.lines().filter_map(declared_by) {
            let known = self.by_declaration.entry(name).or_insert_with(|| Some(Arc::clone(&source)));
            known.take_if(|other| !Arc::ptr_eq(other, &source));
        }
        Some(source)
    }

    /// The file of `Class.member` or `::.function`, if one that has been read declares it.
    pub(super) fn of_member(&self, qualified: &str) -> Option<Arc<Source>> {
        let mut parts = qualified.split('.').map(|part| part.split('@').next().unwrap_or(part));
        let name = match parts.next()? {
            "::" => format!("::_{}", parts.next()?),
            class => class.to_owned(),
        };
        self.by_declaration.get(&name)?.clone()
    }
}

/// The class or the function that a line declares at the top level, in formatted code.
fn declared_by(line: &str) -> Option<String> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || "_$".contains(letter);
    let head = line.split(['(', '{', '=']).next().filter(|head| head.starts_with(is_in_name))?;
    let words = || head.split(|letter| !is_in_name(letter)).filter(|word| !word.is_empty());
    let class = words().skip_while(|word| !["class", "enum"].contains(word)).nth(1).map(str::to_owned);
    class.or_else(|| {
        line[head.len()..].starts_with('(').then(|| Some(format!("::_{}", words().next_back()?)))?
    })
}
