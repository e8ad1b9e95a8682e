//! Turns a function's unwind info into the `.eh_frame` and `.eh_frame_hdr` of its unwind record.

use std::collections::TryReserveError;

use jitdump_format::UnwindingInfo;
use jitperf_cfi::eh_frame::{self, Pointers, Program};

use crate::function::{Code, MAX_SIZE};
use crate::platform::stock_perf::{self, Reserve, Shadow};
use crate::platform::sys::CPU;
use crate::{Error, Function, Step, Unwind, UnwindError};

/// A function's tables.
pub(crate) struct Tables<'a> {
    pub(crate) info: UnwindingInfo<'a>,
    pub(crate) shadow: Option<Shadow>,
}

/// Buffers that are reused from call to call.
#[derive(Default)]
pub(crate) struct TableBuffers {
    program: Vec<u8>,
    /// `.eh_frame`, and after it the header.
    sections: Vec<u8>,
    eh_frame_size: usize,
    fde_at: u64,
    /// The code size and the steps of the last function, while `sections` holds its tables for stock perf.
    /// Trampolines and stubs come in long runs that differ only in their address.
    last_size: Option<u32>,
    last_steps: Vec<(u32, Step)>,
}

impl TableBuffers {
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.program.capacity() + self.sections.capacity() + size_of_val(&self.last_steps[..])
    }

    /// With a `reserve`, the tables follow the recipe for stock perf.
    pub(crate) fn build(
        &mut self,
        function: &Function<'_>,
        code: &[u8],
        reserve: Option<&Reserve>,
    ) -> Result<Tables<'_>, Error> {
        let size = code.len() as u32;
        let steps = match function.unwind {
            Unwind::Leaf => Some(&[][..]),
            Unwind::Steps(steps) => Some(steps),
            _ => None,
        };
        if self.last_size.take() != Some(size) || steps != Some(&self.last_steps) {
            encode(&mut self.program, function, code, Ending::Plain)?;
            self.make_room(steps.map_or(0, <[_]>::len)).map_err(|_| Error::NO_MEMORY)?;
            self.write_eh_frame(size);
            if reserve.is_some() {
                stock_perf::write_absolute_header(&mut self.sections, size, self.fde_at, &self.program);
                self.last_steps.extend_from_slice(steps.unwrap_or_default());
            }
        }

        let shadow = reserve
            .and_then(|reserve| stock_perf::shadow(reserve, function.address, size, self.sections.len()));
        if shadow.is_some() {
            stock_perf::set_address(&mut self.sections[self.eh_frame_size..], function.address);
            self.last_size = steps.map(|_| size);
        } else {
            self.write_plain_header(size);
        }
        let (eh_frame, eh_frame_hdr) = self.sections.split_at(self.eh_frame_size);
        // With any other size, perf maps the tables over whatever follows the code.
        Ok(Tables { info: UnwindingInfo { mapped_size: 0, eh_frame, eh_frame_hdr }, shadow })
    }

    /// Empties the buffers that follow from the program, and grows them while that can still fail.
    #[inline]
    fn make_room(&mut self, step_count: usize) -> Result<(), TryReserveError> {
        /// The program is written twice. This is more than all the rest.
        const FRAMING: usize = 512;
        self.sections.clear();
        self.last_steps.clear();
        self.sections.try_reserve(2 * self.program.len() + FRAMING)?;
        self.last_steps.try_reserve(step_count)
    }

    #[inline]
    fn write_eh_frame(&mut self, size: u32) {
        let mut section =
            eh_frame::Writer::new(&mut self.sections, CPU, eh_frame_at(size), Pointers::Relative, false);
        self.fde_at = section.fde(0, size, &self.program);
        section.finish();
        self.eh_frame_size = self.sections.len();
    }

    fn write_plain_header(&mut self, size: u32) {
        self.sections.truncate(self.eh_frame_size);
        let header_at = eh_frame_at(size) + self.eh_frame_size as u64;
        eh_frame::write_header(&mut self.sections, header_at, eh_frame_at(size), &[(0, self.fde_at)], false);
    }
}

/// How the instructions of an FDE end.
#[derive(Clone, Copy)]
pub(crate) enum Ending {
    Plain,
    /// So that those of another function may follow them.
    Joinable,
}

/// Puts the instructions of the function's FDE into `out`.
#[inline]
pub(crate) fn encode(
    out: &mut Vec<u8>,
    function: &Function<'_>,
    code: &[u8],
    ending: Ending,
) -> Result<(), Error> {
    match (encode_at(out, &function.unwind, code, function.address, ending), function.code) {
        // A table may describe the code where it was written, and a checked copy is not there.
        (Err(error @ Error::Unwind(UnwindError::NotCovered { .. })), Code::Unchecked { address, .. }) => {
            encode_at(out, &function.unwind, code, address as u64, ending).map_err(|_| error)?;
        }
        (result, _) => result?,
    }
    if out.len() > MAX_SIZE / 4 {
        return Err(Error::Invalid("the unwind rules take more than 256 MiB"));
    }
    Ok(())
}

fn encode_at(
    out: &mut Vec<u8>,
    unwind: &Unwind<'_>,
    code: &[u8],
    address: u64,
    ending: Ending,
) -> Result<(), Error> {
    out.clear();
    let mut program = Program::new(CPU, out);
    let mut whole = true;
    unwind.rows_with_returns(CPU, code, address, |range, frame| {
        whole = whole && program.try_row(range, frame).is_ok()
    })?;
    if !whole {
        return Err(Error::NO_MEMORY);
    }
    match ending {
        Ending::Plain => program.finish(code.len() as u32),
        Ending::Joinable => program.finish_joinable(code.len() as u32),
    }
    Ok(())
}

/// Addresses count from the code's start, as in the file that perf makes.
#[inline]
pub(crate) fn eh_frame_at(code_size: u32) -> u64 {
    u64::from(code_size).next_multiple_of(8)
}
