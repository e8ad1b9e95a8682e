//! Who held each lock while other threads waited for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use jitperf_stacks::{Frame, FrameLabel, Node, State};

use super::state_times::seconds;
use crate::View;
use crate::names::Author;

const MOST_ROWS: usize = 8;
const MOST_SHOWN_CALLS: usize = 3;
/// The table is left out unless threads have waited for locks for this share of the time for which they have run.
const NOTABLE_SHARE_OF_RUNNING: f64 = 0.01;
/// A row is left out unless it has this share of all waiting for locks.
const NOTABLE_SHARE_OF_WAITING: f64 = 0.01;

/// The fields are functions.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Hold {
    lock: u32,
    /// The innermost first.
    calls: Vec<u32>,
}

pub(super) fn write(view: &View, out: &mut dyn Write) -> io::Result<()> {
    let mut holds = BTreeMap::<Hold, u64>::new();
    let (mut running, mut waiting) = (0.0, 0.0);
    for (sample, node) in view.samples_in_any_state() {
        if sample.state == State::Running {
            running += sample.weight as f64;
        } else if sample.state == State::Holding
            && let Some(hold) = hold_at(view, node)
        {
            waiting += sample.weight as f64;
            let time = holds.entry(hold).or_default();
            *time = time.saturating_add(sample.weight);
        }
    }
    if holds.is_empty() || waiting < NOTABLE_SHARE_OF_RUNNING * running {
        return Ok(());
    }
    let mut holds = Vec::from_iter(holds);
    holds.retain(|&(_, time)| time as f64 >= NOTABLE_SHARE_OF_WAITING * waiting);
    holds.sort_by_key(|&(_, time)| Reverse(time));

    writeln!(out, "\n    Waited  Lock, and who held it meanwhile")?;
    for (hold, time) in holds.into_iter().take(view.report.options.rows.min(MOST_ROWS)) {
        writeln!(out, "{:>10}  {}  {}", seconds(time), view.function(hold.lock).name, caption(view, &hold))?;
    }
    Ok(())
}

/// A holder is told by the program's own functions. Only if it has none do the standard library's and native ones count.
fn hold_at(view: &View, node: Node) -> Option<Hold> {
    let mut places = view.tree.path(node);
    let lock = places.next().filter(|&leaf| view.label(leaf) == Some(FrameLabel::Lock))?;
    let places =
        places.filter(|&place| ![Frame::UNKNOWN, Frame::TRUNCATED].contains(&&*view.names.own(place).name));
    let is_of_program =
        |&place: &u32| view.names.author(place).is_some_and(|author| author != Author::Standard);
    let has_program = places.clone().any(|place| is_of_program(&place));
    let shown = places.filter(|place| !has_program || is_of_program(place)).take(MOST_SHOWN_CALLS);
    Some(Hold { lock: view.function_of(lock), calls: shown.map(|place| view.function_of(place)).collect() })
}

fn caption(view: &View, hold: &Hold) -> String {
    let Some((&innermost, callers)) = hold.calls.split_first() else {
        return "[no stack, as for holds that are too short]".to_owned();
    };
    let mut names: Vec<String> =
        callers.iter().rev().map(|&caller| view.function(caller).name.clone()).collect();
    names.push(view.function(innermost).caption());
    names.join(" > ")
}
