//! What `/proc/PID/stat` says of a process.

use std::fmt::Display;
use std::fs;

pub(crate) struct Status {
    pub(crate) name: String,
    pub(crate) parent: u32,
    /// In clock ticks since boot.
    pub(crate) started: u64,
}

pub(crate) fn status(process: impl Display) -> Option<Status> {
    // PID (NAME) STATE PARENT, and 18 fields later the start.
    let text = fs::read(format!("/proc/{process}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
    let mut fields = rest.split_whitespace();
    let parent = fields.nth(1)?.parse().ok()?;
    Some(Status { name: name.to_owned(), parent, started: fields.nth(17)?.parse().ok()? })
}
