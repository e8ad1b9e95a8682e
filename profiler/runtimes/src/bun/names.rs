//! JavaScriptCore's names: `JSC-TIER: NAME#HASH`. The hash of the function's text is all that tells namesakes apart.

use crate::{SourceName, Tier};

pub(super) fn read(logged: &str) -> Option<SourceName> {
    let (kind, rest) = logged.strip_prefix("JSC-")?.split_once(": ")?;
    let tier = match kind {
        "Baseline" => Tier::BASELINE,
        "DFG" => Tier::middle("dfg"),
        "FTL" => Tier::OPTIMIZED,
        // WebAssembly and regular expressions are the program's, and keep their names.
        _ if kind.contains("Wasm") || kind.contains("Yarr") => return None,
        _ => return Some(SourceName::stub(logged)),
    };
    let (name, hash) = rest.split_at(rest.rfind('#')?);
    let name = if name.is_empty() { "(anonymous)" } else { name };
    Some(SourceName { home: hash.into(), tier: Some(tier), ..SourceName::plain(name) })
}

#[test]
fn names_read_as_in_the_source() {
    assert_eq!(read("JSC-DFG: hash#A8xwPL").unwrap().summary(), "hash|#A8xwPL|0|dfg");
    assert!(read("JSC-Thunk: call").unwrap().is_stub);
    assert_eq!(read("toy::mix"), None);
}
