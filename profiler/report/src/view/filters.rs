//! The options that name functions: `--focus`, `--ignore`, `--callers` and `--callees`.

use std::collections::BTreeSet;

use jitperf_stacks::Stacks;

use crate::Report;
use crate::names::{FrameNames, Role};

/// Functions that the user has named, as values of [`FramePlace::own`](crate::names::FramePlace::own).
pub(crate) type Chosen = BTreeSet<u32>;

/// The functions that the values of an option match. A value that matches none or several gets a warning.
pub(super) fn choose(report: &Report, names: &FrameNames, option: &str, values: &[String]) -> Chosen {
    let mut chosen = Chosen::new();
    for wanted in values {
        let found = names.search(wanted);
        if found.is_empty() {
            report.warn(&format!("no sampled function matches {option} `{wanted}`"));
        }
        if let Some(warning) = names.ambiguity(wanted, &found) {
            report.warn(&warning);
        }
        chosen.extend(found);
    }
    chosen
}

/// What `--focus` and `--ignore` have found on a stack.
#[derive(Clone, Copy)]
pub(super) struct Matches {
    is_focused: bool,
    is_ignored: bool,
}

impl Matches {
    pub(super) fn lets_stack_pass(self) -> bool {
        self.is_focused && !self.is_ignored
    }
}

/// The matches of each recorded stack. Frames that the report hides count too.
pub(super) fn match_stacks(
    stacks: &Stacks,
    names: &FrameNames,
    focus: &Chosen,
    ignore: &Chosen,
) -> Vec<Matches> {
    let of_empty_stack = Matches { is_focused: focus.is_empty(), is_ignored: false };
    stacks.tree().descend(of_empty_stack, |caller, place| Matches {
        is_focused: caller.is_focused || is_chosen(names, focus, place),
        is_ignored: caller.is_ignored || is_chosen(names, ignore, place),
    })
}

/// The name of a service, such as `[compilation]`, also chooses each function through which it is entered.
fn is_chosen(names: &FrameNames, chosen: &Chosen, place: u32) -> bool {
    let place = names.place(place);
    if let Role::Service(service) = place.role
        && chosen.contains(&names.place(names.place_of(service)).own)
    {
        return true;
    }
    chosen.contains(&place.own)
}
