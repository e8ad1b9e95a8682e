//! Finds the functions that a user means.

use std::collections::BTreeSet;

use regex_lite::Regex;

use super::{Function, Kind, Names, Role};

/// The most functions that a message lists.
const LISTED: usize = 8;

impl Names {
    /// The functions, as [`Place::own`](super::Place::own), that fit best: by their whole name, or else by its
    /// last parts, or else by any part of the name or the path, or else as a regular expression. Each time, the
    /// runtime's own come last.
    pub(crate) fn search(&self, wanted: &str) -> BTreeSet<u32> {
        let pattern = Regex::new(wanted).ok();
        let tests: [&dyn Fn(&Function) -> bool; 4] = [
            &|function| function.name == wanted || function.full_name() == wanted,
            &|function| ends_in(function, wanted),
            &|function| function.name.contains(wanted) || function.home.contains(wanted),
            &|function| {
                pattern.as_ref().is_some_and(|it| it.is_match(&function.name) || it.is_match(&function.home))
            },
        ];
        let is_hidden = |role| matches!(role, Role::Runtime | Role::Service(_) | Role::System);
        let candidates: BTreeSet<_> =
            self.places.iter().map(|it| (it.own, it.logged, is_hidden(it.role))).collect();
        let found = |test: &dyn Fn(&Function) -> bool, with_hidden: bool| -> BTreeSet<u32> {
            let fits = |&&(own, logged, is_hidden): &&(u32, u32, bool)| {
                let [own, logged] = [own, logged].map(|index| &self.functions[index as usize]);
                (with_hidden || !is_hidden || own.kind == Kind::Service)
                    && (test(own) || logged.name == wanted)
            };
            candidates.iter().filter(fits).map(|candidate| candidate.0).collect()
        };
        let mut results = tests.iter().flat_map(|test| [false, true].into_iter().map(|it| found(*test, it)));
        results.find(|functions| !functions.is_empty()).unwrap_or_default()
    }

    /// What to tell a user whose name for a function fits several.
    pub(crate) fn ambiguity(&self, wanted: &str, found: &BTreeSet<u32>) -> Option<String> {
        let names: Vec<_> =
            found.iter().take(LISTED).map(|&it| self.functions[it as usize].full_name()).collect();
        let (count, more) = (found.len(), if found.len() > LISTED { ", …" } else { "" });
        (count > 1).then(|| {
            format!("`{wanted}` matches {count} functions, and all are used: {}{more}", names.join(", "))
        })
    }
}

/// Such as `get`, `View.get` or `views.py:View.get` for `View.get` in `app/views.py`.
fn ends_in(function: &Function, wanted: &str) -> bool {
    let ends = |name: &str| {
        name.strip_suffix(wanted).is_some_and(|start| start.is_empty() || start.ends_with(['.', ':', '/']))
    };
    let bare = function.name.split('(').next().filter(|bare| !bare.is_empty()).unwrap_or(&function.name);
    [&function.name, bare].into_iter().filter(|name| wanted.ends_with(*name) || name.ends_with(wanted)).any(
        |name| {
            let (home, line) = (&function.home, function.start.0);
            [format!("{home}:{name}"), format!("{home}.{name}"), format!("{home}:{line}:{name}")]
                .iter()
                .any(|it| ends(it))
        },
    )
}
