//! Dart's names: `*LIBRARY_CLASS_MEMBER`, where `*` marks optimised code and `::` is the class of a top-level function.
//!
//! The parts may have underscores of their own, so they are told apart by Dart's habit of giving a class a capital
//! letter.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::{Author, SourceName, Tier};

/// The VM adds a number to each private name.
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"@\d+").expect("a valid pattern"));
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:(?<library>[\w.]+?)_)??(?<class>::|_*[A-Z][^_&]*(?:&_*[^_&]+)*)_(?<member>.+)$";
    Regex::new(pattern).expect("a valid pattern")
});

pub(super) fn read(logged: &str) -> Option<SourceName> {
    let (name, tier) = match logged.strip_prefix('*') {
        Some(name) => (name, Tier::OPTIMIZED),
        None => (logged, Tier::UNOPTIMIZED),
    };
    let name = PRIVATE_KEY.replace_all(name, "");
    let Some(parts) = PARTS.captures(&name) else {
        return is_stub(logged).then(|| SourceName::stub(logged));
    };
    let library = parts.name("library").map_or("", |library| library.as_str());
    let name = qualified_name(&parts["class"], &parts["member"]);
    Some(SourceName {
        home: library.into(),
        tier: Some(tier),
        author: library.starts_with("dart.").then_some(Author::Standard),
        ..SourceName::plain(name.trim_end_matches('.'))
    })
}

fn is_stub(logged: &str) -> bool {
    let is_one_word = !logged.starts_with(['[', '*']) && !logged.contains('_');
    is_one_word || logged.starts_with("[Stub]")
}

fn qualified_name(class: &str, member: &str) -> String {
    // A class with mixins is `_CLASS&BASE&MIXIN`.
    let class = match class.split_once('&') {
        Some((class, _)) => class.trim_start_matches('_'),
        None => class,
    };
    let member = member.replace("_<anonymous closure>", ".<anonymous closure>");
    let member = member.strip_prefix("dyn_").unwrap_or(&member);
    let member = member.strip_prefix("get_").unwrap_or(member);
    let is_constructor = member.strip_prefix(class).is_some_and(|rest| rest.starts_with('.'));
    if class == "::" || is_constructor { member.into() } else { format!("{class}.{member}") }
}

#[test]
fn names_read_as_in_the_source() {
    for (logged, expected) in [
        ("*dart.core_StringBuffer__addPart@0150898", "StringBuffer._addPart|dart.core|0|optimized"),
        ("::_wl_leaf", "wl_leaf||0|unoptimized"),
        ("*dart._internal_ListIterable_toList", "ListIterable.toList|dart._internal|0|optimized"),
        ("dart.async_Completer_Completer.sync", "Completer.sync|dart.async|0|unoptimized"),
        ("*_Member@44_get_size_<anonymous closure>", "_Member.size.<anonymous closure>||0|optimized"),
        ("*dart._hash___Map&_Base&MapMixin@30__set@30", "Map._set|dart._hash|0|optimized"),
    ] {
        assert_eq!(read(logged).unwrap().summary(), expected);
    }
}
