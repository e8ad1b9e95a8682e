//! Python's names: `py::QUALNAME:FILE`, as CPython's own trampolines have them.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::{Author, SourceName, SourcePath, Tier};

pub(super) const TAG: &str = "py::";

static STANDARD_LIBRARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/lib(64)?/python\d\.\d+t?/").expect("a valid pattern"));

pub(super) fn make(name: &str, file: &str) -> String {
    format!("{TAG}{name}:{file}")
}

pub(super) fn read(logged: &str) -> Option<SourceName> {
    let (name, file) = logged.strip_prefix(TAG)?.split_once(':')?;
    Some(SourceName { home: file.into(), tier: Some(Tier::INTERPRETED), ..SourceName::plain(name) })
}

pub(super) fn read_path(path: &str) -> Option<SourcePath<'_>> {
    let in_standard_library =
        || Some(SourcePath { author: Author::Standard, short: &path[STANDARD_LIBRARY.find(path)?.end()..] });
    SourcePath::in_packages(path, &["/site-packages/", "/dist-packages/"])
        .or_else(|| SourcePath::built_in(path, &["<frozen "]))
        .or_else(in_standard_library)
}

#[test]
fn names_read_as_in_the_source() {
    assert_eq!(
        read(&make("View.get", "/srv/a:b.py")).unwrap().summary(),
        "View.get|/srv/a:b.py|0|interpreted"
    );
    let package = read_path("/usr/lib/python3.13/site-packages/django/views.py").unwrap();
    assert_eq!((package.author, package.short), (Author::Package, "django/views.py"));
    let standard = read_path("/usr/lib/python3.13/json/decoder.py").unwrap();
    assert_eq!((standard.author, standard.short), (Author::Standard, "json/decoder.py"));
}
