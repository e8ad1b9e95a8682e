//! V8's names: `JS:*NAME FILE:LINE:COLUMN`, where the sign before the name gives the tier.

use crate::interface::names::{path_in_url, starts_with_any};
use crate::{SourceName, Tier};

const FUNCTION_TAGS: &[&str] = &["JS", "LazyCompile", "Function", "InterpretedFunction"];
const SCRIPT_TAGS: &[&str] = &["Script", "Eval"];
const STUB_TAGS: &[&str] = &["Builtin", "BytecodeHandler", "Handler", "Stub"];
const WASM_WRAPPERS: &[&str] = &["js-to-wasm", "wasm-to-js", "c-wasm-entry"];

const MAGLEV: Tier = Tier::middle("maglev");
/// `o` marks code that is entered in the middle of a loop.
const SIGNS: &[(&str, Tier)] = &[
    ("~", Tier::INTERPRETED),
    ("^", Tier::BASELINE),
    ("+", MAGLEV),
    ("o+", MAGLEV),
    ("*", Tier::OPTIMIZED),
    ("o*", Tier::OPTIMIZED),
];
/// Both a name and a path may have spaces, so the path is found by how it starts.
const PATH_STARTS: &[&str] = &[" /", " file:", " node:"];

pub(super) fn read(logged: &str) -> Option<SourceName> {
    let (tag, rest) = logged.split_once(':')?;
    // Two colons are a namespace, as in `Script::run`.
    if rest.starts_with(':') {
        return None;
    }
    if STUB_TAGS.contains(&tag) || (tag == "JS" && starts_with_any(rest, WASM_WRAPPERS)) {
        return Some(SourceName::stub(logged));
    }
    let name_if_nameless = if SCRIPT_TAGS.contains(&tag) {
        "(top level)"
    } else if FUNCTION_TAGS.contains(&tag) {
        "(anonymous)"
    } else {
        return None;
    };
    let (rest, tier) = split_sign(rest);
    let rest = rest.trim_start_matches('\'');
    if let Some(mut function) = read_with_position(rest) {
        if function.name.is_empty() {
            function.name = name_if_nameless.into();
        }
        return Some(SourceName { tier, ..function });
    }
    read_wasm(rest).or_else(|| Some(SourceName { tier, ..SourceName::plain(rest.trim_end()) }))
}

fn split_sign(text: &str) -> (&str, Option<Tier>) {
    for &(sign, tier) in SIGNS {
        if let Some(rest) = text.strip_prefix(sign) {
            return (rest, Some(tier));
        }
    }
    (text, None)
}

/// Reads `NAME FILE:LINE:COLUMN` or `NAME FILE:LINE`.
fn read_with_position(text: &str) -> Option<SourceName> {
    let (text, last) = split_number(text)?;
    let (text, line, column) = match split_number(text) {
        Some((text, line)) => (text, line, last),
        None => (text, last, 0),
    };
    let space = PATH_STARTS.iter().filter_map(|start| text.find(start)).min().or_else(|| text.rfind(' '))?;
    let home = path_in_url(&text[space + 1..]).into();
    Some(SourceName { home, line, column, ..SourceName::plain(&text[..space]) })
}

/// Splits `TEXT:NUMBER`.
fn split_number(text: &str) -> Option<(&str, u32)> {
    let (rest, digits) = text.rsplit_once(':')?;
    Some((rest, digits.parse().ok()?))
}

/// Reads `NAME-INDEX-COMPILER`.
fn read_wasm(text: &str) -> Option<SourceName> {
    let (text, tier) = match text.rsplit_once('-')? {
        (text, "liftoff") => (text, Tier::BASELINE),
        (text, "turbofan") => (text, Tier::OPTIMIZED),
        _ => return None,
    };
    let name = match text.rsplit_once('-') {
        Some((name, index)) if index.parse::<u32>().is_ok() => name,
        _ => text,
    };
    Some(SourceName { tier: Some(tier), ..SourceName::plain(name) })
}

#[test]
fn names_read_as_in_the_source() {
    for (logged, expected) in [
        ("JS:*get size /my app/a.js:3:14", "get size|/my app/a.js|3|optimized"),
        ("LazyCompile:~ node:fs:10:1", "(anonymous)|node:fs|10|interpreted"),
        ("JS:+'f file:///a%20b.mjs:1:2", "f|/a b.mjs|1|maglev"),
        ("Script:~ /a.js:1:1", "(top level)|/a.js|1|interpreted"),
        ("JS:^open [eval]:1:9", "open|[eval]|1|baseline"),
        ("JS:wl_leaf-3-turbofan", "wl_leaf||0|optimized"),
    ] {
        assert_eq!(read(logged).unwrap().summary(), expected);
    }
    assert_eq!(read("toy::mix"), None);
}
