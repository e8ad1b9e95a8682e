//! A snapshot as JSON for programs. `docs/debugging.md` describes the fields.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::Snapshot;
use crate::model::{Task, Thread, ThreadFrame, ThreadState};

impl Snapshot {
    /// Writes one object, in which each thread has its own frames.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let threads = Vec::from_iter(self.threads.iter().map(thread));
        let all = json!({
            "pid": self.pid,
            "command": self.command,
            "threads": threads,
            "deadlocks": self.deadlocks,
            "tasks": Vec::from_iter(self.tasks.iter().map(task)),
            "warnings": self.warnings,
        });
        writeln!(out, "{all}")
    }
}

fn thread(thread: &Thread) -> Value {
    let signal = if let ThreadState::Crashed(signal) = thread.state { Some(signal) } else { None };
    json!({
        "tid": thread.tid,
        "name": thread.name,
        "state": thread.state.name(),
        "signal": signal.map(|signal| signal.name()),
        "fault_address": signal.and_then(|signal| signal.address).map(hexadecimal),
        "lock": thread.lock.as_ref().map(|lock| &lock.name),
        "holder": thread.lock.as_ref().and_then(|lock| lock.holder),
        "whole": thread.stack.is_whole,
        "searched": thread.stack.is_searched,
        "frames": Vec::from_iter(thread.stack.frames.iter().map(frame)),
    })
}

fn task(task: &Task) -> Value {
    json!({
        "name": task.name,
        "tid": task.tid,
        "state": task.state.name(),
        "awaiter": task.awaiter,
        "frames": Vec::from_iter(task.frames.iter().map(frame)),
    })
}

fn frame(frame: &ThreadFrame) -> Value {
    json!({
        "function": frame.function,
        "kind": frame.kind.name(),
        "inlined": frame.is_inlined,
        "file": frame.file,
        "line": frame.line,
        "first_line": frame.first_line,
        "module": frame.module,
        "address": frame.address.map(hexadecimal),
    })
}

/// Many readers of JSON lose the low bits of a large number.
fn hexadecimal(address: u64) -> String {
    format!("{address:#x}")
}
