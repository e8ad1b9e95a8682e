//! `JS:*NAME FILE:LINE:COLUMN`, where the sign gives the tier.

use super::{Reading, Tier};
use crate::sources::path_in_url;

const FUNCTIONS: &[&str] = &["JS", "LazyCompile", "Function", "InterpretedFunction"];
const SCRIPTS: &[&str] = &["Script", "Eval"];
const STUBS: &[&str] = &["Builtin", "BytecodeHandler", "Handler", "Stub"];
const WASM_WRAPPERS: &[&str] = &["js-to-wasm", "wasm-to-js", "c-wasm-entry"];
/// `o` marks code that is entered in the middle of a loop.
const SIGNS: &[(&str, Tier)] = &[
    ("~", Tier::Interpreted),
    ("^", Tier::Baseline),
    ("+", Tier::Maglev),
    ("o+", Tier::Maglev),
    ("*", Tier::Optimized),
    ("o*", Tier::Optimized),
];
/// Both a name and a path may have spaces.
const PATH_STARTS: &[&str] = &[" /", " file:", " node:"];

pub(super) fn read(logged: &str) -> Option<Reading> {
    let (tag, rest) = logged.split_once(':').filter(|(_, rest)| !rest.starts_with(':'))?;
    if STUBS.contains(&tag) || (tag == "JS" && WASM_WRAPPERS.iter().any(|start| rest.starts_with(start))) {
        return Some(Reading::stub(logged));
    }
    let nameless = match SCRIPTS.contains(&tag) {
        true => "(top level)",
        false => FUNCTIONS.contains(&tag).then_some("(anonymous)")?,
    };
    let signed = SIGNS.iter().find_map(|&(sign, tier)| Some((rest.strip_prefix(sign)?, Some(tier))));
    let (rest, tier) = signed.unwrap_or((rest, None));
    let rest = rest.trim_start_matches('\'');
    let Some((name, file, start)) = split_position(rest) else {
        return Some(wasm(rest).unwrap_or_else(|| Reading { tier, ..Reading::named(rest.trim_end()) }));
    };
    let name = if name.is_empty() { nameless } else { name };
    Some(Reading { home: path_in_url(file).into(), start, tier, ..Reading::named(name) })
}

fn split_position(text: &str) -> Option<(&str, &str, (u32, u32))> {
    fn number(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(rest, digits)| Some((rest, digits.parse().ok()?)))
    }
    let (text, last) = number(text)?;
    let (text, start) = number(text).map_or((text, (last, 0)), |(text, line)| (text, (line, last)));
    let space = PATH_STARTS.iter().filter_map(|start| text.find(start)).min().or_else(|| text.rfind(' '))?;
    Some((&text[..space], &text[space + 1..], start))
}

/// `NAME-INDEX-COMPILER`
fn wasm(text: &str) -> Option<Reading> {
    let (text, tier) = match text.rsplit_once('-')? {
        (text, "liftoff") => (text, Tier::Baseline),
        (text, "turbofan") => (text, Tier::Optimized),
        _ => return None,
    };
    let indexed = text.rsplit_once('-').filter(|(_, index)| index.parse::<u32>().is_ok());
    Some(Reading { tier: Some(tier), ..Reading::named(indexed.map_or(text, |(name, _)| name)) })
}
