//! `*LIBRARY_CLASS_MEMBER`, where `*` marks optimized code and `::` is the class of a top-level function. The
//! parts may have underscores of their own, so this goes by Dart's habit of giving a class a capital letter.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::{Author, Reading, Tier};

static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"@\d+").expect("a valid pattern"));
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:([\w.]+?)_)??(::|_*[A-Z][^_&]*(?:&_*[^_&]+)*)_(.+)$").expect("a valid pattern")
});

pub(super) fn read(logged: &str) -> Option<Reading> {
    let (name, tier) =
        logged.strip_prefix('*').map_or((logged, Tier::Unoptimized), |name| (name, Tier::Optimized));
    let name = PRIVATE_KEY.replace_all(name, "");
    let Some(parts) = PARTS.captures(&name) else {
        let is_stub =
            !logged.starts_with(['[', '*']) && !logged.contains('_') || logged.starts_with("[Stub]");
        return is_stub.then(|| Reading::stub(logged));
    };
    let library = parts.get(1).map_or("", |it| it.as_str());
    // A class with mixins is `_CLASS&BASE&MIXIN`.
    let class = parts[2].split_once('&').map_or(&parts[2], |(class, _)| class.trim_start_matches('_'));
    let member = parts[3].replace("_<anonymous closure>", ".<anonymous closure>");
    let member =
        ["dyn_", "get_"].iter().fold(&*member, |member, it| member.strip_prefix(it).unwrap_or(member));
    let is_constructor = member.strip_prefix(class).is_some_and(|rest| rest.starts_with('.'));
    let name = if class == "::" || is_constructor { member.into() } else { format!("{class}.{member}") };
    let author = library.starts_with("dart.").then_some(Author::Standard);
    Some(Reading {
        home: library.into(),
        tier: Some(tier),
        author,
        ..Reading::named(name.trim_end_matches('.'))
    })
}
