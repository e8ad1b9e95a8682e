//! A snapshot as text for people.

mod task_tree;

use std::collections::BTreeMap;
use std::io::{self, Write};

use jitperf_code::text::counted;

use crate::Snapshot;
use crate::model::{CodeKind, Thread, ThreadFrame, ThreadStack, ThreadState};

/// From this length on, a run of equal frames is shown once.
const SHORTEST_FOLDED_RUN: usize = 4;

impl Snapshot {
    /// Writes each distinct stack once, below the threads that have it.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "Process {}, {}: {}",
            self.pid,
            counted(self.threads.len() as u64, "thread"),
            self.command
        )?;
        let by_tid: ThreadsByTid<'_> = self.threads.iter().map(|thread| (thread.tid, thread)).collect();
        for circle in &self.deadlocks {
            writeln!(out, "\nDeadlock:")?;
            for tid in circle {
                write!(out, "  ")?;
                write_heading(by_tid[tid], &by_tid, out)?;
            }
        }
        for (stack, threads) in self.groups() {
            writeln!(out)?;
            for thread in threads {
                write_heading(thread, &by_tid, out)?;
            }
            write_stack(stack, out)?;
        }
        task_tree::write(&self.tasks, out)
    }
}

type ThreadsByTid<'a> = BTreeMap<u32, &'a Thread>;

fn tid_and_name(thread: &Thread) -> String {
    match &thread.name {
        Some(name) => format!("{} \"{name}\"", thread.tid),
        None => thread.tid.to_string(),
    }
}

fn write_heading(thread: &Thread, by_tid: &ThreadsByTid<'_>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "Thread {}", tid_and_name(thread))?;
    if thread.state != ThreadState::Unknown {
        write!(out, ", {}", thread.state.name())?;
    }
    if let ThreadState::Crashed(signal) = thread.state {
        write!(out, " with {}", signal.name())?;
        if let Some(address) = signal.address {
            write!(out, " at {address:#x}")?;
        }
    }
    if let Some(lock) = &thread.lock {
        let verb = if thread.state == ThreadState::Waiting { "" } else { ", waiting" };
        write!(out, "{verb} for [{}]", lock.name)?;
        if let Some(holder) = lock.holder.and_then(|tid| by_tid.get(&tid)) {
            write!(out, ", held by thread {}", tid_and_name(holder))?;
        }
    }
    writeln!(out)
}

fn write_stack(stack: &ThreadStack, out: &mut dyn Write) -> io::Result<()> {
    if stack.frames.is_empty() {
        return writeln!(out, "  (no stack)");
    }
    write_frames(&stack.frames, "", out)?;
    if stack.is_searched {
        writeln!(out, "  (some callers were found by a search of the stack)")?;
    }
    if !stack.is_whole {
        writeln!(out, "  (some frames are missing)")?;
    }
    Ok(())
}

fn write_frames(frames: &[ThreadFrame], indent: &str, out: &mut dyn Write) -> io::Result<()> {
    for run in frames.chunk_by(|inner, outer| inner == outer) {
        if run.len() < SHORTEST_FOLDED_RUN {
            run.iter().try_for_each(|frame| write_frame(frame, indent, out))?;
        } else {
            write_frame(&run[0], indent, out)?;
            writeln!(out, "{indent}  (and {} more times)", run.len() - 1)?;
        }
    }
    Ok(())
}

fn write_frame(frame: &ThreadFrame, indent: &str, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{indent}  {:11}  {}", frame.kind.name(), frame.function)?;
    if frame.is_inlined {
        write!(out, " (inlined)")?;
    }
    match (&frame.file, frame.line, frame.address) {
        (Some(file), Some(line), _) => write!(out, "  {file}:{line}")?,
        (Some(file), None, _) => match frame.first_line {
            Some(line) => write!(out, "  {file}:{line} (its first line)")?,
            None => write!(out, "  {file}")?,
        },
        // The address is all that tells one nameless frame from another.
        (None, _, Some(address)) if frame.kind == CodeKind::Unknown || frame.function.starts_with('[') => {
            write!(out, "  {address:#x}")?;
        }
        (None, _, _) => {
            if let Some(module) = &frame.module {
                write!(out, "  ({})", module.rsplit('/').next().unwrap_or(module))?;
            }
        }
    }
    writeln!(out)
}
