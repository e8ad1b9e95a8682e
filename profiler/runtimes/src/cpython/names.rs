//! Python's names: `py::QUALNAME:FILE`, as CPython's own trampolines have them. A function without a name has `:LINE` too.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::{Author, SourceName, SourcePath, Tier, WaitHint};

pub(super) const TAG: &str = "py::";

static STANDARD_LIBRARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/lib(64)?/python\d\.\d+t?/").expect("a valid pattern"));

/// The standard library's functions that tell what a wait is for, by the ends of their files.
const WAITS: &[(&str, &[&str], WaitHint)] = &[
    ("/threading.py", &["join", "_shutdown"], WaitHint::ForWorkers),
    ("/concurrent/futures/_base.py", &["result", "exception", "wait", "as_completed"], WaitHint::ForWorkers),
    ("/multiprocessing/process.py", &["join"], WaitHint::ForWorkers),
    ("/multiprocessing/pool.py", &["get", "next"], WaitHint::ForWorkers),
    ("/queue.py", &["join"], WaitHint::ForWorkers),
    ("/concurrent/futures/thread.py", &["_worker"], WaitHint::ForWork),
    ("/multiprocessing/queues.py", &["get"], WaitHint::ForWork),
    ("/multiprocessing/pool.py", &["_handle_workers", "_handle_tasks", "_handle_results"], WaitHint::ForWork),
    ("/queue.py", &["get"], WaitHint::ForItem),
    ("/threading.py", &["wait"], WaitHint::ForSignal),
    ("/selectors.py", &["select"], WaitHint::ForSignal),
    ("/socket.py", &["accept"], WaitHint::ForSignal),
    ("/concurrent/futures/thread.py", &["run"], WaitHint::InJob),
];

pub(super) fn make(name: &str, file: &str, first_line: i32) -> String {
    if is_anonymous(name) {
        format!("{TAG}{name}:{file}:{first_line}")
    } else {
        format!("{TAG}{name}:{file}")
    }
}

/// Such as `<lambda>` and `<genexpr>`, of which a file may have many.
fn is_anonymous(name: &str) -> bool {
    name.ends_with('>') && name != "<module>"
}

pub(super) fn read(logged: &str) -> Option<SourceName> {
    let (name, place) = logged.strip_prefix(TAG)?.split_once(':')?;
    let with_line = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
    let (file, line) = with_line.filter(|_| is_anonymous(name)).unwrap_or((place, 0));
    Some(SourceName { home: file.into(), line, tier: Some(Tier::INTERPRETED), ..SourceName::plain(name) })
}

pub(super) fn wait_in(function: &SourceName) -> Option<WaitHint> {
    let method = function.name.rsplit('.').next()?;
    let (.., hint) =
        WAITS.iter().find(|(file, methods, _)| function.home.ends_with(file) && methods.contains(&method))?;
    STANDARD_LIBRARY.is_match(&function.home).then_some(*hint)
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
        read(&make("View.get", "/srv/a:b.py", 3)).unwrap().summary(),
        "View.get|/srv/a:b.py|0|interpreted"
    );
    assert_eq!(
        read(&make("f.<locals>.<lambda>", "a.py", 3)).unwrap().summary(),
        "f.<locals>.<lambda>|a.py|3|interpreted"
    );
    let package = read_path("/usr/lib/python3.13/site-packages/django/views.py").unwrap();
    assert_eq!((package.author, package.short), (Author::Package, "django/views.py"));
    let standard = read_path("/usr/lib/python3.13/json/decoder.py").unwrap();
    assert_eq!((standard.author, standard.short), (Author::Standard, "json/decoder.py"));
}
