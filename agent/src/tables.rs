//! Turns a function's unwind info into the `.eh_frame` and `.eh_frame_hdr` of its unwind record.

use jitdump_format::UnwindingInfo;
use jitperf_cfi::eh_frame::{self, Pointers, Program};

use crate::function::{Code, MAX_SIZE};
use crate::stock_perf::{self, Reserve, Shadow};
use crate::sys::CPU;
use crate::{Error, Function, Unwind, UnwindError};

/// A function's tables.
pub(crate) struct Tables<'a> {
    pub(crate) info: UnwindingInfo<'a>,
    pub(crate) shadow: Option<Shadow>,
}

/// Buffers that are reused from call to call.
#[derive(Default)]
pub(crate) struct TableBuffers {
    program: Vec<u8>,
    sections: Vec<u8>,
}

impl TableBuffers {
    #[inline]
    pub(crate) fn capacity(&self) -> usize {
        self.program.capacity() + self.sections.capacity()
    }

    /// With a `reserve`, the tables follow the recipe for stock perf.
    pub(crate) fn build(
        &mut self,
        function: &Function<'_>,
        code: &[u8],
        reserve: Option<&Reserve>,
    ) -> Result<Tables<'_>, Error> {
        match (self.encode(&function.unwind, code, function.address), function.code) {
            // A table may describe the code where it was written, and a checked copy is not there.
            (Err(error @ UnwindError::NotCovered { .. }), Code::Unchecked { address, .. }) => {
                self.encode(&function.unwind, code, address as u64).map_err(|_| error)?;
            }
            (result, _) => result?,
        }
        if self.program.len() > MAX_SIZE / 4 {
            return Err(Error::Invalid("the unwind rules take more than 256 MiB"));
        }

        // Addresses count from the code's start, as in the file that perf makes.
        let size = code.len() as u32;
        let eh_frame_at = u64::from(size).next_multiple_of(8);
        self.sections.clear();
        let mut section =
            eh_frame::Writer::new(&mut self.sections, CPU, eh_frame_at, Pointers::Relative, false);
        let fde_at = section.fde(0, size, &self.program);
        section.finish();
        let eh_frame_size = self.sections.len();

        let shadow = reserve.and_then(|reserve| {
            stock_perf::shadow_tables(reserve, &mut self.sections, function.address, size, &self.program)
        });
        if shadow.is_none() {
            let header_at = eh_frame_at + eh_frame_size as u64;
            eh_frame::write_header(&mut self.sections, header_at, eh_frame_at, &[(0, fde_at)], false);
        }
        let (eh_frame, eh_frame_hdr) = self.sections.split_at(eh_frame_size);
        // With any other size, perf maps the tables over whatever follows the code.
        Ok(Tables { info: UnwindingInfo { mapped_size: 0, eh_frame, eh_frame_hdr }, shadow })
    }

    fn encode(&mut self, unwind: &Unwind<'_>, code: &[u8], address: u64) -> Result<(), UnwindError> {
        self.program.clear();
        let mut program = Program::new(CPU, &mut self.program);
        unwind.rows(CPU, code, address, |range, frame| program.row(range, frame))?;
        program.finish(code.len() as u32);
        Ok(())
    }
}
