use std::ops::Range;

use crate::eh_frame::Table;
use crate::tracker::Tracker;
use crate::{Cfa, Cpu, Error, Frame, Saved, Step};

/// How a function's frames look, in the terms that a JIT has at hand.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Unwind<'a> {
    /// Not known.
    #[default]
    None,
    /// The function moves neither the stack pointer nor the return address.
    Leaf,
    /// The function keeps a frame pointer. The usual prologue and epilogues are found in its code; code
    /// without such a prologue is taken to run inside a frame that is already set up.
    FramePointer,
    /// What the prologue and the epilogues do. Each offset is that of the instruction *after* the one
    /// that takes the step. Offsets may repeat, but not decrease.
    Steps(&'a [(u32, Step)]),
    /// A compiler's relocated `.eh_frame`, where it lies in memory, as for `__register_frame`. The FDEs
    /// that cover the code are picked from it.
    EhFrame(&'a [u8]),
    /// An `.eh_frame` that is a copy, or whose FDE for the code is already known.
    Table(Table<'a>),
}

impl Unwind<'_> {
    /// Calls `row` with the frame for each stretch of `code`, in ascending order. Allocates nothing.
    ///
    /// `address` is where the code runs. A table may describe the code there, or where the slice lies.
    #[inline]
    pub fn rows(
        &self,
        cpu: Cpu,
        code: &[u8],
        address: u64,
        mut row: impl FnMut(Range<u32>, &Frame),
    ) -> Result<(), Error> {
        let size = size_of_code(code)?;
        let table = match *self {
            Self::None => return Ok(()),
            Self::Leaf => return follow(cpu, size, &[], row),
            Self::Steps(steps) => return follow(cpu, size, steps, row),
            Self::FramePointer => {
                let mut tracker = Tracker::new(cpu, size, &mut row);
                if (cpu.abi().frame_pointer_steps)(code, &mut |offset, step| tracker.take(offset, step))? {
                    tracker.finish();
                } else {
                    row(0..size, &Frame::with_frame_pointer(cpu));
                }
                return Ok(());
            }
            Self::EhFrame(bytes) => Table::new(bytes, bytes.as_ptr().addr() as u64),
            Self::Table(table) => table,
        };
        let written_at = code.as_ptr().addr() as u64;
        match table.rows(cpu, address, size, &mut row) {
            Err(error @ Error::NotCovered { .. }) if written_at != address => {
                table.rows(cpu, written_at, size, &mut row).map_err(|_| error)
            }
            result => result,
        }
    }

    /// As [`Unwind::rows`], but a table gets the rule for each return that it leaves out.
    ///
    /// Cranelift's tables describe no epilogue. At a return they lead on from the caller's frame pointer, so stock
    /// perf skips the caller.
    #[doc(hidden)]
    #[inline]
    pub fn rows_with_returns(
        &self,
        cpu: Cpu,
        code: &[u8],
        address: u64,
        mut row: impl FnMut(Range<u32>, &Frame),
    ) -> Result<(), Error> {
        if let Self::Steps(steps) = *self {
            return follow(cpu, size_of_code(code)?, steps, row);
        }
        let is_table = matches!(self, Self::EhFrame(_) | Self::Table(_));
        self.rows(cpu, code, address, |mut range, frame| {
            let has_caller = || frame.get(cpu.return_address()) != Saved::Lost;
            if is_table
                && matches!(frame.cfa, Cfa::Offset(base, _) if base == cpu.frame_pointer())
                && has_caller()
            {
                while let Some(found) = (cpu.abi().next_return)(code, range.clone()) {
                    if range.start < found.start {
                        row(range.start..found.start, frame);
                    }
                    range.start = found.end;
                    row(found, &cpu.abi().entry);
                }
            }
            if !range.is_empty() {
                row(range, frame);
            }
        })
    }
}

#[inline]
fn size_of_code(code: &[u8]) -> Result<u32, Error> {
    Ok(i32::try_from(code.len()).map_err(|_| Error::CodeTooLarge)? as u32)
}

#[inline(always)]
fn follow(
    cpu: Cpu,
    size: u32,
    steps: &[(u32, Step)],
    row: impl FnMut(Range<u32>, &Frame),
) -> Result<(), Error> {
    let mut tracker = Tracker::new(cpu, size, row);
    steps.iter().try_for_each(|&(offset, step)| tracker.take(offset, step))?;
    tracker.finish();
    Ok(())
}
