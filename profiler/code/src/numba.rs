//! Readable names for Numba's symbols, which C++ demanglers turn into hundreds of characters.
//!
//! They are those that the Python package logs.

/// `numba::MODULE.QUALNAME`, if the symbol is Numba's.
pub(crate) fn demangle(symbol: &str) -> Option<String> {
    let for_c = symbol.strip_prefix("cfunc.");
    let (mut rest, mut parts) = (for_c.unwrap_or(symbol).strip_prefix("_ZN")?, Vec::new());
    while let Some(part) = take_counted(&mut rest) {
        parts.push(unescape(part));
    }
    // The tag that Numba puts after every function's name.
    rest = rest.strip_prefix('B')?;
    take_counted(&mut rest)?.strip_prefix('v')?.parse::<u64>().ok()?;
    let (parts, role) = match parts.split_first()? {
        (first, others) if first == "cpython" => (others, " [from Python]"),
        _ => (&parts[..], if for_c.is_some() { " [from C]" } else { "" }),
    };
    // libc++ has a tag such as `v160006` too, but no second one.
    rest.starts_with('B').then(|| format!("numba::{}{role}", parts.join(".")))
}

/// Takes a length, and so many bytes.
fn take_counted<'a>(text: &mut &'a str) -> Option<&'a str> {
    let (length, rest) = text.split_at(text.find(|it: char| !it.is_ascii_digit())?);
    let (part, rest) = rest.split_at_checked(length.parse().ok()?)?;
    *text = rest;
    Some(part)
}

/// An escape looks like part of a name such as `sum_2d`, so only the brackets of `<locals>` and its like are undone.
fn unescape(part: &str) -> String {
    let inner = part.strip_prefix("_3c").and_then(|part| part.strip_suffix("_3e"));
    inner.map_or_else(|| part.to_owned(), |inner| format!("<{inner}>"))
}

#[test]
fn names_numbas_functions_and_no_others() {
    let name = |symbol| demangle(symbol).unwrap_or_default();
    assert_eq!(name("_ZN3app1f12_3clocals_3e6sum_2dB2v1B4c8tJEx"), "numba::app.f.<locals>.sum_2d");
    assert_eq!(name("_ZN7cpython3app1fB3v12B4c8tJEx"), "numba::app.f [from Python]");
    assert_eq!(name("cfunc._ZN3app1fB2v1B4c8tJEx"), "numba::app.f [from C]");
    assert_eq!(["_ZN3app1fB5cxx11Ev", "_ZN3app1fB7v160006Ev", "_ZN3app99f"].map(name), ["", "", ""]);
}
