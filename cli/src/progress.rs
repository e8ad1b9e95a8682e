//! One line of progress on a terminal, once the work has proved to be long.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const QUIET_START: Duration = Duration::from_millis(500);
const BETWEEN_UPDATES: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[K";

/// When the next update is due, and whether a line is on the screen.
static STATE: Mutex<(Option<Instant>, bool)> = Mutex::new((None, false));

pub(crate) fn show(step: &str, done: f64) {
    let (due, shown) = &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    if now >= *due.get_or_insert(now + QUIET_START) && io::stderr().is_terminal() {
        (*due, *shown) = (Some(now + BETWEEN_UPDATES), true);
        let _ = write!(io::stderr(), "{ERASE_LINE}{step}: {:.0}%", 100.0 * done);
    }
}

/// Call this before printing anything else.
pub(crate) fn clear() {
    if std::mem::take(&mut STATE.lock().unwrap_or_else(PoisonError::into_inner).1) {
        let _ = write!(io::stderr(), "{ERASE_LINE}");
    }
}
