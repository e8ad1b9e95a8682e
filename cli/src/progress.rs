//! One line of progress on a terminal, once the work has proved to be long.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const QUIET_START: Duration = Duration::from_millis(500);
const BETWEEN_UPDATES: Duration = Duration::from_millis(100);
const ERASE_LINE: &str = "\r\x1b[K";

struct ProgressLine {
    /// `None` until the work has started.
    next_update: Option<Instant>,
    is_on_screen: bool,
}

static LINE: Mutex<ProgressLine> = Mutex::new(ProgressLine { next_update: None, is_on_screen: false });

/// `done` goes from 0 to 1.
pub(crate) fn show(step: &str, done: f64) {
    let mut line = LINE.lock().unwrap_or_else(PoisonError::into_inner);
    let now = Instant::now();
    let next_update = *line.next_update.get_or_insert(now + QUIET_START);
    if now >= next_update && io::stderr().is_terminal() {
        line.next_update = Some(now + BETWEEN_UPDATES);
        line.is_on_screen = true;
        let _ = write!(io::stderr(), "{ERASE_LINE}{step}: {:.0}%", 100.0 * done);
    }
}

/// Erases the line. Call this before printing anything else.
pub(crate) fn clear() {
    let mut line = LINE.lock().unwrap_or_else(PoisonError::into_inner);
    if line.is_on_screen {
        line.is_on_screen = false;
        let _ = write!(io::stderr(), "{ERASE_LINE}");
    }
}
