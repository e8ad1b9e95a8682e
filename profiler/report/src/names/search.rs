//! Finds the functions that a user means.

use std::collections::BTreeSet;

use regex_lite::Regex;

use super::{FrameNames, FunctionKind, Role, ShownFunction};

/// The most functions that a message lists.
const LISTED: usize = 8;

/// A function, with one of the names under which it was logged.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SearchCandidate {
    own: u32,
    logged: u32,
    /// Whether reports usually hide it as part of a runtime or of the system.
    is_hidden: bool,
}

impl FrameNames {
    /// The functions that fit best, as values of [`FramePlace::own`](super::FramePlace::own).
    ///
    /// The first of these ways that finds any decides: the whole name, the last parts of the path and name, any
    /// part of the name or the path, and a regular expression. In each way, hidden functions count only if no
    /// other fits.
    pub(crate) fn search(&self, wanted: &str) -> BTreeSet<u32> {
        let pattern = Regex::new(wanted).ok();
        let matches_pattern = |text: &str| pattern.as_ref().is_some_and(|pattern| pattern.is_match(text));
        let ways: [&dyn Fn(&ShownFunction) -> bool; 4] = [
            &|function| function.name == wanted || function.full_name() == wanted,
            &|function| ends_in(function, wanted),
            &|function| function.name.contains(wanted) || function.home.contains(wanted),
            &|function| matches_pattern(&function.name) || matches_pattern(&function.home),
        ];
        let candidates = self.candidates();
        for fits in ways {
            for among_hidden in [false, true] {
                let mut found = BTreeSet::new();
                for candidate in candidates.iter().filter(|candidate| candidate.is_hidden == among_hidden) {
                    if fits(self.function(candidate.own)) || self.function(candidate.logged).name == wanted {
                        found.insert(candidate.own);
                    }
                }
                if !found.is_empty() {
                    return found;
                }
            }
        }
        BTreeSet::new()
    }

    fn candidates(&self) -> BTreeSet<SearchCandidate> {
        let mut candidates = BTreeSet::new();
        for place in &self.places {
            let is_row_of_service = self.function(place.own).kind == FunctionKind::Service;
            let is_hidden =
                matches!(place.role, Role::Runtime | Role::Service(_) | Role::System | Role::Kernel)
                    && !is_row_of_service;
            candidates.insert(SearchCandidate { own: place.own, logged: place.logged, is_hidden });
        }
        candidates
    }

    /// A warning, if the user's name for a function fits several.
    pub(crate) fn ambiguity(&self, wanted: &str, found: &BTreeSet<u32>) -> Option<String> {
        let count = found.len();
        if count <= 1 {
            return None;
        }
        let names: Vec<_> =
            found.iter().take(LISTED).map(|&function| self.function(function).full_name()).collect();
        let more = if count > LISTED { ", …" } else { "" };
        Some(format!("`{wanted}` matches {count} functions, and all are used: {}{more}", names.join(", ")))
    }
}

/// Whether `wanted` is the last parts of a function's path and name. For `View.get` in `app/views.py`, those are
/// `get`, `View.get` or `views.py:View.get`. A list of parameters may be left out.
fn ends_in(function: &ShownFunction, wanted: &str) -> bool {
    let without_parameters = match function.name.split_once('(') {
        Some((name, _)) if !name.is_empty() => name,
        _ => &function.name,
    };
    let home = &function.home;
    let line = function.start.line;
    for name in [&function.name, without_parameters] {
        // This test is cheap, and spares most functions the formatting.
        if !wanted.ends_with(name) && !name.ends_with(wanted) {
            continue;
        }
        for spelling in [format!("{home}:{name}"), format!("{home}.{name}"), format!("{home}:{line}:{name}")]
        {
            if let Some(rest) = spelling.strip_suffix(wanted)
                && (rest.is_empty() || rest.ends_with(['.', ':', '/']))
            {
                return true;
            }
        }
    }
    false
}
