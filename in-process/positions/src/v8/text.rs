//! The fields of V8's log.

use std::iter;

pub(super) fn number<T: std::str::FromStr>(field: &[u8]) -> Option<T> {
    str::from_utf8(field).ok()?.parse().ok()
}

fn hexadecimal(digits: &[u8]) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

pub(super) fn address(field: &[u8]) -> Option<usize> {
    hexadecimal(field.strip_prefix(b"0x")?)
}

/// The first `N - 1` fields, and the rest of the line.
pub(super) fn fields<const N: usize>(line: &[u8]) -> Option<[&[u8]; N]> {
    let mut parts = line.splitn(N, |&byte| byte == b',');
    let fields = [(); N].map(|()| parts.next());
    fields[N - 1].map(|_| fields.map(Option::unwrap_or_default))
}

/// Takes the UTF-16 unit of an escape off the front.
fn escape(text: &mut &[u8]) -> Option<u16> {
    let (unit, length) = match **text {
        [b'\\', b'n', ..] => (b'\n'.into(), 2),
        [b'\\', b'\\', ..] => (b'\\'.into(), 2),
        [b'\\', b'x', ..] => (hexadecimal(text.get(2..4)?)? as u16, 4),
        [b'\\', b'u', ..] => (hexadecimal(text.get(2..6)?)? as u16, 6),
        _ => return None,
    };
    *text = &text[length..];
    Some(unit)
}

/// The units of a script's source, which is ASCII apart from its escapes.
pub(super) fn units(mut text: &[u8]) -> impl Iterator<Item = u16> {
    iter::from_fn(move || escape(&mut text).or_else(|| text.split_off_first().map(|&byte| byte.into())))
}

/// A name, in which the function's part is UTF-8 and the script's has escapes.
pub(super) fn name(mut text: &[u8]) -> String {
    let mut name = String::with_capacity(text.len());
    while !text.is_empty() {
        let plain;
        (plain, text) = text.split_at(memchr::memchr(b'\\', text).unwrap_or(text.len()));
        name.push_str(&String::from_utf8_lossy(plain));
        let before = text.len();
        name.extend(
            char::decode_utf16(iter::from_fn(|| escape(&mut text))).map(|it| it.unwrap_or('\u{fffd}')),
        );
        if text.len() == before {
            name.extend(text.split_off_first().map(|&backslash| char::from(backslash)));
        }
    }
    name
}

/// A row such as `C12O345I6`, less its first letter.
pub(super) struct Row {
    /// An offset in the code, or the index of an inlined function.
    pub(super) first: Option<u32>,
    pub(super) source_offset: Option<u32>,
    /// The index of the inlining in which the place lies.
    pub(super) inlining: Option<u32>,
}

pub(super) fn rows(table: &[u8], letter: u8) -> impl Iterator<Item = Row> {
    table.split(move |&byte| byte == letter).skip(1).map(|row| {
        let mut numbers = row.split(|byte| b"OI".contains(byte)).map(number);
        let [first, source_offset, inlining] = [(); 3].map(|()| numbers.next().flatten());
        Row { first, source_offset, inlining }
    })
}
