//! Tells whether a script is the file that it is named after.
//!
//! A loader such as tsx, ts-node or jest compiles a file in memory, and runs the result under the file's name.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use crate::inline_map::InlineMap;

/// A wrapper may change so many of a script's lines, beside a tenth of them.
const LINES_OF_A_WRAPPER: usize = 2;

/// The files of the process that runs the script.
pub trait SourceFiles {
    /// In bytes. `None` unless a regular file is at this path.
    fn size(&self, path: &Path) -> Option<u64>;

    /// The whole file.
    fn read(&self, path: &Path) -> Option<Vec<u8>>;
}

/// For a reader to whom no file is known.
impl SourceFiles for () {
    fn size(&self, _: &Path) -> Option<u64> {
        None
    }

    fn read(&self, _: &Path) -> Option<Vec<u8>> {
        None
    }
}

/// What a script's lines say about its source.
pub struct Origin(Relation);

enum Relation {
    /// The lines are those of the file, or there is no such file.
    AsNamed,
    Mapped(InlineMap),
    /// The file has other lines, and nothing tells which.
    Unknown,
}

/// A place in a source. It is displayed as in V8's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    /// A path, or whatever else the script is called.
    pub file: &'a str,
    /// From 1, or 0 if it is not known.
    pub line: u32,
    /// From 1. Without a line, it only tells this place from the others in the script.
    pub column: u32,
}

impl Origin {
    /// Examines a script of `length` UTF-16 units, whose first line counts as `first_line`. One that has just its
    /// file's length is taken to be that file, and then `text` is not called.
    pub fn of(
        name: &str,
        length: usize,
        first_line: i64,
        text: impl FnOnce() -> Option<String>,
        files: &dyn SourceFiles,
    ) -> Self {
        let relation = || {
            let path = path_in(name)?;
            if files.size(&path)? == length as u64 {
                return None;
            }
            let file = files.read(&path)?;
            let file = String::from_utf8_lossy(&file);
            let file = file.trim_start_matches('\u{feff}');
            // Some loaders keep a byte order mark, and others drop it.
            if length.checked_sub(utf16_length(file)).is_some_and(|surplus| surplus <= 1) {
                return None;
            }
            let text = text()?;
            if let Some(map) = InlineMap::of(&text, &path, first_line) {
                return Some(Relation::Mapped(map));
            }
            (!keeps_lines(&text, file, first_line)).then_some(Relation::Unknown)
        };
        Self(relation().unwrap_or(Relation::AsNamed))
    }

    /// Whether [`Self::trace`] leaves every place as it is.
    pub fn is_as_named(&self) -> bool {
        matches!(self.0, Relation::AsNamed)
    }

    /// Where a place in the script comes from.
    pub fn trace<'a>(&'a self, ran: Place<'a>) -> Place<'a> {
        let without_line = Place { line: 0, column: ran.line.rotate_left(16) ^ ran.column, ..ran };
        match &self.0 {
            Relation::AsNamed => ran,
            Relation::Mapped(map) => map.original(ran.line, ran.column).unwrap_or(without_line),
            Relation::Unknown => without_line,
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// This counts bytes, which is many times quicker than going through the characters.
fn utf16_length(text: &str) -> usize {
    let units = |byte: u8| usize::from(!matches!(byte, 0x80..0xc0)) + usize::from(byte >= 0xf0);
    text.bytes().map(units).sum()
}

/// The file that a script's name stands for, if the name is an absolute path or a `file:` URL.
pub(crate) fn path_in(name: &str) -> Option<PathBuf> {
    match name.strip_prefix("file://") {
        Some(url) => {
            Some(percent_decode_str(url.split(['?', '#']).next()?).decode_utf8().ok()?.as_ref().into())
        }
        None => name.starts_with('/').then(|| name.into()),
    }
}

/// Whether the script's lines are those of the file, with at most some parts left out. That holds where types have been
/// stripped, and where a wrapper has been put around the file.
fn keeps_lines(script: &str, file: &str, first_line: i64) -> bool {
    let lines_before_file = usize::try_from(1 - first_line).unwrap_or(0);
    let mut originals = file.lines().skip(usize::try_from(first_line - 1).unwrap_or(0));
    let mut kept = 0;
    let mut changed = 0;
    for line in script.lines().skip(lines_before_file) {
        let mut original = originals.next().unwrap_or_default().bytes();
        // A closing brace alone would be found anywhere.
        let mut letters = line.bytes().filter(u8::is_ascii_alphanumeric).peekable();
        if letters.peek().is_none() || line.starts_with("//#") {
            continue;
        }
        if letters.all(|letter| original.any(|other| other == letter)) {
            kept += 1;
        } else {
            changed += 1;
        }
    }
    changed < kept && changed <= LINES_OF_A_WRAPPER + kept / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "// \u{e9}\ninterface A { a: number }\n\nfunction hot(n: number) {\n  let sum = 0;\n  return sum + n;\n}\n";

    struct OneFile(String);

    impl SourceFiles for OneFile {
        fn size(&self, path: &Path) -> Option<u64> {
            self.read(path).map(|text| text.len() as u64)
        }

        fn read(&self, path: &Path) -> Option<Vec<u8>> {
            (path == Path::new("/my app/a.ts")).then(|| self.0.clone().into())
        }
    }

    fn traced(name: &str, file: &str, script: &str, line: u32) -> String {
        let length = script.encode_utf16().count();
        let origin = Origin::of(name, length, 1, || Some(script.into()), &OneFile(file.into()));
        let place = origin.trace(Place { file: name, line, column: 1 });
        format!("{}:{}", place.file, place.line)
    }

    #[test]
    fn a_script_keeps_its_lines_only_if_they_are_the_files() {
        let stripped = FILE.replace("interface A { a: number }", "").replace(": number", "");
        let wrapped = format!("(function (exports) {{ {FILE}\n}});");
        let moved = "function hot(n) {\n  let sum = 0;\n  return sum + n;\n}\n";
        for file in [FILE, &FILE.replace('\n', "\r\n"), &format!("\u{feff}{FILE}")] {
            for script in [FILE, &stripped, &wrapped] {
                assert_eq!(traced("/my app/a.ts", file, script, 4), "/my app/a.ts:4", "{script}");
            }
            assert_eq!(traced("/my app/a.ts", file, moved, 1), "/my app/a.ts:0");
        }
        assert_eq!(traced("/no/such/file.js", FILE, moved, 1), "/no/such/file.js:1");
    }

    #[test]
    fn an_inline_map_leads_to_the_source() {
        let map = r#"{"version":3,"sources":["../my app/a.ts"],"names":[],"mappings":"AAGA;;AACA"}"#;
        let map = base64_simd::STANDARD.encode_to_string(map);
        let script = format!(
            "function hot(n) {{\n_helper();\n}}\n//# sourceMappingURL=data:application/json;base64,{map}\n"
        );
        let traced = |line| traced("file:///my%20app/a.ts?v=2", FILE, &script, line);
        assert_eq!([traced(1), traced(3)], ["/my app/a.ts:4", "/my app/a.ts:5"]);
        assert!(traced(2).ends_with(":0"), "the loader's own code has no line");
    }
}
