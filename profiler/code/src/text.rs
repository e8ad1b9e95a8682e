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

/// Like [`printable`], and bytes that are not UTF-8 become `\xNN`.
pub fn printable_bytes(name: &[u8]) -> Cow<'_, str> {
    let needs_escape =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if let Ok(text) = str::from_utf8(name)
        && !text.contains(needs_escape)
    {
        return text.into();
    }
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            if needs_escape(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text.into()
}

/// Like [`printable_bytes`], for a path.
pub fn printable_path(path: &Path) -> Cow<'_, str> {
    printable_bytes(path.as_os_str().as_bytes())
}

/// The name with a `*` for each number, decimal or hexadecimal.
pub fn without_numbers(name: &str) -> String {
    let mut form = String::new();
    for piece in name.split_inclusive(|letter: char| !letter.is_alphanumeric()) {
        let word = piece.trim_end_matches(|letter: char| !letter.is_alphanumeric());
        let is_hexadecimal = word.len() >= 4 && word.chars().all(|letter| letter.is_ascii_hexdigit());
        match word.find(|letter: char| letter.is_ascii_digit()) {
            _ if is_hexadecimal => form.push('*'),
            Some(first_digit) => form.extend([&word[..first_digit], "*"]),
            None => form.push_str(word),
        }
        form.push_str(&piece[word.len()..]);
    }
    form
}

/// A Rust, C++ or Numba name as its author wrote it, without parameters. Other names stay as they are.
pub fn demangle(name: &str) -> String {
    let demangled =
        demangle_rust(name).or_else(|| crate::numba::demangle(name)).or_else(|| demangle_cpp(name));
    match demangled {
        // Demangling can produce control characters that the mangled name had in an encoded form.
        Some(demangled) => printable(&demangled).into_owned(),
        None => name.to_owned(),
    }
}

fn demangle_rust(name: &str) -> Option<String> {
    // The alternate format leaves out the hash.
    rustc_demangle::try_demangle(name).ok().map(|symbol| format!("{symbol:#}"))
}

fn demangle_cpp(name: &str) -> Option<String> {
    if !name.starts_with("_Z") {
        return None;
    }
    let without_version = name.split('@').next()?;
    let symbol = cpp_demangle::Symbol::new(without_version).ok()?;
    symbol.demangle_with_options(&DemangleOptions::new().no_params().no_return_type()).ok()
}

/// Two lower-case hexadecimal digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A number with its noun, such as "1 sample" or "2 samples".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[test]
fn escapes_what_is_not_text() {
    assert_eq!(printable_bytes(b"a\n\x1b[2J\xff<\xc3\xa9>"), "a\\n\\u{1b}[2J\\xff<é>");
}
