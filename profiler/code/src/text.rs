//! Makes names from the profiled program safe to show.

use std::borrow::Cow;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cpp_demangle::DemangleOptions;

/// Escapes the characters that would act on a terminal, break a line or reorder the text around them.
pub fn printable(name: &str) -> Cow<'_, str> {
    printable_bytes(name.as_bytes())
}

/// As [`printable`], and bytes that are not UTF-8 become `\xNN`.
pub fn printable_bytes(name: &[u8]) -> Cow<'_, str> {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if let Ok(text) = str::from_utf8(name)
        && !text.contains(acts)
    {
        return text.into();
    }
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            if acts(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text.into()
}

pub fn printable_path(path: &Path) -> Cow<'_, str> {
    printable_bytes(path.as_os_str().as_bytes())
}

/// A Rust, C++ or Numba name as its author wrote it, without parameters. Other names stay as they are.
pub fn demangle(name: &str) -> String {
    let cpp = || {
        let symbol =
            cpp_demangle::Symbol::new(name.split('@').next().filter(|name| name.starts_with("_Z"))?).ok()?;
        symbol.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
    };
    let rust = rustc_demangle::try_demangle(name).ok().map(|symbol| format!("{symbol:#}"));
    // Mangling can spell characters that were not there to be escaped.
    rust.or_else(|| crate::numba::demangle(name))
        .or_else(cpp)
        .map_or_else(|| name.to_owned(), |plain| printable(&plain).into_owned())
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// "1 sample", "2 samples".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[test]
fn escapes_what_is_not_text() {
    assert_eq!(printable_bytes(b"a\n\x1b[2J\xff<\xc3\xa9>"), "a\\n\\u{1b}[2J\\xff<é>");
}
