//! A snapshot as text for people.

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
        for (stack, threads) in self.groups() {
            writeln!(out)?;
            for thread in threads {
                write_heading(thread, out)?;
            }
            write_stack(stack, out)?;
        }
        Ok(())
    }
}

fn write_heading(thread: &Thread, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "Thread {}", thread.tid)?;
    if let Some(name) = &thread.name {
        write!(out, " \"{name}\"")?;
    }
    if thread.state != ThreadState::Unknown {
        write!(out, ", {}", thread.state.name())?;
    }
    if let ThreadState::Crashed(signal) = thread.state {
        write!(out, " with {}", signal.name())?;
        if let Some(address) = signal.address {
            write!(out, " at {address:#x}")?;
        }
    }
    writeln!(out)
}

fn write_stack(stack: &ThreadStack, out: &mut dyn Write) -> io::Result<()> {
    if stack.frames.is_empty() {
        return writeln!(out, "  (no stack)");
    }
    for run in stack.frames.chunk_by(|inner, outer| inner == outer) {
        if run.len() < SHORTEST_FOLDED_RUN {
            run.iter().try_for_each(|frame| write_frame(frame, out))?;
        } else {
            write_frame(&run[0], out)?;
            writeln!(out, "  (and {} more times)", run.len() - 1)?;
        }
    }
    if stack.is_searched {
        writeln!(out, "  (some callers were found by a search of the stack)")?;
    }
    if !stack.is_whole {
        writeln!(out, "  (the outer frames are missing)")?;
    }
    Ok(())
}

fn write_frame(frame: &ThreadFrame, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "  {:11}  {}", frame.kind.name(), frame.function)?;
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
