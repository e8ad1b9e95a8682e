//! A Lua function is a value without a name. So its name is read from the line of the source that defines it.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use bytes::Bytes;
use regex_lite::Regex;

/// A chunk that is its own source is called by so many of its first bytes.
const LONGEST_EXCERPT: usize = 40;

static KEYWORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bfunction\b").expect("a valid pattern"));
/// `function M.name(`, `name = function` and `["name"] = function`.
static DEFINITION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"\bfunction\s+([\w.:]+)|(?:^|[\s{;(]|^\s*,)([A-Za-z_][\w.]*)(?:\s*<const>)?\s*=\s*function\b|\[["']([\w.-]+)["']\]\s*=\s*function\b"#)
        .expect("a valid pattern")
});

/// What Lua has loaded a function from.
pub(super) enum Chunk<'a> {
    File(&'a [u8]),
    /// The host has given the chunk a name that is no file's.
    Named(&'a [u8]),
    /// A string, which is the source.
    Text(&'a [u8]),
}

impl<'a> Chunk<'a> {
    pub(super) fn named(chunk_name: &'a [u8]) -> Self {
        match chunk_name {
            [b'@', path @ ..] => Self::File(path),
            [b'=', name @ ..] => Self::Named(name),
            // The bytecode has been stripped.
            [] => Self::Named(b"?"),
            text => Self::Text(text),
        }
    }

    pub(super) fn file_name(&self) -> Cow<'a, [u8]> {
        match *self {
            Self::File(path) => path.strip_prefix(b"./").unwrap_or(path).into(),
            Self::Named(name) => name.into(),
            Self::Text(text) => {
                let first_line = lines(text.trim_ascii_start()).next().unwrap_or_default();
                [b"[string \"", &first_line[..first_line.len().min(LONGEST_EXCERPT)], b"\"]"].concat().into()
            }
        }
    }

    pub(super) fn source(&self, read_source: &dyn Fn(&Path) -> Option<Bytes>) -> Option<Bytes> {
        match *self {
            Self::File(path) => read_source(Path::new(OsStr::from_bytes(path))),
            Self::Named(_) => None,
            Self::Text(text) => Some(Bytes::copy_from_slice(text)),
        }
    }
}

/// Splits a source as Lua does, for which a line ends in LF, CR, or both in either order.
fn lines(mut source: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        if source.is_empty() {
            return None;
        }
        let (line, rest) = source.split_at(memchr::memchr2(b'\n', b'\r', source).unwrap_or(source.len()));
        source = match rest {
            [b'\r', b'\n', rest @ ..] | [b'\n', b'\r', rest @ ..] | [_, rest @ ..] => rest,
            [] => rest,
        };
        Some(line)
    })
}

/// The name of the function that stands between these lines, which count from 1.
///
/// Returns `None` if the function has no name, if its line has another function too, or if the source does not have a
/// function there. The file may have changed since it was loaded.
pub(super) fn in_source(source: &[u8], first_line: usize, last_line: usize) -> Option<String> {
    let mut lines = lines(source).skip(first_line.checked_sub(1)?).peekable();
    let first = String::from_utf8_lossy(lines.peek()?);
    memchr::memmem::find(lines.nth(last_line.checked_sub(first_line)?)?, b"end")?;
    let code = first.split("--").next()?;
    if KEYWORD.find_iter(code).count() != 1 {
        return None;
    }
    let name = DEFINITION.captures(code)?.iter().skip(1).flatten().next()?;
    Some(name.as_str().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_define_a_function_gives_its_name() {
        let cases = [
            ("local function parse(text) -- the main function", Some("parse")),
            ("function M.Stack:push (value)", Some("M.Stack:push")),
            ("local fixed <const> = function()", Some("fixed")),
            ("M.helper = function(a)", Some("M.helper")),
            ("local t = { __index = function(t, k)", Some("__index")),
            ("  [\"on-close\"] = function()", Some("on-close")),
            ("table.sort(list, function(a, b)", None),
            ("local sorted = sort(list, function(a, b)", None),
            ("local a,b = function()", None),
            ("function outer() return function()", None),
            ("x = 1", None),
        ];
        for (line, expected) in cases {
            for line_end in ["\n", "\r\n", "\r"] {
                let source = ["\u{feff}-- a comment", line, "", "end"].join(line_end);
                assert_eq!(in_source(source.as_bytes(), 2, 4).as_deref(), expected, "{line}");
            }
        }
    }

    #[test]
    fn a_source_that_has_changed_gives_no_name() {
        assert_eq!(in_source(b"function other()\n  return 1\nend\n", 1, 2), None);
        assert_eq!(in_source(b"function other()\n", 1, 3), None);
    }
}
